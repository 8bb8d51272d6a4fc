"""What a stage contributes to the report, and helpers for writing it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from senselens.report.exports import Table
from senselens.report.results import Result
from senselens.report.wording import series_name, whole

RATES = "Rates are percentages, with 95% intervals in brackets."


HELD_OUT = (
    " An n with * counts the held-out half of the items: the task has no training file, so the other half "
    "served for training."
)


class Finding(NamedTuple):
    subject: str
    text: str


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


class Examples(NamedTuple):
    """One model's examples on one task."""

    task: str
    model: str
    tally: str
    examples: list[Any]


@dataclass(frozen=True)
class Section:
    title: str
    findings: Iterable[Finding] = ()
    tables: Sequence[Table] = ()
    # Its results for each model. The report lists their models and settings, and what they truncated.
    measured: Sequence[Result] = ()
    notes: Iterable[Note] = ()
    settings: Iterable[tuple[str, Iterable[tuple[str, Any]]]] = ()  # further rows for the table of settings
    html: Markup | None = None  # goes after its tables and figures
    appendices: Sequence[Appendix] = ()
    remark: str = ""  # a line for the terminal


def render_html(module: str, **values: Any) -> Markup:
    """Fill the template of a module's name, such as page.html for page.py. section.html has macros."""
    folders = FileSystemLoader([Path(module).parent, Path(__file__).parent])
    templates = Environment(
        loader=folders, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return Markup(templates.get_template(f"{Path(module).stem}.html").render(values))


def text_table(
    name: str, title: str, reading: str, lines: Iterable[dict[str, str]], numbers: range, folded: bool = False
) -> Iterator[Table]:
    """Yields the table, or nothing if there are no lines. Each line maps column titles to cells."""
    if found := list(lines):
        reading += HELD_OUT if any(line.get("n", "").endswith("*") for line in found) else ""
        yield Table(name, title, reading, list(found[0]), [list(x.values()) for x in found], numbers, folded)


def name_cells(line: Any) -> dict[str, str]:
    found = {"Task": line.task, "Model": series_name(line.task, line.model)}
    return found | ({"Shots": whole(line.shots)} if hasattr(line, "shots") else {})
