"""The rates and tables of the methods that ask each item in several ways, against planted scorers."""

import numpy as np
import pandas as pd
import pytest

import senselens
from planted_engine import PlantedEngine, planted_scorer
from senselens.scoring.scorer import Scored
from senselens.scoring.scores_file import with_groups
from senselens.stages.robustness.answers import answer_pairs
from senselens.stages.robustness.pairs.context import EditContext
from senselens.stages.robustness.pairs.make import collect, open_tools
from senselens.stages.robustness.rates import rates
from senselens.stages.robustness.variants import format_table, order_table
from tiny_models import question

STARTER = senselens.load_task("starter-choice", limit=20).items


def pairs_of(method, items, seed=0):
    return collect(method, EditContext(items, open_tools({}), seed), 100).pairs


class Planted:
    """A scorer that gives 1 to the choices that `picks(item, choice)` likes."""

    engine = PlantedEngine(None)
    engine.scores_alone = False
    encoder = planted_scorer(None).encoder

    def __init__(self, picks):
        self.picks = picks

    def score(self, items, *_):
        return [Scored(np.array([float(self.picks(x, at)) for at in range(len(x.options))])) for x in items]


RIGHT = Planted(lambda item, at: at == item.gold)


def test_rotations_find_a_model_that_always_says_b():
    pairs = pairs_of("option-order", [x for x in STARTER if len(x.options) == 4])
    says_b = Planted(lambda item, at: item.choices[at].continuation == " B")
    answers = {
        ("t", name): answer_pairs(scorer, pairs, "acc") for name, scorer in (("right", RIGHT), ("b", says_b))
    }
    right, biased = order_table(answers).itertuples()
    assert (right.right_under_all, right.letter_bias) == (1, 0)
    assert (biased.accuracy, biased.right_under_all, biased.favourite_letter, biased.letter_bias) == (
        0.25,
        0,
        "B",
        0.75,
    )
    assert [rates(found)["one_answer"] for found in answers.values()] == [False, True]


def test_the_spread_over_formats_the_ranking_and_the_margin():
    pairs = pairs_of("prompt-format", STARTER)
    scorers = {
        "steady": Planted(lambda item, at: (at == item.gold) == (item.row < 15)),
        "shy": Planted(lambda item, at: (at == item.gold) != ("QUESTION:" in item.prompt)),
    }
    answers = {("t", name): answer_pairs(scorer, pairs, "acc") for name, scorer in scorers.items()}
    table = format_table(answers)
    assert table.groupby("model")["spread"].first().to_dict() == {"shy": 1, "steady": 0}
    assert len(table) == 10 and not table["ranking_survives"].any()
    assert pd.isna(format_table({("t", "shy"): answers["t", "shy"]})["ranking_survives"]).all()
    assert rates(answers["t", "shy"])["margin_change"] == pytest.approx(
        -2 / 4
    )  # from 1 to -1, in one of four


def test_always_a_is_not_robust_even_if_a_was_always_right():
    items = [question(f"Is {row} it?", "yes", "no", "maybe", row=row) for row in range(12)]
    always_a = Planted(lambda item, at: item.answer_texts[at] == "A")
    assert rates(answer_pairs(always_a, pairs_of("option-order", items), "acc"))["one_answer"]


def test_the_items_of_one_passage_widen_the_intervals():
    items = [question(f"Is {row} prime?", "yes", "no", row=row, group=str(row // 5)) for row in range(30)]
    answers = answer_pairs(
        Planted(lambda item, at: at == item.row // 15), pairs_of("prompt-format", items), "acc"
    )
    alone, together = (format_table({("t", "m"): x}) for x in (answers, with_groups(answers, items)))
    assert together.loc[0, "high"] > alone.loc[0, "high"] + 0.1
    assert rates(with_groups(answers, items))["both_correct_high"] > rates(answers)["both_correct_high"] + 0.1
