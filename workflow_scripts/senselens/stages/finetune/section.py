"""The fine-tuning stage's section of the report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import stdev
from typing import Any, NamedTuple

from senselens.files import read_json
from senselens.files.paths import FINE_TUNED_MODEL, SCORES
from senselens.models.folders import TRAINING_FILE
from senselens.report.cells import Cell, Number, PValue, estimate_cell, percent, plain, whole
from senselens.report.notes import COUNTS
from senselens.report.results import FEWEST_FOR_A_FINDING, Results
from senselens.report.section import RATES, Finding, Note, Section, questions_address, report_table
from senselens.report.table import Table
from senselens.report.wording import (
    comparison_cells,
    counted,
    difference_cell,
    in_words,
    listed,
    sentences_text,
    what_would_settle,
)
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL
from senselens.statistics.noise import ITEMS
from senselens.verdicts.judging import BETTER, SAME, UNCLEAR, WORSE

from .gains import Gain
from .verdicts import FinetuneVerdicts, TunedModel, TunedRecipe

NO_TRANSFER = "Left out of `also_on`: a masked model is trained with a head, which serves only its own task."
MOST_IN_TERMINAL = 4  # findings, and lines on single fine-tunes
EFFECTS = {
    BETTER: "helped",
    WORSE: "harmed",
    SAME: "made no difference to",
    UNCLEAR: "is not shown to help or harm",
}
ONE_SEED = (
    "A verdict on a single fine-tune holds for those weights only. To judge its recipe, give it `seeds`."
)
TRY_AUTO = "Try `recipe: auto`, which starts from what the base model knows."


def new_heads_below_base(models: Iterable[TunedModel]) -> Iterator[Finding]:
    """Yield advice if a fine-tune with a new head ended below its base model."""
    if names := listed(
        model.subject.label()
        for model in models
        if model.training.objective == "head"
        and model.gain
        and model.gain.accuracy.value < model.gain.base_accuracy
    ):
        yield Finding(f"Below the base model: {names}", f"A new head starts from nothing. {TRY_AUTO}")


def from_to(gain: Gain) -> str:
    """Return, for example, "from 60.0% (acc_norm) to 85.0%"."""
    metric = "" if gain.metric == "acc" else f" ({gain.metric})"
    return f"from {percent(gain.base_accuracy)}{metric} to {percent(gain.accuracy.value)}"


def main_doubt(model: TunedModel, gain: Gain) -> str:
    """Return a sentence on the strongest reason to distrust a fine-tune's accuracy, or "" if it has none."""
    if model.training.best_step == 0:
        return "Step 0 was kept, so training added nothing."
    chance, choices_alone = model.figures.get("chance", 0), model.figures.get("choices_alone")
    if "chance" in model.figures and gain.accuracy.low <= chance <= gain.accuracy.high:
        return f"It may be no better than chance, which is {percent(chance)}."
    if choices_alone is None or gain.accuracy.low <= chance:
        return ""
    if choices_alone < gain.accuracy.value and model.figures["choices_alone_p"] < SIGNIFICANCE_LEVEL:
        return ""
    return f"With the choices alone it gets {percent(choices_alone)}, so it may not read the question."


def changed_answers(results: Results, model: TunedModel) -> dict[str, Number]:
    """Return how many of the base's answers were fixed and broken. Each links to them, if they are listed."""
    task, base, planned = model.tuning.task, model.tuning.base, results.manifest.planned
    is_listed = results.has_verdicts("accuracy") and all(
        0 in planned.get(name, {}).get(task, ()) for name in (model.subject.name, base)
    )
    menus = {"task": task, "model": model.subject.label(task), "other": base}
    change = model.gain.over_base if model.gain else None
    return {
        kind: replace(
            whole(getattr(change, kind, None)),
            link=questions_address(**menus, show=kind) if is_listed else "",
        )
        for kind in ("fixed", "broken")
    }


class BestRecipe(NamedTuple):
    """The recipe that gained the most on one task. Training from scratch has a contest of its own."""

    recipe: TunedRecipe
    gain: Gain
    contestants: int  # the recipes that it is the best of, counting itself
    is_from_scratch: bool


def best_recipes(results: Results, recipes: Sequence[TunedRecipe]) -> list[BestRecipe]:
    """Return the best recipe on each task: fine-tunes before training from scratch, large changes first."""
    contests: dict[tuple[str, bool], list[tuple[TunedRecipe, Gain]]] = {}
    for recipe in recipes:
        if recipe.gain:
            tuning = recipe.seeds[0].tuning
            contest = contests.setdefault((tuning.task, tuning.base in results.untrained), [])
            contest.append((recipe, recipe.gain))
    winners = []
    for (_, is_from_scratch), contest in contests.items():
        recipe, gain = max(contest, key=lambda entry: entry[1].from_training.difference)
        winners.append(BestRecipe(recipe, gain, len(contest), is_from_scratch))
    return sorted(winners, key=lambda best: (best.is_from_scratch, -abs(best.gain.from_training.difference)))


