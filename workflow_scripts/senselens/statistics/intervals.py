"""The formulas for intervals and tests, on plain arrays."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats
from scipy.special import bdtr, stdtr, stdtrit

SIGNIFICANCE_LEVEL = 0.05
Z = float(stats.norm.ppf(0.975))


class Estimate(NamedTuple):
    """A figure with its 95% interval, and the number of items behind it."""

    value: float
    low: float
    high: float
    n: int

    def named(self, name: str) -> dict[str, float]:
        """Return it as three columns of a table, such as acc, acc_low and acc_high."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class Mean(NamedTuple):
    """A mean with the variance of that mean. Several of them can be averaged."""

    value: float
    variance: float
    degrees: float  # of freedom
    n: int

    def estimate(self) -> Estimate:
        """Return the mean with Student's interval."""
        half = float(stdtrit(self.degrees, 0.975)) * math.sqrt(self.variance)
        return Estimate(self.value, self.value - half, self.value + half, self.n)

    @property
    def p(self) -> float:
        """Return the p of the two-sided test that the true mean is 0."""
        if not self.variance:
            return float(self.value == 0)
        return float(2 * stdtr(self.degrees, -abs(self.value) / math.sqrt(self.variance)))

    def detectable(self, is_rate: bool) -> float:
        """Return the size of a true mean that this test would find four times out of five.

        A true change of d in a rate needs at least d * n items on which the models disagree, so those are
        added to the variance.
        """
        t = float(stdtrit(self.degrees, [0.975, 0.8]).sum())
        from_disagreements = t**2 / (2 * self.n) if is_rate and self.n else 0
        return from_disagreements + math.sqrt(from_disagreements**2 + t**2 * self.variance)


def clustered_mean(values: ArrayLike, groups: ArrayLike | None = None) -> Mean:
    """Return the mean and its variance, where the items of one group may go together.

    The variance is the jackknife's, which leaves out whole groups. The degrees of freedom are Bell and
    McCaffrey's: fewer than the groups if a few of them are large.
    """
    sample = np.asarray(values, dtype=float)
    n, centre = sample.size, float(sample.mean()) if sample.size else np.nan
    if groups is None and n > 1:  # the formulas below then give the usual variance of a mean
        return Mean(centre, float(np.square(sample - centre).sum()) / (n * (n - 1)), n - 1, n)
    members = np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1]
    sums, sizes = np.bincount(members, sample - centre), np.bincount(members)
    if len(sums) < 2:
        return Mean(centre, np.nan, np.nan, n)
    variance = ((sums / (n - sizes)) ** 2).sum() * (len(sums) - 1) / len(sums)
    weights = sizes**2 / (n - sizes)
    degrees = n**2 / (sizes @ sizes + weights.sum() ** 2 - weights @ weights)
    return Mean(centre, float(variance), float(degrees), n)


def effective_count(outcomes: ArrayLike, groups: ArrayLike | None) -> float:
    """Return how many independent items would tell as much about a rate, which is at most their number."""
    alone = clustered_mean(outcomes)
    if groups is None:
        return alone.n
    together = clustered_mean(outcomes, groups)
    if not together.variance > 0:  # all outcomes are alike, or there is one group
        return min(alone.n, len(np.unique(groups)))
    allowance = (Z / stdtrit(together.degrees, 0.975)) ** 2  # for estimating that from few groups
    return float(alone.n * min(1, allowance * alone.variance / together.variance))


