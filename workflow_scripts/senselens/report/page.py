"""The report as one self-contained page, its tables as files, and a short summary for the terminal."""

import struct
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from senselens.errors import same_faults
from senselens.files import FORMAT_VERSION, read_json, write_json, write_text
from senselens.files.paths import FIGURES
from senselens.report.exports import UNLIKE, Table, to_text, write_exports
from senselens.report.measured import described_sections
from senselens.report.notes import notes_table
from senselens.report.provenance import provenance_tables, sources_table
from senselens.report.results import Results
from senselens.report.section import Finding, Section, encoded, render_html
from senselens.report.style import CAPTIONS_FILE
from senselens.report.wording import counted

MOST_FINDINGS, MOST_URGENT = 5, 6
SUMMARY_ROWS, FIRST_ROWS, SUMMARY_WIDTH = 16, 4, 100


def embedded(folder: Path, caption: dict[str, Any]) -> dict[str, Any]:
    png, pdf = (folder / caption["file"]).read_bytes(), (folder / caption["file"]).with_suffix(".pdf")
    width, height = struct.unpack(">II", png[16:24])
    files = {"png": encoded(png), "pdf": encoded(pdf.read_bytes()), "pdf_name": pdf.name}
    return caption | files | {"width": width, "height": height}


def figures_in(folder: Path) -> dict[str, Any]:
    captions = read_json(folder / CAPTIONS_FILE)
    shown = [embedded(folder, caption) for caption in captions if caption["in_report"]]
    return {"shown": shown, "more": len(captions) - len(shown)}


def contents(results: Results, sections: Mapping[str, Section]) -> str:
    """For example, "1 run with 200 checkpoints, 2 models, 7 tasks"."""
    names = {x.model for section in sections.values() for x in section.measured}
    runs = [
        subject.run for name, subject in results.manifest.subjects.items() if name in names and subject.run
    ]
    parts = [f"{counted(len(set(runs)), 'run')} with {counted(len(runs), 'checkpoint')}"] if runs else []
    parts += [counted(len(names) - len(runs), "model")] if len(names) > len(runs) else []
    parts.append(counted(len(results.evaluated), "task"))
    return ", ".join(parts)


def opening_of(section: Section) -> Sequence[Table]:
    return [table for table in section.tables if table.name in section.opening] or section.tables[:1]


def leading(section: Section) -> Sequence[Finding]:
    return section.findings[: min(max(1, section.urgent), MOST_URGENT)]


def main_findings(sections: Mapping[str, Section]) -> list[Finding]:
    """Each stage's leading findings. If there is room, each stage's next one follows, and so on."""
    ordered = sorted(sections.values(), key=lambda section: not section.has_answer)
    first = [finding for section in ordered for finding in leading(section)]
    in_turns = chain.from_iterable(zip_longest(*(section.findings for section in sections.values())))
    return list(dict.fromkeys([*first, *filter(None, in_turns)]))[: max(MOST_FINDINGS, len(first))]


def summarise(sections: Mapping[str, Section], lead: str | None) -> str:
    """The first table, and then each stage's leading findings and its remarks."""
    if lead is None:
        return "The chosen stages gave no results. The report says why.\n"
    whole = sections[lead].tables[0]
    left_out = max(0, len(whole.rows) - SUMMARY_ROWS)  # from the middle, as a run's last rows matter most
    table = replace(whole, rows=[*whole.rows[:FIRST_ROWS], *whole.rows[FIRST_ROWS + left_out :]])
    lines = to_text(table, SUMMARY_ROWS).splitlines()
    if left_out:
        lines.insert(2 + FIRST_ROWS, f"({left_out} more in the report)")
    if any("*" in getattr(cell, "note", "") for row in table.rows for cell in row):
        lines.append("* The held-out half of a task that has no training file.")
    if any(UNLIKE in getattr(cell, "note", "") for row in table.rows for cell in row):
        lines.append(f"{UNLIKE} Not comparable with published figures. The report says why.")
    lines.append("")
    for section in sections.values():
        texts = [*map(str, leading(section)), *section.not_compared, *section.remark.splitlines()]
        if not texts and not section.tables:
            texts = ["No results. The report says why."]
        if section.urgent > MOST_URGENT:
            texts.append(f"The report has {counted(section.urgent - MOST_URGENT, 'more comparison')}.")
        for at, text in enumerate(texts):
            start = "- " if at else f"{section.title}: "
            lines += textwrap.wrap(
                start + text, SUMMARY_WIDTH, subsequent_indent="  ", break_on_hyphens=False
            )
    return "\n".join(lines) + "\n"


def for_programs(sections: Mapping[str, Section], warnings: Sequence[str]) -> dict[str, Any]:
    found = {key: value for section in sections.values() for key, value in section.for_programs.items()}
    return found | {
        "format_version": FORMAT_VERSION,
        "findings": [str(finding) for section in sections.values() for finding in section.findings],
        "warnings": warnings,
    }


def write_page(
    out: Path,
    summary: Path,
    as_json: Path,
    exports: Path,
    results: Results,
    sections: Mapping[str, Section],
    skipped: list[dict[str, str]],
    failures: Sequence[str] = (),
    notices: Sequence[str] = (),
) -> None:
    """The page opens with the first stage that has a table."""
    sections = described_sections(results, sections)
    appendices = [appendix for section in sections.values() for appendix in section.appendices]
    lead = next((stage for stage, section in sections.items() if section.tables), None)
    warnings = list(dict.fromkeys([*notices, *results.warnings]))
    page = render_html(
        __file__,
        contents=contents(results, sections),
        failures=failures,
        not_compared=[text for section in sections.values() for text in section.not_compared],
        warnings=same_faults(dict(enumerate(warnings))),
        sections=sections,
        lead=lead,
        opening=opening_of(sections[lead]) if lead else [],
        findings=main_findings(sections),
        figures={folder.path.name: figures_in(folder.path) for folder in results.find(FIGURES)},
        appendices=appendices,
        sources=sources_table(results),
        notes=notes_table(results, sections, skipped),
        provenance=provenance_tables(results, sections),
    )
    exported = [table for section in sections.values() for table in section.tables]
    write_exports(exports, [*exported, *(table for appendix in appendices for table in appendix.tables)])
    missing = "Some results are missing, because jobs failed.\n" if failures else ""
    write_text(summary, summarise(sections, lead) + missing)
    write_json(as_json, for_programs(sections, [*failures, *warnings]))
    write_text(out, page)
