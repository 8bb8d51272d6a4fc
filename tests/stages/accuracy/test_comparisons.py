"""The summary, the changes and the categories, on planted scores and in simulations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from planted_study import Planted
from senselens import summarise
from senselens.files import read_csv
from senselens.items import write_items
from senselens.results.manifest import TaskRole
from senselens.scoring.cautions import cautions
from senselens.scoring.graders import grade
from tiny_models import question


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    planted.task("u", n=40)
    return planted


def tables(study):
    return study.tabulate("accuracy")


def checkpoint(study, step, **right):
    for task, count in right.items():
        study.scores(task, f"run@{step}", range(count), step=step)


def test_the_average_is_unweighted_and_needs_every_task(study):
    checkpoint(study, 100, t=50, u=30)
    checkpoint(study, 20, t=40)
    summary = tables(study)["summary"]
    assert list(summary)[:10] == [
        "model",
        "series",
        "step",
        "shots",
        "task",
        "metric",
        "value",
        "low",
        "high",
        "n",
    ]
    assert list(zip(summary["step"], summary["task"], strict=True)) == [
        (20, "t"),
        (100, "t"),
        (100, "u"),
        (100, "average"),
    ]
    half = 1.96 * np.sqrt(0.25 / 100 + 0.1875 / 40) / 2
    assert list(summary.iloc[-1][["value", "low", "high", "n"]]) == pytest.approx(
        [0.625, 0.625 - half, 0.625 + half, 140], abs=2e-3
    )


def test_each_checkpoint_is_tested_against_the_one_before_and_other_models_against_the_reference(study):
    for step, right in {1000: 60, 200: 40, 90: 40}.items():
        checkpoint(study, step, t=right, u=20)
    study.scores("t", "z", range(40))
    changes = tables(study)["changes"]
    pairs = [("run@200", "run@90"), ("run@1000", "run@200"), ("z", "run@1000")]
    assert list(changes[["model", "reference"]].drop_duplicates().itertuples(index=False)) == pairs
    last = changes[changes["model"] == "run@1000"].set_index(["metric", "task"])
    assert list(last.loc["acc", "difference"]) == pytest.approx([0.2, 0, 0.1])
    # Holm's correction covers two steps of two tasks, in each of the run's eight families of tests.
    assert list(last.loc["acc", "p_holm"][:2]) == pytest.approx([4 * 8 * 2 * 0.5**20, 1])
    assert last.loc[("bits_per_byte", "t"), "difference"] == pytest.approx(-0.2 / np.log(2) / 2)
    study.reference = "z"
    assert set(tables(study)["changes"].query("reference == 'z'")["model"]) == {
        "run@90",
        "run@200",
        "run@1000",
    }


def test_the_headline_metric_decides_the_summary_and_the_verdict(study):
    study.scores("t", "m", [])
    path = study.root / "scores/t/m/k0.csv"
    scores = read_csv(path)
    scores.assign(score=scores["score"] - 1, scored_chars=1 + 9 * scores["gold"]).to_csv(path, index=False)
    assert list(tables(study)["summary"].loc[0, ["value", "verdict"]]) == [0, "below chance"]
    study.roles = {"t": TaskRole("acc_norm")}
    assert list(tables(study)["summary"].loc[0, ["metric", "value", "verdict"]]) == [
        "acc_norm",
        1,
        "beats chance and measured baselines",
    ]


def test_categories_and_formats(study):
    items = [replace(item, category="=low" if item.row < 20 else "high") for item in study.items("t")]
    write_items(study.root / "items/t/eval.jsonl", items)
    study.task("t-letters")
    study.scores("t", "m", range(60))
    study.scores("t-letters", "m", range(50))
    study.roles = {"t": TaskRole(questions="t"), "t-letters": TaskRole(questions="t", is_lettered=True)}
    found = tables(study)
    assert found["categories"][["category", "value", "n"]].to_numpy().tolist() == [
        ["=low", 1, 20],
        ["high", 0.5, 80],
    ]
    assert list(found["formats"].loc[0, ["difference", "p"]]) == pytest.approx([-0.1, 2 * 0.5**10])
    both = found["summary"].iloc[-1]
    assert both["high"] - both["low"] > 0.19  # the same questions twice are not twice as many


def test_cautions_name_a_favourite_answer_ties_and_lost_shots():
    items = [question("So?", "no", "yes", gold=row % 2, row=row, kind="yes_no") for row in range(20)]
    lines = [
        (row, at, at * (row > 0), int(at == row % 2), 5 - (row < 3)) for row in range(20) for at in (0, 1)
    ]
    scores = pd.DataFrame(lines, columns=["row", "choice", "score", "gold", "shots"]).assign(truncated=0)
    favourite, ties, shots = cautions(grade(scores), items, scores, 5)
    assert favourite == "answers “yes” to 95% of the items"
    assert ties.startswith("1 of 20 items are exact ties") and shots.startswith(
        "3 of 20 items got fewer than 5"
    )
    assert cautions(grade(scores), [replace(item, lettered=True) for item in items], scores, 0)[0].startswith(
        "answers B to"
    )


def test_greedy_accuracy_perplexity_and_losses_above_zero():
    scores = pd.DataFrame(
        {
            "row": range(3),
            "choice": 0,
            "score": [-0.1, -0.1, -5.8],
            "gold": 1,
            "greedy": [1, 1, 0],
            "scored_bytes": 4,
        }
    )
    found = summarise(scores).set_index("metric")
    assert found["value"].to_dict() == pytest.approx(
        {"acc": 2 / 3, "perplexity": np.exp(2), "bits_per_byte": 0.5 / np.log(2)}
    )
    assert list(found["low"][1:]) == [1, 0]


def test_only_the_last_checkpoint_is_paired_with_other_models(study):
    for step in range(1, 9):
        checkpoint(study, step, t=40 + step)
    study.scores("t", "z", range(40))
    assert tables(study)["comparisons"][["model_a", "model_b"]].to_numpy().tolist() == [["run@8", "z"]]
