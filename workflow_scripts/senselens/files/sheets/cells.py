"""The table that every format is read into, from a grid of cells or from records."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from senselens.errors import UserError

MAX_BYTES = 200_000_000  # of a file, and of its content once unpacked
MAX_ROWS = 1_000_000
TITLE_ROWS = 50  # the header is among the first so many rows
FAULTS_LISTED = 20
NUMBERS_LISTED = 100  # one by one. More are given as ranges
WHOLE_ROW = ""  # the column under which a fault of the whole row is filed

Cell: TypeAlias = "str | list[Cell] | dict[str, Cell]"


class BadRows(UserError):
    """All the faults in one table's rows."""


class Unreadable(NamedTuple):
    """What stands for a cell whose text cannot be had as it was typed."""

    reason: str  # continues "column 'a' …", and ends with the mend


@dataclass(frozen=True)
class Row:
    """One row of a user's table, with the faults of its cells."""

    number: int  # from 1: its line in a sheet or a JSON Lines file, or else the record's place
    cells: dict[str, Any]  # every column's Cell; "" where it is empty
    faults: dict[str, str] = field(default_factory=dict)  # by column; none in what `read_table` returns


@dataclass(frozen=True)
class Sheet:
    """A user's table: its named columns, and its rows that are not empty."""

    source: str  # for people
    columns: tuple[str, ...]  # as `column_name` spells them
    rows: list[Row]
    lines_of: str | None = "sheet"  # or "file", or None for a list of records
    first_row: int = 0  # in its task, which may have several files
    spaced_commas: tuple[int, ...] = ()  # the lines with a comma that may lack its quotes
    warnings: tuple[str, ...] = ()

    @cached_property
    def task_rows(self) -> dict[int, int]:
        """By each `Row.number`: the question's row in results, in the report and in `explain`."""
        return {row.number: self.first_row + place for place, row in enumerate(self.rows)}

    def name_rows(self, numbers: Sequence[int]) -> str:
        """Return how a message names these rows, as in "rows 2, 54 (lines 4, 56 of the sheet)"."""
        rows = numbered("row", [self.task_rows[number] for number in numbers])
        if self.lines_of:
            return f"{rows} ({numbered('line', numbers)} of the {self.lines_of})"
        return f"{rows} ({numbered('record', numbers)} of the file)" if self.first_row else rows


def column_name(header: str) -> str:
    """Return a header's standard spelling: `Option A`, `option-a` and `OPTION_A` are all `option_a`."""
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())


def numbered(word: str, numbers: Sequence[int]) -> str:
    """Return, for example, "row 3" or "rows 3, 17". Very many numbers are given as ranges."""
    parts = list(map(str, numbers))
    if len(numbers) > NUMBERS_LISTED:
        # Consecutive numbers all lie equally far from their places in the list.
        groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
        runs = ([number for _, number in group] for _, group in groups)
        parts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{word}{'s' * (len(numbers) > 1)} {', '.join(parts)}"


def name_lines(numbers: Sequence[int]) -> str:
    """Return how a message names lines that hold no question, and so have no row."""
    return f"{numbered('line', numbers)} of the sheet"


def refuse_rows(
    source: str, faults: Iterable[tuple[int, str]], name_rows: Callable[[Sequence[int]], str] = name_lines
) -> None:
    """Raise one error for all (`Row.number`, fault) pairs, if any. Rows with the same fault share a line."""
    rows_by_fault: dict[str, list[int]] = {}
    for number, fault in sorted(set(faults)):
        rows_by_fault.setdefault(fault, []).append(number)
    if not rows_by_fault:
        return
    groups = list(rows_by_fault.items())
    lines = [f"{name_rows(numbers)}: {fault}" for fault, numbers in groups[:FAULTS_LISTED]]
    if rest := sorted({number for _, numbers in groups[FAULTS_LISTED:] for number in numbers}):
        lines.append(f"and more faults in {name_rows(rest)}")
    count = len({number for numbers in rows_by_fault.values() for number in numbers})
    raise BadRows("\n  ".join([f"{source} has {count} bad row{'s' * (count > 1)}:", *lines]))


def check_size(source: str, size: int = 0, rows: int = 0) -> None:
    """Refuse a table with too many bytes or rows."""
    if size > MAX_BYTES:
        raise UserError(f"{source} holds over {MAX_BYTES // 10**6} MB, which is the limit. Use a part of it.")
    if rows > MAX_ROWS:
        raise UserError(f"{source} has over {MAX_ROWS:,} rows, which is the limit. Use a part of it.")


def to_cell(value: Any) -> Cell:
    """Return a value as text, without the space around it. Raise TypeError if it has no one spelling."""
    if isinstance(value, str):
        return value.strip().replace("\r\n", "\n").replace("\r", "\n")
    if value is None or value != value:  # NaN is how pandas marks an empty cell
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    if isinstance(value, list):
        return [to_cell(part) for part in value]
    if isinstance(value, dict):
        return {key: to_cell(part) for key, part in value.items()}
    raise TypeError(f"holds a {type(value).__name__} value. Store the column as text.")


def _row(number: int, values: Mapping[str, Any]) -> Row:
    row = Row(number, dict.fromkeys(values, ""))
    for column, value in values.items():
        try:
            if isinstance(value, Unreadable):
                raise TypeError(value.reason)
            row.cells[column] = to_cell(value)
        except TypeError as error:
            row.faults[column] = f"column '{column}' {error}"
    return row


