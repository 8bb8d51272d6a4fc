"""A suite's own mean over its tasks, and when that is not the published figure."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from senselens.results.manifest import Suite
from senselens.statistics.estimate import estimate
from senselens.statistics.metrics import CENTRED
from senselens.statistics.outcomes import Outcomes


def suite_outcomes(suite: Suite, by_task: Mapping[str, Outcomes]) -> dict[str, Outcomes]:
    """Return, by task, those of one model's outcomes that the suite averages. CORE's are centred."""
    chosen: dict[str, Outcomes] = {}
    for formats in (formats for formats in suite.formats if by_task.keys() >= set(formats)):
        task = formats[0]
        if suite.picks_best_format:
            if not all(by_task[name].is_rate for name in formats):  # two formats' bits per byte do not mix
                continue
            task = max(formats, key=lambda name: estimate(by_task[name]).value)
        chosen[task] = by_task[task]
        if task in suite.baselines and by_task[task].is_rate:
            chosen[task] = replace(by_task[task], metric=CENTRED, baseline=suite.baselines[task])
    return chosen


def suite_departure(suite: Suite, departures: Mapping[str, Collection[str]]) -> str:
    """Return why the suite's mean is not the published one, or nothing if it is.

    `departures` has those of each task that was measured.
    """
    measured = [task for task in suite.tasks if task in departures]
    reasons = []
    if len(measured) < len(suite.tasks):
        reasons.append(f"it has only {len(measured)} of the {len(suite.tasks)} tasks")
    if departing := [task for task in measured if departures[task]]:
        others = f", and {len(departing) - 1} more tasks differ too" if len(departing) > 1 else ""
        reasons.append(f"in {departing[0]}, {next(iter(departures[departing[0]]))}{others}")
    return f"not the published {suite.published_name}: {'; '.join(reasons)}" if reasons else ""
