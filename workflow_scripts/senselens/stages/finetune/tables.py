"""Each fine-tuned model against its base, on its own task and on others; its seeds, curves and steps."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import read_csv, read_json
from senselens.models.folders import TRAINING_FILE
from senselens.paths import wildcards_of
from senselens.report.tables import frame, paired, with_holm, write_tables
from senselens.scoring.metrics import estimate, outcomes
from senselens.stages.accuracy.runs import scores_key
from senselens.stats import Estimate, holm
from senselens.study.study import Tuning

from .plan import STEP_SCORES
from .verdicts import FEWEST_TO_JUDGE, held_out_verdict

RUN = ["task", "base", "recipe"]
CHANGE = ["difference", "difference_low", "difference_high", "p"]
FROM_TRAINING = [
    *("training_items", "validation_items", "also_in_evaluation", "truncated", "best_epoch"),
    *("validation_accuracy", "validation_loss", "chance_loss"),
]
HEADLINE = ["metric", "base_value", "value", "low", "high", "n", *CHANGE]
COLUMNS = [
    *("task", "model", "base", "recipe", "seed", "accuracy", "low", "high", "n", "cross_entropy", "chance"),
    *("base_accuracy", "base_acc_norm", "base_cross_entropy", *CHANGE, *FROM_TRAINING, "at_chance", "p_holm"),
    *(f"headline_{name}" for name in [*HEADLINE, "p_holm"] if name != "n"),
    *("choices_alone", "choices_alone_p", "held_out", "objective", "best_step"),
]


def compared(tuned: pd.DataFrame, base: pd.DataFrame, metric: str) -> dict[str, Any]:
    """Both on the items that the fine-tuned model was measured on. A model with a head has only acc."""
    own, theirs = (metric if metric in side else "acc" for side in (tuned, base))
    test = paired(tuned[own], base[theirs], tuned.get("group"))
    change = (test[name] for name in ("difference", "low", "high", "p"))
    values = (theirs, base.loc[tuned.index, theirs].mean(), *estimate(tuned, own), *change)
    return dict(zip(HEADLINE, values, strict=True))


def against_base(tuned: pd.DataFrame, base: pd.DataFrame, metric: str) -> dict[str, Any]:
    if tuned.empty:  # the evaluation items have no answers
        return {}
    before, plain = base.loc[tuned.index], compared(tuned, base, "acc")
    return {
        "accuracy": plain["value"],
        **{name: plain[name] for name in ("low", "high", "n", *CHANGE)},
        "cross_entropy": tuned["cross_entropy"].mean(),
        "chance": before["chance"].mean(),
        "base_accuracy": plain["base_value"],
        "base_acc_norm": before["acc_norm"].mean() if "acc_norm" in before else None,
        "base_cross_entropy": before["cross_entropy"].mean(),
        **{f"headline_{name}": value for name, value in compared(tuned, base, metric).items() if name != "n"},
    }


def without_question(scores: pd.DataFrame, whole: pd.DataFrame, metric: str) -> dict[str, float]:
    """The accuracy with the choices alone, by the same metric as the accuracy that it is tested against."""
    if "option_alone" not in scores or whole.empty:
        return {}
    metric = metric if metric in whole else "acc"
    alone = outcomes(scores.assign(score=scores["option_alone"], scored_chars=scores["option_chars"]))[metric]
    test = paired(whole[metric], alone, whole.get("group"))
    return {"choices_alone": alone.mean(), "choices_alone_p": test["p"]}


def objective(record: dict[str, Any]) -> str:
    """As it was trained: a masked model gets a head where its recipe asks for a blend."""
    return "head" if record["base"]["score"] == "linear head" else record["settings"]["objective"]


def from_training(record: dict[str, Any]) -> dict[str, Any]:
    return {key: record[key] for key in FROM_TRAINING} | {
        "at_chance": record["at_chance"] and record["validation_items"] >= FEWEST_TO_JUDGE,
        "held_out": held_out_verdict(record),
        "objective": objective(record),
        "best_step": record.get("best_step"),
    }


def seeds_table(runs: pd.DataFrame) -> pd.DataFrame:
    return (
        runs.drop_duplicates([*RUN, "seed"])  # two entries may ask for one run under two names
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


def step_lines(paths: list[Path], metrics: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    for path in paths:
        names = wildcards_of(STEP_SCORES, path)
        for step, scores in read_csv(path).groupby("step"):
            if not (found := outcomes(scores)).empty:
                metric = metrics[names["task"]] if metrics[names["task"]] in found else "acc"
                measured = {"metric": metric, **estimate(found, metric)._asdict()}
                yield {**names, "step": step, **measured, "chance": found["chance"].mean()}


def build(
    out: Mapping[str, Path],
    scores: list[Path],
    steps: list[Path],
    checkpoints: list[Path],
    tunings: Mapping[str, Tuning],
    metrics: Mapping[str, str],
) -> None:
    """`out` has the path of each table, and `metrics` each task's headline metric."""
    scored = {scores_key(path)[:2]: read_csv(path) for path in scores}
    found = {key: outcomes(table) for key, table in scored.items()}
    lines, curves, others = [], [], []
    for checkpoint in checkpoints:
        record, model = read_json(checkpoint / TRAINING_FILE), checkpoint.name
        base, task, recipe, seed, also_on = tunings[model]
        if not found.keys() >= {(task, model), (task, base)}:  # a job failed, and the report says so
            continue
        names = {"task": task, "model": model}
        measured = against_base(found[task, model], found[task, base], metrics[task])
        measured |= without_question(scored[task, model], found[task, model], metrics[task])
        lines.append(
            names | {"base": base, "recipe": recipe, "seed": seed} | measured | from_training(record)
        )
        curves += [names | point for point in record["curve"]]
        is_language_model = objective(record) != "head"
        others += [
            {"task": other, "model": model, "base": base, "trained_on": task}
            | (compared(found[other, model], found[other, base], metrics[other]) if is_language_model else {})
            for other in also_on
            if len(found.get((other, model), ())) and (other, base) in found
        ]
    runs = with_holm(frame(lines, COLUMNS), ["task"])
    tables = {
        "finetune": runs.assign(headline_p_holm=runs.groupby("task")["headline_p"].transform(holm)),
        "seeds": seeds_table(runs),
        "training": frame(curves, ["task", "model", "split", "epoch", "step", "loss"]),
        "transfer": with_holm(frame(others, ["task", "model", "base", "trained_on", *HEADLINE]), ["model"]),
        "steps": frame(
            step_lines(steps, metrics), ["task", "model", "step", "metric", *Estimate._fields, "chance"]
        ),
    }
    write_tables({out[name]: table for name, table in tables.items()})
