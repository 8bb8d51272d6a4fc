"""Probing: whether attention holds an item's reasoning tree."""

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
    name="probing",
    config_keys={"probing": (plan.Settings, plan.Settings())},
    steps=[steps.save_features, steps.run_probes, steps.probing_tables, steps.probing_figures],
    report_section=report_section,
    unsupported_reason=plan.unsupported_reason,
)
