"""Reads a table with the columns task, item and value, which any tool or grader can write."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from senselens.errors import UserError, shortened
from senselens.files import digest, sha256
from senselens.files.sheets.cells import Row, Sheet, numbered, refuse_rows
from senselens.files.sheets.tables import SUFFIXES, scan_table
from senselens.grouping import group_by
from senselens.results.logs import (
    VALUES_OF_WORDS,
    LogEntry,
    LoggedItem,
    LoggedTask,
    direction_by_name,
    logged_question,
    usable_name,
)
from senselens.results.stored import StoredScores

NEEDED = ("task", "item", "value")
NAMES = ("task", "item", "model", "metric", "category", "group")
OF_AN_ITEM = ("category", "group", "question", "prompt", "target")
KNOWN = (*NEEDED, *OF_AN_ITEM, "metric", "model", "step", "tokens", "sample", "answer")
UNNAMED = "value"  # the metric of a table that has no such column
DIRECTIONS = ("higher", "lower", "unknown")  # A task goes by a metric of the first kind that it has.
EMPTY = ("", "nan", "na", "n/a", "null", "none")
THOUSANDS = r"[1-9]\d{0,2}(?:%s\d{3})+"

# A name in a header, after any byte-order mark, or as a key in JSON.
COLUMN_NAME = rb'(?m)(^|[,;\t{"]|\xbf|\xfe) *%s *"? *($|[,;\t\r:])'


class ModelOnTask(NamedTuple):
    """What the rows of one model on one task have in common."""

    model: str
    step: int | None
    task: str


class PlainTable(NamedTuple):
    tasks: dict[ModelOnTask, LoggedTask]
    tokens: dict[ModelOnTask, int]


def may_be_table(path: Path) -> bool:
    """Return whether a file in a folder seems to have the columns task, item and value."""
    if path.suffix.lower() in (".parquet", ".xlsx"):
        with suppress(UserError):
            return set(NEEDED) <= set(scan_table(path, NEEDED).columns)
    elif path.suffix.lower() in SUFFIXES:
        with path.open("rb") as stream:
            start = stream.read(1 << 16).replace(b"\0", b"").lower()
        return all(re.search(COLUMN_NAME % name.encode(), start) for name in NEEDED)
    return False


def value_in(text: str, has_decimal_commas: bool) -> float:
    """Return a cell's number, or NaN if it is empty. `has_decimal_commas` says what 1,234 means."""
    text = text.lower().replace("\u2212", "-")
    if text in VALUES_OF_WORDS or text in EMPTY:
        return VALUES_OF_WORDS.get(text, math.nan)
    if text.endswith("%"):
        return value_in(text[:-1].strip(), has_decimal_commas) / 100
    if re.fullmatch("-?" + THOUSANDS % ",", text) and not has_decimal_commas:
        raise ValueError("has a comma that may mark thousands or decimals. Write it as 1234 or as 1.234.")
    if re.fullmatch("-?" + THOUSANDS % r"\.", text) and has_decimal_commas:
        raise ValueError("has a point that may mark thousands or decimals. Write it as 1234 or as 1,234.")
    if parts := re.fullmatch(r"(-?[1-9]\d{0,2}(?:([,.'\s])\d{3})+)(?!\2)[,.](\d+)", text):  # as in 1,050.71
        text = f"{parts[1].replace(parts[2], '')}.{parts[3]}"
    with suppress(ValueError):
        if math.isfinite(value := float(text.replace(",", "."))) and "_" not in text:
            return value
    raise ValueError("is not a number. Write it as 0.5, or as 1 for right and 0 for wrong.")


def count_in(text: str) -> int:
    """Return a cell's whole number, which may have marks between its thousands."""
    if re.fullmatch(THOUSANDS % r"\.", text) and text.count(".") == 1:
        raise ValueError("has a point that may mark thousands or decimals. Write it as 1000 or as 1.")
    digits = re.sub(r"\D", "", text) if re.fullmatch(THOUSANDS % "[,.' \u00a0\u202f]", text) else text
    with suppress(ValueError, OverflowError):
        if (count := float(digits.replace(",", "."))) == int(count) >= 0:
            return int(count)
    raise ValueError("is not a whole number.  Write it as 1000.")


