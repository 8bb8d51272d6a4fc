"""Robustness: reworded items, and whether a model's answers survive them."""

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
    name="robustness",
    config_keys={"robustness": (plan.Settings, plan.Settings())},
    steps=[
        steps.make_pairs,
        steps.import_pairs,
        steps.export_pairs,
        steps.score_pairs,
        steps.robustness_tables,
        steps.robustness_figures,
    ],
    report_section=report_section,
    unsupported_reason=plan.unsupported_reason,
    prepare=plan.prepare,
)
