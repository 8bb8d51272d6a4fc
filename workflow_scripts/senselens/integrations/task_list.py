"""Loads the tasks that an Evaluator is given: names, suites, files, a config's entries or loaded tasks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from senselens import api
from senselens.errors import NotApplicable, UserError, warn
from senselens.study.entries import checked_name
from senselens.tasks.catalogue import SUITES, WITH_OWN_MEAN
from senselens.tasks.suites.means import suite_named
from senselens.verdicts.suites import suite_departure

SOURCE_KEYS = ("eval", "dataset", "text", "lm_eval")  # An entry without any names a built-in task.


@dataclass
class TaskList:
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
        if departure := suite_departure(suite_named(suite), {x.spec.name: x.departures for x in tasks}):
            warn(f"eval_{suite} is {departure}.")
        self.tasks += tasks
        self.suites.append(suite)

    def add(self, given: Any, common: dict[str, Any]) -> None:
        """Add one task or suite. An entry's own keys go over the `common` settings."""
        own = dict(given) if isinstance(given, Mapping) else {}
        if own:
            is_built_in = own.keys().isdisjoint(SOURCE_KEYS)
            given = own.pop("name", None) if is_built_in else None
        if isinstance(given, api.Task):
            self.tasks.append(given)
        elif isinstance(given, str) and given in WITH_OWN_MEAN:
            self.add_suite(given, common | {"shots": None} | own)
        else:
            # As in a study, the common sample leaves a user's own text whole.
            settings: dict[str, Any] = common | ({"sample": None} if "text" in own else {}) | own
            members = SUITES.get(given, [given]) if isinstance(given, str) else [given]
            self.tasks += (api.load_task(member, **settings) for member in members)


def load_tasks(given: Any, settings: dict[str, Any]) -> TaskList:
    """Return the tasks of one entry or a list of them. `settings` go to `load_task`."""
    loaded = TaskList()
    for entry in given if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]:
        loaded.add(entry, settings)
    names = [checked_name(task.spec.name) for task in loaded.tasks]
    if not names:
        raise UserError("There is no task to score. Give one or more.")
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"Two tasks have the name '{repeated}'. Give each a `name` of its own.")
    if unanswered := next((task for task in loaded.tasks if task.items[0].gold is None), None):
        raise UserError(f"{unanswered.spec.name} has no answers, so it gives no figure. Leave it out.")
    return loaded