def plain_name(column: str, text: str) -> str:
    """Return a name without what a reader cannot see, such as the kind of a space."""
    name = " ".join(normalize("NFC", text).split())
    return name.lower() if column == "metric" else name


def column_of_variants(sheet: Sheet) -> str | None:
    """Return an unknown column that sorts every item's rows into the same few kinds, as a language would.

    A column that has its own value in each sample, such as a time, is no such column.
    """
    unknown = [column for column in sheet.columns if column not in KNOWN]
    if not unknown or "sample" in sheet.columns:
        return None
    naming = [column for column in ("task", "item", "metric", "model", "step") if column in sheet.columns]
    by_item = group_by(sheet.rows, lambda row: tuple(str(row.cells[column]) for column in naming))
    repeated = [rows for rows in by_item.values() if len(rows) > 1]
    for column in unknown if repeated else ():
        kinds = [{str(row.cells[column]) for row in rows} for rows in repeated]
        if min(map(len, kinds)) > 1 and len(set().union(*kinds)) <= max(map(len, repeated)):
            return column
    return None


def refuse_unclear_columns(sheet: Sheet) -> None:
    """Refuse a table that lacks a column, would mix unlike rows, or spells a name in two ways."""
    if lacking := [name for name in NEEDED if name not in sheet.columns]:
        raise UserError(
            f"{sheet.source} has no column '{lacking[0]}'. A table of results needs task, item and value."
        )
    if column := column_of_variants(sheet):
        raise UserError(
            f"{sheet.source} has each item with several values in the column '{column}', and these rows "
            "would be averaged. If they are samples of one model on one question, name the column `sample`. "
            "If not, name it `model` or `step`, or give each its own `task`."
        )
    for name in (column for column in NAMES if column in sheet.columns and column != "item"):
        spellings: dict[str, str] = {}
        for text in dict.fromkeys(plain_name(name, str(row.cells[name])) for row in sheet.rows):
            simplified = normalize("NFKC", text).casefold().strip(".").replace("/", "-")
            if (first := spellings.setdefault(simplified, text)) != text:
                raise UserError(
                    f"{sheet.source} has both '{first}' and '{text}' as a {name}. Spell them alike."
                )


class TableReader:
    """A table of results that is being read row by row. A bad row raises a ValueError that says why."""

    def __init__(self, sheet: Sheet) -> None:
        self.table = PlainTable({}, {})
        self.items: dict[tuple[ModelOnTask, str], tuple[LoggedItem, list[str]]] = {}
        self.empty_rows: dict[ModelOnTask, list[int]] = {}
        self.empty_values: list[tuple[LoggedItem, str]] = []  # with their metric
        self.samples: set[tuple[ModelOnTask, str, str, str]] = set()
        values = (str(row.cells["value"]) for row in sheet.rows)
        self.has_decimal_commas = any(
            re.fullmatch(r"-?(0,\d+|[\d.]+,(\d\d?|\d{4,}))", text) for text in values
        )

    def cell(self, row: Row, name: str) -> str:
        cell = row.cells.get(name, "")
        if not isinstance(cell, str) and name in (*NEEDED, "metric", "step", "tokens"):
            raise ValueError(f"its {name} is a list or an object. Write one value in each row.")
        if not cell and name in ("task", "item", "metric", "step", "model") and name in row.cells:
            raise ValueError(f"it has no {name}. Fill it in.")
        return plain_name(name, str(cell)) if name in NAMES else str(cell)

    def number(self, row: Row, name: str) -> float:
        text = self.cell(row, name)
        try:
            return value_in(text, self.has_decimal_commas) if name == "value" else count_in(text)
        except ValueError as error:
            raise ValueError(f"its {name} {shortened(text, 40)!r} {error}") from None

    def add(self, row: Row) -> None:
        """Add a row's value to its item, and add that item if it is new."""
        step = int(self.number(row, "step")) if "step" in row.cells else None
        part = ModelOnTask(self.cell(row, "model"), step, self.cell(row, "task"))
        value = self.number(row, "value")
        name = re.sub(r"^(\d+)\.0$", r"\1", self.cell(row, "item"))
        details = [self.cell(row, column) for column in OF_AN_ITEM]
        task = self.table.tasks.setdefault(part, LoggedTask([], {}))
        metric = self.cell(row, "metric") or UNNAMED
        if self.cell(row, "tokens"):
            self.table.tokens[part] = int(self.number(row, "tokens"))
        if (part, name) not in self.items:
            category, group, question, prompt, target = details
            key, shown = digest([name, question]), question or prompt or name
            item = logged_question(len(task.items), key, shown, [target], category=category, group=group)
            hashes = [digest([text]) if text else None for text in (prompt, target)]
            task.items.append(LoggedItem(item, prompt_hash=hashes[0], target_hash=hashes[1]))
            self.items[part, name] = task.items[-1], details
        logged, earlier_details = self.items[part, name]
        pairs = zip(OF_AN_ITEM, details, earlier_details, strict=True)
        if differing := next((column for column, now, before in pairs if now != before), None):
            raise ValueError(
                f"an earlier row has the same item with another {differing}. Give each item its own name."
            )
        if sample := self.cell(row, "sample"):
            if (part, name, metric, sample) in self.samples:
                raise ValueError("an earlier row has the same sample of the same item. Delete one.")
            self.samples.add((part, name, metric, sample))
        if math.isnan(value):
            self.empty_rows.setdefault(part, []).append(row.number)
            self.empty_values.append((logged, metric))
            return
        logged.values.setdefault(metric, []).append(value)
        if metric not in task.directions:
            task.directions[metric] = direction_by_name(metric)
        if "answer" in row.cells and metric == next(iter(logged.values)):
            logged.answers.append(shortened(self.cell(row, "answer")))


