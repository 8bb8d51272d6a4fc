"""The accuracy stage's config section, result paths and jobs."""

import math

from senselens.study.config import Count, StageSettings
from senselens.study.resources import Work
from senselens.study.study import Cell, Study

SCORES = "results/scores/{task}/{model}/k{shots}.csv"
SHARD = "results/shards/{task}/{model}/k{shots}.{shard}-of-{shards}.csv"
SHARD_FLOPS = 1e16  # about a quarter of an hour on a GPU


class Settings(StageSettings):
    choices_alone: bool = True
    shards: Count | None = None


def shots_asked(study: Study, cell: Cell) -> list[int]:
    return sorted(set(study.own_shots.get(cell.model, study.config.shots))) if cell in study.grid else [0]


def prepare(study: Study) -> None:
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


def shard_work(study: Study, task: str, model: str, shots: str, shard: str = "0", shards: str = "1") -> Work:
    # At worst, with padded rows, each item repeats the shots. The choices alone add about half.
    items = (1.5 + int(shots)) * study.item_count(task) / int(shards)
    return study.work(model, task, items, 2 if study.config.precision == "bfloat16" else 4)


def shard_files(study: Study, task: str, model: str, shots: str) -> list[str]:
    """The shards of a long evaluation. A short one has none."""
    # The size of a user's task is only a guess, and a shard must not come out empty.
    is_guess = study.task(task).reader == "questions"
    needed = 1 if is_guess else math.ceil(shard_work(study, task, model, shots).flops / SHARD_FLOPS)
    count = min(study.sections["accuracy"].shards or needed, study.item_count(task))
    names = {"task": task, "model": model, "shots": shots, "shards": count}
    return [SHARD.format(**names, shard=shard) for shard in range(count)] if count > 1 else []


def scores_work(study: Study, task: str, model: str, shots: str) -> Work:
    """Merging shards runs no model."""
    return Work() if shard_files(study, task, model, shots) else shard_work(study, task, model, shots)
