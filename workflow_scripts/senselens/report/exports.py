"""A table's forms as CSV, Markdown, LaTeX and plain text."""

import csv
import io
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from senselens.files import FORMULA, atomic_folder, write_text
from senselens.report.cells import BEST, TIED, Cell, Number
from senselens.report.table import Measured, Table, methods_text

# In characters: the widest table for one of two columns, and the width at which a cell's text is wrapped.
NARROW_TABLE, WRAPPED_CELL = 50, 24
PAGE_LINES = 36  # of a table's body, which fit on a page with its caption
NOTE_LINE = {"table": 80, "table*": 130}  # characters of a footnote that take the room of such a line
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
    "≈": r"$\approx$",
}


def one_line(cell: Cell) -> str:
    return " ".join(str(cell).split())


def markdown_text(cell: Cell) -> str:
    if isinstance(cell, Number):
        figure = {BEST: f"**{cell.figure}**", TIED: f"≈ {cell.figure}"}.get(cell.rank, cell.figure)
        return figure + cell.bounds + MARKDOWN_SPECIALS.sub(r"\\\g<0>", cell.note)
    return MARKDOWN_SPECIALS.sub(r"\\\g<0>", one_line(cell))


def latex_text(text: str) -> str:
    return re.sub(r"([-,])(?=\1)", r"\1{}", one_line(text).translate(str.maketrans(LATEX)))  # no ligatures


def to_markdown(table: Table) -> str:
    table = table.with_marks_said_once()
    lines = [
        [markdown_text(name) for name in table.header],
        ["---:" if at in table.numbers else ":---" for at in range(len(table.header))],
        *([markdown_text(cell) for cell in row] for row in table.rows),
    ]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    below = f"\n{markdown_text(table.footnote())}\n" if table.footnote() else ""
    return f"**{markdown_text(table.title)}.** {markdown_text(table.caption)}\n\n{body}{below}"


def csv_text(text: str) -> str:
    return re.sub(FORMULA, r"'\1", text)


def csv_parts(cell: Cell) -> dict[str, str]:
    """Return a cell's parts by the ending of their column's title, such as " low" for an interval's start."""
    if isinstance(cell, str):
        return {"": csv_text(cell)}
    numbers = {"": cell.value, " low": cell.low, " high": cell.high}
    note = re.sub(r"^\(([^()]*)\)", r"\1", cell.note.strip())  # Excel would read (25) as -25
    return {ending: cell.exported(value) for ending, value in numbers.items()} | {
        " note": csv_text(note),
        " rank": cell.rank,
    }


def to_csv(table: Table) -> str:
    columns = []
    for at, title in enumerate(table.header):
        parts = [csv_parts(row[at]) for row in table.rows]
        for ending in ("", " low", " high", " note", " rank"):
            if any(column := [part.get(ending, "") for part in parts]) or not ending:
                columns.append([csv_text(title) + ending, *column])
    if table.measured:
        methods = (f"{methods_text(table.measured_in(row))} {table.warning}".strip() for row in table.rows)
        columns.append(["Measured", *map(csv_text, methods)])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return "\ufeff" + text.getvalue()  # Excel needs this mark to read UTF-8


def latex_number(cell: Number) -> str:
    """Return a number with true minus signs, and with the mark of its rank."""
    figure, rest = (latex_text(part).replace("-", "$-$") for part in (cell.figure, cell.bounds + cell.note))
    figure = {BEST: rf"\textbf{{{figure}}}", TIED: rf"$\approx$\,{figure}"}.get(cell.rank, figure)
    return figure + (" " if (cell.bounds + cell.note).startswith(" ") else "") + rest


def wrapped_lines(cell: Cell, width: int = WRAPPED_CELL, cuts_words: bool = True) -> list[str]:
    if isinstance(cell, Number):
        return [str(cell)]
    return textwrap.wrap(cell, width, break_long_words=cuts_words) or [""]


def latex_lines(lines: Sequence[str]) -> str:
    """Return the lines of one cell, below each other."""
    stacked = r" \\ ".join(map(latex_text, lines))
    return r"\begin{tabular}[t]{@{}l@{}}" + stacked + r"\end{tabular}" if lines[1:] else stacked


def latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def to_latex(table: Table) -> str:
    """Return the table as one float for each page, because a longtable fails in two columns."""
    table = table.with_marks_said_once()
    header = [wrapped_lines(title, 12, cuts_words=False) for title in table.header]
    wrapped_rows = [list(map(wrapped_lines, row)) for row in table.rows]
    width = sum(2 + max(map(len, chain(*column))) for column in zip(header, *wrapped_rows, strict=True))
    kind = "table" if width <= NARROW_TABLE else "table*"
    columns = "".join("r" if at in table.numbers else "l" for at in range(len(header)))
    pages: dict[int, list[str]] = {}
    measured: dict[int, dict[Measured, None]] = defaultdict(dict)  # each page says how its rows were measured
    page, height = 0, 0
    for row, wrapped_row in zip(table.rows, wrapped_rows, strict=True):
        if height + len(table.footnote(measured[page])) // NOTE_LINE[kind] >= PAGE_LINES:
            page, height = page + 1, 0
        cells = (
            latex_number(cell) if isinstance(cell, Number) else latex_lines(wrapped_lines(cell))
            for cell in row
        )
        pages.setdefault(page, []).append(latex_row(cells))
        measured[page] |= dict.fromkeys(table.measured_in(row))
        height += max(map(len, wrapped_row))
    lines = [r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."]
    for page, body in pages.items():
        caption = f"{table.title}, continued." if page else f"{table.title}. {table.caption}"
        if page:
            lines.append(r"\clearpage")  # LaTeX can hold back only a few floats
        lines += [
            rf"\begin{{{kind}}}[tp]",
            r"\centering\small\providecommand{\resizebox}[3]{#3}",
            rf"\caption{{{latex_text(caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(
                rf"\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                latex_row(map(latex_lines, header)),
                r"\midrule",
            ),
            *body,
            *(r"\bottomrule", r"\end{tabular}}"),
        ]
        if footnote := table.footnote(measured[page]):
            lines.append(rf"\par\smallskip{{\raggedright\scriptsize {latex_text(footnote)}\par}}")
        lines.append(rf"\end{{{kind}}}")
    return "\n".join(lines) + "\n"


def to_text(table: Table) -> str:
    """Return the title and the rows, aligned for a terminal."""
    rows = [[one_line(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            (text.rjust if at in table.numbers else text.ljust)(widths[at]) for at, text in enumerate(row)
        )
        for row in rows
    ]
    return "".join(f"{line.rstrip()}\n" for line in (table.title, *lines))


FORMATS = {"csv": ("CSV", to_csv), "md": ("Markdown", to_markdown), "tex": ("LaTeX", to_latex)}


def write_exports(out: Path, tables: Iterable[Table]) -> None:
    with atomic_folder(out) as folder:
        for table in tables:
            for suffix, (_, convert) in FORMATS.items():
                write_text(folder / f"{table.name}.{suffix}", convert(table))
