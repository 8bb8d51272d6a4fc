"""The report as one self-contained page, its tables as Markdown and LaTeX, and a short summary."""

import base64
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from senselens.files import read_json, write_text
from senselens.paths import FIGURES
from senselens.report.exports import to_text, write_exports
from senselens.report.notes import notes_table
from senselens.report.provenance import provenance_tables, sources_table
from senselens.report.results import Results
from senselens.report.section import Section, render_html
from senselens.report.style import CAPTIONS_FILE
from senselens.report.wording import counted

SUMMARY_ROWS = 24


def embedded(folder: Path, caption: dict[str, Any]) -> dict[str, Any]:
    png = (folder / caption["file"]).read_bytes()
    width, height = struct.unpack(">II", png[16:24])
    return caption | {"data": base64.b64encode(png).decode(), "width": width, "height": height}


def figures_in(folder: Path) -> dict[str, Any]:
    captions = read_json(folder / CAPTIONS_FILE)
    shown = [embedded(folder, caption) for caption in captions if caption["in_report"]]
    return {"shown": shown, "more": len(captions) - len(shown)}


def summarise(sections: Mapping[str, Section]) -> str:
    """The first table of the first stage that has one, and each stage's remark."""
    first = [table for section in sections.values() for table in section.tables][:1]
    lines = [to_text(table, SUMMARY_ROWS) for table in first]
    if any("*" in cell for table in first for row in table.rows[:SUMMARY_ROWS] for cell in row):
        lines.append("* The held-out half of a task that has no training file.\n")
    lines += (f"{section.remark}\n" for section in sections.values() if section.remark)
    return "".join(lines) or "The chosen stages gave no results. The report says why.\n"


def write_page(
    out: Path,
    summary: Path,
    exports: Path,
    results: Results,
    sections: Mapping[str, Section],
    passed_over: list[dict[str, str]],
) -> None:
    appendices = [appendix for section in sections.values() for appendix in section.appendices]
    page = render_html(
        __file__,
        models=counted(len({x.model for section in sections.values() for x in section.measured}), "model"),
        tasks=counted(len(results.evaluated), "task"),
        sections=sections,
        findings=[(x.title, found) for x in sections.values() if (found := list(x.findings))],
        figures={folder.path.name: figures_in(folder.path) for folder in results.find(FIGURES)},
        appendices=appendices,
        sources=sources_table(results),
        notes=notes_table(results, sections, passed_over),
        provenance=provenance_tables(results, sections),
    )
    exported = [table for section in sections.values() for table in section.tables]
    write_exports(exports, [*exported, *(table for appendix in appendices for table in appendix.tables)])
    write_text(summary, summarise(sections))
    write_text(out, page)
