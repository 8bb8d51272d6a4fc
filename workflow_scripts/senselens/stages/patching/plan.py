"""The patching stage's config section, result paths and jobs."""

from typing import Literal

from senselens.files.paths import PAIRS
from senselens.study.config import Count, Many, StageSettings
from senselens.study.resources import ANALYSIS_BYTES, Work
from senselens.study.stage import Stage
from senselens.study.study import Case, Study, needs_weights

EFFECTS = "results/patching/{task}/{model}.csv"
Method = Literal["twins", "swap", "subtraction"]
ALL_METHODS: list[Method] = ["twins", "swap", "subtraction"]
# The methods that can flip an answer, by a task's name or else its reader. Users' tasks can be of any kind.
FLIPPING: dict[str, list[Method]] = {
    "ioi": ["twins"],
    "winogrande": ["twins", "swap"],
    "starter-blank": ["twins", "swap"],
    "boolq": ["subtraction"],
    "starter-yesno": ["subtraction"],
    "questions": ALL_METHODS,
    "lm_eval": ALL_METHODS,
}


class Settings(StageSettings):
    methods: Many[Method] = ALL_METHODS
    pairs: Count = 64
    exact: Count = 16
    top: Count = 5


def flipping_pairs(study: Study, task: str) -> list[str]:
    """Return a task's pairs files in which the right answer may flip, with the user's sheets first."""
    plain_name = task.removesuffix("-letters").removesuffix("-cloze")
    suited = FLIPPING.get(study.task(task).reader) or FLIPPING.get(plain_name, [])
    sheets = [pairs.name for pairs in study.sections["robustness"].pairs if pairs.task == task]
    methods = [method for method in suited if method in study.sections["patching"].methods]
    return [PAIRS.format(task=task, method=method) for method in dict.fromkeys([*sheets, *methods])]


def unsupported_reason(study: Study, case: Case) -> str | None:
    if not flipping_pairs(study, case.task):
        return "no chosen method flips this task's answers; list such pairs in a sheet under robustness.pairs"
    return needs_weights(study, case)


def patching_work(study: Study, task: str, model: str) -> Work:
    settings: Settings = study.sections["patching"]
    return study.work(model, task, settings.pairs * (settings.exact + 10) / 2, ANALYSIS_BYTES)


PATCHING = Stage("patching", Settings, unsupported_reason=unsupported_reason)
