"""A checkpoint's scores on today's items, from all that was ever measured on it."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from senselens.errors import NotApplicable
from senselens.files import library_versions, read_csv
from senselens.files.history import history_items_path, scores_in_history
from senselens.files.item_keys import content_key
from senselens.files.migrations import migrate_scores
from senselens.items import Item, read_items
from senselens.scoring.scorer import Asked
from senselens.scoring.scores_file import ANSWER, finish_task_scores
from senselens.scoring.scoring_protocol import (
    SCORING_PROTOCOL,
    Check,
    newest_equal_protocol,
    protocols_of,
    recorded_protocol,
    scorer_version,
)

# How far a log-probability may move, if only the rounding or the batches have changed.
TOLERANCE = {"float32": 0.02, "bfloat16": 0.5}
# The kinds of item that are not graded by their scores, with the column that grades each.
ANSWER_COLUMNS = {"written": "written", "greedy": "greedy"}


class Measurement(NamedTuple):
    scores: pd.DataFrame  # as `by_content` gives them
    record: dict[str, Any]  # their provenance


def by_content(scores: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
    """Return the scores, indexed by a hash of each item and by the choice, as an item's row can change."""
    keys = {item.row: content_key(item) for item in items}
    return scores.set_index([scores["row"].map(keys).rename("item"), "choice"])


def measurements_in(folder: Path, task: str, asking: str) -> Iterator[Measurement]:
    """Yield all that a checkpoint's history has on a task for one way of asking, from the oldest on."""
    for path, record in scores_in_history(folder / task, asking):
        items = read_items(history_items_path(record["items_sha256"]))
        yield Measurement(by_content(migrate_scores(read_csv(path)), items), record)


def latest_lines(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return one line for each item and choice, with the latest value of each column."""
    return pd.concat(tables).groupby(level=[0, 1]).last()


def do_agree(earlier: pd.DataFrame, later: pd.DataFrame, tolerance: float) -> bool | None:
    """Return whether two tables have the same scores on the items that they share, or None if that is open.

    It is open if they share no item. It is also open if only an answer differs, as rounding can cause that.
    """
    earlier, later = earlier.align(later, join="inner")
    if later.empty:
        return None
    differences = later["score"] - earlier["score"]
    if differences.abs().max() > tolerance or abs(differences.mean()) > tolerance / 20:
        return False
    column = ANSWER_COLUMNS.get(later["kind"].iloc[0])
    return None if column in later and (earlier[column] != later[column]).any() else True


def check_versions(measurements: Sequence[Measurement], precision: str) -> list[Check]:
    """Return, for each two versions of the scorer that have scored this checkpoint, whether they agree."""
    tables: dict[str, list[pd.DataFrame]] = {}  # by version, in the order of their last use
    for scores, record in measurements:
        if "lost" in scores:  # a document that loses text in the tokenizer has no score
            scores = scores[scores["lost"].isna() | (scores["kind"] != "text")]
        version = scorer_version(record)
        tables[version] = [*tables.pop(version, []), scores]
    checks = []
    for earlier, later in combinations(tables, 2):
        agree = do_agree(latest_lines(tables[earlier]), latest_lines(tables[later]), TOLERANCE[precision])
        if agree is not None:
            checks.append(Check(earlier, later, agree))
    return checks


def check_against_history(
    scores: pd.DataFrame, items: Sequence[Item], folder: Path, record: dict[str, Any]
) -> list[Check]:
    """Return `check_versions` for a checkpoint that has just got these scores.

    This is the evidence on whether the run's deleted checkpoints can be compared with today's scores.
    """
    scorer = {"scoring_protocol": SCORING_PROTOCOL, "libraries": library_versions(), "model": record["model"]}
    earlier = measurements_in(folder, record["task"], record["asking"])
    return check_versions([*earlier, Measurement(by_content(scores, items), scorer)], record["precision"])


def as_deleted(record: dict[str, Any], items: Sequence[Item], checks: list[Check]) -> dict[str, Any]:
    """Return a measurement's provenance, with all that `protocols_of` needs of a deleted checkpoint."""
    return record | {
        "is_deleted": True,
        "scoring_protocol": recorded_protocol(record),
        "newest_equal_protocol": newest_equal_protocol(record, items),
        "version_checks": checks,
    }


def restore(
    folder: Path, record: dict[str, Any], items: Sequence[Item], asked: Asked
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the scores of those items that were measured, and the provenance of the latest measurement.

    Earlier measurements add their items only if they are comparable with the latest.
    """
    lines = [
        (item.row, at, None if item.gold is None else int(at == item.gold))
        for item in items
        for at in range(len(item.options))
        if asked != "answer" or at == item.gold
    ]
    wanted = by_content(pd.DataFrame(lines, columns=["row", "choice", "gold"]), items)
    measurements = list(measurements_in(folder, record["task"], record["asking"]))
    checks = check_versions(measurements, record["precision"])
    usable = [
        Measurement(table, as_deleted(provenance, items, checks))
        for table, provenance in measurements
        if table.index.isin(wanted.index).any() and (asked == "answer" or table["kind"].iloc[0] != ANSWER)
    ]
    if not usable:
        raise NotApplicable(
            "the checkpoint is deleted, and was not scored on these items with these settings"
        )
    protocols = protocols_of([measurement.record for measurement in usable])
    latest = latest_lines(
        [
            measurement.scores
            for measurement, protocol in zip(usable, protocols, strict=True)
            if protocol == protocols[-1]
        ]
    )
    scores = wanted.join(
        latest.drop(columns=["row", "gold", "group"], errors="ignore"), how="inner"
    ).reset_index()
    # A column such as `score_alone` is of use only if every item has it. `lost` is set for a few items only.
    columns = [
        "row",
        "choice",
        "score",
        "gold",
        *(
            column
            for column in latest
            if column in scores and (scores[column].notna().all() or column == "lost")
        ),
    ]
    scores = scores[list(dict.fromkeys(columns))].sort_values(["row", "choice"], ignore_index=True)
    if asked == "answer" and "scored_bytes" in scores:
        scores = scores.drop(columns=["written", "hit_limit"], errors="ignore").assign(kind=ANSWER)
    return finish_task_scores(scores, items), usable[-1].record
