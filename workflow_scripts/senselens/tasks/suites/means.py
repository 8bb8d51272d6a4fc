"""The suites that have a published mean of their own."""

from collections.abc import Collection

from senselens.results.manifest import Suite
from senselens.tasks.catalogue import SUITES, WITH_OWN_MEAN
from senselens.tasks.suites import core


def suite_named(name: str) -> Suite:
    baselines = {task: core.TASKS[task].baseline for task in SUITES[name] if task in core.TASKS}
    return Suite(name, WITH_OWN_MEAN[name], tuple((task,) for task in SUITES[name]), baselines)


def suites_with_own_mean(names: Collection[str]) -> tuple[Suite, ...]:
    """Return the suites of these names.

    OLMES in both formats also gives `olmes-best`, the mean of each task's better format.
    """
    suites = tuple(suite_named(name) for name in WITH_OWN_MEAN if name in names)
    if "olmes" in names and "olmes-letters" in names:
        formats = tuple(zip(SUITES["olmes"], SUITES["olmes-letters"], strict=True))
        return *suites, Suite("olmes-best", "OLMES", formats)
    return suites
