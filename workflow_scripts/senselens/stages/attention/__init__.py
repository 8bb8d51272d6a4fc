"""Attention: full maps, pooled attention, and what kind of head each head is."""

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
    name="attention",
    config_keys={"attention": (plan.Settings, plan.Settings())},
    steps=[
        steps.save_attention,
        steps.explain_rows,
        steps.score_heads,
        steps.heads_table,
        steps.attention_figures,
        steps.build_viewer,
    ],
    report_section=report_section,
    unsupported_reason=needs_weights,
)
