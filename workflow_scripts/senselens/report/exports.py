"""A table for readers, and its CSV, Markdown, LaTeX and plain-text forms."""

import csv
import io
import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from senselens.files import FORMULA, atomic_folder, write_text
from senselens.report.cells import Cell, Number
from senselens.results.subjects import Label

# In characters: the widest table for one of two columns, and the width at which a cell's text is wrapped.
NARROW_TABLE, WRAPPED_CELL = 50, 24
PAGE_LINES = 36  # of a table's body, which fit on a page with its caption
NOTE_LINE = {"table": 80, "table*": 130}  # characters of a footnote that take the room of such a line
UNLIKE = "‡"  # marks a figure that cannot be set beside a published one
MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|$&~#=@:!]")
LATEX = {
    **{special: f"\\{special}" for special in "&%$#_{}"},
    # LaTeX would read these as arguments of the row's end.
    **{special: f"{{{special}}}" for special in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
}


class Measured(NamedTuple):
    """How some of a table's figures were measured. An export is read without the report, so it says that."""

    task: str
    shots: int | None
    method: str  # the protocol, the shots, the metric and the number of items
    departures: str = ""  # why the figures cannot be set beside published ones
    study_shots: int = 0

    @property
    def text(self) -> str:
        return self.method + (
            f"; {UNLIKE} not comparable with published figures ({self.departures})" if self.departures else ""
        )


@dataclass(frozen=True)
class Table:
    name: str  # of its exported files
    title: str
    reading: str  # how to read it
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    measured: Sequence[Measured] = ()
    column_tasks: Sequence[
        str
    ] = ()  # the tasks that have a column each. Other tables may name one in each row.

    def measured_in(self, row: Sequence[Cell]) -> list[Measured]:
        """Return those that fit the row's task and shots. Without a column of shots, its label knows them."""
        titles = () if self.column_tasks else self.header  # a user's task may be called "Task" or "Shots"
        cells = {title: getattr(cell, "value", cell) for title, cell in zip(titles, row, strict=False)}
        study_shots = next((cell.shots for cell in row if isinstance(cell, Label)), 0)

        def has_its_shots(x: Measured) -> bool:
            if "Shots" in cells:
                return x.shots in (None, cells["Shots"])
            return study_shots in (x.study_shots, x.shots) if study_shots else x.study_shots == 0

        return [x for x in self.measured if cells.get("Task", x.task) == x.task and has_its_shots(x)]

    @property
    def footnote(self) -> str:
        return footnote(self.measured)

    @property
    def has_ranks(self) -> bool:
        return any(isinstance(cell, Number) and cell.rank for row in self.rows for cell in row)

    @cached_property
    def numbers(self) -> set[int]:
        """The columns that hold numbers."""
        return {at for row in self.rows for at, cell in enumerate(row) if isinstance(cell, Number)}


def described(measured: Iterable[Measured]) -> str:
    """Tasks that were measured alike share a sentence."""
    tasks: dict[str, dict[str, None]] = {}
    for x in measured:
        tasks.setdefault(x.text, {})[x.task] = None
    return " ".join(f"{', '.join(names)}: {text}." for text, names in tasks.items())


def footnote(measured: Collection[Measured]) -> str:
    return f"Measured: {described(measured)}" if measured else ""


def one_line(cell: Cell) -> str:
    return " ".join(str(cell).split())


def markdown_text(cell: Cell) -> str:
    if isinstance(cell, Number):
        return cell.figure + cell.bounds + MARKDOWN_SPECIALS.sub(r"\\\g<0>", cell.note)
    return MARKDOWN_SPECIALS.sub(r"\\\g<0>", one_line(cell))


def latex_text(text: str) -> str:
    return re.sub(r"([-,])(?=\1)", r"\1{}", one_line(text).translate(str.maketrans(LATEX)))  # no ligatures


def to_markdown(table: Table) -> str:
    lines = [
        [markdown_text(name) for name in table.header],
        ["---:" if at in table.numbers else ":---" for at in range(len(table.header))],
        *([markdown_text(cell) for cell in row] for row in table.rows),
    ]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    below = f"\n{markdown_text(table.footnote)}\n" if table.measured else ""
    return f"**{markdown_text(table.title)}.** {markdown_text(table.reading)}\n\n{body}{below}"


def csv_text(text: str) -> str:
    return re.sub(FORMULA, r"'\1", text)


def csv_parts(cell: Cell) -> dict[str, str]:
    """By the ending of their column's title. An interval and a note get columns of their own."""
    if isinstance(cell, str):
        return {"": csv_text(cell)}
    numbers = {"": cell.value, " low": cell.low, " high": cell.high}
    note = re.sub(r"^\(([^()]*)\)", r"\1", cell.note.strip())  # Excel would read (25) as -25
    return {ending: cell.exported(value) for ending, value in numbers.items()} | {" note": csv_text(note)}


def to_csv(table: Table) -> str:
    columns = []
    for at, title in enumerate(table.header):
        parts = [csv_parts(row[at]) for row in table.rows]
        for ending in ("", " low", " high", " note"):
            if any(column := [part.get(ending, "") for part in parts]) or not ending:
                columns.append([csv_text(title) + ending, *column])
    if table.measured:
        columns.append(["Measured", *(csv_text(described(table.measured_in(row))) for row in table.rows)])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return "\ufeff" + text.getvalue()  # Excel needs this mark to read UTF-8


def latex_row(cells: Sequence[Sequence[str]], numbers: Container[int]) -> str:
    """Each cell is a list of lines."""
    written = []
    for at, lines in enumerate(cells):
        texts = [latex_text(x).replace("-", "$-$") if at in numbers else latex_text(x) for x in lines]
        stacked = r"\begin{tabular}[t]{@{}l@{}}" + r" \\ ".join(texts) + r"\end{tabular}"
        written.append(stacked if len(texts) > 1 else "".join(texts))
    return " & ".join(written) + r" \\"


def to_latex(table: Table) -> str:
    """Floats, because a longtable fails in two columns. A long table becomes one float for each page."""
    rows = [
        [[str(x)] if isinstance(x, Number) else textwrap.wrap(x, WRAPPED_CELL) or [""] for x in row]
        for row in table.rows
    ]
    header = [textwrap.wrap(title, 12, break_long_words=False) or [""] for title in table.header]
    width = sum(
        2 + max(len(x) for cell in column for x in cell) for column in zip(header, *rows, strict=True)
    )
    kind = "table" if width <= NARROW_TABLE else "table*"
    columns = "".join("r" if at in table.numbers else "l" for at in range(len(header)))
    pages: dict[int, list[str]] = {}
    notes: dict[int, dict[Measured, None]] = defaultdict(dict)  # each page says how its rows were measured
    page, height = 0, 0
    for row, cells in zip(rows, table.rows, strict=True):
        if height + len(footnote(notes[page])) // NOTE_LINE[kind] >= PAGE_LINES:
            page, height = page + 1, 0
        pages.setdefault(page, []).append(latex_row(row, table.numbers))
        notes[page] |= dict.fromkeys(table.measured_in(cells))
        height += max(map(len, row))
    lines = [r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."]
    for page, body in pages.items():
        caption = f"{table.title}, continued." if page else f"{table.title}. {table.reading}"
        if page:
            lines.append(r"\clearpage")  # LaTeX can hold back only a few floats
        lines += [
            rf"\begin{{{kind}}}[tp]",
            r"\centering\small\providecommand{\resizebox}[3]{#3}",
            rf"\caption{{{latex_text(caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", latex_row(header, ()), r"\midrule"),
            *body,
            *(r"\bottomrule", r"\end{tabular}}"),
        ]
        if notes[page]:
            lines.append(
                rf"\par\smallskip{{\raggedright\scriptsize {latex_text(footnote(notes[page]))}\par}}"
            )
        lines.append(rf"\end{{{kind}}}")
    return "\n".join(lines) + "\n"


def to_text(table: Table, most: int) -> str:
    rows = [[one_line(cell) for cell in row] for row in (table.header, *table.rows[:most])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join((x.rjust if at in table.numbers else x.ljust)(widths[at]) for at, x in enumerate(row))
        for row in rows
    ]
    if len(table.rows) > most:
        lines.append(f"and {len(table.rows) - most} more in the report")
    return "".join(f"{line.rstrip()}\n" for line in (table.title, *lines))


FORMATS = {"csv": ("CSV", to_csv), "md": ("Markdown", to_markdown), "tex": ("LaTeX", to_latex)}


def write_exports(out: Path, tables: Iterable[Table]) -> None:
    with atomic_folder(out) as folder:
        for table in tables:
            for suffix, (_, convert) in FORMATS.items():
                write_text(folder / f"{table.name}.{suffix}", convert(table))
