"""A table of text cells, and its CSV, Markdown, LaTeX and plain-text forms."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from senselens.files import FORMULA, atomic_folder, write_text

ESTIMATE = re.compile(r"([-+]?[\d.,]+)?(?: \[(\S+), (\S+)\])?\s*(.*)", re.DOTALL)  # 61.2 [58.0, 64.3]*
# In characters: the widest table for one of two columns, and the width at which a cell's text is wrapped.
NARROW_TABLE, WRAPPED_CELL = 50, 24
PAGE_LINES = 36  # of a table's body, which fit on a page with its caption
MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|$&~#=@:!]")
LATEX = {
    **{special: f"\\{special}" for special in "&%$#_{}"},
    **{
        special: f"{{{special}}}" for special in "[]*"
    },  # LaTeX would read these as arguments of the row's end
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


@dataclass(frozen=True)
class Table:
    name: str  # of its exported files
    title: str
    reading: str  # how to read it
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: range = range(0)  # the columns that hold numbers, and never a user's text


def one_line(text: str) -> str:
    return " ".join(text.split())


def markdown_text(text: str) -> str:
    return MARKDOWN_SPECIALS.sub(r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    return re.sub(r"([-,])(?=\1)", r"\1{}", one_line(text).translate(str.maketrans(LATEX)))  # no ligatures


def to_markdown(table: Table) -> str:
    lines = [
        [markdown_text(name) for name in table.header],
        ["---:" if at in table.numbers else ":---" for at in range(len(table.header))],
        *([x if at in table.numbers else markdown_text(x) for at, x in enumerate(row)] for row in table.rows),
    ]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"**{markdown_text(table.title)}.** {markdown_text(table.reading)}\n\n{body}"


def csv_columns(title: str, cells: Sequence[str], has_numbers: bool) -> Iterator[list[str]]:
    """One column, or several if it has intervals, so that a spreadsheet gets plain numbers."""
    title = re.sub(FORMULA, r"'\1", title)
    if not has_numbers:
        yield [title, *(re.sub(FORMULA, r"'\1", cell) for cell in cells)]
        return
    parts = zip(*(found.groups("") for cell in cells if (found := ESTIMATE.fullmatch(cell))), strict=True)
    for ending, column in zip(("", " low", " high", " note"), parts, strict=False):
        if any(column) or not ending:
            yield [title + ending, *(x if ending == " note" else x.replace(",", "") for x in column)]


def to_csv(table: Table) -> str:
    columns = [
        column
        for at, title in enumerate(table.header)
        for column in csv_columns(title, [row[at] for row in table.rows], at in table.numbers)
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return "\ufeff" + text.getvalue()  # Excel needs this mark to read UTF-8


def latex_row(cells: Sequence[Sequence[str]], numbers: range) -> str:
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
        [[x] if at in table.numbers else textwrap.wrap(x, WRAPPED_CELL) or [""] for at, x in enumerate(row)]
        for row in table.rows
    ]
    header = [textwrap.wrap(title, 12, break_long_words=False) or [""] for title in table.header]
    width = sum(
        2 + max(len(x) for cell in column for x in cell) for column in zip(header, *rows, strict=True)
    )
    kind = "table" if width <= NARROW_TABLE else "table*"
    columns = "".join("r" if at in table.numbers else "l" for at in range(len(header)))
    pages: dict[int, list[str]] = {}
    height = 0
    for row in rows:
        pages.setdefault(height // PAGE_LINES, []).append(latex_row(row, table.numbers))
        height += max(map(len, row))
    lines = [r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."]
    for page, body in pages.items():
        caption = f"{table.title}, continued." if page else f"{table.title}. {table.reading}"
        lines += [r"\clearpage"] * bool(page)  # LaTeX can hold back only a few floats
        lines += [
            rf"\begin{{{kind}}}[tp]",
            r"\centering\small\providecommand{\resizebox}[3]{#3}",
            rf"\caption{{{latex_text(caption)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", latex_row(header, range(0)), r"\midrule"),
            *body,
            *(r"\bottomrule", r"\end{tabular}}", rf"\end{{{kind}}}"),
        ]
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
