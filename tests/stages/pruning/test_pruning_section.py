"""The report's verdicts on pruning orders, against planted curves."""

import numpy as np
import pytest
from scipy import stats

from planted_study import Planted
from senselens.stages.pruning.plan import Settings as PruningSettings


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    return planted


@pytest.mark.parametrize(
    ("falls", "verdicts"),
    [
        ((0.38, 0.4, 0.42), ["worse", "better"]),
        ((0, 0.1, 1), ["may be noise"] * 2),
        ((0.4,), ["needs two random orders"] * 2),
    ],
)
def test_an_order_is_judged_against_the_spread_of_the_random_ones(study, falls, verdicts):
    study.pruning("t", "m", falls)
    page = study.report("pruning")
    assert [row[-1].partition(",")[0] for row in page.rows("pruning_tests")] == verdicts
    assert "(Holm), and the interval is not." in page.texts(".reading")[0]
    assert [finding.partition(".")[0] for finding in page.findings] == [
        "It matters which attention heads of m are pruned"
    ] * ("worse" in verdicts)


def test_the_default_number_of_random_orders_can_show_a_large_effect(study):
    spread = 0.15 * stats.norm.ppf(np.linspace(0.05, 0.95, PruningSettings().random_seeds))
    study.pruning("t", "m", (0.54 + spread) / 0.5)  # they lose 54 points on average, and induction loses 5
    assert study.report("pruning").rows("pruning_tests")[1][-1] == "better"
    study.pruning("t", "m", (0.54 + np.array([-0.15, 0, 0.15])) / 0.5)
    assert study.report("pruning").rows("pruning_tests")[1][-1].startswith("may be noise")
