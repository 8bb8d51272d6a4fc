"""The report's tables of figures in detail: text, written answers, suites, metrics and categories."""

from collections.abc import Iterator, Mapping, Sequence

from senselens.report.cautions import marks
from senselens.report.cells import Cell, Number, estimate_cell, plain, whole
from senselens.report.findings.standing import seems_unlike_chance
from senselens.report.section import CORRECTED, RATES, report_table
from senselens.report.table import Table
from senselens.report.wording import after_correction, with_these_shots
from senselens.scoring.graders import ACCURACIES
from senselens.statistics.intervals import Estimate
from senselens.statistics.metrics import BITS, LOSSES, PERPLEXITIES
from senselens.verdicts.baselines import BASELINES
from senselens.verdicts.estimates import TaskEstimates
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

from .shown import LAST_ONLY, OnTask, count_cell, name_cells, seeds_text

IN_OTHER_TABLES = {*ACCURACIES, *LOSSES, *BASELINES, "flexible_match", "chance"}  # metrics


def names_of(estimates: TaskEstimates) -> dict[str, Cell]:
    return name_cells(estimates.subject, estimates.task, estimates.shots)


def loss_cells(
    domain: str, bits: Estimate, perplexities: Mapping[str, float | None], note: str = ""
) -> dict[str, Cell]:
    return {
        "Domain": domain,
        "n": whole(bits.n),
        "Bits per byte": estimate_cell(bits, in_units=True, note=note),
        "Token perplexity": plain(perplexities.get("perplexity")),
        "Word perplexity": plain(perplexities.get("word_perplexity")),
        "Byte perplexity": plain(perplexities.get("byte_perplexity"), 3),
    }


def text_rows(lasts: Sequence[OnTask]) -> Iterator[dict[str, Cell]]:
    for headline, estimates in lasts:
        if estimates.is_text:
            perplexities = {name: estimates.value(name) for name in PERPLEXITIES}
            whole_text = loss_cells("all", headline.estimate, perplexities, marks(headline))
            yield names_of(estimates) | whole_text | {"Caution": headline.caution}
            for domain in estimates.categories:
                yield (
                    names_of(estimates)
                    | loss_cells(domain.name, domain.estimate, domain.perplexities)
                    | {"Caution": ""}
                )


def seed_means(verdicts: Verdicts) -> Iterator[tuple[dict[str, Cell], Headline]]:
    """Yield each seed group's final mean on each category, with the cells that name it."""
    for headline in verdicts.category_headlines:
        if headline.subject.is_seed_mean and not headline.subject.checkpoint:
            names = name_cells(headline.subject, headline.scope.task, headline.scope.shots or 0)
            yield (
                names | {"Model": f"{names['Model']} ({seeds_text(headline)})"},
                headline,
            )


def text_table(lasts: Sequence[OnTask], verdicts: Verdicts) -> Iterator[Table]:
    means = (
        names
        | loss_cells(str(mean.scope.category), mean.estimate, dict.fromkeys(PERPLEXITIES))
        | {"Caution": ""}
        for names, mean in seed_means(verdicts)
        if mean.scope.is_text
    )
    return report_table(
        "text",
        "Loss on held-out text",
        "Lower is better. Compare models with different tokenizers by bits per byte only, because token "
        "perplexity depends on the tokenizer. The 95% intervals go by document, and n counts a long document "
        f"by its blocks. {LAST_ONLY}",
        [*means, *text_rows(lasts)],
    )


def written_table(lasts: Sequence[OnTask]) -> Iterator[Table]:
    written = [
        (headline, estimates)
        for headline, estimates in lasts
        if headline.unfinished and not headline.is_in_units
    ]
    has_flexible = any("flexible_match" in estimates.metrics for _, estimates in written)
    return report_table(
        "written",
        "Written answers",
        f"{RATES} Bits per byte are those of the right answer. GSM8K looks for the number after ####, and "
        f"its flexible match takes the last number. {LAST_ONLY}",
        (
            names_of(estimates)
            | {"n": whole(headline.estimate.n), "Metric": headline.metric}
            | {"Score": estimate_cell(headline.estimate, note=marks(headline))}
            | ({"Flexible match": Number(estimates.value("flexible_match"))} if has_flexible else {})
            | {"Bits per byte": estimate_cell(headline.bits, in_units=True)}
            | {"Hit the length limit": whole(headline.unfinished["hit_limit"])}
            | {"No answer found": whole(headline.unfinished["no_answer"])}
            for headline, estimates in written
        ),
    )


