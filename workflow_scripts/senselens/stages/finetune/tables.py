"""Each fine-tuned model against its base, the spread over seeds, and the training curves."""

from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import read_csv, read_json
from senselens.models.folders import TRAINING_FILE
from senselens.report.tables import frame, paired, with_holm, write_tables
from senselens.scoring.metrics import outcomes
from senselens.stages.accuracy.runs import scores_key
from senselens.stats import rate

RUN = ["task", "base", "recipe"]
FROM_TRAINING = [
    "training_items",
    "validation_items",
    "also_in_evaluation",
    "truncated",
    "best_epoch",
    "validation_accuracy",
    "validation_loss",
    "chance_loss",
    "at_chance",
]
COLUMNS = [
    *("task", "model", "base", "recipe", "seed", "accuracy", "low", "high", "n", "cross_entropy", "chance"),
    *("base_accuracy", "base_acc_norm", "base_cross_entropy"),
    *("difference", "difference_low", "difference_high", "p", *FROM_TRAINING),
]


def against_base(tuned: pd.DataFrame, base: pd.DataFrame) -> dict[str, Any]:
    """Both on the items that the fine-tuned model was measured on."""
    if tuned.empty:  # the evaluation items have no answers
        return {}
    before, accuracy, test = (
        base.loc[tuned.index].mean(),
        rate(tuned["acc"], tuned.get("group")),
        paired(tuned["acc"], base["acc"], tuned.get("group")),
    )
    return {
        "accuracy": accuracy.value,
        "low": accuracy.low,
        "high": accuracy.high,
        "n": accuracy.n,
        "cross_entropy": tuned["cross_entropy"].mean(),
        "chance": before["chance"],
        "base_accuracy": before["acc"],
        "base_acc_norm": before.get("acc_norm"),
        "base_cross_entropy": before["cross_entropy"],
        "difference": test["difference"],
        "difference_low": test["low"],
        "difference_high": test["high"],
        "p": test["p"],
    }


def build(
    finetune: Path,
    seeds: Path,
    training: Path,
    scores: list[Path],
    checkpoints: list[Path],
    tunings: dict[str, dict[str, Any]],
) -> None:
    """`tunings` gives each checkpoint's base, task, recipe and seed."""
    found = {scores_key(path)[:2]: outcomes(read_csv(path)) for path in scores}
    lines, curves = [], []
    for checkpoint in checkpoints:
        record, tuning = read_json(checkpoint / TRAINING_FILE), tunings[checkpoint.name]
        names = {"task": tuning["task"], "model": checkpoint.name}
        measured = against_base(found[tuning["task"], checkpoint.name], found[tuning["task"], tuning["base"]])
        lines.append(names | tuning | measured | {key: record[key] for key in FROM_TRAINING})
        curves += [names | point for point in record["curve"]]
    table = frame(lines, COLUMNS)
    # Two entries may ask for one run under two names.
    spread = (
        table.drop_duplicates([*RUN, "seed"])
        .groupby(RUN, sort=False, as_index=False)
        .agg(
            seeds=("seed", "nunique"),
            accuracy=("accuracy", "mean"),
            accuracy_sd=("accuracy", "std"),
            accuracy_min=("accuracy", "min"),
            accuracy_max=("accuracy", "max"),
            cross_entropy=("cross_entropy", "mean"),
            cross_entropy_sd=("cross_entropy", "std"),
        )
    )
    tables = {
        finetune: with_holm(table, ["task"]),
        seeds: spread,
        training: frame(curves, ["task", "model", "split", "epoch", "step", "loss"]),
    }
    write_tables(tables)
