"""Pruning: accuracy as more and more attention heads are switched off."""

from typing import TYPE_CHECKING

from senselens.study.stage import Stage
from senselens.study.study import needs_weights

from . import plan, steps

if TYPE_CHECKING:
    from senselens.report.results import Results
    from senselens.report.section import Section


def report_section(results: "Results") -> "Section":
    from .section import build_section

    return build_section(results)


STAGE = Stage(
    name="pruning",
    config_keys={"pruning": (plan.Settings, plan.Settings())},
    steps=[steps.prune_heads, steps.pruning_table, steps.pruning_figures],
    report_section=report_section,
    unsupported_reason=needs_weights,
    prepare=plan.prepare,
)