def lm_eval_metrics_table(lasts: Sequence[OnTask]) -> Iterator[Table]:
    """Yield the table of those metrics of lm-eval's tasks that no other table shows, such as mcc and BLEU."""
    return report_table(
        "lm_eval_metrics",
        "More metrics of lm-eval's tasks",
        "Each is computed by the task's own code, and is on the scale that lm-eval prints. Only a mean over "
        f"items has a 95% interval. {LAST_ONLY}",
        (
            names_of(estimates)
            | {"n": whole(estimate.n), "Metric": metric, "Value": Number(*estimate[:3], digits=3, scale=1)}
            for _, estimates in lasts
            for metric, estimate in estimates.metrics.items()
            if metric not in IN_OTHER_TABLES and metric != estimates.headline_metric
        ),
    )


def suites_table(verdicts: Verdicts) -> Iterator[Table]:
    return report_table(
        "suites",
        "The tasks of each suite",
        f"{RATES} The suite's figure is the mean of these scores. CORE centres each accuracy, so that its "
        "baseline is 0 and the best is 100. The share is the task's part in the variance of that mean. "
        f"{LAST_ONLY}",
        (
            {"Suite": part.suite, **name_cells(part.subject, part.task, part.shots)}
            | {"n": whole(part.estimate.n), "Metric": part.metric}
            | {"Score": estimate_cell(part.estimate, in_units=part.metric == BITS)}
            | {"Share of variance": Number(part.variance_share)}
            for part in verdicts.suite_parts
            if verdicts.is_last(part.subject)
        ),
    )


def chance_verdict(headline: Headline) -> str:
    """Return a figure's verdict against chance. It says why, if the interval beside it seems to disagree."""
    verdict, test = headline.standing.against_chance, headline.standing.over_chance
    why = after_correction(test) if test and seems_unlike_chance(headline) else ""
    return verdict + with_these_shots(headline.scope) + why if verdict else ""


def against_chance_table(accuracies: Sequence[OnTask]) -> Iterator[Table]:
    return report_table(
        "accuracy",
        "Accuracy against chance",
        f"{RATES} A baseline is a simple rule, such as always taking the longest choice. {CORRECTED}",
        (
            names_of(estimates)
            | {
                "n": count_cell(headline, estimates),
                "Accuracy": estimate_cell(headline.estimate, note=marks(headline)),
                "Chance": Number(headline.chance),
                "Metric": headline.metric,
                "Verdict": chance_verdict(headline),
                "Caution": headline.caution,
            }
            for headline, estimates in accuracies
        ),
    )


def baselines_table(accuracies: Sequence[OnTask]) -> Iterator[Table]:
    has_perplexity = any("perplexity" in estimates.metrics for _, estimates in accuracies)
    return report_table(
        "baselines",
        "Other metrics, and the simple baselines",
        "Rates are percentages. acc takes the most probable choice, acc_norm the most probable per "
        "character, and acc_pmi the one that the question raises most. The baselines always take the "
        "commonest label, the shortest choice or the longest. “Choices alone” is the model's accuracy "
        "when it is not shown the question.",
        (
            names_of(estimates)
            | {"n": count_cell(headline, estimates)}
            | {metric: Number(estimates.value(metric)) for metric in ("acc", "acc_norm", "acc_pmi")}
            | {"Cross-entropy": plain(estimates.value("cross_entropy"))}
            | {"Bits per byte": plain(estimates.value(BITS), 3)}
            | ({"Perplexity": plain(estimates.value("perplexity"), 1)} if has_perplexity else {})
            | {name.replace("_", " ").capitalize(): Number(estimates.value(name)) for name in BASELINES}
            for headline, estimates in accuracies
        ),
    )


def categories_table(lasts: Sequence[OnTask], verdicts: Verdicts) -> Iterator[Table]:
    lines = [
        (names, str(mean.scope.category), mean.estimate)
        for names, mean in seed_means(verdicts)
        if not mean.is_in_units
    ]
    lines += [
        (names_of(estimates), category.name, category.estimate)
        for headline, estimates in lasts
        for category in estimates.categories
        if not headline.is_in_units
    ]
    return report_table(
        "categories",
        "Accuracy by category",
        f"{RATES} {LAST_ONLY}",
        (
            names | {"n": whole(estimate.n), "Accuracy": estimate_cell(estimate), "Category": category}
            for names, category, estimate in lines
        ),
    )
