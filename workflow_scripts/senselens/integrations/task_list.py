"""Loads the tasks that an Evaluator is given: names, suites, files, a config's entries or loaded tasks."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from senselens import api
from senselens.errors import NotApplicable, UserError, suggest, warn
from senselens.study.config import WithWindow
from senselens.study.entries import checked_name
from senselens.tasks.catalogue import SUITES, WITH_OWN_MEAN
from senselens.tasks.held_out import TextTask
from senselens.tasks.lm_eval_tasks import LmEvalTask
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.suites.means import suite_named
from senselens.verdicts.suites import suite_departure

SOURCE_KEYS = ("eval", "dataset", "text", "lm_eval")  # An entry without any names a built-in task.


@dataclass
class TaskList:
    """The tasks that have been loaded so far, with their suites."""

    tasks: list[api.Task] = field(default_factory=list)
    suites: list[str] = field(default_factory=list)  # those that have a mean of their own
    skipped: dict[str, str] = field(default_factory=dict)  # why a suite's task could not be loaded

    def add_suite(self, suite: str, settings: dict[str, Any]) -> None:
        """Add a suite with its own mean. As in a study, a task whose data are missing is skipped."""
        tasks = []
        for name in SUITES[suite]:
            try:
                tasks.append(api.load_task(name, **settings))
            except NotApplicable as reason:
                self.skipped[name] = str(reason)
                warn(f"{name} is skipped: {reason}.")
        departures = {task.spec.name: task.departures for task in tasks}
        if departure := suite_departure(suite_named(suite), departures):
            warn(f"eval_{suite} is {departure}.")
        self.tasks += tasks
        self.suites.append(suite)

    def add(self, task: Any, common: dict[str, Any]) -> None:
        """Add one task or suite. An entry's own keys go over the `common` settings."""
        entry_settings = dict(task) if isinstance(task, Mapping) else {}
        if entry_settings:
            is_built_in = entry_settings.keys().isdisjoint(SOURCE_KEYS)
            task = entry_settings.pop("name", None) if is_built_in else None
        if isinstance(task, api.Task):
            self.tasks.append(task)
        elif isinstance(task, str) and task in WITH_OWN_MEAN:
            self.add_suite(task, common | {"shots": None} | entry_settings)
        else:
            # As in a study, the common sample leaves a user's own text whole.
            whole_text: dict[str, Any] = {"sample": None} if "text" in entry_settings else {}
            settings = common | whole_text | entry_settings
            members = SUITES.get(task, [task]) if isinstance(task, str) else [task]
            self.tasks += (api.load_task(member, **settings) for member in members)


def refuse_unknown_settings(settings: Mapping[str, Any], *receivers: Callable[..., Any]) -> None:
    """Refuse a keyword that neither these classes nor any kind of task takes, and offer the nearest one.

    `load_task` would take a misspelt `sample` or `into` for a key of the task's entry, and offer only those.
    """
    known = {key for entry in (OwnTask, TextTask, LmEvalTask, WithWindow) for key in entry.model_fields}
    for receiver in (*receivers, api.load_task):
        parameters = inspect.signature(receiver).parameters.values()
        known |= {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
    if unknown := next((key for key in settings if key not in known), None):
        raise UserError(f"{receivers[0].__name__} has no argument `{unknown}`. {suggest(unknown, known)}")


def load_tasks(tasks: Any, settings: dict[str, Any]) -> TaskList:
    """Return the tasks of one entry or a list of them. `settings` go to `load_task`."""
    loaded = TaskList()
    for entry in tasks if isinstance(tasks, Iterable) and not isinstance(tasks, str | Mapping) else [tasks]:
        loaded.add(entry, settings)
    names = [checked_name(task.spec.name) for task in loaded.tasks]
    if not names:
        raise UserError("There is no task to score. Give one or more.")
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"Two tasks have the name '{repeated}'. Give each a `name` of its own.")
    if unanswered := next((task for task in loaded.tasks if task.items[0].gold is None), None):
        raise UserError(f"{unanswered.spec.name} has no answers, so it gives no figure. Leave it out.")
    return loaded
