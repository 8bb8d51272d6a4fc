"""The fine-tuning stage's section of the report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import stdev
from typing import Any

from senselens.files import read_json
from senselens.files.paths import FINE_TUNED_MODEL, SCORES
from senselens.grouping import group_by
from senselens.models.folders import TRAINING_FILE
from senselens.report.cells import Cell, Number, PValue, estimate_cell, percent, plain, whole
from senselens.report.notes import COUNTS
from senselens.report.results import FEWEST_FOR_A_FINDING, Results
from senselens.report.section import RATES, Finding, Note, Section, questions_address, report_table
from senselens.report.table import Table
from senselens.report.wording import (
    VERDICTS,
    allowed_for,
    comparison_cells,
    counted,
    difference_cell,
    in_words,
    listed,
    what_would_settle,
)
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL

from .gains import Gain
from .verdicts import FinetuneVerdicts, TunedModel, TunedRecipe

NO_TRANSFER = "Left out of `also_on`: a masked model is trained with a head, which serves only its own task."
MOST_IN_TERMINAL = 4


def advice(models: Iterable[TunedModel]) -> str:
    names = listed(
        model.subject.label()
        for model in models
        if model.training.objective == "head"
        and model.gain
        and model.gain.accuracy.value < model.gain.base_accuracy
    )
    return names and f"Below the base model: {names}. A new head starts from nothing. Try `recipe: auto`."


def from_to(gain: Gain) -> str:
    metric = "" if gain.metric == "acc" else f" ({gain.metric})"
    return f"from {percent(gain.base_accuracy)}{metric} to {percent(gain.accuracy.value)}"


def gain_sentences(gain: Gain) -> Iterator[str]:
    if gain.is_frozen_better:
        yield f"Rescoring the frozen model, with no training, gives {percent(gain.frozen_accuracy)}."
        yield "Training is tested against that."
    yield in_words(gain.from_training)
    yield what_would_settle(gain.from_training)
    yield allowed_for(gain.from_training.noise, "give the fine-tune `seeds`")


def doubts(model: TunedModel, gain: Gain) -> Iterator[str]:
    if model.training.best_step == 0:
        yield "Step 0 was kept, so training added nothing."
    chance, alone = model.figures.get("chance", 0), model.figures.get("choices_alone")
    if "chance" in model.figures and gain.accuracy.low <= chance <= gain.accuracy.high:
        yield f"Its interval includes chance ({percent(chance)})."
    elif alone is not None and gain.accuracy.low > chance:
        is_beaten = alone < gain.accuracy.value and model.figures["choices_alone_p"] < SIGNIFICANCE_LEVEL
        if not is_beaten:
            yield f"With the choices alone it gets {percent(alone)}, so it may not read the question."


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


def on_best_recipe(
    results: Results, recipe: TunedRecipe, gain: Gain, on_task: Sequence[TunedRecipe]
) -> Finding:
    first, sentences, links = recipe.seeds[0], [f"Fine-tuning takes it {from_to(gain)}."], []
    name: str = recipe.subject.label(first.tuning.task)
    if len(recipe.seeds) > 1:
        name += f", over {len(recipe.seeds)} seeds"
        sentences += gain_sentences(gain)
    else:
        changed = changed_answers(results, first)
        sentences += ["Answers fixed: {fixed}, broken: {broken}.".format(**changed), *gain_sentences(gain)]
        sentences += doubts(first, gain)
        links = [
            (f"See the {kind} answers.", count.link)
            for kind, count in changed.items()
            if count.link and count.value
        ]
    if len(on_task) > 1:
        sentences.append(f"It is the best of {len(on_task)} fine-tunes on these items.")
    sentences.append(advice(model for rival in on_task for model in rival.seeds))
    name += " (held-out half)" if first.is_on_held_out_half else ""
    return Finding(f"{name} on {first.tuning.task}", " ".join(filter(None, sentences)), tuple(links))


def findings(results: Results, recipes: Sequence[TunedRecipe]) -> Iterator[Finding]:
    """Yield a finding on each task's best recipe, with the largest change first."""
    telling = [
        (recipe, recipe.gain)
        for recipe in recipes
        if recipe.gain
        and recipe.gain.accuracy.n >= FEWEST_FOR_A_FINDING
        and not results.manifest.subjects[recipe.seeds[0].tuning.base].is_untrained
    ]
    by_task = group_by(telling, lambda pair: pair[0].seeds[0].tuning.task)
    best = {
        task: max(pairs, key=lambda pair: pair[1].from_training.difference) for task, pairs in by_task.items()
    }
    for task in sorted(best, key=lambda task: -abs(best[task][1].from_training.difference)):
        yield on_best_recipe(results, *best[task], [recipe for recipe, _ in by_task[task]])


