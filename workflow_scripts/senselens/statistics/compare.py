"""The one comparison: two sets of outcomes, paired by item. Every table of differences selects from it."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from senselens.statistics.estimate import estimate
from senselens.statistics.intervals import Mean, mcnemar, mean_difference
from senselens.statistics.metrics import Direction
from senselens.statistics.noise import ITEMS, Noise, with_noise
from senselens.statistics.outcomes import Outcomes, Tasks, on_shared_rows, over_tasks


class Comparison(NamedTuple):
    """The difference between two sides, with its interval and its test."""

    metric: str  # "headline" if the tasks or the sides have different ones
    difference: float  # the first less the second
    low: float
    high: float
    p: float
    n: int
    detectable: float  # the true difference that this test would find four times out of five
    noise: str  # the widest that is allowed for: items, checkpoints or seeds
    fixed: int | None  # items that only the first gets right. A mean over seeds goes by most of them.
    broken: int | None
    parts: tuple[Mean, Sequence[Noise]]  # of its variance: over the items, and beyond them
    direction: Direction | None = None  # only if the metric has a scale of its own


def shared_metric(outcomes: Iterable[Outcomes]) -> str:
    """Return the metric that all these outcomes have, or "headline" if they differ."""
    names = {task.metric for task in outcomes}
    return names.pop() if len(names) == 1 else "headline"


def only_right_in(ours: Tasks, theirs: Tasks) -> int | None:
    """Return the number of items that only our side gets right, or None if the metric is no rate."""
    if not ours[0].is_rate:
        return None
    pairs = zip(ours, theirs, strict=True)
    return sum(int(np.sum((a.values.to_numpy() > 0.5) & (b.values.to_numpy() < 0.5))) for a, b in pairs)


def count_worse_items(first: Tasks, second: Tasks) -> int:
    """Return the number of shared items on which the first side has the worse outcome."""
    pairs = zip(*on_shared_rows([first, second]), strict=True)
    return sum(
        int((a.values < b.values if a.sign_of_gain > 0 else a.values > b.values).sum()) for a, b in pairs
    )


@lru_cache(maxsize=4096)
def against_chance(right: int, count: int, chance: float) -> float:
    """Return the p of the exact binomial test. It is cached, because a long run asks the same many times."""
    return binomtest(right, count, chance).pvalue


def difference_over_items(ours: Tasks, theirs: Tasks) -> Mean:
    """Return the first mean less the second, with the noise of the items. Both must have the same items."""
    by_task = [
        mean_difference(a.weighted, b.weighted, a.groups, a.is_rate)
        for a, b in zip(ours, theirs, strict=True)
    ]
    return over_tasks(by_task, ours)


def compare(first: Outcomes | Tasks, second: Outcomes | Tasks, noises: Sequence[Noise] = ()) -> Comparison:
    """Return the first side less the second, on the items that both have.

    With several tasks on each side, their averages are compared. `noises` widen the interval beyond the noise
    of the items.
    """
    ours, theirs = on_shared_rows(
        [[side] if isinstance(side, Outcomes) else side for side in (first, second)]
    )
    over_items = difference_over_items(ours, theirs)
    overall = with_noise(over_items, noises)
    our_task, their_task = ours[0], theirs[0]
    bounds, p = overall.estimate()[:3], overall.p
    # One task's right and wrong answers have exact tests, if its items are independent.
    is_right_or_wrong = our_task.values.dtype == bool and our_task.is_plain
    is_exact = len(ours) == 1 and not noises and overall.n and is_right_or_wrong and our_task.groups is None
    if their_task.metric == "chance":
        bounds = np.subtract(estimate(our_task)[:3], their_task.values.mean())
        p = against_chance(int(our_task.values.sum()), overall.n, their_task.values.mean()) if is_exact else p
    elif is_exact and their_task.values.dtype == bool:
        exact, p = mcnemar(our_task.values.to_numpy(), their_task.values.to_numpy())
        bounds = exact[:3]
    difference, low, high = np.clip(bounds, -1, 1) if our_task.is_rate else bounds
    return Comparison(
        shared_metric([*ours, *theirs]),
        difference,
        low,
        high,
        p,
        overall.n,
        detectable=overall.detectable(our_task.is_rate),
        noise=noises[0].kind if noises else ITEMS,
        fixed=only_right_in(ours, theirs),
        broken=only_right_in(theirs, ours),
        parts=(over_items, noises),
        direction=our_task.direction,
    )
