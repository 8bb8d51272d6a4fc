# The chosen stages' tables and figures to the report.

from senselens.files.paths import EXPORTS, REPORT, SUMMARY, SUMMARY_JSON
from senselens.workflow.execution import notices

REPORTED_TASKS = list(dict.fromkeys(case.task for name in study.chosen_stages for case in study.cases(name)))


rule write_report:
    """Write the report, its tables as CSV, Markdown and LaTeX, and summaries for people and programs."""
    input:
        [getattr(rules, name).input for name in study.chosen_stages],
        [ITEMS.format(task=task, part="eval") for task in REPORTED_TASKS],
    output:
        page=report(REPORT, caption="captions/report.rst", category="report"),
        summary=SUMMARY,
        as_json=SUMMARY_JSON,
        exports=directory(EXPORTS),
    log:
        log_of(REPORT),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(
            stages=study.chosen_stages,
            notices=list(notices(study)),
            skipped=study.skipped(),
            manifest=MANIFEST,
        ),
    shell:
        step(
            "workflow.report.write_report --results {input:q} --out {output.page:q}"
            " --summary {output.summary:q} --as-json {output.as_json:q} --exports {output.exports:q}"
            " {params.options:q}"
        )
