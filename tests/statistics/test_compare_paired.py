"""The paired comparison of two models' right and wrong answers."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senselens.statistics import intervals as stats
from senselens.statistics.compare import compare
from senselens.statistics.intervals import Estimate
from senselens.statistics.outcomes import Outcomes


def paired_difference(first, second, groups=None):
    groups = None if groups is None else pd.Series(groups)
    comparison = compare(*(Outcomes("acc", pd.Series(side, dtype=bool), groups) for side in (first, second)))
    return Estimate(comparison.difference, comparison.low, comparison.high, comparison.n), comparison.p


def test_paired_difference_and_mcnemar():
    """Both right on 10 items, only the first on 8, only the second on 2, and neither on 20."""
    first, second = [1] * 18 + [0] * 22, [1] * 10 + [0] * 8 + [1] * 2 + [0] * 20
    estimate, p = paired_difference(first, second)
    half = 1.96 * math.sqrt(8.5 + 2.5 - 6**2 / 42) / 42
    assert estimate == pytest.approx((6 / 40, 6 / 42 - half, 6 / 42 + half, 40), abs=1e-5)
    assert p == pytest.approx(2 * (1 + 10 + 45) / 2**10)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=30))
def test_swapping_the_models_mirrors_the_difference(pairs):
    first, second = zip(*pairs, strict=True)
    (one, p), (other, q) = paired_difference(first, second), paired_difference(second, first)
    assert (one.value, one.low, one.high, p) == pytest.approx((-other.value, -other.high, -other.low, q))
    assert -1 <= one.low <= one.value <= one.high <= 1 and one.low < one.high


@pytest.mark.parametrize("disagreements", [0, 2, 60])
def test_a_detectable_change_is_found_about_four_times_out_of_five(disagreements):
    chance, n = np.random.default_rng(0), 500
    first, second = np.zeros((2, n), bool)
    first[:disagreements:2], second[1:disagreements:2] = True, True
    change, noise = (
        stats.mean_difference(first, second, is_rate=True).detectable(is_rate=True),
        disagreements / n / 2,
    )
    kinds = chance.choice(3, (300, n), p=[noise + change, noise, 1 - 2 * noise - change])
    assert 0.72 < np.mean([paired_difference(x == 0, x == 1)[1] < 0.05 for x in kinds]) < 0.92
