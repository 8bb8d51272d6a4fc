"""The attention stage's config section, result paths and jobs."""

from pydantic import Field

from senselens.study.config import Count, Index, Many, StageSettings
from senselens.study.resources import ANALYSIS_BYTES, Work
from senselens.study.stage import Stage
from senselens.study.study import Study, needs_weights

MAPS = "results/attention/{task}/{model}.npz"
HEAD_SCORES_FILE = "results/heads/{model}.csv"
INDUCTION = "results/heads/{model}.npz"


class Settings(StageSettings):
    rows: Many[Index] | None = None
    texts: Many[str] = []
    items: Count = 64
    layer: Index | None = None
    max_megabytes: float = Field(default=1024, gt=0)


def maps_work(study: Study, task: str, model: str) -> Work:
    return study.work(model, task, study.item_count(task, study.sections["attention"].items), ANALYSIS_BYTES)


def heads_work(study: Study, model: str) -> Work:
    return study.work(model, None, 64, ANALYSIS_BYTES)


ATTENTION = Stage("attention", Settings, unsupported_reason=needs_weights)
