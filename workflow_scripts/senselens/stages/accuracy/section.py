"""The accuracy stage's section of the report."""

from collections.abc import Iterator

import pandas as pd

from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import RATES, Section, name_cells, text_table
from senselens.report.wording import (
    counted,
    direction,
    hundredths,
    interval,
    number,
    p_value,
    series_name,
    whole,
)

from .examples import example_appendices
from .findings import findings
from .plan import SCORES
from .published import published_appendix
from .runs import BASELINES, accuracy_runs, standings


def tables(results: Results, every_run: pd.DataFrame, compared: pd.DataFrame) -> Iterator[Table]:
    runs, found = list(every_run.itertuples()), standings(results.tables["baselines"])
    yield from text_table(
        "accuracy",
        "Accuracy against chance",
        f"{RATES} The verdict comes from exact tests against chance and each baseline, with Holm's "
        "correction over a task's results. A name with + is a model and the recipe that fine-tuned it.",
        (
            name_cells(run)
            | {
                "n": results.n_cell(SCORES, run),
                "Accuracy": interval(run.acc, run.low, run.high),
                "Chance": hundredths(run.chance),
                "Verdict": found[run.task, run.model, run.shots].verdict,
            }
            for run in runs
        ),
        range(2, 6),
    )
    yield from text_table(
        "baselines",
        "Other metrics, and the no-reasoning baselines",
        "Rates are percentages. acc takes the most probable choice, acc_norm the most probable per "
        "character, and acc_pmi the one that the question raises most. The baselines always take the "
        "commonest label, the shortest choice or the longest, or show the model the choices alone.",
        (
            name_cells(run)
            | {"n": results.n_cell(SCORES, run)}
            | {metric: hundredths(getattr(run, metric)) for metric in ("acc", "acc_norm", "acc_pmi")}
            | {"Cross-entropy": number(run.cross_entropy)}
            | {name.replace("_", " ").capitalize(): hundredths(getattr(run, name)) for name in BASELINES}
            for run in runs
        ),
        range(2, 12),
    )
    yield from text_table(
        "comparisons",
        "Differences between models",
        "A's accuracy less B's, in points, on the items that both answered. p is from McNemar's exact test, "
        "with Holm's correction over a task's comparisons; the 95% interval is not corrected.",
        (
            {
                "Task": line.task,
                "Model A": series_name(line.task, line.model_a),
                "Model B": series_name(line.task, line.model_b),
                "Shots": whole(line.shots),
                "n": whole(line.n),
                "Difference": interval(line.difference, line.low, line.high, "+.1f"),
                "p": p_value(line.p_holm),
                "Verdict": "real" if direction(line) else "may be noise",
            }
            for line in compared.itertuples()
        ),
        range(3, 7),
        folded=len(compared) > 20,
    )


def comparisons(results: Results) -> pd.DataFrame:
    """Without those of a model and its base, if the fine-tuning table gives their verdict."""
    compared, trained = results.tables["comparisons"], results.tables.get("finetune", pd.DataFrame())
    tuned = {frozenset((line.model, line.base)) for line in trained.itertuples()}
    return compared.loc[[frozenset((x.model_a, x.model_b)) not in tuned for x in compared.itertuples()]]


def build_section(results: Results) -> Section:
    runs, compared = accuracy_runs(results.tables["accuracy"]), comparisons(results)
    unanswered = len(results.tables["predictions"].drop_duplicates(["task", "model", "shots"])) - len(runs)
    remark = f"Predictions and no accuracy, for lack of answers: {counted(unanswered, 'run')}."
    return Section(
        "Accuracy",
        findings(results, runs, compared),
        list(tables(results, runs, compared)),
        results.find(SCORES),
        appendices=[*published_appendix(results, runs), *example_appendices(results)],
        remark=remark if unanswered else "",
    )
