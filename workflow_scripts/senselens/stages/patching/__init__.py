"""Patching: which heads and MLPs carry the difference between two texts whose right answers differ."""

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
    name="patching",
    config_keys={"patching": (plan.Settings, plan.Settings())},
    steps=[steps.patch_pairs, steps.patching_tables, steps.patching_figures],
    report_section=report_section,
    unsupported_reason=plan.unsupported_reason,
    is_default=False,
)
