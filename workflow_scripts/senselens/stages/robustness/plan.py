"""The robustness stage's config section, result paths and jobs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from senselens.errors import UserError, suggest
from senselens.files import user_path
from senselens.files.paths import PAIRS
from senselens.study.config import Count, Keys, Many, StageSettings
from senselens.study.entries import checked_name
from senselens.study.resources import Work
from senselens.study.stage import Stage
from senselens.study.study import Case, Study, unknown_names

from .pairs.methods import ENGLISH_METHODS, METHODS

TOOL = "results/tools/{role}.json"
PAIRS_SHEET = "results/pairs/{task}/{method}.{suffix}"
WITH_TWINS = ("winogrande", "starter-blank", "ioi")


class PairsFile(Keys):
    name: str
    task: str
    file: str


class Settings(StageSettings):
    methods: Many[str] = list(METHODS)
    count: Count = 100
    pairs: Many[PairsFile] = []
    judge: str = "cross-encoder/nli-deberta-v3-small"
    proposer: str = "FacebookAI/roberta-base"


def built_in_methods(study: Study, names: Iterable[str]) -> list[str]:
    """Return the methods among `names` that no sheet replaces. A user's sheet may take a method's name."""
    sheets = {pairs.name for pairs in study.sections["robustness"].pairs}
    return [name for name in dict.fromkeys(names) if name not in sheets]


def methods_for(study: Study, task: str) -> list[str]:
    """Return the methods that make pairs for a task: the built-in ones, and then the user's sheets."""
    settings: Settings = study.sections["robustness"]
    has_twins = task.removesuffix("-letters") in WITH_TWINS
    built_in = [
        method for method in built_in_methods(study, settings.methods) if method != "twins" or has_twins
    ]
    return [*built_in, *(pairs.name for pairs in settings.pairs if pairs.task == task)]


def unsupported_reason(study: Study, case: Case) -> str | None:
    if study.task(case.task).reader == "lambada":
        return "the task has one continuation for each item, and no choices"
    if study.task(case.task).statements == "numbers":
        return "a list of numbers has no words to change"
    return None if methods_for(study, case.task) else "none of the chosen methods applies to the task"


def errors(study: Study) -> Iterator[str]:
    settings: Settings = study.sections["robustness"]
    tested = {case.task for case in study.cases("robustness")}
    yield from unknown_names("robustness.methods", settings.methods, list(METHODS))
    for index, pairs in enumerate(settings.pairs):
        key = f"robustness.pairs[{index}]"
        try:
            checked_name(pairs.name)
        except UserError as error:
            yield f"{key}: {error}"
        if any((other.task, other.name) == (pairs.task, pairs.name) for other in settings.pairs[:index]):
            yield f"{key}: The name '{pairs.name}' is taken. Choose another."
        if pairs.task not in tested:
            yield f"{key}: no model is tested on '{pairs.task}'. {suggest(pairs.task, tested)}"


def tool_file(method: str, role: str) -> list[str]:
    """Return the file of the judge or the proposer in a list, which is empty if the method needs no model."""
    return [TOOL.format(role=role)] if method in ENGLISH_METHODS else []


def sheet_of(study: Study, task: str, method: str) -> Path:
    """Return the user's sheet that stands for a method on a task."""
    for pairs in study.sections["robustness"].pairs:
        if (pairs.task, pairs.name) == (task, method):
            if not (sheet := user_path(pairs.file)).is_file():
                raise UserError(f"There is no file {sheet}. Correct `file` under robustness.pairs.")
            return sheet
    raise UserError(f"There is no method '{method}'. {suggest(method, METHODS)}")


def pairs_files(study: Study, task: str | None = None) -> list[str]:
    """Return the pairs files of one task or, if none is given, of the whole study."""
    tasks = [task] if task else dict.fromkeys(case.task for case in study.cases("robustness"))
    return [PAIRS.format(task=name, method=method) for name in tasks for method in methods_for(study, name)]


def editing_work(study: Study, task: str, method: str) -> Work:
    billions = 0.3 if method in ENGLISH_METHODS else 0
    return Work(billions, 20 * study.item_count(task, study.sections["robustness"].count), uses_gpu=False)


def answering_work(study: Study, task: str, model: str) -> Work:
    pairs = len(methods_for(study, task)) * study.item_count(task, study.sections["robustness"].count)
    return study.work(model, task, 3 * pairs)


ROBUSTNESS = Stage("robustness", Settings, unsupported_reason=unsupported_reason, errors=errors)
