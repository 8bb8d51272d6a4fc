"""The probing stage's config section, result paths and jobs."""

from pydantic import Field

from senselens.errors import UserError
from senselens.study.config import Count, Index, Some, StageSettings
from senselens.study.resources import ANALYSIS_BYTES, Work
from senselens.study.stage import Stage
from senselens.study.study import Case, Study, needs_weights

FEATURES = "results/attention/{task}/{model}/k{shots}.npz"
PROBES = "results/probes/{task}/{model}.csv"
NOISE_SUBSETS = "results/noise/{task}/{model}.csv"


class Settings(StageSettings):
    shots: Some[Index] = [0]
    items: Count = 1024
    neighbours: Count = 8
    folds: int = Field(default=5, ge=2)


def unsupported_reason(study: Study, case: Case) -> str | None:
    has_trees = study.task(case.task).statements
    return needs_weights(study, case) or (None if has_trees else "the task has no reasoning tree")


def features_files(study: Study, task: str, model: str) -> list[str]:
    """Return a model's features files on a task, one for each number of shots."""
    shots = sorted(set(study.sections["probing"].shots)) if study.takes_shots(task, model) else [0]
    return [FEATURES.format(task=task, model=model, shots=count) for count in shots]


def features_work(study: Study, task: str, model: str, shots: str) -> Work:
    if reason := unsupported_reason(study, Case(task, model)):
        raise UserError(f"{model} cannot be probed on {task}: {reason}. Choose another target.")
    items = study.item_count(task, study.sections["probing"].items)
    return study.work(model, task, (6 + 2 * int(shots)) * items, ANALYSIS_BYTES)


PROBING = Stage("probing", Settings, unsupported_reason=unsupported_reason)
