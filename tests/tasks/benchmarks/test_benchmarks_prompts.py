"""SocialIQA, CommonsenseQA, LAMBADA, MMLU, and lettered options."""

import json

import pandas as pd
import pytest

import senselens
from senselens.scoring.prompts import render
from senselens.scoring.scores_file import options_alone
from senselens.tasks.benchmarks import benchmark, mmlu
from senselens.tasks.catalogue import find_task
from senselens.tasks.splits import load_part

HUB_ROWS = {
    "socialiqa": {
        "context": "Bo fell.",
        "question": "Now?",
        "answerA": "cry",
        "answerB": "fly",
        "answerC": "sew",
        "label": "1",
    },
    "commonsenseqa": {
        "question": " Wet? ",
        "choices": {"label": ["A", "B"], "text": ["sea", "sand"]},
        "answerKey": "A",
    },
    "lambada": {"text": "She opened the door"},
    "mmlu-global_facts": {
        "question": "Wet? ",
        "subject": "global_facts",
        "choices": list("wxyz"),
        "answer": 0,
    },
}


@pytest.mark.parametrize(
    ("name", "context", "continuation"),
    [
        ("socialiqa", "Q: Bo fell. Now?\nA:", " cry"),
        ("socialiqa-letters", "Q: Bo fell. Now?\nA. cry\nB. fly\nC. sew\nAnswer:", " A"),
        ("commonsenseqa", "Question: Wet?\nA. sea\nB. sand\nAnswer:", " A"),
        ("commonsenseqa-cloze", "Question: Wet?\nAnswer:", " sea"),
        ("lambada", "She opened the", " door"),
        (
            "mmlu-global_facts-cloze",
            "The following are questions (with answers) about global facts.\n\nQuestion: Wet?\nAnswer:",
            " w",
        ),
    ],
)
def test_the_hubs_rows_give_lm_evals_prompts(monkeypatch, name, context, continuation):
    row = HUB_ROWS[name.removesuffix("-letters").removesuffix("-cloze")]
    for module in (benchmark, mmlu):
        monkeypatch.setattr(module, "hub_rows", lambda *_: ([row], "the hub"))
    (item,) = load_part(find_task(name), "eval").items
    assert render(item)[item.gold][:2] == (context, continuation)


def test_with_letters_the_choices_alone_are_still_listed():
    (item,) = senselens.load_task("starter-blank-letters", limit=1).items
    assert item.choices[1] == (f"{item.prompt}\nA. comic\nB. novel\nAnswer:", " B")
    assert options_alone(item).choices[1] == ("A. comic\nB. novel\nAnswer:", " B")


def test_each_subject_has_its_own_shots_in_their_order(tmp_path):
    for subject in ("anatomy", "virology"):
        for split, count in (("dev", 3), ("test", 1)):
            path = tmp_path / f"mmlu/{split}/{subject}_{split}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f"{subject} {split} {n}?,w,x,y,z,B\n" for n in range(count)))
    task = senselens.load_task("mmlu", data_dir=tmp_path, shots=2)
    encoder = senselens.load_model("tiny-neo").scorer.encoder
    text = encoder.tokenizer.decode(encoder.encode(task.items[1]).requests[0].tokens)
    asked = [f"virology {name}?\nA. w\nB. x\nC. y\nD. z\nAnswer:" for name in ("dev 0", "dev 1", "test 0")]
    assert (
        text
        == "The following are multiple choice questions (with answers) about virology.\n\n"
        + " B\n\n".join(asked)
        + " A"
    )


def test_hellaswags_sources_are_known_without_their_ids(shared):
    from senselens.tasks.benchmarks.hellaswag import source_of

    rows = [json.loads(line) for line in (shared / "data/hellaswag/raw_sample.jsonl").open()]
    assert [source_of(row | {"source_id": None}) for row in rows] == [
        row["source_id"].split("~")[0] for row in rows
    ]


@pytest.mark.parametrize(
    ("model", "reference", "tasks"),
    [
        (
            {"model": "gpt-neo-125m"},
            "gpt-neo-125m",
            "socialiqa commonsenseqa lambada mmlu-anatomy mmlu-anatomy-cloze",
        ),
        (
            {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "chat": True},
            "smollm2-135m-instruct.chat",
            "arc-easy",
        ),
    ],
)
def test_real_models_agree_with_lm_eval(shared, model, reference, tasks):
    try:
        loaded = senselens.load_model(**model)
    except senselens.UserError as error:
        pytest.skip(str(error))
    for task in tasks.split():
        expected = pd.read_csv(shared / f"reference/lm-eval/{reference}.{task}.csv").query("row < 2")
        scores = senselens.score(loaded, senselens.load_task(task, data_dir=shared / "data", limit=2))
        assert list(scores["score"]) == pytest.approx(list(expected["loglik"]), abs=5e-3)
        assert list(scores["greedy"]) == list(expected["greedy"])