def rate(successes: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """Return the share of successes, with Wilson's interval.

    Fractions count in part, as for a tie or a guess.
    """
    outcomes = np.asarray(successes, dtype=float)
    if not outcomes.size:
        return Estimate(np.nan, np.nan, np.nan, 0)
    value, n = float(outcomes.mean()), effective_count(outcomes, groups)
    centre = (value + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(value * (1 - value) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    # At 0 and 1, rounding can leave the value just outside its own interval.
    low, high = max(0.0, min(centre - half, value)), min(1.0, max(centre + half, value))
    return Estimate(value, low, high, outcomes.size)


def rate_as_mean(successes: ArrayLike, groups: ArrayLike | None = None) -> Mean:
    """Return a rate with its variance. One more success and failure give a rate of 0 or 1 a variance too."""
    plain_mean, n = clustered_mean(successes), effective_count(successes, groups)
    smoothed = (plain_mean.value * n + 1) / (n + 2)
    return Mean(plain_mean.value, smoothed * (1 - smoothed) / n, np.inf, plain_mean.n)


def mean_difference(
    first: ArrayLike, second: ArrayLike, groups: ArrayLike | None = None, is_rate: bool = False
) -> Mean:
    """Return the mean of the first values less the second, paired by item.

    For a rate, one more disagreement keeps the variance above 0.
    """
    difference = clustered_mean(np.asarray(first, float) - np.asarray(second, float), groups)
    return (
        difference._replace(variance=difference.variance + 1 / difference.n**2)
        if is_rate and difference.n
        else difference
    )


def satterthwaite(variances: ArrayLike, degrees: ArrayLike) -> float:
    """Return the degrees of freedom of a sum of independent estimates of variance."""
    spread = (np.square(variances) / degrees).sum()
    return float(np.sum(variances) ** 2 / spread) if spread else np.inf


def average(strata: Iterable[Sequence[Mean]]) -> Mean:
    """Return the unweighted mean of means.

    Strata are independent, and the means in one may be fully correlated.
    """
    parts = list(strata)
    means = [part for stratum in parts for part in stratum]
    variances = np.array([sum(math.sqrt(part.variance) for part in stratum) ** 2 for stratum in parts])
    degrees = satterthwaite(variances, [min(part.degrees for part in stratum) for stratum in parts])
    value = sum(part.value for part in means) / len(means)
    return Mean(value, float(variances.sum()) / len(means) ** 2, degrees, sum(part.n for part in means))


def holm(p_values: ArrayLike) -> NDArray:
    """Return each p after Holm's correction for the others. A missing one stays missing."""
    p = np.asarray(p_values, dtype=float)
    order, corrected = np.argsort(p)[: np.isfinite(p).sum()], p.copy()
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def mean(values: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """Return the mean, with Student's interval."""
    return clustered_mean(values, groups).estimate()


def mcnemar(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> tuple[Estimate, float]:
    """Return the first rate less the second, and the p of McNemar's exact test.

    Both must have the same independent items. The interval is Agresti and Min's, which adds half an item to
    each cell of the two-by-two table, and so has a width even where the two never disagree.
    """
    only_first, only_second, n = int((first & ~second).sum()), int((second & ~first).sum()), first.size
    lead, disagreements = only_first - only_second, only_first + only_second
    centre = lead / (n + 2)
    half = Z * np.sqrt(disagreements + 1 - lead * centre) / (n + 2)
    p = min(1, 2 * bdtr(min(only_first, only_second), disagreements, 0.5))
    return Estimate(lead / n, centre - half, centre + half, n), float(p)


def ratio(numerators: ArrayLike, denominators: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """Return one mean over another, with Fieller's interval. It is NaN if the denominator may be 0."""
    top, bottom = clustered_mean(numerators, groups), clustered_mean(denominators, groups)
    both = clustered_mean(np.add(numerators, denominators), groups)
    covariance, t = (both.variance - top.variance - bottom.variance) / 2, stdtrit(top.degrees, 0.975)
    # The interval holds each r for which the mean of numerator - r * denominator may be 0.
    a = bottom.value**2 - t**2 * bottom.variance
    b = top.value * bottom.value - t**2 * covariance
    c = top.value**2 - t**2 * top.variance
    if not a > 0:
        return Estimate(np.nan, np.nan, np.nan, top.n)
    half = math.sqrt(max(0, b**2 - a * c))
    return Estimate(top.value / bottom.value, float((b - half) / a), float((b + half) / a), top.n)
