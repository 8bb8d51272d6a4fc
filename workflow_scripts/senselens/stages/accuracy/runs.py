"""Runs, read from their scores files. A run is one model on one task, with k shots."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from senselens.files import content_hash, read_csv, read_provenance
from senselens.items import Item, read_items
from senselens.lineage import provenance_if_any
from senselens.paths import wildcards_of
from senselens.scoring import metrics

from .plan import SCORES, TaskRole


class ScoresKey(NamedTuple):
    task: str
    model: str
    shots: int


def scores_key(path: Path) -> ScoresKey:
    names = wildcards_of(SCORES, path)
    return ScoresKey(names["task"], names["model"], int(names["shots"]))


@dataclass
class Run:
    key: ScoresKey
    role: TaskRole
    scores: pd.DataFrame
    model: dict[str, Any]  # its provenance
    items: list[Item]
    is_deleted: bool  # whether its checkpoint is gone, and only these scores are left

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        return metrics.outcomes(self.scores)

    @property
    def metric(self) -> str:
        """The task's headline metric, or acc if the model lacks it, as a model with a head does."""
        return self.role.metric if self.role.metric in self.outcomes else "acc"

    @property
    def groups(self) -> pd.Series | None:
        return self.outcomes.get("group")

    @property
    def right(self) -> pd.Series:
        return self.outcomes[self.metric]


def asked(record: dict[str, Any]) -> Any:
    """All that decided a scores file, besides the model's weights."""
    lineage, model = record["lineage"], record["model"]
    items = {path: hashed for path, hashed in lineage["inputs"].items() if path.endswith(".jsonl")}
    settings = [lineage["arguments"][key] for key in ("precision", "shots", "seed")]
    return items, settings, [model.get(key) for key in ("series", "chat", "system", "heads_off", "base")]


def reason_to_drop(path: Path, last: dict[str, Any]) -> str | None:
    """Why a deleted checkpoint's scores do not belong with those of the series' last checkpoint."""
    record = provenance_if_any(path)
    if "lineage" not in record or record["lineage"]["outputs"].get(str(path)) != content_hash(path):
        return "its scores are damaged"
    if "passed_over" in record or asked(record) != asked(last):
        return "its scores are for other items or settings"
    is_marked = record["model"]["run_mark"] and last["model"]["run_mark"]  # early checkpoints may have no log
    is_overtaken = record["model"]["step"] > last["model"]["step"] and record["saved_at"] <= last["saved_at"]
    if is_overtaken or (is_marked and record["model"]["run_mark"] != last["model"]["run_mark"]):
        return "it is from an earlier training run"
    return None


def read_runs(
    scores: Iterable[Path], kept: Iterable[Path], roles: dict[str, TaskRole]
) -> tuple[list[Run], dict[str, str]]:
    """The runs in the study's order, with each series by step; and the kept scores that are not used."""
    records, dropped = {path: read_provenance(path) for path in scores}, {}
    last = {(x["model"].get("series"), scores_key(path).task, path.name): x for path, x in records.items()}
    listed, items_in = set(records), cache(read_items)
    for path in kept:
        key = scores_key(path)
        if latest := last.get((key.model.rpartition("@")[0], key.task, path.name)):
            if reason := reason_to_drop(path, latest):
                print(f"{key.model} is gone, and is left out of {key.task}: {reason}.", file=sys.stderr)
                dropped[str(path)] = reason
            else:
                records[path] = read_provenance(path)
    runs = []
    for path, record in records.items():
        key, items = (
            scores_key(path),
            items_in(path.parents[3] / "items" / path.parts[-3] / Path(record["items"]).name),
        )
        runs.append(
            Run(
                key,
                roles.get(key.task, TaskRole()),
                read_csv(path),
                record["model"],
                items,
                path not in listed,
            )
        )
    tasks = list(dict.fromkeys(run.key.task for run in runs))
    models = list(dict.fromkeys(run.model.get("series") or run.key.model for run in runs))
    runs.sort(
        key=lambda x: (
            tasks.index(x.key.task),
            models.index(x.model.get("series") or x.key.model),
            x.model.get("step") or 0,
        )
    )
    return runs, dropped
