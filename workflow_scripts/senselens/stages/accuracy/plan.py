"""The accuracy stage's config section, result paths and jobs."""

import glob
import math
from pathlib import Path
from typing import Literal, NamedTuple

from senselens.study.config import Count, StageSettings
from senselens.study.resources import Work
from senselens.study.study import Cell, Study
from senselens.tasks.catalogue import usual_metric

SCORES = "results/scores/{task}/{model}/k{shots}.csv"
SHARD = "results/shards/{task}/{model}/k{shots}.{shard}-of-{shards}.csv"
ANSWERS = "results/answers"
TABLES = (
    "summary",
    "changes",
    "categories",
    "formats",
    "accuracy",
    "comparisons",
    "baselines",
    "predictions",
)
SHARD_FLOPS = 1e16  # about a quarter of an hour on a GPU
Metric = Literal["acc", "acc_norm", "acc_pmi"]


class Settings(StageSettings):
    choices_alone: bool = True
    shards: Count | None = None
    metric: Metric | dict[str, Metric] | None = None
    reference: str | None = None


class TaskRole(NamedTuple):
    """How the tables treat a task."""

    metric: str = "acc"  # its headline metric
    in_average: bool = True
    questions: str = ""  # the first task that has the same questions, perhaps in another format
    lettered: bool = False


def headline_metric(study: Study, task: str) -> str:
    chosen = study.sections["accuracy"].metric
    return (chosen.get(task) if isinstance(chosen, dict) else chosen) or usual_metric(study.task(task))


def is_trained_on(study: Study, task: str, model: str) -> bool | None:
    """None for a model that the workflow does not fine-tune."""
    tuning = study.tuning(model)
    return tuning.task == task if tuning else None


def task_roles(study: Study) -> dict[str, TaskRole]:
    listed = {cell.task for cell in study.grid}
    specs = [study.task(name) for name in dict.fromkeys(cell.task for cell in study.cells("accuracy"))]
    roles = {}
    for spec in specs:
        same = next(x for x in specs if x.source == spec.source)
        roles[spec.name] = TaskRole(
            headline_metric(study, spec.name), spec.name in listed, same.name, spec.lettered
        )
    return roles


def reference_model(study: Study) -> str | None:
    """A series stands for its last checkpoint."""
    name = study.sections["accuracy"].reference
    return name if name in study.models else study.series.get(name, name)


def kept_files(study: Study) -> list[str]:
    """The scores of checkpoints that the trainer has since deleted."""
    paths = []
    for scores in map(Path, scores_files(study)):
        if (series := study.base(scores.parent.name).series) and study.series[series] == scores.parent.name:
            found = scores.parents[1].glob(f"{glob.escape(series)}@*/{scores.name}")
            is_listed = study.base(scores.parent.name).place == "hub"  # then the config says which there are
            paths += [
                str(x)
                for x in sorted(found)
                if x.parent.name not in study.models and not is_listed and not study.tuning(x.parent.name)
            ]
    return paths


def shots_asked(study: Study, cell: Cell) -> list[int]:
    return sorted(set(study.own_shots.get(cell.model, study.config.shots))) if cell in study.grid else [0]


def prepare(study: Study) -> None:
    settings: Settings = study.sections["accuracy"]
    metrics = list(settings.metric.values()) if isinstance(settings.metric, dict) else [settings.metric]
    if "acc_pmi" in metrics and not settings.choices_alone:
        study.errors.append("accuracy.metric: acc_pmi needs `choices_alone: true`.")
    if isinstance(settings.metric, dict) and not study.errors:
        study.require("accuracy.metric", settings.metric, list(study.tasks))
    if settings.reference and not study.errors:
        deleted = [Path(path).parent.name for path in kept_files(study)]
        study.require("accuracy.reference", [settings.reference], [*study.models, *study.series, *deleted])
    study.remarks += [
        ("accuracy", cell, "a model with a fine-tuned head takes no shots, so it is scored without")
        for cell in study.grid
        if any(shots_asked(study, cell)) and not study.takes_shots(cell.model)
    ]


def scores_files(study: Study) -> list[str]:
    return [
        SCORES.format(**cell._asdict(), shots=shots)
        for cell in study.cells("accuracy")
        for shots in (shots_asked(study, cell) if study.takes_shots(cell.model) else [0])
    ]


def final_scores_files(study: Study) -> list[str]:
    """Of a series, only those of its last checkpoint."""
    earlier = {name for name, x in study.models.items() if x.series} - set(study.series.values())
    return [path for path in scores_files(study) if Path(path).parent.name not in earlier]


def shard_work(study: Study, task: str, model: str, shots: str, shard: str = "0", shards: str = "1") -> Work:
    # At worst, with padded rows, each item repeats the shots. The choices alone add about half.
    items = (1.5 + int(shots)) * study.item_count(task) / int(shards)
    return study.work(model, task, items, 2 if study.config.precision == "bfloat16" else 4)


def shard_files(study: Study, task: str, model: str, shots: str) -> list[str]:
    """The shards of a long evaluation. A short one has none."""
    # The size of a user's task is only a guess, and a shard must not come out empty.
    is_guess = study.task(task).reader in ("questions", "lm_eval", "mmlu")
    needed = 1 if is_guess else math.ceil(shard_work(study, task, model, shots).flops / SHARD_FLOPS)
    count = min(study.sections["accuracy"].shards or needed, study.item_count(task))
    names = {"task": task, "model": model, "shots": shots, "shards": count}
    return [SHARD.format(**names, shard=shard) for shard in range(count)] if count > 1 else []


def scores_work(study: Study, task: str, model: str, shots: str) -> Work:
    """Merging shards runs no model."""
    return Work() if shard_files(study, task, model, shots) else shard_work(study, task, model, shots)
