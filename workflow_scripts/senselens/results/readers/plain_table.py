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
from senselens.results.logs import (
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
WORDS = dict.fromkeys(("true", "yes", "pass", "correct"), 1.0) | dict.fromkeys(
    ("false", "no", "fail", "incorrect"), 0.0
)
EMPTY = ("", "nan", "na", "n/a", "null", "none")
# If such a column has several values, the rows of one item are no samples of one model.
MAY_NAME_A_MODEL = re.compile(
    r"(.*_)?(run|seed|checkpoint|ckpt|epoch|iter|steps|models?|system|variant|config|shots?|split)(_.*)?"
)
THOUSANDS = r"[1-9]\d{0,2}(?:%s\d{3})+"


class Part(NamedTuple):
    """What the rows of one model on one task have in common."""

    model: str
    step: int | None
    task: str


class PlainTable(NamedTuple):
    tasks: dict[Part, LoggedTask]
    tokens: dict[Part, int]


def may_be_table(path: Path) -> bool:
    """Return whether a file in a folder seems to have the columns task, item and value."""
    if path.suffix.lower() in (".parquet", ".xlsx"):
        with suppress(UserError):
            return set(NEEDED) <= set(scan_table(path, NEEDED).columns)
    elif path.suffix.lower() in SUFFIXES:
        with path.open("rb") as stream:
            start = stream.read(1 << 16).replace(b"\0", b"").lower()
        return all(
            re.search(rb'(?m)(^|[,;\t{"]|\xbf|\xfe) *%s *"? *($|[,;\t\r:])' % x.encode(), start)
            for x in NEEDED
        )
    return False


def value_in(text: str, has_decimal_commas: bool) -> float:
    """Return a cell's number, or NaN if it is empty. `has_decimal_commas` says what 1,234 means."""
    text = text.lower().replace("\u2212", "-")
    if text in WORDS or text in EMPTY:
        return WORDS.get(text, math.nan)
    if text.endswith("%"):
        return value_in(text[:-1].strip(), has_decimal_commas) / 100
    if re.fullmatch("-?" + THOUSANDS % ",", text) and not has_decimal_commas:
        raise ValueError("has a comma that may mark thousands or decimals. Write it as 1234 or as 1.234.")
    if parts := re.fullmatch(r"(-?[1-9]\d{0,2}(?:([,.'\s])\d{3})+)(?!\2)[,.](\d+)", text):  # as in 1,050.71
        text = f"{parts[1].replace(parts[2], '')}.{parts[3]}"
    with suppress(ValueError):
        if math.isfinite(value := float(text.replace(",", "."))) and "_" not in text:
            return value
    raise ValueError("is no number. Write it as 0.5, or as 1 for right and 0 for wrong.")


def count_in(text: str) -> int:
    if re.fullmatch(THOUSANDS % r"\.", text) and text.count(".") == 1:
        raise ValueError("has a point that may mark thousands or decimals. Write it as 1000 or as 1.")
    digits = re.sub(r"\D", "", text) if re.fullmatch(THOUSANDS % "[,.' \u00a0\u202f]", text) else text
    with suppress(ValueError, OverflowError):
        if (count := float(digits.replace(",", "."))) == int(count) >= 0:
            return int(count)
    raise ValueError("is no whole number. Write it as 1000.")


def plain_name(column: str, text: str) -> str:
    """Return a name without what a reader cannot see, such as the kind of a space."""
    name = " ".join(normalize("NFC", text).split())
    return name.lower() if column == "metric" else name


def refuse_unclear_columns(sheet: Sheet) -> None:
    if lacking := [name for name in NEEDED if name not in sheet.columns]:
        raise UserError(
            f"{sheet.source} has no column '{lacking[0]}'. A table of results needs task, item and value."
        )
    for name in (x for x in sheet.columns if x not in KNOWN and MAY_NAME_A_MODEL.fullmatch(x)):
        if len({str(row.cells[name]) for row in sheet.rows}) > 1:
            raise UserError(
                f"{sheet.source} has several values in the column '{name}', and their rows would be "
                "averaged. If they are samples of one model, name the column `sample`. If not, name it "
                "`model` or `step`."
            )
    for name in (x for x in NAMES if x in sheet.columns and x != "item"):
        spellings: dict[str, str] = {}
        for text in dict.fromkeys(plain_name(name, str(row.cells[name])) for row in sheet.rows):
            if (first := spellings.setdefault(normalize("NFKC", text).casefold().strip("."), text)) != text:
                raise UserError(
                    f"{sheet.source} has both '{first}' and '{text}' as a {name}. Spell them alike."
                )


class TableReader:
    def __init__(self, sheet: Sheet) -> None:
        self.table, self.items = PlainTable({}, {}), dict[tuple[Part, str], tuple[LoggedItem, list[str]]]()
        self.empty_rows: dict[Part, list[int]] = {}
        self.samples: set[tuple[Part, str, str, str]] = set()
        values = (str(row.cells["value"]) for row in sheet.rows)
        self.has_decimal_commas = any(re.fullmatch(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))", text) for text in values)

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
        step = int(self.number(row, "step")) if "step" in row.cells else None
        part, value = Part(self.cell(row, "model"), step, self.cell(row, "task")), self.number(row, "value")
        name, about = (
            re.sub(r"^(\d+)\.0$", r"\1", self.cell(row, "item")),
            [self.cell(row, x) for x in OF_AN_ITEM],
        )
        task, metric = self.table.tasks.setdefault(part, LoggedTask([], {})), self.cell(row, "metric")
        if self.cell(row, "tokens"):
            self.table.tokens[part] = int(self.number(row, "tokens"))
        if (part, name) not in self.items:
            category, group, question, prompt, target = about
            key, shown = digest([name, question]), question or prompt or name
            item = logged_question(len(task.items), key, shown, [target], category=category, group=group)
            task.items.append(LoggedItem(item, prompt_hash=digest([prompt]) if prompt else None))
            self.items[part, name] = task.items[-1], about
        logged, about_before = self.items[part, name]
        if differing := next(
            (x for x, a, b in zip(OF_AN_ITEM, about, about_before, strict=True) if a != b), None
        ):
            raise ValueError(
                f"an earlier row has the same item with another {differing}. Give each item its own name."
            )
        if sample := self.cell(row, "sample"):
            if (part, name, metric, sample) in self.samples:
                raise ValueError("an earlier row has the same sample of the same item. Delete one.")
            self.samples.add((part, name, metric, sample))
        if math.isnan(value):
            self.empty_rows.setdefault(part, []).append(row.number)
            return
        logged.values.setdefault(metric, []).append(value)
        task.directions.setdefault(metric, direction_by_name(metric))
        if "answer" in row.cells and metric == next(iter(logged.values)):
            logged.answers.append(shortened(self.cell(row, "answer")))


def name_the_metric(table: PlainTable) -> None:
    """Name the values of a table without the column `metric`. From 0 to 1 they say how right an answer is."""
    values = (
        (part.task, x)
        for part, task in table.tasks.items()
        for item in task.items
        for x in item.values.get("", ())
    )
    on_other_scales = {task for task, value in values if not 0 <= value <= 1}
    for part, task in table.tasks.items():
        name = "value" if part.task in on_other_scales else "acc"
        task.directions = {name: direction_by_name(name)} if task.directions else {}
        for item in task.items:
            item.values = {name: item.values[""]} if item.values else {}


@lru_cache(maxsize=1)  # The parts of one file are read one after another.
def read_table(path: Path, _content_hash: str) -> PlainTable:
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
    if "metric" not in sheet.columns:
        name_the_metric(reader.table)
    return reader.table


def describe(files: Sequence[Path]) -> Iterator[LogEntry]:
    """Yield each model, step and task of these tables."""
    for path in files:
        table = read_table(path, content_hash := sha256(path))
        for part, task in table.tasks.items():
            known = (name for name, direction in task.directions.items() if direction != "unknown")
            scores = StoredScores(
                usable_name(part.task.replace("/", "-")),
                format="table",
                path=str(path),
                content_hash=content_hash,
                items_hash=digest(x.item.log_key for x in task.items),
                metric=next(known, next(iter(task.directions), "acc")),
                logged_task=part.task,
                logged_model=part.model,
                logged_step=part.step,
            )
            yield LogEntry(scores, part.model, (path,), step=part.step, tokens=table.tokens.get(part))


def read_task(scores: StoredScores) -> LoggedTask:
    table = read_table(Path(scores.path), scores.content_hash)
    task = table.tasks[Part(scores.logged_model, scores.logged_step, scores.logged_task)]
    return replace(task, model={"source": scores.logged_model or scores.path, "path": "a table"})