def circumstances(best: BestRecipe) -> str:
    """Return what a recipe's figures rest on, such as "recipe auto, best of 2 fine-tunes, only 12 items"."""
    seeds, item_count = best.recipe.seeds, best.gain.accuracy.n
    facts = {
        f"recipe {seeds[0].tuning.recipe}": True,
        f"best of {best.contestants} fine-tunes": best.contestants > 1,
        f"mean of {len(seeds)} seeds": len(seeds) > 1,
        "on the held-out half": seeds[0].is_on_held_out_half,
        f"only {counted(item_count, 'item')}": item_count < FEWEST_FOR_A_FINDING,
    }
    return ", ".join(fact for fact, applies in facts.items() if applies)


def on_best_recipe(results: Results, best: BestRecipe) -> Finding:
    """Return whether training helped, with the accuracy before and after it, and at most one doubt."""
    gain, model = best.gain, best.recipe.seeds[0]
    task, change = model.tuning.task, gain.from_training
    training = "Training from scratch" if best.is_from_scratch else "Fine-tuning"
    title = f"{training} {EFFECTS[change.verdict]} {results.label('', model.tuning.base)} on {task}"
    text, test = f"It goes {from_to(gain)} ({circumstances(best)})", in_words(change)
    if gain.is_frozen_better:
        text += f", but the frozen model reaches {percent(gain.frozen_accuracy)} with no training"
        test = f"Against that, {test[0].lower()}{test[1:]}"
    doubt, links = "", []
    if len(best.recipe.seeds) == 1:
        doubt = main_doubt(model, gain)
        links = [
            (f"See the {counted(count.value, f'{kind} answer')}.", count.link)
            for kind, count in changed_answers(results, model).items()
            if count.link and count.value
        ]
    text = sentences_text(f"{text}.", test, doubt or what_would_settle(change))
    return Finding(title, text, tuple(links), caveat=ONE_SEED if change.noise == ITEMS else "")


def tuning_verdict(model: TunedModel) -> str:
    """Return the verdict on a fine-tune, followed by any doubt that its validation items raise."""
    verdict = str(comparison_cells(model.gain.from_training)["Verdict"]) if model.gain else "no answers"
    return f"{verdict}; validation items: {model.training.held_out}" if model.training.held_out else verdict


def model_row(results: Results, model: TunedModel) -> dict[str, Cell]:
    gain, figures, missing = model.gain, model.figures, Number(None)
    metric = f" ({gain.metric})" if gain and gain.metric in ("acc_norm", "acc_pmi") else ""
    return {
        "Task": model.tuning.task,
        "Model": model.subject.label(model.tuning.task),
        "n": (whole(gain.accuracy.n) if gain else missing).noted("*" if model.is_on_held_out_half else ""),
        "Base": Number(gain.base_accuracy, note=metric) if gain else missing,
        "Frozen": Number(gain.frozen_accuracy) if gain else missing,
        "Fine-tuned": estimate_cell(gain.accuracy) if gain else missing,
        "Choices alone": Number(figures.get("choices_alone")),
        "From training": difference_cell(gain.from_training) if gain else missing,
        "p": PValue(gain.from_training.p_holm) if gain else missing,
        "Cross-entropy": plain(figures.get("cross_entropy")).noted(
            f" (base {plain(figures.get('base_cross_entropy'))})"
        ),
        **{kind.capitalize(): cell for kind, cell in changed_answers(results, model).items()},
        "Verdict": tuning_verdict(model),
    }


def recipe_row(recipe: TunedRecipe, gain: Gain) -> dict[str, Cell]:
    tuning = recipe.seeds[0].tuning
    accuracies = [seed.gain.accuracy.value for seed in recipe.seeds if seed.gain]
    return {
        "Task": tuning.task,
        "Base": tuning.base,
        "Recipe": tuning.recipe,
        "Seeds": whole(len(accuracies)),
        "n": whole(gain.accuracy.n),
        "Mean": estimate_cell(gain.accuracy),
        "SD": Number(stdev(accuracies)),
        "Lowest": Number(min(accuracies)),
        "Highest": Number(max(accuracies)),
        **comparison_cells(gain.from_training),
    }


