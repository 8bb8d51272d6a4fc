"""The one estimate: a model's figure on a task, or its average over tasks, with an interval."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from senselens.statistics.intervals import Estimate, Mean, clustered_mean, mean_difference, rate, rate_as_mean
from senselens.statistics.metrics import PERPLEXITIES
from senselens.statistics.noise import Noise, with_noise
from senselens.statistics.outcomes import Outcomes, over_tasks


def task_mean(task: Outcomes) -> Mean:
    """Return the mean on one task, with the variance that suits its kind of outcome."""
    if task.is_rate and task.is_over_samples:
        return mean_difference(task.weighted, 0, task.groups, is_rate=True)
    is_plain_rate = task.is_rate and task.weights is None
    return (rate_as_mean if is_plain_rate else clustered_mean)(task.weighted, task.groups)


def estimate(*tasks: Outcomes, noises: Sequence[Noise] = ()) -> Estimate:
    """Return the figure on one task, or the average over several, with its interval.

    `noises` widen the interval beyond the noise of the items.
    """
    first = tasks[0]
    if first.metric == "chance":  # which is known exactly
        return Estimate._make([first.weighted.mean()] * 3 + [len(first.values)])
    if len(tasks) == 1 and (first.is_rate or first.values.dtype == bool) and first.is_plain and not noises:
        return rate(first.values, first.groups)
    *bounds, n = with_noise(over_tasks(list(map(task_mean, tasks)), tasks), noises).estimate()
    if first.has_own_scale:  # it may be below 0
        return Estimate._make([*bounds, n])
    shift = np.mean([task.baseline / (1 - task.baseline) for task in tasks])  # the rest of the centring
    clipped = np.clip(bounds, 0, 1 + shift if first.is_rate else None) - shift
    return Estimate._make([*(np.exp(clipped) if first.metric in PERPLEXITIES else clipped), n])


def variance_shares(tasks: Sequence[Outcomes]) -> list[float]:
    """Return the share of an average's variance that each task brings.

    Tasks with the same questions covary.
    """
    errors = pd.Series([np.sqrt(task_mean(task).variance) / (1 - task.baseline) for task in tasks])
    strata = pd.Series([task.questions or str(place) for place, task in enumerate(tasks)])
    parts = errors * errors.groupby(strata).transform("sum")
    return list(parts / parts.sum())


def estimates(
    measures: Mapping[str, Outcomes], totals: Mapping[str, float], count: int
) -> dict[str, Estimate]:
    """Return an estimate for each measure. The `totals` are figures over `count` items, with no interval."""
    with_intervals = {name: estimate(outcomes) for name, outcomes in measures.items()}
    return with_intervals | {name: Estimate(value, np.nan, np.nan, count) for name, value in totals.items()}
