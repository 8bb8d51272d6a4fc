"""Held-out text and written answers in shards, over seeds, and in the sheets."""

import json
from pathlib import Path

import pytest
from tokenizers import normalizers

from senselens.errors import NotApplicable
from senselens.files import read_csv, write_csv, write_jsonl
from senselens.files.paths import ITEMS, MODEL, SCORES, TABLE
from senselens.models.fetch import fetch_model
from senselens.stages import STAGES
from senselens.stages.accuracy.scores import score_items
from senselens.stages.accuracy.tables import accuracy_tables
from senselens.study.build import build_study
from senselens.study.manifest import manifest_of
from senselens.tasks.splits import make_items
from senselens.workflow.read_config import read_config
from tiny_models import make_tokenizer, save_tiny


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(Path("val.jsonl"), ({"text": f"hello {n} " * size} for n, size in enumerate([300, 9, 8, 7])))
    for seed, name in enumerate(("s1", "s2", "short")):
        save_tiny(Path(name), "gpt2", seed, max_position_embeddings=64 if name == "short" else 512)


def tables(task, models, alter=lambda scores: scores):
    """Every evaluation is merged from two shards."""
    study = build_study(read_config([], {"models": models, "tasks": [{"name": "mine", **task}]}), STAGES)
    items = Path(ITEMS.format(task="mine", part="eval"))
    make_items(items, study.task("mine"), "eval", sample=study.sample("mine"))
    scores, shards = [], [Path("0.csv"), Path("1.csv")]
    for name, spec in study.models.items():
        fetch_model(model := Path(MODEL.format(model=name)), spec)
        for at, shard in enumerate(shards):
            score_items(shard, model, items, "float32", True, shard=(at, 2))
        scores.append(Path(SCORES.format(task="mine", model=name, shots=0)))
        score_items(scores[-1], model, items, "float32", True, merge=shards)
        write_csv(scores[-1], alter(read_csv(scores[-1])))
    paths = [Path(TABLE.format(name=name)) for name in ("summary", "changes")]
    accuracy_tables(paths, Path("answers"), Path("verdicts.json"), scores, manifest_of(study))
    return read_csv(paths[0]).query("task == 'mine'").set_index("model"), read_csv(paths[1])


@pytest.mark.parametrize("window", [None, 64])
def test_text_has_a_mean_over_seeds_and_a_caution_where_windows_differ(window):
    models = [{"name": "way", "runs": ["s1", "s2"]}, {"path": "short"}]
    summary, changes = tables({"text": "val.jsonl", "window": window}, models)
    seeds = summary.dropna(subset="way")
    assert summary.loc["way", "value"] == pytest.approx(seeds["value"].mean()) and len(seeds) == 2
    assert changes[["metric", "noise"]].to_numpy().tolist() == [["bits_per_byte", "seeds"]]
    assert changes["difference"][0] == pytest.approx(summary["value"]["short"] - summary["value"]["way"])
    assert ("windows differ (64 and 512)" in str(summary.loc["short", "caution"])) == (window is None)


def test_the_studys_sample_leaves_text_whole_and_a_part_of_it_is_marked():
    texts = [{"name": "whole", "text": "val.jsonl"}, {"name": "part", "text": "val.jsonl", "sample": 3}]
    study = build_study(read_config([], {"models": "s1", "tasks": [*texts, "piqa"], "sample": 2}), STAGES)
    assert list(map(study.sample, study.tasks)) == [None, 3, 2]
    summary, _ = tables({"text": "val.jsonl", "sample": 3}, [{"path": "s1"}])
    assert list(summary["departures"]) == ["only 3 of the 4 documents were scored"]


def test_written_answers_stay_text_and_unfinished_ones_are_counted():
    texts = [" 007", " =1+1", "NA\r\0", "", *["on and on"] * 16]
    rows = [{"question": f"Who is {n}?", "answer": "007"} for n in range(len(texts))]

    def planted(scores):
        return scores.assign(written=list(map(json.dumps, texts)), hit_limit=[0] * 4 + [1] * 16)

    summary, _ = tables({"eval": rows, "format": "open"}, [{"path": "short"}], planted)
    line, sheet = summary.loc["short"], Path("answers/mine/short/k0.csv")
    assert list(line[["metric", "value", "hit_limit", "no_answer"]]) == ["exact_match", 0.05, 16, 1]
    assert line["caution"] == "16 of 20 written texts hit the length limit, which may decide the figure"
    assert list(read_csv(sheet)["chosen"][:3]) == ["007", "=1+1", "NA\ufffd\ufffd"]
    assert ",'=1+1,007,0," in sheet.read_text(encoding="utf-8")


@pytest.mark.parametrize(("lossy_documents", "is_given"), [(2, True), (3, False)])
def test_whether_too_much_text_is_lost_is_decided_over_all_shards(lossy_documents, is_given):
    tokenizer = make_tokenizer("gpt2")
    tokenizer.backend_tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.save_pretrained("s2")
    texts = [f"{'T' if n in range(0, 2 * lossy_documents, 2) else 't'}ide {n + 10}" for n in range(24)]
    write_jsonl(Path("val.jsonl"), ({"text": text} for text in texts))
    if not is_given:
        with pytest.raises(NotApplicable, match="loses text in 3 of 24 items"):
            tables({"text": "val.jsonl"}, [{"path": "s2"}])
        return
    summary, changes = tables({"text": "val.jsonl"}, [{"path": "s1"}, {"path": "s2"}])
    assert list(summary["n"]) == [24, 22] and list(changes["n"]) == [22]
    assert "loses text in 2 of 24 items" in summary["caution"]["s2"]