def _table(source: str, columns: Iterable[str], rows: Iterable[Row], lines_of: str | None) -> Sheet:
    filled = [row for row in rows if row.faults or any(row.cells.values())]
    return Sheet(source, tuple(columns), filled, lines_of)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if name and count > 1]


def _filled(cells: Iterable[Any]) -> int:
    """Return how many of the cells are not empty."""
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def _names(cells: Iterable[Any]) -> list[str]:
    return [column_name(cell) if isinstance(cell, str) else "" for cell in cells]


def find_header(grid: Sequence[Sequence[Any]], hint: Collection[str]) -> int | None:
    """Return the index of the first row that names a hinted column. A row of one cell is the last resort."""
    with_hint = [index for index, cells in enumerate(grid[:TITLE_ROWS]) if set(_names(cells)) & set(hint)]
    return min(with_hint, key=lambda index: _filled(grid[index]) < 2, default=None)


class NoHeader(UserError):
    """A table has none of the hinted columns. `grid` starts with what seems to be its header."""

    def __init__(self, source: str, hint: Collection[str], grid: Sequence[Sequence[Any]]) -> None:
        self.texts: dict[str, list[str]] = {}  # by column
        for cells in grid[1:]:
            for name, cell in zip(grid[0], cells, strict=False):
                if name and isinstance(cell, str):
                    self.texts.setdefault(str(name).strip(), []).append(cell)
        names = [str(cell).strip() for cell in grid[0] if str(cell).strip()]
        self.source, self.columns = source, ", ".join(name[:40] for name in names)[:300] or "none"
        wanted = " or ".join(sorted(hint))
        super().__init__(
            f"{source} has no column named {wanted}. Its columns: {self.columns}. Correct its header."
        )


def from_grid(
    source: str, grid: Sequence[Sequence[Any]], hint: Collection[str], header: Sequence[str] | None = None
) -> Sheet:
    """Return the table in a grid of cells. `header` names the columns of a grid that has no such row."""
    check_size(source, rows=len(grid))
    top, filled = -1 if header else find_header(grid, hint), [cells for cells in grid if _filled(cells)]
    if top is None and filled and all(len(cells) == 6 and cells[-1] in tuple("ABCD") for cells in filled):
        top, header = -1, ["question", *"ABCD", "answer"]  # as MMLU is published
    if top is None:
        top_rows = filled[:TITLE_ROWS]  # a title is narrower than the header
        start = max(range(len(top_rows)), key=lambda index: _filled(top_rows[index]), default=0)
        raise NoHeader(source, hint, filled[start : start + TITLE_ROWS] or [[]])
    names, body = _names(header or grid[top]), grid[top + 1 :]
    if twice := repeated(names):
        raise UserError(f"{source}, {name_lines([top + 1])}: two columns are named '{twice[0]}'. Rename one.")
    above = f"it looks like data, but lies above the header in line {top + 1}. Move it below, or delete it."
    title_width = max(1, _filled(names) // 2)
    refuse_rows(source, ((index + 1, above) for index in range(top) if _filled(grid[index]) > title_width))

    places = {name: place for place, name in enumerate(names) if name}
    first = min(places.values())
    # A separator at the end of every row is harmless; at the end of some, it means that cells have shifted.
    width = max(len(names), min((len(cells) for cells in body if _filled(cells)), default=0))
    rows = []
    for number, cells in enumerate(body, start=top + 2):
        row = _row(number, {name: cells[at] if at < len(cells) else "" for name, at in places.items()})
        unnamed = [
            cell
            for at, cell in enumerate(cells)
            if not (at < len(names) and names[at]) and not (at < first and str(cell).isdigit())  # an index
        ]
        if _filled(unnamed) or (len(cells) > width and _filled(cells)):
            row.faults[WHOLE_ROW] = (
                "it has a cell in a column without a name. Name the column, or, if a cell of a CSV file "
                "holds the separator, put that cell in double quotes."
            )
        elif len(places) > 1 and _names(cells[: len(names)]) == names:
            row.faults[WHOLE_ROW] = "it repeats the header. Delete it."
        rows.append(row)
    return _table(source, places, rows, "sheet")


def from_records(
    source: str, records: Sequence[tuple[int, Any]], hint: Collection[str], lines_of: str | None = None
) -> Sheet:
    """Return a table from (row number, mapping) pairs. A key that a record lacks is an empty cell."""
    check_size(source, rows=len(records))
    keys = {key: column_name(key) for _, record in records if isinstance(record, dict) for key in record}
    empty = dict.fromkeys(filter(None, keys.values()), "")
    rows = []
    for number, record in records:
        if not isinstance(record, dict):
            fault = 'it is not an object. Write it as {"column": "text", …}.'
            fault = record.reason if isinstance(record, Unreadable) else fault
            rows.append(Row(number, dict(empty), {WHOLE_ROW: fault}))
            continue
        row = _row(number, empty | {keys[key]: value for key, value in record.items() if keys[key]})
        if twice := repeated(keys[key] for key in record):
            row.faults[WHOLE_ROW] = f"two columns are named '{twice[0]}'. Rename one."
        rows.append(row)
    table = _table(source, empty, rows, lines_of)
    if not set(empty) & set(hint):
        faults = [(row.number, row.faults[WHOLE_ROW]) for row in rows if WHOLE_ROW in row.faults]
        refuse_rows(source, faults, table.name_rows)
        raise NoHeader(
            source, hint, [table.columns, *(list(row.cells.values()) for row in rows[:TITLE_ROWS])]
        )
    return table
