"""Every step of the workflow, and the one that writes the report from all stages' sections."""

from senselens.lineage import ancestry
from senselens.models.fetch import fetch_model
from senselens.stages import STAGES
from senselens.step import ExtraOutput, Input, Output, Step
from senselens.tasks.splits import make_items


def write_report(
    out: Output,
    summary: ExtraOutput,
    exports: ExtraOutput,
    results: list[Input],
    stages: list[str],
    passed_over: list[dict[str, str]],
    benchmarks: list[str],
    failures: list[str] = [],  # noqa: B006
) -> None:
    """Write the report from --results and from everything that they were made from.

    --failures has a sentence for each job that failed, if the report is made without its results.
    """
    from senselens.report.page import write_page
    from senselens.report.results import Results

    found = Results(out.parent, list(ancestry(results)), benchmarks)
    sections = {stage.name: stage.report_section(found) for stage in STAGES if stage.name in stages}
    write_page(out, summary, exports, found, sections, passed_over, failures)


STEPS: list[Step] = [
    make_items,
    fetch_model,
    *(step for stage in STAGES for step in stage.steps),
    write_report,
]
