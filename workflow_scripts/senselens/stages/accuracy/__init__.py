"""Accuracy: each model's scores on each task, with baselines and paired tests."""

from typing import TYPE_CHECKING

from senselens.study.stage import Stage

from . import plan, steps

if TYPE_CHECKING:
    from senselens.report.results import Results
    from senselens.report.section import Section


def report_section(results: "Results") -> "Section":
    from .section import build_section

    return build_section(results)


STAGE = Stage(
    name="accuracy",
    config_keys={"accuracy": (plan.Settings, plan.Settings())},
    steps=[steps.score_items, steps.accuracy_tables, steps.write_answers, steps.accuracy_figures],
    report_section=report_section,
    prepare=plan.prepare,
)
