# The chosen stages' tables and figures to the report.

from senselens.paths import EXPORTS, REPORT, SUMMARY
from senselens.tasks.catalogue import BENCHMARKS

CHOSEN_STAGES = [name for name in study.stages if name in study.config.stages]
REPORTED_TASKS = list(dict.fromkeys(cell.task for name in CHOSEN_STAGES for cell in study.cells(name)))


rule write_report:
    """One offline page, its tables as CSV, Markdown and LaTeX, and a summary for the terminal."""
    input:
        [getattr(rules, name).input for name in CHOSEN_STAGES],
        [ITEMS.format(task=task, part="eval") for task in REPORTED_TASKS],
    output:
        page=report(REPORT, caption="captions/report.rst", category="report"),
        summary=SUMMARY,
        exports=directory(EXPORTS),
    log:
        log_of(REPORT),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(
            stages=CHOSEN_STAGES,
            passed_over=study.passed_over(),
            benchmarks=[task for task in REPORTED_TASKS if study.task(task).reader == task in BENCHMARKS],
        ),
    shell:
        step(
            "write-report --results {input:q} --out {output.page:q} --summary {output.summary:q}"
            " --exports {output.exports:q} {params.options:q}"
        )
