"""Reads a task from another tool's log, and finds its items among a study's by their content."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from senselens.files import digest
from senselens.files.item_keys import with_copies_numbered
from senselens.items import Item
from senselens.results.logs import LoggedItem, LoggedTask
from senselens.results.readers import inspect_logs, lm_eval_samples, plain_table
from senselens.results.stored import StoredScores
from senselens.tasks.benchmarks import mmlu
from senselens.tasks.benchmarks.names import BENCHMARKS

# By lm-eval's name, the built-in task that asks the same.
BUILT_IN_NAMES = {benchmark.lm_eval: name for name, benchmark in BENCHMARKS.items() if benchmark.lm_eval}
BUILT_IN_NAMES |= {"mmlu": "mmlu"} | {f"mmlu_{subject}": f"mmlu-{subject}" for subject in mmlu.SUBJECTS}
BUILT_IN_METRICS = {"gsm8k": {"exact_match,flexible-extract": "flexible_match"}}


def built_in_name(scores: StoredScores) -> str | None:
    """Return the name of the built-in task that asks the same as this task of lm-eval, if there is one."""
    return BUILT_IN_NAMES.get(scores.logged_task) if scores.format == "lm-eval" else None


def with_built_in_name(scores: StoredScores) -> StoredScores:
    """Return the scores of a task of lm-eval under the built-in task's name and metric, if there is one."""
    if not (name := built_in_name(scores)):
        return scores
    benchmark = BENCHMARKS.get(name)
    return replace(
        scores, task=name, metric=benchmark.metric if benchmark and not benchmark.kind else scores.metric
    )


def as_built_in(name: str | None, row: int, document: Any) -> Item | None:
    """Return a row of lm-eval as the built-in task reads it, which gives it its group and its category.

    A user's own task of the same name may have other columns.
    """
    benchmark = BENCHMARKS.get(name or "")
    if name and not (benchmark and benchmark.kind == "text"):  # a document goes by its text
        with suppress(LookupError, ValueError, TypeError, AttributeError):
            return benchmark.to_item(row, document) if benchmark else mmlu.to_item(True, row, document)
    return None


def read_log(scores: StoredScores) -> LoggedTask:
    """Return the items and values of one model on one task, from the log that `scores` names."""
    if scores.format != "lm-eval":
        return (inspect_logs if scores.format == "inspect" else plain_table).read_task(scores)
    name = built_in_name(scores)
    logged = lm_eval_samples.read_task(scores, partial(as_built_in, name))
    our_names = BUILT_IN_METRICS.get(name or "", {})
    logged.directions = {
        our_names.get(metric, metric): direction for metric, direction in logged.directions.items()
    }
    for item in logged.items if our_names else ():
        item.values = {our_names.get(metric, metric): values for metric, values in item.values.items()}
    return logged


def item_for_study(logged: LoggedItem) -> Item:
    """Return the item that a study without this task takes from the log."""
    return replace(logged.built_in_item, log_key=logged.item.log_key) if logged.built_in_item else logged.item


def question_key(item: Item) -> str:
    """Return a hash of a question and its answer, whatever its shots and its layout are."""
    return digest([*item.fields.values(), *item.options, *item.right_answers])


def keys_in_study(item: Item) -> Iterator[str]:
    """Yield each key by which a log may know one of a study's items."""
    if item.log_key:
        yield item.log_key
    if item.source_row:
        yield lm_eval_samples.document_key(item.category, json.loads(item.source_row))
    if not item.document:
        yield question_key(item)
    elif (item.document.start, item.document.end) == (0, len(item.document.text.read())):
        # A log has only whole documents, and no blocks of them.
        yield item.options[0]


def keys_in_log(logged: LoggedItem) -> list[str]:
    """Return each key by which a study may know one of a log's items."""
    return [logged.item.log_key, *([question_key(logged.built_in_item)] if logged.built_in_item else [])]


class RowFinder:
    """An index of a study's items, in which logged items are found by their content and not their place."""

    def __init__(self, items: Sequence[Item]) -> None:
        numbered = with_copies_numbered(map(keys_in_study, items))
        self.rows = {key: item.row for item, keys in zip(items, numbered, strict=True) for key in keys}

    def rows_of(self, logged: Sequence[LoggedItem]) -> list[int | None]:
        """Return each item's row, or None if the study lacks the item."""
        keys = map(keys_in_log, logged)
        rows: list[int | None] = []
        taken: set[int | None] = set()
        for numbered in with_copies_numbered(keys):
            free = (self.rows[key] for key in numbered if key in self.rows and self.rows[key] not in taken)
            rows.append(next(free, None))
            taken.add(rows[-1])
        return rows
