"""A checkpoint's scores on today's items, from all that was ever measured on it."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from senselens.errors import NotApplicable
from senselens.files import digest, read_csv
from senselens.files.history import kept_items, kept_scores
from senselens.files.migrations import as_in_every_release, migrate_scores
from senselens.items import Item, read_items
from senselens.scoring.scorer import Asked
from senselens.scoring.scores_file import ANSWER, finish_task_scores

# How far a log-probability may move, if only the rounding or the batches have changed.
TOLERANCE = {"float32": 0.02, "bfloat16": 0.5}


def more_of(item: Item) -> list[str]:
    """What else decides the line of a document, or of a written answer."""
    if item.document:
        return [repr(item.document[1:])]
    return [repr((item.writing, item.accepted, item.matching))] if item.writing else []


def by_content(scores: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
    """Return the scores, indexed by a hash of each item and by the choice, as an item's row can change."""
    keys = {
        x.row: digest(
            [x.kind, x.suite, x.description, *(y.text for y in x.shots), *chain(*x.choices), *more_of(x)]
        )
        for x in map(as_in_every_release, items)
    }
    return scores.set_index([scores["row"].map(keys).rename("item"), "choice"])


def measured(folder: Path, task: str, asking: str) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    return [
        (by_content(migrate_scores(read_csv(path)), read_items(kept_items(record["items_sha256"]))), record)
        for path, record in kept_scores(folder / task, asking)
    ]


def agreeing_methods(
    scores: pd.DataFrame, items: Sequence[Item], folder: Path, record: dict[str, Any]
) -> list[str]:
    """The earlier versions of the scoring that gave this checkpoint the same scores as today's does.

    Only then can a deleted checkpoint that one of them scored be compared with today's scores.
    """
    today = by_content(scores, items).groupby(level=[0, 1])["score"].first()
    gaps: dict[str, list[float]] = {}
    for table, old in measured(folder, record["task"], record["asking"]):
        if old["method"] != record["method"]:
            gaps.setdefault(old["method"], []).extend((table["score"] - today.reindex(table.index)).dropna())
    tolerance = TOLERANCE[record["precision"]]
    return [
        method
        for method, own in gaps.items()
        if own and np.abs(own).max() <= tolerance and abs(np.mean(own)) <= tolerance / 20
    ]


def restore(
    folder: Path, task: str, asking: str, items: Sequence[Item], asked: Asked = "choices"
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The scores of those items that were measured, and the provenance of the latest measurement."""
    lines = [
        (x.row, at, None if x.gold is None else int(at == x.gold))
        for x in items
        for at in range(len(x.options))
        if asked != "answer" or at == x.gold
    ]
    wanted = by_content(pd.DataFrame(lines, columns=["row", "choice", "gold"]), items)
    found = [
        (table, record)
        for table, record in measured(folder, task, asking)
        if table.index.isin(wanted.index).any() and (asked == "answer" or table["kind"].iloc[0] != ANSWER)
    ]
    if not found:
        raise NotApplicable(
            "the checkpoint is deleted, and was not scored on these items with these settings"
        )
    latest = found[-1][1]
    methods = {latest["method"], *latest.get("agrees_with", ())}
    kept = (
        pd.concat(table for table, record in found if record["method"] in methods)
        .groupby(level=[0, 1])
        .last()
    )
    scores = wanted.join(
        kept.drop(columns=["row", "gold", "group"], errors="ignore"), how="inner"
    ).reset_index()
    # A column such as `score_alone` is of use only if every item has it. `lost` is set for a few items only.
    columns = [
        "row",
        "choice",
        "score",
        "gold",
        *(x for x in kept if x in scores and (scores[x].notna().all() or x == "lost")),
    ]
    scores = scores[list(dict.fromkeys(columns))].sort_values(["row", "choice"], ignore_index=True)
    if asked == "answer" and "scored_bytes" in scores:
        scores = scores.drop(columns=["written", "hit_limit"], errors="ignore").assign(kind=ANSWER)
    return finish_task_scores(scores, items), latest
