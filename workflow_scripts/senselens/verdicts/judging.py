"""From paired tests to verdicts: better, worse, same or unclear, and what would settle an unclear one."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from senselens.grouping import group_by
from senselens.results.manifest import Margins
from senselens.statistics.compare import Comparison
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL, Mean, Z, holm
from senselens.statistics.metrics import Direction, is_rate, sign_of_gain
from senselens.statistics.noise import Noise

Verdict = Literal["better", "worse", "same", "unclear"]
BETTER: Verdict = "better"
WORSE: Verdict = "worse"
SAME: Verdict = "same"
UNCLEAR: Verdict = "unclear"
MOST_SEEDS, ITEM_FACTORS = 30, np.geomspace(1, 1000, 73)  # the sizes that `required_sample_size` tries


class PairedTest(NamedTuple):
    """A comparison, and the others together with which it is corrected."""

    comparison: Comparison
    family: Hashable  # Holm's correction runs over the tests that have the same one
    family_count: int = 1  # how many families together may be wrong only one time in twenty


@dataclass(frozen=True)
class Difference:
    """A figure less another one on the same items, with its verdict. The fields are the tables' columns."""

    metric: str  # "headline" if the tasks or the two sides have different ones
    difference: float
    low: float
    high: float
    p: float
    n: int
    detectable: float  # the true difference that this test would find four times out of five
    noise: str  # the widest that is allowed for: items, checkpoints or seeds
    fixed: int | None  # the items that only the first side gets right
    broken: int | None  # and those that only the second side gets right
    p_holm: float
    margin: float
    verdict: Verdict
    test_count: int = 1  # the number of tests that `p_holm` is corrected for. The interval is not corrected.
    items_needed: int | None = None  # to settle an unclear verdict, if the difference stays as it is
    seeds_needed: int | None = None
    direction: Direction | None = None  # only if the metric has a scale of its own

    @property
    def is_in_units(self) -> bool:
        return not is_rate(self.metric, self.direction)

    @property
    def is_unclear_only_when_corrected(self) -> bool:
        """Whether the interval excludes 0, although the corrected p does not rule out noise."""
        return self.verdict == UNCLEAR and self.low * self.high > 0 and self.p_holm >= SIGNIFICANCE_LEVEL

    def is_clearly_larger_than(self, size: float, candidates: int) -> bool:
        """Return whether the interval lies beyond this size, even as the largest of so many candidates.

        The interval is widened by Bonferroni's correction, because some candidate is large by luck.
        """
        half_width = (self.high - self.low) / 2 * ndtri(1 - SIGNIFICANCE_LEVEL / 2 / candidates) / Z
        return bool(abs(self.difference) - half_width > size)

    def mirrored(self) -> "Difference":
        """Return the same result with the two sides swapped."""
        return replace(
            self,
            difference=0 - self.difference,
            low=0 - self.high,
            high=0 - self.low,
            fixed=self.broken,
            broken=self.fixed,
            verdict={BETTER: WORSE, WORSE: BETTER}.get(self.verdict, self.verdict),
        )


def verdict_of(comparison: Comparison, p_holm: float, margin: float) -> Verdict:
    if margin and -margin <= comparison.low and comparison.high <= margin:
        return SAME
    if p_holm < SIGNIFICANCE_LEVEL and abs(comparison.difference) > margin:
        return (
            BETTER
            if comparison.difference * sign_of_gain(comparison.metric, comparison.direction) > 0
            else WORSE
        )
    return UNCLEAR


def required_sample_size(
    over_items: Mean, noises: Sequence[Noise], size: float, level: float
) -> tuple[int | None, int | None]:
    """Return the items and the seeds of each side with which the interval at `level` is under ±`size`.

    Of all sizes that are enough, it takes the one with the least work, which is items times seeds. Each of
    the two numbers is None if it need not grow. Both are None if no size that is tried is enough.
    """
    seeds_now = min((noise.seeds for noise in noises), default=0)
    seed_counts = np.arange(seeds_now, max(seeds_now, MOST_SEEDS) + 1) if seeds_now else 0
    seeds, item_factor = np.meshgrid(seed_counts, ITEM_FACTORS)
    variance = max(0, over_items.variance - sum(noise.from_items for noise in noises)) / item_factor
    spread = variance**2 / (over_items.degrees * item_factor)  # the divisor in Satterthwaite's formula
    for noise in noises:
        part = max(0, noise.variance - noise.from_items) + noise.from_items / item_factor
        degrees = noise.degrees
        if noise.seeds:
            count = np.maximum(seeds, noise.seeds)
            part, degrees = part * noise.seeds / count, np.maximum(count - 1, noise.degrees)
        variance, spread = variance + part, spread + part**2 / degrees
    with np.errstate(invalid="ignore", divide="ignore"):
        is_enough = 1.1 * stdtrit(variance**2 / spread, 1 - level / 2) * np.sqrt(variance) < size
    is_enough[0, 0] = False  # which is today's size
    if not is_enough.any():
        return None, None
    cheapest = np.argmin(np.where(is_enough, item_factor * np.maximum(seeds, 1), np.inf))
    items_needed, seeds_needed = item_factor.flat[cheapest] * over_items.n, int(seeds.flat[cheapest])
    unit = 10 ** max(0, len(str(int(items_needed))) - 2)  # to round up to two digits
    return (
        unit * math.ceil(items_needed / unit) if items_needed > over_items.n else None,
        seeds_needed if seeds_needed > seeds_now else None,
    )


def sample_that_would_settle(
    comparison: Comparison, margin: float, test_count: int
) -> tuple[int | None, int | None]:
    """Return the items and the seeds that would give a verdict, if the difference stays as it is."""
    size = abs(comparison.difference)
    if size > margin:  # it could become better or worse
        return required_sample_size(*comparison.parts, size, SIGNIFICANCE_LEVEL / test_count)
    if margin:  # it could become the same
        return required_sample_size(*comparison.parts, max(margin - size, margin / 4), SIGNIFICANCE_LEVEL)
    return None, None


def with_verdict(comparison: Comparison, p_holm: float, test_count: int, margins: Margins) -> Difference:
    margin = margins.of(comparison.metric, comparison.direction)
    verdict = verdict_of(comparison, p_holm, margin)
    items, seeds = (
        sample_that_would_settle(comparison, margin, test_count) if verdict == UNCLEAR else (None, None)
    )
    measured = {name: value for name, value in comparison._asdict().items() if name != "parts"}
    return Difference(
        **measured,
        p_holm=p_holm,
        margin=margin,
        verdict=verdict,
        test_count=test_count,
        items_needed=items,
        seeds_needed=seeds,
    )


def judge(tests: Sequence[PairedTest], margins: Margins) -> list[Difference]:
    """Return each test's difference with its verdict, after Holm's correction within each family."""
    differences: dict[int, Difference] = {}
    for places in group_by(range(len(tests)), lambda place: tests[place].family).values():
        corrected = holm([tests[place].comparison.p for place in places])
        family_size = max(1, int(np.isfinite(corrected).sum()))
        for place, p in zip(places, corrected, strict=True):
            comparison, _, family_count = tests[place]
            p_holm = float(np.minimum(1, p * family_count))
            differences[place] = with_verdict(comparison, p_holm, family_size * family_count, margins)
    return [differences[place] for place in range(len(tests))]
