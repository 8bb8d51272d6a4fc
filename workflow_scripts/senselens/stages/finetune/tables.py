"""Each fine-tuned model against its base, on its own task and on others; its seeds, curves and steps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import read_csv, read_json
from senselens.files.roles import Input, Output
from senselens.report.tables import frame, write_tables
from senselens.scoring.evaluation import read_evaluations
from senselens.scoring.graders import Graded, grade
from senselens.statistics.compare import compare
from senselens.statistics.estimate import estimate
from senselens.statistics.verdicts import Margins, judged
from senselens.study.study import Tuning

from .checkpoint import training_record
from .gains import CHANGE, GAIN, against_base, training_gain, with_gains
from .validation import AT_CHANCE, held_out_verdict

FROM_TRAINING = [
    *("training_items", "validation_items", "also_in_evaluation", "truncated", "best_epoch"),
    *("validation_accuracy", "validation_loss", "chance_loss"),
]
COLUMNS = [
    *("task", "model", "base", "recipe", "seed", "value", "value_low", "value_high", "n", "cross_entropy"),
    *("chance", "base_value", "base_acc_norm", "base_cross_entropy", *CHANGE, *FROM_TRAINING, "at_chance"),
    *("p_holm", "metric", "choices_alone", "choices_alone_p", "held_out", "objective", "best_step"),
]
SEED_COLUMNS = [
    *("task", "base", "recipe", "seeds", "value", "accuracy_sd", "accuracy_min", "accuracy_max"),
    *("cross_entropy", "cross_entropy_sd", "metric", "value_low", "value_high", "base_value", *CHANGE),
]
TRANSFER_COLUMNS = [
    *("task", "model", "base", "trained_on", "metric", "base_value", "value", "value_low", "value_high", "n"),
    *(*CHANGE, "p_holm"),
]
# The names that the two files have for these columns. There, `low` and `high` belong to the accuracy.
IN_TRANSFER = {"low": "difference_low", "high": "difference_high", "value_low": "low", "value_high": "high"}
IN_FINETUNE = IN_TRANSFER | {"value": "accuracy", "base_value": "base_accuracy"}


def as_comparisons(table: pd.DataFrame) -> pd.DataFrame:
    """A table of this stage, with the column names of every other table of comparisons."""
    return table.rename(columns={written: name for name, written in IN_FINETUNE.items()})


def as_gains(table: pd.DataFrame) -> pd.DataFrame:
    """finetune.csv or seeds.csv, with what training added in place of the comparison with the base."""
    gains = table.filter(like=GAIN).rename(columns=lambda name: name.removeprefix(GAIN))
    return as_comparisons(table).assign(**gains)


def on_own_task(tuned: Graded, base: Graded) -> dict[str, Any]:
    line, rows = against_base([tuned], base), tuned.answers.index
    for name, outcomes in tuned.measures.items():
        if name in ("cross_entropy", "chance", "choices_alone"):
            line[name] = outcomes.mean
    for name, outcomes in base.measures.items():
        if name in ("cross_entropy", "acc_norm"):
            line[f"base_{name}"] = outcomes.on(rows).mean
    if alone := tuned.measures.get("choices_alone"):
        line["choices_alone_p"] = compare(tuned.outcomes, alone).p
    return line


def from_training(record: dict[str, Any]) -> dict[str, Any]:
    verdict = held_out_verdict(record)
    # A masked model gets a head where its recipe asks for a blend.
    objective = "head" if record["base"]["score"] == "linear head" else record["settings"]["objective"]
    facts = {key: record[key] for key in [*FROM_TRAINING, "best_step"]}
    return facts | {"at_chance": verdict == AT_CHANCE, "held_out": verdict, "objective": objective}


def seed_lines(
    lines: list[dict[str, Any]], graded: dict[tuple[str, str], Graded], frozen: dict[str, Graded]
) -> Iterator[dict[str, Any]]:
    """Each recipe, over its seeds. Two entries may ask for the same seed."""
    keys = ["task", "base", "recipe"]
    table = frame(lines, COLUMNS).drop_duplicates([*keys, "seed"])
    for (task, base, recipe), own in table.groupby(keys, sort=False):
        tuned, accuracy, loss = [graded[task, x] for x in own["model"]], own["value"], own["cross_entropy"]
        yield {
            **{"task": task, "base": base, "recipe": recipe, "seeds": len(own)},
            **{"accuracy_sd": accuracy.std(), "accuracy_min": accuracy.min(), "accuracy_max": accuracy.max()},
            **{"cross_entropy": loss.mean(), "cross_entropy_sd": loss.std()},
            **against_base(tuned, graded[task, base]),
            "gain": training_gain(tuned, graded[task, base], list(map(frozen.get, own["model"]))),
        }


def finetune_tables(
    out: list[Output],
    models: list[Input],
    scores: list[Input],
    tunings: dict[str, Tuning],
    metrics: dict[str, str],
    margins: Margins,
    frozen: list[Input],
) -> None:
    """Compare each fine-tuned model with its base. --metrics has each task's headline metric."""
    evaluations = list(read_evaluations(scores, metrics, {}))
    graded = {(x.task, x.model): x.graded for x in evaluations}
    controls = {path.stem: grade(read_csv(path)) for path in frozen}
    lines, curves, others = [], [], []
    for path in models:
        model, record = path.stem, training_record(Path(read_json(path)["folder"]))
        base, task, recipe, seed, also_on = tunings[model]
        if not graded.keys() >= {(task, model), (task, base)}:  # a job failed, and the report says so
            continue
        names, training = {"task": task, "model": model}, from_training(record)
        measured = on_own_task(graded[task, model], graded[task, base])
        measured["gain"] = training_gain([graded[task, model]], graded[task, base], [controls.get(model)])
        lines.append(names | {"base": base, "recipe": recipe, "seed": seed} | measured | training)
        curves += [names | point for point in record["curve"]]
        for other in also_on:
            if graded.keys() >= {(other, model), (other, base)} and graded[other, model].measures:
                line = {"task": other, "model": model, "base": base, "trained_on": task}
                is_head = training["objective"] == "head"  # which serves only its own task
                others.append(
                    line | ({} if is_head else against_base([graded[other, model]], graded[other, base]))
                )
    steps = [
        {"task": x.task, "model": x.member.series, "step": x.member.step, "metric": x.graded.metric}
        | estimate(x.graded.outcomes)._asdict()
        | {"chance": estimate(x.graded.measures["chance"]).value}
        for x in evaluations
        if x.member and x.graded.measures
    ]
    seeds = list(seed_lines(lines, graded, controls))
    write_tables(
        out,
        finetune=with_gains(lines, COLUMNS, margins).rename(columns=IN_FINETUNE),
        seeds=with_gains(seeds, SEED_COLUMNS, margins).rename(columns=IN_FINETUNE),
        training=frame(curves, ["task", "model", "split", "epoch", "step", "loss"]),
        transfer=judged(others, TRANSFER_COLUMNS, ["model"], margins).rename(columns=IN_TRANSFER),
        steps=frame(steps, ["task", "model", "step", "metric", "value", "low", "high", "n", "chance"]),
    )
