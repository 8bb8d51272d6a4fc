"""OLMES's requests against Ai2's own, and its metrics against plain forward passes."""

import json
from dataclasses import replace

import numpy as np
import pytest

import senselens
from olmes_requests import TASKS, data_with_shots, our_name, requests_of, write_rows
from senselens.errors import NotApplicable
from senselens.files import read_jsonl
from senselens.scoring.graders import grade
from senselens.scoring.prompts import render
from senselens.tasks.suites.olmes import hellaswag_item
from tiny_models import forward_pass_scores, kept_model


@pytest.fixture(scope="module")
def data(shared, tmp_path_factory):
    return data_with_shots(shared, tmp_path_factory.mktemp("data"))


def published(shared, task, form):
    shots = json.loads((shared / "reference/olmes/shots.json").read_text())[task][form]
    lines = list(read_jsonl(shared / f"reference/olmes/{task}.{form}.jsonl"))
    return shots, {x["doc_id"]: (x["label"], [(shots + a + b, b) for a, b in x["requests"]]) for x in lines}


@pytest.mark.parametrize("form", ["cloze", "letters"])
@pytest.mark.parametrize("task", [task for task in TASKS if task != "hellaswag"])
def test_requests_are_ai2s(shared, data, task, form):
    expected, ours = (
        published(shared, task, form)[1],
        senselens.load_task(our_name(task, form), data_dir=data),
    )
    # Ai2's file for ARC-Easy is not sampled, so there an item is found by its row.
    by_place = {item.row if task == "arc_easy" else at: item for at, item in enumerate(ours.items)}
    both = expected.keys() & by_place.keys()
    assert len(both) >= (20 if task == "arc_easy" else 60) and not ours.departures
    assert {at: (by_place[at].gold, requests_of(by_place[at])) for at in both} == {
        at: expected[at] for at in both
    }


@pytest.mark.parametrize("form", ["cloze", "letters"])
def test_hellaswag_has_ai2s_text_and_a_shuffled_copy_is_noticed(shared, data, form):
    """Only some of the rows are at hand as published. The slow check has them all."""
    shots, expected = published(shared, "hellaswag", form)
    ours = senselens.load_task(our_name("hellaswag", form), data_dir=data)
    assert "".join(shot.text for shot in ours.items[0].shots) == shots
    assert ours.departures == ("the data do not give OLMES's own items",)
    raw = {(x["ind"], x["activity_label"]): x for x in read_jsonl(shared / "data/hellaswag/raw_sample.jsonl")}
    lines = read_jsonl(shared / "reference/olmes/hellaswag.cloze.jsonl")
    ids = [(x["native_id"], x["requests"][0][0].partition(":")[0]) for x in lines]
    known = {
        at: hellaswag_item(form == "letters", at, raw[published_id])
        for at, published_id in enumerate(ids)
        if published_id in raw
    }
    assert known
    for at, item in known.items():
        asked = replace(ours.items[0], fields=item.fields, options=item.options)
        assert requests_of(asked) == expected[at][1]


@pytest.mark.parametrize(
    ("name", "reason"), [("arc-easy", "ARC-Easy-Train"), ("hellaswag", "of the five rows")]
)
def test_no_other_shots_stand_in_for_missing_ones(shared, name, reason):
    with pytest.raises(NotApplicable, match=reason):
        senselens.load_task(f"olmes-{name}", data_dir=shared / "data")


def test_mmlu_has_its_subjects_examples_in_both_formats(tmp_path):
    for split, text in (("dev", "Is it? ,no,yes,so,or,B\n" * 5), ("test", "Who?,I,we,he,it,A\n")):
        (tmp_path / "mmlu" / split).mkdir(parents=True)
        (tmp_path / f"mmlu/{split}/human_aging_{split}.csv").write_text(text)
    opening = "The following are multiple choice questions (with answers) about human aging.\n\n"
    cloze = "Question: Is it?\nAnswer: yes\n\n" * 5 + "Question: Who?\nAnswer:"
    letters = "Question: Is it?\n A. no\n B. yes\n C. so\n D. or\nAnswer: B\n\n" * 5
    letters += "Question: Who?\n A. I\n B. we\n C. he\n D. it\nAnswer:"
    for name, expected in (
        ("olmes-mmlu", (opening + cloze, " I")),
        ("olmes-mmlu-letters", (opening + letters, " A")),
    ):
        assert render(senselens.load_task(name, data_dir=tmp_path).items[0])[0][:2] == expected


def test_pmi_goes_by_the_bare_cue_and_the_length_counts_the_space(tmp_path):
    options = ["a", "a long way", "the sea", "ice"]
    choices = [{"text": text, "label": label} for text, label in zip(options, "ABCD", strict=True)]
    write_rows(
        tmp_path / "openbookqa/test.jsonl",
        [{"question": {"stem": "Where?", "choices": choices}, "answerKey": "A"}],
    )
    model = senselens.load_model(kept_model("gpt2").folder)
    scores = senselens.score(model, senselens.load_task("olmes-openbookqa", data_dir=tmp_path, shots=0))
    loaded = model.scorer.engine.model
    asked, bare = (
        np.array(forward_pass_scores(loaded.network, loaded.tokenizer, [(x, f" {y}") for y in options]))
        for x in ("Question: Where?\nAnswer:", "Answer:")
    )
    assert grade(scores, "acc_pmi").logits[0] == pytest.approx(asked - bare, abs=1e-3)
    assert list(scores["scored_chars"]) == [2, 11, 8, 4]
