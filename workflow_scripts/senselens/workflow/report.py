"""The step that writes the report from the stages' sections."""

from importlib import import_module

from senselens.files.roles import Input, Output
from senselens.report.page import write_page
from senselens.report.results import Results
from senselens.report.section import Section
from senselens.results.manifest import Manifest
from senselens.workflow.lineage import ancestry


def sections_of(stages: list[str], results: Results) -> dict[str, Section]:
    """Return each stage's section of the report, by the stage's name."""
    return {name: import_module(f"senselens.stages.{name}.section").build_section(results) for name in stages}


def write_report(
    out: Output,
    summary: Output,
    as_json: Output,
    exports: Output,
    results: list[Input],
    stages: list[str],
    skipped: list[dict[str, str]],
    manifest: Manifest,
    notices: list[str],
    failures: tuple[str, ...] = (),
) -> None:
    """Write the report from --results and from everything that they were made from.

    --failures has a sentence for each job that failed, if the report is made without its results.
    """
    all_results = Results(out.parent, list(ancestry(results)), manifest)
    write_page(
        out,
        summary,
        as_json,
        exports,
        all_results,
        sections_of(stages, all_results),
        skipped,
        failures,
        notices,
    )
