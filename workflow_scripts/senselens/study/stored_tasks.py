"""Joins the tasks in folders of results with those that a study can ask itself."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from senselens.results.stored import StoredModel, StoredScores
from senselens.study.config import Config
from senselens.tasks import stored
from senselens.tasks.catalogue import find_task
from senselens.tasks.logged import built_in_name
from senselens.tasks.spec import TaskSpec


def stored_tasks(models: Iterable[StoredModel], config: Config, has_weights: bool) -> dict[str, TaskSpec]:
    """Return the tasks on which these models have stored scores.

    If the study `has_weights` to score too, a built-in task takes the place of lm-eval's log of it. It then
    has the log's shots.
    """
    tasks = {}
    for spec in stored.specs_of(scores for model in models for scores in model.scores):
        is_built_in = has_weights and any(map(built_in_name, stored.sources_of(spec)))
        tasks[spec.name] = (
            replace(find_task(spec.name, config.data_dir), shots=spec.shots) if is_built_in else spec
        )
    return tasks


def under_listed_names(model: StoredModel, tasks: Mapping[str, TaskSpec]) -> StoredModel:
    """Return a model's results, with lm-eval's logs under the names that the study gives those tasks."""
    names = {
        Path(spec.settings["task"]).stem: name for name, spec in tasks.items() if spec.reader == "lm_eval"
    }

    def renamed(scores: StoredScores) -> StoredScores:
        is_listed = scores.format == "lm-eval" and scores.task not in tasks and scores.logged_task in names
        return replace(scores, task=names[scores.logged_task]) if is_listed else scores

    return replace(model, scores=tuple(map(renamed, model.scores)))


def notices_on_tasks(
    scores: Iterable[StoredScores], tasks: Mapping[str, TaskSpec], has_weights: bool
) -> Iterator[str]:
    """Yield a sentence on the results that the study leaves out, and one on the tasks that it cannot ask."""
    if unlisted := list(dict.fromkeys(on_task.task for on_task in scores if on_task.task not in tasks)):
        yield (
            f"The folders of results also hold {', '.join(unlisted)}, which `tasks` does not list. "
            "Those results are left out. To use them, add them to `tasks`, or remove `tasks`."
        )
    if has_weights and (unasked := [name for name, spec in tasks.items() if stored.is_from_a_log(spec)]):
        yield (
            f"Only logs have {', '.join(unasked)}, so the models with weights are not scored there. For "
            "a task of lm-eval, write {lm_eval: NAME} under `tasks`."
        )
