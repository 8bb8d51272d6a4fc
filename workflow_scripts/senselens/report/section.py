"""What a stage contributes to the report, and helpers for writing it."""

import base64
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from senselens.report.exports import FORMATS
from senselens.report.results import Result
from senselens.report.table import Table

MOST_URGENT = 6  # findings of one stage
RATES = "Rates are percentages, with 95% intervals in brackets."
CORRECTED = "Verdicts and p are corrected for the number of tests (Holm), and the intervals are not."
HELD_OUT = (
    " An n with * counts the held-out half of the items: the task has no training file, so the other half "
    "served for training."
)


class Finding(NamedTuple):
    """Something that the study found. A reader who stops after `title` and `text` must not be misled."""

    title: str  # the decision, such as "new is better than old", without a full stop
    text: str  # the one or two numbers behind it
    links: tuple[tuple[str, str], ...] = ()  # the text and the address of each
    details: str = ""  # The page folds these sentences away, and the terminal leaves them out.
    caveat: str = ""  # what the finding holds for. It is said once for all findings that share it.

    @property
    def in_short(self) -> str:
        return f"{self.title}. {self.text}".rstrip()

    def __str__(self) -> str:
        return " ".join(filter(None, [self.in_short, self.details, self.caveat]))


def caveats_of(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.caveat for finding in findings if finding.caveat))


class Note(NamedTuple):
    """Something that was skipped, left out or truncated."""

    stage: str
    task: str
    text: str
    model: str = ""


class Appendix(NamedTuple):
    """A part of the page with a heading of its own, after all stages' sections."""

    id: str
    title: str
    html: Markup
    tables: Sequence[Table] = ()  # those in it that are exported


@dataclass(frozen=True)
class Section:
    title: str
    findings: Sequence[Finding] = ()  # the most important first, because the page shows only a few
    tables: Sequence[Table] = ()  # the first is open, and the others are folded
    # Its results for each model. The report lists their models and settings, and what they truncated.
    measured: Sequence[Result] = ()
    notes: Iterable[Note] = ()
    settings: Iterable[tuple[str, Iterable[tuple[str, Any]]]] = ()  # further rows for the table of settings
    html: Markup | None = None  # goes after its tables and figures
    appendices: Sequence[Appendix] = ()
    remark: str = ""  # a line for the terminal
    not_compared: Sequence[str] = ()  # sentences on the pairs without a verdict
    urgent: int = 1  # how many of the findings the reader must not miss
    for_programs: Mapping[str, Any] = field(default_factory=dict)  # its part of summary.json
    links: Sequence[tuple[str, str]] = ()  # the title and the address of other pages, for the top of this one
    opening: Sequence[str] = ()  # the tables to open the report with, by name, in place of the first
    chart: Markup | None = None  # follows those tables, or else starts the section
    has_answer: bool = False  # whether its findings answer the study's question, and so go before others

    @property
    def leading_findings(self) -> Sequence[Finding]:
        """The findings for the top of the page and for the terminal."""
        return self.findings[: min(max(1, self.urgent), MOST_URGENT)]


def questions_address(**menus: str) -> str:
    """Return the address of the report's list of questions, with its menus set. A model goes by its label."""
    return f"#questions?{urlencode(menus)}"


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def packed(content: bytes) -> str:
    """Return data compressed for a page's script. `unpack` in section.js undoes this."""
    return encoded(zlib.compress(content))


def downloads(table: Table) -> Iterator[tuple[str, str, str]]:
    """Yield for each format its name, the file's name, and the file's content in base64."""
    for suffix, (name, convert) in FORMATS.items():
        yield name, f"{table.name}.{suffix}", encoded(convert(table).encode())


def with_code(sentences: str) -> Markup:
    """Return a message as HTML, with what stands between backticks as code. All else stays text."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(sentences))))


def render_html(module: str, **values: Any) -> Markup:
    """Fill the template of a module's name, such as page.html for page.py.

    All templates can include this module's section.css and section.js, and use its macros in section.html.
    """
    folders = FileSystemLoader([Path(module).parent, Path(__file__).parent])
    templates = Environment(
        loader=folders, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals |= {"downloads": downloads, "caveats_of": caveats_of}
    templates.filters["with_code"] = with_code
    return Markup(templates.get_template(f"{Path(module).stem}.html").render(values))


def report_table(name: str, title: str, reading: str, lines: Iterable[Mapping[str, Any]]) -> Iterator[Table]:
    """Yield the table, or nothing if there are no lines. Each line maps column titles to cells."""
    if rows := list(lines):
        if any(getattr(row.get("n"), "note", "") for row in rows):
            reading += HELD_OUT
        header = list(dict.fromkeys(column for row in rows for column in row))
        yield Table(
            name, title, reading, header, [[row.get(column, "") for column in header] for row in rows]
        )
