"""Intervals and paired tests. Every interval is at 95%."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

Z = float(stats.norm.ppf(0.975))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    n: int


def rate(successes: ArrayLike) -> Estimate:
    """The share of successes, with Wilson's interval. Fractions count in part, as for a tie or a guess."""
    outcomes = np.asarray(successes, dtype=float)
    if not outcomes.size:
        return Estimate(np.nan, np.nan, np.nan, 0)
    value, n = float(outcomes.mean()), outcomes.size
    centre = (value + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(value * (1 - value) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    # At 0 and 1, rounding can leave the value just outside its own interval.
    return Estimate(value, max(0.0, min(centre - half, value)), min(1.0, max(centre + half, value)), n)


def mean(values: ArrayLike) -> Estimate:
    """The mean, with Student's interval."""
    sample = np.asarray(values, dtype=float)
    if sample.size < 2:
        return Estimate(float(sample[0]) if sample.size else np.nan, np.nan, np.nan, sample.size)
    centre, half = float(sample.mean()), float(stats.t.ppf(0.975, sample.size - 1) * stats.sem(sample))
    return Estimate(centre, centre - half, centre + half, sample.size)


def paired_difference(first: ArrayLike, second: ArrayLike) -> tuple[Estimate, float]:
    """The first rate less the second on the same items, and the p-value of McNemar's exact test.

    The interval is Agresti and Min's, which adds half an item to each cell of the two-by-two table, and
    so has a width even where the two never disagree.
    """
    a, b = np.asarray(first, dtype=bool), np.asarray(second, dtype=bool)
    if a.shape != b.shape:
        raise ValueError(f"Paired outcomes must be of one length, not {a.size} and {b.size}.")
    if not a.size:
        return Estimate(np.nan, np.nan, np.nan, 0), np.nan
    only_a, only_b, n = int((a & ~b).sum()), int((b & ~a).sum()), a.size
    centre = (only_a - only_b) / (n + 2)
    half = Z * np.sqrt(only_a + only_b + 1 - (only_a - only_b) * centre) / (n + 2)
    p = stats.binomtest(only_a, only_a + only_b).pvalue if only_a + only_b else 1.0
    return Estimate((only_a - only_b) / n, max(-1.0, centre - half), min(1.0, centre + half), n), float(p)