def tables(results: Results, verdicts: FinetuneVerdicts) -> Iterator[Table]:
    yield from report_table(
        "finetune",
        "Accuracy before and after fine-tuning",
        f"{RATES} Base is the model before fine-tuning, zero-shot. Frozen is that model with no training, "
        "but with its log-likelihoods reweighted to fit the training items. From training is the gain over "
        "the better of those two. p is corrected for the number of fine-tunes on the task, and the interval "
        "is not. Choices alone is the fine-tuned model without the question. Fixed: the fine-tuned model is "
        "right, and the base model is wrong. Broken is the reverse. Another seed might give another result; "
        "to find out, list several seeds in the fine-tune's entry.",
        (model_row(results, model) for model in verdicts.models),
    )
    yield from report_table(
        "transfer",
        "Other tasks after fine-tuning",
        f"{RATES} Each model is scored as a language model, on a task that it was not trained on. A gain is "
        "transfer, and a loss is forgetting. p is corrected for the number of a model's tasks (Holm), and "
        "the interval is not.",
        (
            {"Task": line.task, "Model": line.subject.label(line.task), "Metric": line.difference.metric}
            | {"n": whole(line.difference.n), "Base": Number(line.base_accuracy)}
            | {"Fine-tuned": estimate_cell(line.accuracy)}
            | comparison_cells(line.difference)
            for line in verdicts.transfers
            if line.difference
        ),
    )
    yield from report_table(
        "seeds",
        "Fine-tuning over seeds",
        "Accuracy is in percent, and SD is its standard deviation over the seeds. Change is what training "
        "added. Its test allows for the noise between seeds and between items. p is corrected for the "
        "number of recipes on the task, and the interval is not.",
        (
            recipe_row(recipe, recipe.gain)
            for recipe in verdicts.recipes
            if recipe.gain and len(recipe.seeds) > 1
        ),
    )


def notes(verdicts: FinetuneVerdicts) -> Iterator[Note]:
    for model in verdicts.models:
        task, training = model.tuning.task, model.training
        counts = {
            COUNTS["truncated"]: training.truncated,
            "Left out, because they are also evaluation items": training.also_in_evaluation,
        }
        for text, count in counts.items():
            if count > 0:
                yield Note(
                    "finetune", task, f"{text}: {counted(count, 'training item')}.", model.subject.label(task)
                )
    for transfer in (transfer for transfer in verdicts.transfers if not transfer.difference):
        yield Note("finetune", transfer.task, NO_TRANSFER, transfer.subject.label())


def settings(results: Results) -> Iterator[tuple[str, Any]]:
    """Yield each fine-tune's recipe and sizes, for the report's table of settings."""
    for model in results.find(FINE_TUNED_MODEL):
        record = read_json(Path(read_json(model.path)["folder"], TRAINING_FILE))
        sizes = {key: record[key] for key in ("training_items", "validation_items", "best_epoch")}
        yield results.label("", model.model), (record["settings"] | sizes).items()


def terminal_lines(models: Sequence[TunedModel]) -> Iterator[str]:
    """Yield a line for each fine-tune. The worst come first, because the findings name the best."""
    ordered = sorted(
        ((model, model.gain) for model in models if model.gain),
        key=lambda pair: pair[1].from_training.difference,
    )
    for model, gain in ordered[:MOST_IN_TERMINAL]:
        frozen = f" ({percent(gain.frozen_accuracy)} with no training)" if gain.is_frozen_better else ""
        yield f"{model.subject.label()} goes {from_to(gain)}{frozen}: {tuning_verdict(model)}."
    if len(ordered) > MOST_IN_TERMINAL:
        yield f"The report has {counted(len(ordered) - MOST_IN_TERMINAL, 'more fine-tune')}."


def build_section(results: Results) -> Section:
    verdicts = results.verdicts("finetune", FinetuneVerdicts)
    winners, advice = best_recipes(results, verdicts.recipes), list(new_heads_below_base(verdicts.models))
    findings_name_all = len(verdicts.models) == len(winners) <= MOST_IN_TERMINAL
    changes = [] if findings_name_all else terminal_lines(verdicts.models)
    urgent = [*(on_best_recipe(results, best) for best in winners[:MOST_IN_TERMINAL]), *advice]
    return Section(
        "Fine-tuning",
        [*urgent, *(on_best_recipe(results, best) for best in winners[MOST_IN_TERMINAL:])],
        list(tables(results, verdicts)),
        [] if results.has_verdicts("accuracy") else results.find(SCORES),  # or else that stage lists them
        notes(verdicts),
        settings(results),
        remark="\n".join(changes),
        urgent=len(urgent),
        # A model is trained from scratch to have something to look into, which is not the study's question.
        has_answer=any(not best.is_from_scratch for best in winners),
    )
