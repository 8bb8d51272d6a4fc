"""Intervals and tests, against values worked out from their formulas."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

from senselens.statistics import intervals as stats
from senselens.statistics.compare import compare
from senselens.statistics.intervals import Estimate, mean, rate, ratio
from senselens.statistics.outcomes import Outcomes


def paired_difference(first, second, groups=None):
    groups = None if groups is None else pd.Series(groups)
    comparison = compare(*(Outcomes("acc", pd.Series(side, dtype=bool), groups) for side in (first, second)))
    return Estimate(comparison.difference, comparison.low, comparison.high, comparison.n), comparison.p


def test_wilson():
    assert rate([1] * 81 + [0] * 182) == pytest.approx((81 / 263, 0.2553, 0.3662, 263), abs=1e-4)
    assert rate([0] * 20) == pytest.approx((0, 0, 1.96**2 / (20 + 1.96**2), 20), abs=1e-4)


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_wilson_equals_scipys(outcomes):
    expected = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    assert rate(outcomes)[1:3] == pytest.approx(expected)


def test_an_interval_holds_its_rate_also_at_the_ends():
    for estimate in (rate([outcome] * n) for n in range(1, 200) for outcome in (0, 1)):
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1


def test_students_interval():
    half = 2.7764 * math.sqrt(2.5 / 5)
    assert mean([1, 2, 3, 4, 5]) == pytest.approx((3, 3 - half, 3 + half, 5), abs=1e-4)
    assert mean([2]) == pytest.approx((2, math.nan, math.nan, 1), nan_ok=True)


def test_no_items_give_no_number():
    for estimate in (rate([]), mean([]), paired_difference([], [])[0]):
        assert estimate == pytest.approx((math.nan, math.nan, math.nan, 0), nan_ok=True)


def test_the_interval_of_a_ratio_holds_it_as_often_as_it_says():
    rng = np.random.default_rng(0)
    below = rng.normal(2, 1.5, (600, 20))
    ratios = [ratio(0.3 * x + rng.normal(0, 0.5, 20), x) for x in below]
    assert np.mean([x.low <= 0.3 <= x.high for x in ratios]) == pytest.approx(0.95, abs=0.025)
    assert np.isnan(ratio([1, 2, 3], [1, -1, 0.5]).value)


def test_clustered_errors_and_holms_correction_equal_those_of_statsmodels():
    chance = np.random.default_rng(0)
    values, groups, p = chance.normal(size=50), np.arange(50) % 10, chance.random(8) ** 3
    fitted = OLS(values, np.ones(50)).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert stats.clustered_mean(values, groups).p == pytest.approx(fitted.pvalues[0])
    assert stats.holm(p) == pytest.approx(multipletests(p, method="holm")[1])


@pytest.mark.parametrize("group_size", [1, 5])
def test_without_a_true_difference_tests_reject_5_percent_and_the_average_covers_95(group_size):
    """Each group has its own difficulty, and its own luck with each model. Both models get half right."""
    chance, trials, counts = np.random.default_rng(1), 600, (200, 300, 500)
    repeats = []
    for _ in range(trials):
        tasks = []
        for count in counts:
            groups = np.arange(count) // group_size
            ability = chance.normal(size=count)[groups] + chance.normal(size=(2, count))[:, groups]
            values = ability + chance.normal(size=(2, count))
            tasks.append((values, values > 0, groups if group_size > 1 else None))
        values, right, groups = tasks[-1]
        mean = stats.average(
            [stats.rate_as_mean(x[0], task_groups)] for _, x, task_groups in tasks
        ).estimate()
        p_values = [
            paired_difference(*right, groups)[1],
            stats.mean_difference(*values, groups).p,
            stats.average(
                [stats.mean_difference(*x, task_groups, is_rate=True)] for _, x, task_groups in tasks
            ).p,
        ]
        repeats.append([*np.less(p_values, 0.05), not mean.low <= 0.5 <= mean.high])
    assert np.mean(repeats, 0) == pytest.approx([0.05] * 4, abs=0.022)


@pytest.mark.parametrize("sizes", [[50] + [1] * 50, [30] * 3 + [1] * 30, [*range(1, 21)]], ids=len)
def test_groups_of_unequal_size_do_not_make_the_tests_reject_more_often(sizes):
    chance, groups = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    trials = []
    for _ in range(400):
        first, second = chance.random((2, len(groups))) < chance.beta(2, 2, (2, len(sizes)))[:, groups]
        rate = stats.rate(first, groups)
        trials.append([paired_difference(first, second, groups)[1] < 0.05, not rate.low <= 0.5 <= rate.high])
    assert np.mean(trials, 0).max() < 0.07
