"""Fine-tuning: from a model, a task and a recipe to a checkpoint, and what it gained."""

from typing import TYPE_CHECKING, Any

from senselens.study.config import Many
from senselens.study.stage import Stage

from . import plan, steps

if TYPE_CHECKING:
    from senselens.report.results import Results
    from senselens.report.section import Section


def report_section(results: "Results") -> "Section":
    from .section import build_section

    return build_section(results)


STAGE = Stage(
    name="finetune",
    config_keys={
        "finetune": (Many[plan.Entry], plan.DEFAULT_ENTRIES),
        "recipes": (dict[str, dict[str, Any]], {}),
    },
    steps=[steps.fine_tune, steps.score_steps, steps.finetune_tables, steps.finetune_figures],
    report_section=report_section,
    prepare=plan.prepare,
    select=plan.measured_cells,
)
