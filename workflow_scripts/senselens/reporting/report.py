"""Step: the report as one self-contained page, its tables as Markdown and LaTeX, and a short summary."""

import base64
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from senselens.files import read_csv, read_json, write_text
from senselens.reporting import analysis_findings, examples, findings, main_tables
from senselens.reporting.exports import Table, to_text, write_exports
from senselens.reporting.findings import Finding
from senselens.reporting.notes import notes_table
from senselens.reporting.provenance import provenance_tables, sources_table
from senselens.reporting.quoted import published_tables
from senselens.reporting.results import Results, origin
from senselens.reporting.style import CAPTIONS_FILE
from senselens.reporting.wording import counted

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
SUMMARY_ROWS = 24
Findings = Callable[[Results], Iterator[Finding]]
Tables = Callable[[Results], Iterator[Table]]
STAGES: dict[str, tuple[str, Findings, Tables]] = {
    "accuracy": ("Accuracy", findings.accuracy, main_tables.accuracy),
    "finetune": ("Fine-tuning", findings.finetune, main_tables.finetune),
    "robustness": ("Robustness", analysis_findings.robustness, main_tables.robustness),
    "attention": ("Attention heads", analysis_findings.attention, main_tables.attention),
    "pruning": ("Pruning", analysis_findings.pruning, main_tables.pruning),
    "probing": ("Probing", analysis_findings.probing, main_tables.probing),
}


class Section(NamedTuple):
    stage: str
    title: str
    findings: list[Finding]
    tables: list[Table]
    figures: list[dict[str, Any]]
    more_figures: int  # that are in the stage's folder only


def embedded(folder: Path, caption: dict[str, Any]) -> dict[str, Any]:
    png = (folder / caption["file"]).read_bytes()
    width, height = struct.unpack(">II", png[16:24])
    return caption | {"data": base64.b64encode(png).decode(), "width": width, "height": height}


def section(results: Results, stage: str, folder: Path | None) -> Section:
    title, find, tabulate = STAGES[stage]
    captions = read_json(folder / CAPTIONS_FILE) if folder else []
    shown = [embedded(folder, caption) for caption in captions if folder and caption["in_report"]]
    return Section(
        stage, title, list(find(results)), list(tabulate(results)), shown, len(captions) - len(shown)
    )


def summarise(sections: list[Section], unanswered: list[Table]) -> str:
    """The first table of the first stage that has one."""
    first = [table for each in sections for table in each.tables][:1]
    lines = [to_text(table, SUMMARY_ROWS) for table in first]
    if any(cell.endswith("*") for table in first for row in table.rows[:SUMMARY_ROWS] for cell in row):
        lines.append("* The held-out half of a task that has no training file.\n")
    if unanswered:
        lines.append(
            f"Predictions and no accuracy, for lack of answers: {counted(len(unanswered), 'run')}.\n"
        )
    return "".join(lines) or "The chosen stages gave no results. The report says why.\n"


def write(
    out: Path,
    summary: Path,
    exports: Path,
    tables: list[Path],
    figures: list[Path],
    items: list[Path],
    scores: list[Path],
    checkpoints: list[Path],
    pairs: list[Path],
    answers: list[Path],
    others: list[Path],
    stages: list[str],
    passed_over: list[dict[str, str]],
    benchmarks: list[str] | None = None,
) -> None:
    """`benchmarks` names the tasks that are real benchmarks, beside which the paper's figures may stand."""
    results = Results(
        {path.stem: read_csv(path) for path in tables},
        items,
        [origin(path) for path in scores],
        checkpoints,
        pairs,
        [origin(path) for path in answers],
        [origin(path) for path in others],
    )
    notes = notes_table(results, passed_over)
    folders = {folder.name: folder for folder in figures}
    sections = [section(results, stage, folders.get(stage)) for stage in STAGES if stage in stages]
    quoted = list(published_tables(results, benchmarks or [])) if "accuracy" in stages else []
    mistakes, unanswered = examples.from_scores(results)
    page = TEMPLATES.get_template("report.html").render(
        models=counted(len({found.model for found in results.origins}), "model"),
        tasks=counted(len(results.evaluated), "task"),
        sections=sections,
        sources=sources_table(results),
        quoted=quoted,
        failures=list(examples.failures(results)),
        mistakes=mistakes,
        unanswered=unanswered,
        notes=notes,
        provenance=provenance_tables(results),
    )
    write_exports(exports, [*(table for each in sections for table in each.tables), *quoted])
    write_text(summary, summarise(sections, unanswered))
    write_text(out, page)
