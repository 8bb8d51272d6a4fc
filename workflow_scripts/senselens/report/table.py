"""A table for readers, with all that must be said beside it. exports.py has its forms as files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from senselens.grouping import group_by
from senselens.report.cells import Cell, Number
from senselens.results.subjects import Label

UNLIKE = "‡"  # marks a figure that cannot be set beside a published one
ALL_UNLIKE = "These figures are not comparable with published ones."
SOME_UNLIKE = f"{UNLIKE} marks what is not comparable with published figures."
RANKS = "Bold is the best in its column, and ≈ is not shown to be worse than that."


class Measured(NamedTuple):
    """How some of a table's figures were measured. An export is read without the report, so it says that."""

    task: str
    shots: int | None
    method: str  # the protocol, the shots, any chat template, the metric and the number of items
    departures: str = ""  # why the figures cannot be set beside published ones
    study_shots: int = 0

    @property
    def text(self) -> str:
        unlike = f"; not comparable with published figures ({self.departures})" if self.departures else ""
        return self.method + unlike


def methods_text(measured: Iterable[Measured]) -> str:
    """Return a sentence for each method, which names the tasks that were measured in that way."""
    return " ".join(
        f"{', '.join(dict.fromkeys(one.task for one in alike))}: {text}."
        for text, alike in group_by(measured, lambda one: one.text).items()
    )


def is_marked_unlike(cell: Cell) -> bool:
    return isinstance(cell, Number) and UNLIKE in cell.note


def without_unlike_mark(cell: Cell) -> Cell:
    return replace(cell, note=cell.note.replace(UNLIKE, "")) if isinstance(cell, Number) else cell


@dataclass(frozen=True)
class Table:
    name: str  # of its exported files
    title: str
    reading: str  # how to read it, in a sentence or two
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    measured: Sequence[Measured] = ()
    column_tasks: Sequence[str] = ()  # the tasks that have a column each. Other tables name one in each row.
    definitions: Sequence[str] = ()  # further sentences, which the page folds away below the table
    warning: str = ""  # what every form of the table must say, such as that its average lacks a task

    def measured_in(self, row: Sequence[Cell]) -> list[Measured]:
        """Return those that fit the row's task and shots. Without a column of shots, its label knows them."""
        titles = () if self.column_tasks else self.header  # a user's task may be called "Task" or "Shots"
        cells = {title: getattr(cell, "value", cell) for title, cell in zip(titles, row, strict=False)}
        study_shots = next((cell.shots for cell in row if isinstance(cell, Label)), 0)

        def has_its_shots(measured: Measured) -> bool:
            if "Shots" in cells:
                return measured.shots in (None, cells["Shots"])
            if study_shots:
                return study_shots in (measured.study_shots, measured.shots)
            return measured.study_shots == 0

        return [
            one for one in self.measured if cells.get("Task", one.task) == one.task and has_its_shots(one)
        ]

    def footnote(self, measured: Iterable[Measured] | None = None) -> str:
        """Return the definitions, and how the figures were measured. A page of a table gives its own part."""
        methods = methods_text(self.measured if measured is None else measured)
        return " ".join([*self.definitions, *([f"Measured: {methods}"] if methods else [])])

    @property
    def caption(self) -> str:
        has_ranks = any(isinstance(cell, Number) and cell.rank for row in self.rows for cell in row)
        return " ".join(filter(None, [self.reading, RANKS if has_ranks else "", self.warning]))

    @cached_property
    def numbers(self) -> set[int]:
        """The columns that hold numbers."""
        return {at for row in self.rows for at, cell in enumerate(row) if isinstance(cell, Number)}

    def with_marks_said_once(self) -> "Table":
        """Return the table with each ‡ that holds for a whole column in that column's title.

        If no figure is comparable with a published one, the warning says so in place of all marks.
        """
        if not any(is_marked_unlike(cell) for row in self.rows for cell in row):
            return self
        if self.measured and all(measured.departures for measured in self.measured):
            columns, header, legend = self.numbers, self.header, ALL_UNLIKE
        else:
            columns = {
                at
                for at in self.numbers
                if all(is_marked_unlike(row[at]) for row in self.rows if row[at] != "")
            }
            header = [title + UNLIKE if at in columns else title for at, title in enumerate(self.header)]
            legend = SOME_UNLIKE
        rows = [
            [without_unlike_mark(cell) if at in columns else cell for at, cell in enumerate(row)]
            for row in self.rows
        ]
        return replace(self, header=header, rows=rows, warning=f"{self.warning} {legend}".lstrip())