def tuning_verdict(model: TunedModel) -> str:
    verdict = VERDICTS[model.gain.from_training.verdict] if model.gain else "no answers"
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
    tuning, accuracies = (
        recipe.seeds[0].tuning,
        [seed.gain.accuracy.value for seed in recipe.seeds if seed.gain],
    )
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
        f"{RATES} The base model is zero-shot, on the same items, by the task's headline metric. Frozen is "
        "that model with its scores weighed anew on the training items. The gain from training is over the "
        "better of the two. Its test is paired, and p is multiplied by the number of fine-tunes on the task. "
        "Choices alone is the fine-tuned model "
        "without the question. Fixed counts the answers that the base model had wrong and that are right "
        "now, and Broken the reverse. The validation items are held out of the training split.",
        (model_row(results, model) for model in verdicts.models),
    )
    yield from report_table(
        "transfer",
        "Other tasks after fine-tuning",
        f"{RATES} Each model is scored as a language model, on a task that it was not trained on. A gain is "
        "transfer, and a loss is forgetting. Holm's correction runs over a model's tasks.",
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
        "Accuracy in percent: the mean over seeds, its standard deviation, the lowest and highest. The "
        "change is what training added, and its test allows for the seeds and the items together.",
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
            "Removed, as also evaluated": training.also_in_evaluation,
        }
        for text, count in counts.items():
            if count > 0:
                yield Note(
                    "finetune", task, f"{text}: {counted(count, 'training item')}.", model.subject.label(task)
                )
    for transfer in (transfer for transfer in verdicts.transfers if not transfer.difference):
        yield Note("finetune", transfer.task, NO_TRANSFER, transfer.subject.label())


def settings(results: Results) -> Iterator[tuple[str, Any]]:
    for model in results.find(FINE_TUNED_MODEL):
        record = read_json(Path(read_json(model.path)["folder"], TRAINING_FILE))
        sizes = {key: record[key] for key in ("training_items", "validation_items", "best_epoch")}
        yield results.label("", model.model), (record["settings"] | sizes).items()


def terminal_lines(models: Sequence[TunedModel]) -> Iterator[str]:
    """Yield a line for each fine-tune. The worst come first, because the findings name the best."""
    ordered = sorted(
        ((x, x.gain) for x in models if x.gain), key=lambda pair: pair[1].from_training.difference
    )
    for model, gain in ordered[:MOST_IN_TERMINAL]:
        frozen = f" ({percent(gain.frozen_accuracy)} with no training)" if gain.is_frozen_better else ""
        yield f"{model.subject.label()} goes {from_to(gain)}{frozen}: {tuning_verdict(model)}."
    if len(ordered) > MOST_IN_TERMINAL:
        yield f"The report has {counted(len(ordered) - MOST_IN_TERMINAL, 'more run')}."


def build_section(results: Results) -> Section:
    verdicts = results.verdicts("finetune", FinetuneVerdicts)
    on_recipes = list(findings(results, verdicts.recipes))
    changes = list(terminal_lines(verdicts.models)) if not on_recipes or len(verdicts.models) > 1 else []
    return Section(
        "Fine-tuning",
        on_recipes,
        list(tables(results, verdicts)),
        [] if results.has_verdicts("accuracy") else results.find(SCORES),  # or else that stage lists them
        notes(verdicts),
        settings(results),
        has_answer=bool(on_recipes),
        remark="\n".join(filter(None, [*changes, advice(verdicts.models)])),
    )
