"""The attention stage's config section, result paths and jobs."""

from pydantic import Field

from senselens.study.config import Count, Index, Many, StageSettings
from senselens.study.resources import Work
from senselens.study.study import Study

MAPS = "results/attention/{task}/{model}.npz"
HEAD_SCORES_FILE = "results/heads/{model}.csv"
INDUCTION = "results/heads/{model}.npz"
EXPLANATIONS = "results/explanations/{task}/{model}"
VIEWER = "results/attention.html"


class Settings(StageSettings):
    rows: Many[Index] | None = None
    texts: Many[str] = []
    items: Count = 64
    layer: Index | None = None
    max_megabytes: float = Field(default=1024, gt=0)


def maps_work(study: Study, task: str, model: str) -> Work:
    return study.work(model, task, study.item_count(task, study.sections["attention"].items), 6)


def heads_work(study: Study, model: str) -> Work:
    return study.work(model, None, 64, 6)


def explaining_work(study: Study, task: str, model: str) -> Work:
    return study.work(model, task, 40 * len(study.sections["attention"].rows or [0]), 6)


def explained_models(study: Study, model: str) -> list[str]:
    """A fine-tuned model is shown beside its base."""
    tuning = study.tuning(model)
    return [study.model_file(name) for name in [model, *([tuning.base] if tuning else [])]]
