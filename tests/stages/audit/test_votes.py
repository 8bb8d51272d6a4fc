"""The flags that come from the models' answers, against planted scores."""

from dataclasses import replace

import pandas as pd
import pytest

from planted_study import Planted
from senselens.files import read_csv, write_csv
from senselens.stages.audit.flags import flag_items


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t", n=400)
    return planted


@pytest.fixture
def flags_from(study, monkeypatch):
    """Without the question, all models are sure of the right choice on `right`, and of another on `wrong`."""
    items = [replace(x, options=tuple(f"{y} {x.row}" for y in x.options)) for x in study.items("t")]
    monkeypatch.setattr("senselens.stages.audit.flags.read_items", lambda _: items)
    write_csv(empty := study.root / "copies.csv", pd.DataFrame(columns=["flag", "row", "evidence"]))

    def flags(right, wrong=()):
        out, paths = study.root / "audit/t.csv", study.files("scores/t/*/k0.csv")
        for path in paths:
            scores = read_csv(path)
            is_liked = scores["choice"] == (scores["row"] + scores["row"].isin(wrong)) % 4
            write_csv(
                path, scores.assign(option_alone=-20 * (scores["row"].isin([*right, *wrong]) & ~is_liked))
            )
        flag_items(
            out,
            study.root / "items/t/eval.jsonl",
            [],
            empty,
            paths,
            study.manifest(),
            [x.parent.name for x in paths],
        )
        return read_csv(out)

    return flags


def test_only_models_above_chance_vote_and_the_surest_mistake_ranks_first(study, flags_from):
    for model, wrong in {"a": {1, 2, 3}, "b": {2, 3, 4}, "guesser": set(range(100, 400))}.items():
        study.scores("t", model, set(range(400)) - wrong, margin=lambda row: 9 if row == 3 else 3)
    assert flags_from([])[["row", "flag"]].to_numpy().tolist() == [
        [3, "suspect-answer"],
        [2, "suspect-answer"],
    ]


@pytest.mark.parametrize("models", ["a", "ab"])
@pytest.mark.parametrize(
    ("right", "wrong", "is_flagged"),
    [(1, 0, False), (3, 0, True), (20, 60, False), (140, 260, False), (20, 12, True)],
    ids=["one guess", "three of three", "chance", "above chance, but mostly luck", "far above chance"],
)
def test_a_lucky_guess_is_not_flagged(study, flags_from, models, right, wrong, is_flagged):
    for model in models:
        study.scores("t", model, range(400))
    found = flags_from(range(right), range(right, right + wrong))
    assert list(found["row"]) == (list(range(right)) if is_flagged else [])
    assert all(found["flag"] == "no-question-needed")
    assert all(f"Of {right + wrong} such sure choices, {right} are right." in x for x in found["evidence"])
