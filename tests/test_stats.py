"""Intervals and tests, against values worked out from their formulas."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from senselens.stats import mean, paired_difference, rate, ratio


def test_wilson():
    assert rate([1] * 81 + [0] * 182) == pytest.approx((81 / 263, 0.2553, 0.3662, 263), abs=1e-4)
    assert rate([0] * 20) == pytest.approx((0, 0, 1.96**2 / (20 + 1.96**2), 20), abs=1e-4)


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_wilson_equals_scipys(outcomes):
    expected = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    assert rate(outcomes)[1:3] == pytest.approx(expected)


def test_an_interval_holds_its_rate_also_at_the_ends():
    for found in (rate([outcome] * n) for n in range(1, 200) for outcome in (0, 1)):
        assert 0 <= found.low <= found.value <= found.high <= 1


def test_students_interval():
    half = 2.7764 * math.sqrt(2.5 / 5)
    assert mean([1, 2, 3, 4, 5]) == pytest.approx((3, 3 - half, 3 + half, 5), abs=1e-4)
    assert mean([2]) == pytest.approx((2, math.nan, math.nan, 1), nan_ok=True)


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


def test_no_items_give_no_number():
    for estimate in (rate([]), mean([]), paired_difference([], [])[0]):
        assert estimate == pytest.approx((math.nan, math.nan, math.nan, 0), nan_ok=True)
    with pytest.raises(ValueError, match="one length"):
        paired_difference([1], [1, 0])


def test_the_interval_of_a_ratio_holds_it_as_often_as_it_says():
    rng = np.random.default_rng(0)
    below = rng.normal(2, 1.5, (600, 20))
    found = [ratio(0.3 * x + rng.normal(0, 0.5, 20), x) for x in below]
    assert np.mean([x.low <= 0.3 <= x.high for x in found]) == pytest.approx(0.95, abs=0.025)
    assert np.isnan(ratio([1, 2, 3], [1, -1, 0.5]).value)
