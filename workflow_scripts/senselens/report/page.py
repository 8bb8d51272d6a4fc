"""Writes the report as one self-contained page, with its summaries and exported tables beside it."""

import struct
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from senselens.errors import same_faults
from senselens.files import FORMAT_VERSION, read_json, write_json, write_text
from senselens.files.paths import FIGURES
from senselens.report.exports import write_exports
from senselens.report.measured import described_section
from senselens.report.notes import notes_table
from senselens.report.provenance import provenance_tables, sources_table
from senselens.report.results import Results
from senselens.report.section import Finding, Section, encoded, render_html
from senselens.report.style import CAPTIONS_FILE
from senselens.report.table import Table
from senselens.report.terminal import terminal_summary
from senselens.report.wording import counted

MOST_FINDINGS = 5  # at the top of the page, unless more are urgent


def embedded(folder: Path, caption: dict[str, Any]) -> dict[str, Any]:
    """Return a figure's caption together with its files in base64, and its size."""
    png, pdf = (folder / caption["file"]).read_bytes(), (folder / caption["file"]).with_suffix(".pdf")
    width, height = struct.unpack(">II", png[16:24])
    files = {"png": encoded(png), "pdf": encoded(pdf.read_bytes()), "pdf_name": pdf.name}
    return caption | files | {"width": width, "height": height}


def figures_in(folder: Path) -> dict[str, Any]:
    captions = read_json(folder / CAPTIONS_FILE)
    shown = [embedded(folder, caption) for caption in captions if caption["in_report"]]
    return {"shown": shown, "more": len(captions) - len(shown)}


def contents(results: Results, sections: Mapping[str, Section]) -> str:
    """Return, for example, "1 run with 200 checkpoints, 2 models, 7 tasks"."""
    names = {result.model for section in sections.values() for result in section.measured}
    runs = [
        subject.run for name, subject in results.manifest.subjects.items() if name in names and subject.run
    ]
    parts = [f"{counted(len(set(runs)), 'run')} with {counted(len(runs), 'checkpoint')}"] if runs else []
    parts += [counted(len(names) - len(runs), "model")] if len(names) > len(runs) else []
    parts.append(counted(len(results.evaluated), "task"))
    return ", ".join(parts)


def opening_of(section: Section) -> Sequence[Table]:
    return [table for table in section.tables if table.name in section.opening] or section.tables[:1]


def main_findings(sections: Mapping[str, Section]) -> list[Finding]:
    """Return each stage's leading findings. If there is room, each stage's next one follows, and so on."""
    answers_first = sorted(sections.values(), key=lambda section: not section.has_answer)
    leading = [finding for section in answers_first for finding in section.leading_findings]
    in_turns = chain.from_iterable(zip_longest(*(section.findings for section in sections.values())))
    return list(dict.fromkeys([*leading, *filter(None, in_turns)]))[: max(MOST_FINDINGS, len(leading))]


def for_programs(sections: Mapping[str, Section], warnings: Sequence[str]) -> dict[str, Any]:
    parts = {key: value for section in sections.values() for key, value in section.for_programs.items()}
    return parts | {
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
    """Write the page, the summaries and the exports. The page opens with the first stage that has a table."""
    sections = {stage: described_section(results, stage, section) for stage, section in sections.items()}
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
    write_text(summary, terminal_summary(sections, lead) + missing)
    write_json(as_json, for_programs(sections, [*failures, *warnings]))
    write_text(out, page)