@lru_cache(maxsize=8)  # The tasks of one file are read one after another, and in turn with other files'.
def read_table(path: Path, _content_hash: str) -> PlainTable:
    """Return the tasks in a table, or raise the faults of all its rows together."""
    sheet = scan_table(path, NEEDED)
    refuse_unclear_columns(sheet)
    if not sheet.rows:
        raise UserError(f"{path} has no rows below its header. Save the results into it.")
    reader, faults = TableReader(sheet), list[tuple[int, str]]()
    for row in sheet.rows:
        row_faults = [fault for column, fault in row.faults.items() if not column or column in KNOWN]
        try:
            if not row_faults:
                reader.add(row)
        except ValueError as error:
            row_faults.append(str(error))
        faults += ((row.number, fault) for fault in row_faults)
    unit = "line" if sheet.lines_of else "record"
    refuse_rows(str(path), faults, lambda numbers: numbered(unit, numbers))
    for part, numbers in reader.empty_rows.items():
        caution = (
            f"{len(numbers):,} of its rows have no value, and are left out (the first is {unit} {numbers[0]})"
        )
        reader.table.tasks[part].cautions.append(caution)
    for task in reader.table.tasks.values():
        # Without a name, 1 and 0 mean right and wrong. Any other value might be a loss.
        unnamed = {value for item in task.items for value in item.values.get(UNNAMED, ())}
        if unnamed and unnamed <= {0, 1}:
            task.directions[UNNAMED] = "higher"
    for logged, metric in reader.empty_values:  # NaN tells a missing value from a metric that does not apply.
        logged.values.setdefault(metric, [math.nan])
    return reader.table


def describe(files: Sequence[Path]) -> Iterator[LogEntry]:
    """Yield each model, step and task of these tables."""
    for path in files:
        table = read_table(path, content_hash := sha256(path))
        for part, task in table.tasks.items():
            by_preference = sorted(
                task.directions,
                key=lambda metric: (metric != "acc", DIRECTIONS.index(task.directions[metric])),
            )
            items = sorted(
                f"{logged.item.log_key} {logged.item.category} {logged.item.group}" for logged in task.items
            )
            scores = StoredScores(
                usable_name(part.task.replace("/", "-")),
                format="table",
                path=str(path),
                content_hash=content_hash,
                items_hash=digest(items),
                metric=next(iter(by_preference), UNNAMED),
                logged_task=part.task,
                logged_model=part.model,
                logged_step=part.step,
            )
            yield LogEntry(scores, part.model, (path,), step=part.step, tokens=table.tokens.get(part))


def read_task(scores: StoredScores) -> LoggedTask:
    table = read_table(Path(scores.path), scores.content_hash)
    task = table.tasks[ModelOnTask(scores.logged_model, scores.logged_step, scores.logged_task)]
    return replace(task, model={"source": scores.logged_model or scores.path, "path": "a table"})
