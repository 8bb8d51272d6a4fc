"""Metrics and baselines, on scores whose outcomes are worked out by hand."""

import math

import pandas as pd
import pytest
from scipy.special import expit

from senselens import summarise
from senselens.errors import UserError
from senselens.scoring.graders import grade

COLUMNS = ["row", "choice", "score", "gold", "option_chars", "scored_chars", "score_alone", "option_alone"]
SCORES = pd.DataFrame(
    [
        (3, 0, -2, 0, 2, 2, -1, -1),
        (3, 1, -3, 1, 6, 6, -5, -5),  # wrong by its sum; right per character, and against its score alone
        (5, 0, -1, 1, 1, 1, -2, -4),  # a tie, which goes to the first
        (5, 1, -1, 0, 1, 1, -3, -3),
        (9, 0, -9, 0, 3, 3, -9, -9),
        (9, 1, -4, 1, 1, 1, -1, -1),
        (9, 2, -9, 0, 2, 2, -2, -2),
        (9, 3, -9, 0, 2, 2, -3, -3),
    ],
    columns=COLUMNS,
)
LOSSES = [math.log(1 + math.e), math.log(2), math.log(1 + 3 * math.exp(-5))]


def outcomes(scores, metric="acc"):
    return pd.DataFrame({name: x.values for name, x in grade(scores, metric).measures.items()})


def predictions(scores, metric="acc"):
    return grade(scores, metric).answers


def test_each_items_outcomes():
    table = outcomes(SCORES)
    assert list(table.index) == [3, 5, 9]
    assert list(table.pop("cross_entropy")) == pytest.approx(LOSSES)
    assert table.astype(float).to_dict("list") == {
        "acc": [0, 1, 1],
        "acc_norm": [1, 1, 0],
        "acc_pmi": [1, 0, 0],
        "shortest": [0, 1, 1],
        "longest": [1, 1, 0],
        "choices_alone": [0, 0, 1],
        "chance": [0.5, 0.5, 0.25],
        "majority": [1, 0, 1],
    }


def test_the_summary():
    table = summarise(SCORES).set_index("metric")
    assert list(table.index[:4]) == ["acc", "acc_norm", "acc_pmi", "cross_entropy"]
    assert list(table.loc["acc"]) == pytest.approx([2 / 3, 0.2077, 0.9385, 3], abs=1e-4)
    assert list(table.loc["chance"]) == pytest.approx([5 / 12, 5 / 12, 5 / 12, 3])
    assert table.loc["cross_entropy", "value"] == pytest.approx(sum(LOSSES) / 3)


def test_predictions_survive_scores_far_below_zero():
    table = predictions(SCORES.assign(score=SCORES["score"] - 2000))
    assert list(table["prediction"]) == [0, 0, 1] and list(table["gold"]) == [1, 0, 1]
    assert list(table["confidence"]) == pytest.approx([1 / (1 + 1 / math.e), 0.5, math.exp(-LOSSES[2])])


@pytest.mark.parametrize("function", [outcomes, predictions, summarise])
def test_order_and_index_do_not_matter(function):
    pd.testing.assert_frame_equal(function(SCORES[::-1].set_axis([0] * len(SCORES))), function(SCORES))


def test_the_four_fixed_columns_are_enough():
    assert list(summarise(SCORES[COLUMNS[:4]])["metric"]) == ["acc", "cross_entropy", "chance", "majority"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([SCORES, SCORES]), "twice"),
        (SCORES.assign(gold=[0, 1, 0, 0, 0, 1, 0, 0]), "Row 5"),
        (SCORES.assign(gold=[0, 1, 1, 0, 1, 1, 0, 0]), "Row 9"),
        (SCORES.assign(score=[-1, -1, -1, math.nan, -1, -1, -1, -1]), "Row 5.*not a number"),
    ],
)
def test_a_table_that_would_mislead_is_refused(table, message):
    with pytest.raises(UserError, match=message):
        summarise(table)


def test_a_table_filtered_by_line_is_refused():
    right_choices = pd.DataFrame({"row": [0, 1], "choice": [0, 1], "score": [-1.0, -2.0], "gold": [1, 1]})
    with pytest.raises(UserError, match="lacks some choices"):
        summarise(right_choices)


def test_the_confidence_belongs_to_the_metric():
    """Row 3 has -1 and -0.5 for each character, and a mean length of 4. By pmi it has -1 and 2."""
    answers = {metric: predictions(SCORES, metric).loc[3] for metric in ("acc_norm", "acc_pmi")}
    assert [answer["prediction"] for answer in answers.values()] == [1, 1]
    assert [answer["confidence"] for answer in answers.values()] == pytest.approx([expit(2), expit(3)])


def test_the_choices_alone_go_by_the_metric_and_pmi_gets_the_best_of_them():
    by_metric = [list(outcomes(SCORES, metric)["choices_alone"]) for metric in ("acc", "acc_pmi")]
    assert by_metric[0] == [0, 0, 1] and sum(by_metric[1]) == 1
    long_and_right = SCORES.assign(option_alone=[-1, -2, -3, -4, -9, -1, -9, -9])
    assert [outcomes(long_and_right, x)["choices_alone"].sum() for x in ("acc", "acc_norm", "acc_pmi")] == [
        2,
        3,
        3,
    ]
