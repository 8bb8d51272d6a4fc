"""The short summary that the terminal shows at the end of a run."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace

from senselens.report.exports import to_text
from senselens.report.section import MOST_URGENT, Section, caveats_of
from senselens.report.table import Table
from senselens.report.wording import counted

MOST_ROWS, FIRST_ROWS, WIDTH = 16, 4, 100
NO_FINDING = "Nothing here is clear enough for a finding. The report has the tables."


def wrapped(text: str, start: str = "") -> list[str]:
    indent = " " * len(start)
    return textwrap.wrap(text, WIDTH, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False)


def table_lines(table: Table) -> list[str]:
    """Return a table with how to read it. A long one loses its middle, as a run's last rows matter most."""
    table, left_out = table.with_marks_said_once(), max(0, len(table.rows) - MOST_ROWS)
    rows = [*table.rows[:FIRST_ROWS], *table.rows[FIRST_ROWS + left_out :]]
    lines = to_text(replace(table, rows=rows)).splitlines()
    if left_out:
        lines.insert(2 + FIRST_ROWS, f"({left_out} more in the report)")
    return [*lines, *wrapped(f"{table.reading} {table.warning}")]


def section_lines(section: Section) -> Iterator[str]:
    """Yield a stage's title, its leading findings and its remarks."""
    findings = section.leading_findings
    texts = [*(finding.in_short for finding in findings), *section.not_compared, *section.remark.splitlines()]
    if not texts:
        texts = [NO_FINDING if section.tables else "There are no results. The report says why."]
    if section.urgent > MOST_URGENT:
        texts.append(f"The report has {counted(section.urgent - MOST_URGENT, 'more comparison')}.")
    yield from ("", f"{section.title}:")
    for text in texts:
        yield from wrapped(text, "- ")
    yield from wrapped(" ".join(caveats_of(findings)))


def terminal_summary(sections: Mapping[str, Section], lead: str | None) -> str:
    """Return the first table of the stage `lead`, and then what each stage has found."""
    if lead is None:
        return "The chosen stages gave no results. The report says why.\n"
    findings = (line for section in sections.values() for line in section_lines(section))
    return "\n".join([*table_lines(sections[lead].tables[0]), *findings]) + "\n"
