"""A table of text cells, and its Markdown, LaTeX and plain-text forms."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from senselens.files import atomic_folder, write_text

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
    folded: bool = False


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


def to_latex(table: Table) -> str:
    def line(cells: Sequence[str], numbers: range) -> str:
        texts = [latex_text(cell) for cell in cells]
        return (
            " & ".join(x.replace("-", "$-$") if at in numbers else x for at, x in enumerate(texts)) + r" \\"
        )

    columns = "".join("r" if at in table.numbers else "l" for at in range(len(table.header)))
    lines = [
        r"% Needs \usepackage{booktabs,longtable} and \usepackage[T1]{fontenc}.",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{latex_text(f'{table.title}. {table.reading}')}}} \\",
        *(r"\toprule", line(table.header, range(0)), r"\midrule", r"\endfirsthead"),
        *(r"\toprule", line(table.header, range(0)), r"\midrule", r"\endhead"),
        *(line(row, table.numbers) for row in table.rows),
        r"\bottomrule",
        r"\end{longtable}",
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


def write_exports(out: Path, tables: Iterable[Table]) -> None:
    with atomic_folder(out) as folder:
        for table in tables:
            write_text(folder / f"{table.name}.md", to_markdown(table))
            write_text(folder / f"{table.name}.tex", to_latex(table))
