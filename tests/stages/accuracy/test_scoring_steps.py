"""Scores files: their columns, their provenance, shots and shards."""

from dataclasses import replace

import pandas as pd
import pytest

from senselens import summarise
from senselens.errors import UserError
from senselens.files import read_csv, read_provenance, sha256, write_provenance
from senselens.items import Item, write_items
from senselens.models.catalogue import from_folder
from senselens.models.fetch import fetch_model
from senselens.scoring.graders import grade
from senselens.scoring.opening import open_scorer
from senselens.scoring.scores_file import scores_table
from senselens.stages.accuracy.scores import merge_shards, score_items
from tiny_models import kept_model, question, with_shots

ITEMS = [question("word " * row, "éé", "no", f"row {row}", gold=row % 3, row=row) for row in (9, 2, 4, 1, 30)]
TRAINING = [question(f"shot {row}", "a", "b", row=row) for row in range(8)]


@pytest.fixture
def run(tmp_path):
    def run(name="scores", items=ITEMS, family="gpt_neo", shots=0, **settings):
        fetch_model(
            tmp_path / "model.json", from_folder(kept_model(family, max_position_embeddings=64).folder)
        )
        write_items(tmp_path / "eval.jsonl", with_shots(items, TRAINING[:shots]))
        out = tmp_path / f"{name}.csv"
        score_items(out, tmp_path / "model.json", tmp_path / "eval.jsonl", "float32", True, shots, **settings)
        return out

    return run


def test_a_scores_file_and_its_provenance(run, tmp_path):
    out = run(shots=2)
    table, record = read_csv(out), read_provenance(out)
    assert list(table.columns[:4]) == ["row", "choice", "score", "gold"]
    assert list(table.query("gold == 1")["choice"]) == [item.gold for item in ITEMS]
    assert list(table["scored_chars"][:3]) == [2, 2, 5]  # characters, not bytes, and no leading space
    assert list(table.query("choice == 0")["shots"]) == [2, 2, 2, 2, 0]
    assert record["counts"] == {"items": 5, "truncated": 1, "lost_shots": 1}
    assert record["items_sha256"] == sha256(tmp_path / "eval.jsonl")
    assert record["model"]["revision"].startswith("sha256:")
    assert [record["model"][key] for key in ("path", "dtype")] == ["prefix tree", "float32"]
    assert {"torch", "transformers"} <= set(record["libraries"])


def test_falling_back_to_padded_rows_is_recorded(run):
    assert read_provenance(run(family="mpt"))["model"]["path"].startswith("copied cache")


def test_scores_alone_belong_to_their_own_choices():
    scorer = open_scorer(kept_model("gpt2"))
    blank = Item(1, "{sentence}", {"sentence": "Then _ went home."}, ("Ann", "Robert"), 0, "blank")
    table = scores_table(scorer, [question("Is it?", "yes", "never"), blank], choices_alone=True)
    [alone] = scorer.score([question("", "yes", "never", "Ann", "Robert", "went home.")])
    assert list(table["option_alone"]) == pytest.approx(alone.scores[:4], abs=1e-4)
    assert list(table["score_alone"]) == pytest.approx(alone.scores[[0, 1, 4, 4]], abs=1e-4)


def test_items_without_answers_get_predictions_and_no_accuracy(run):
    table = read_csv(run(items=[replace(item, gold=None) for item in ITEMS]))
    assert summarise(table).empty
    found = grade(table).answers
    assert found["gold"].isna().all()
    assert found.loc[9, "prediction"] == table["score"][:3].argmax()


def test_merged_shards_keep_the_evidence_of_each(run, tmp_path):
    shards = [run(f"shard{index}", shard=(index, 2)) for index in range(2)]
    for shard, agree in zip(shards, (True, False), strict=True):
        write_provenance(shard, **read_provenance(shard), version_checks=[["old", "new", agree]])
    merge_shards(tmp_path / "merged.csv", shards, tmp_path / "eval.jsonl")
    assert ["old", "new", False] in read_provenance(tmp_path / "merged.csv")["version_checks"]


def test_shards_merge_to_the_unsharded_result(run, tmp_path):
    whole, merged = run(shots=2), tmp_path / "merged.csv"
    shards = [run(f"shard{index}", shots=2, shard=(index, 3)) for index in range(3)]
    merge_shards(merged, shards[::-1], tmp_path / "eval.jsonl")
    pd.testing.assert_frame_equal(read_csv(merged), read_csv(whole), atol=1e-4)
    for key in ("counts", "model", "items_sha256"):
        assert read_provenance(merged)[key] == read_provenance(whole)[key]
    other_model = run("other", family="gpt2", shots=2, shard=(2, 3))
    for wrong in (shards[:2], [*shards, shards[0]], [*shards[:2], other_model]):
        with pytest.raises(UserError, match="not one model's scores"):
            merge_shards(merged, wrong, tmp_path / "eval.jsonl")
    with pytest.raises(UserError, match="lower `shards`"):
        run(shard=(5, 6))
