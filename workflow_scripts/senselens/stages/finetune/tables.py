"""The fine-tuning stage's tables: each model against its base, its seeds, other tasks, curves and steps."""

from pathlib import Path

import pandas as pd

from senselens.files import read_csv, read_json
from senselens.files.roles import Input, Output
from senselens.files.typed import write_typed
from senselens.report.tables import frame, write_tables
from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.scoring.evaluation import read_evaluations
from senselens.scoring.graders import grade
from senselens.statistics.estimate import estimate
from senselens.study.study import Tuning
from senselens.verdicts.judging import Difference
from senselens.verdicts.tables import Line, table_of

from .checkpoint import training_record
from .gains import Gain
from .validation import AT_CHANCE
from .verdicts import Transfer, TunedModel, TunedRecipe, judge_fine_tunes, training_in

CHANGE = "difference difference_low difference_high p"
VERDICT = "margin verdict items_needed seeds_needed"
GAIN = (
    "frozen gain_difference gain_low gain_high gain_p gain_p_holm gain_verdict gain_items_needed "
    "gain_seeds_needed"
)
MODEL_COLUMNS = (
    "task model base recipe seed accuracy low high n cross_entropy chance base_accuracy base_acc_norm "
    f"base_cross_entropy {CHANGE} training_items validation_items also_in_evaluation truncated best_epoch "
    "validation_accuracy validation_loss chance_loss at_chance p_holm metric choices_alone choices_alone_p "
    f"held_out objective best_step detectable noise fixed broken {VERDICT} {GAIN}"
)
RECIPE_COLUMNS = (
    "task base recipe seeds accuracy accuracy_sd accuracy_min accuracy_max cross_entropy cross_entropy_sd "
    f"metric low high base_accuracy {CHANGE} n detectable noise fixed broken p_holm {VERDICT} {GAIN}"
)
TRANSFER_COLUMNS = (
    f"task model base trained_on metric base_value value low high n {CHANGE} p_holm detectable noise fixed "
    f"broken {VERDICT}"
)


def change_cells(change: Difference) -> Line:
    """Return the cells of a difference. In these tables, `low` and `high` belong to the accuracy."""
    return vars(change) | {"difference_low": change.low, "difference_high": change.high}


def gain_cells(gain: Gain | None) -> Line:
    """Return the cells of a gain. Those that start with `gain_` are about the gain from training alone."""
    if not gain:
        return {}
    cells = change_cells(gain.over_base) | {
        f"gain_{name}": value for name, value in vars(gain.from_training).items()
    }
    cells |= {"accuracy": gain.accuracy.value, "low": gain.accuracy.low, "high": gain.accuracy.high}
    return cells | {
        "metric": gain.metric,
        "base_accuracy": gain.base_accuracy,
        "frozen": gain.frozen_accuracy,
    }


def model_line(model: TunedModel) -> Line:
    line = model.tuning._asdict() | vars(model.training) | model.figures | gain_cells(model.gain)
    return line | {"model": model.subject.name, "at_chance": model.training.held_out == AT_CHANCE}


def recipe_line(recipe: TunedRecipe) -> Line:
    accuracies = pd.Series([seed.gain.accuracy.value for seed in recipe.seeds if seed.gain], dtype=float)
    losses = pd.Series([seed.figures.get("cross_entropy") for seed in recipe.seeds], dtype=float)
    return (
        recipe.seeds[0].tuning._asdict()
        | gain_cells(recipe.gain)
        | {"seeds": len(recipe.seeds), "cross_entropy": losses.mean(), "cross_entropy_sd": losses.std()}
        | {
            "accuracy_sd": accuracies.std(),
            "accuracy_min": accuracies.min(),
            "accuracy_max": accuracies.max(),
        }
    )


def transfer_line(transfer: Transfer, tuning: Tuning) -> Line:
    line: Line = {
        "task": transfer.task,
        "model": transfer.subject.name,
        "base": tuning.base,
        "trained_on": tuning.task,
    }
    if transfer.difference and transfer.accuracy:
        line |= change_cells(transfer.difference) | transfer.accuracy._asdict()
    return line | {"base_value": transfer.base_accuracy}


def step_line(kept_step: Evaluation) -> Line:
    subject, chance = kept_step.subject, estimate(kept_step.measures["chance"]).value
    line = {"task": kept_step.task, "model": subject.entry_name, "step": subject.position, "chance": chance}
    return line | {"metric": kept_step.metric, **estimate(kept_step.outcomes)._asdict()}


def finetune_tables(
    out: list[Output],
    typed: Output,
    models: list[Input],
    scores: list[Input],
    frozen: list[Input],
    tunings: dict[str, Tuning],
    manifest: Manifest,
) -> None:
    """Compare each fine-tuned model with its base, and write the tables. The report reads --typed."""
    evaluations = read_evaluations(scores, manifest, by_answers=True)
    records = {path.stem: training_record(Path(read_json(path)["folder"])) for path in models}
    controls = {path.stem: grade(read_csv(path)) for path in frozen}
    verdicts = judge_fine_tunes(
        {name: (tunings[name], training_in(record)) for name, record in records.items()},
        {(evaluation.task, evaluation.subject.name): evaluation for evaluation in evaluations},
        {name: graded.outcomes for name, graded in controls.items() if graded.measures},
        manifest,
    )
    curves = (
        {"task": model.tuning.task, "model": model.subject.name} | point
        for model in verdicts.models
        for point in records[model.subject.name]["curve"]
    )
    kept_steps = (
        evaluation for evaluation in evaluations if evaluation.subject.is_kept_step and evaluation.measures
    )
    write_typed(typed, verdicts)
    write_tables(
        out,
        finetune=table_of(map(model_line, verdicts.models), MODEL_COLUMNS),
        seeds=table_of(map(recipe_line, verdicts.recipes), RECIPE_COLUMNS),
        training=frame(curves, ["task", "model", "split", "epoch", "step", "loss"]),
        transfer=table_of(
            (transfer_line(transfer, tunings[transfer.subject.name]) for transfer in verdicts.transfers),
            TRANSFER_COLUMNS,
        ),
        steps=table_of(map(step_line, kept_steps), "task model step metric value low high n chance"),
    )
