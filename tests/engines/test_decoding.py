"""What a model writes, against greedy decoding with plain forward passes."""

import json
from dataclasses import replace

import pytest
import torch

from senselens.engines import local
from senselens.errors import NotApplicable
from senselens.models.load import load
from senselens.scoring.opening import open_scorer
from senselens.scoring.prompts import render
from senselens.scoring.scorer import local_scorer
from senselens.scoring.scores_file import scores_table
from tiny_models import CHAT_TEMPLATE, forward_pass_scores, kept_model, open_question, question, with_shots

STOPS = ("e", "o", " a", "in")  # with these and the limits, answers leave the batch at different times
ASKED = [
    open_question("What is " + "very " * n + "big?", row=n, stops=STOPS[: n + 1], limit=12 - n)
    for n in range(6)
]
ITEMS = with_shots(ASKED, [question("What is two and two?", "four")])


@torch.no_grad()
def plain_greedy(model, prompt, writing):
    tokenizer, written = model.tokenizer, []
    tokens = tokenizer(prompt).input_ids
    while len(written) < writing.limit:
        written.append(int(model.network(torch.tensor([tokens + written])).logits[0, -1].argmax()))
        text = tokenizer.decode(written, skip_special_tokens=True)
        places = [text.index(stop) for stop in writing.stops if stop in text]
        if places or written[-1] == tokenizer.eos_token_id:
            return text[: min(places, default=None)], False
    return text, True


def written(scorer, items=ITEMS):
    return [(x.written, x.hit_limit) for x in scorer.score(items, asked="writing")]


def expected_of(model, items=ITEMS):
    with model.running():
        return [plain_greedy(model, render(item)[0].context, item.writing) for item in items]


@pytest.mark.parametrize("family", ["gpt_neo", "gpt2", "llama", "mistral", "gemma2", "gpt_oss", "bloom"])
def test_it_writes_what_plain_greedy_decoding_writes(family):
    model = load(kept_model(family))
    model.network.generation_config.repetition_penalty = 5.0  # which is not greedy
    expected, scorer = expected_of(model), local_scorer(model)
    assert written(scorer) == expected and bool(scorer.engine.attention) == (family != "bloom")
    assert model.network.generation_config.repetition_penalty == 5.0


def test_an_answer_and_its_score_do_not_depend_on_the_batch(monkeypatch):
    model = load(kept_model("llama"))
    expected, pairs = expected_of(model), [render(item)[0][:2] for item in ITEMS]
    assert {hit_limit for _, hit_limit in expected} == {True, False}
    assert [written(local_scorer(model), [item])[0] for item in ITEMS] == expected
    assert written(local_scorer(model, use_tree=False)) == expected
    monkeypatch.setattr(local, "ANSWERS_MEMORY", 20_000)  # for about two answers
    scorer = local_scorer(model, budget=16)
    assert written(scorer) == expected
    scores = forward_pass_scores(model.network, model.tokenizer, pairs)
    assert list(scores_table(scorer, ITEMS)["score"]) == pytest.approx(list(scores), abs=2e-4)


def test_a_chat_model_writes_after_its_whole_template():
    model = load(kept_model("gpt2"))
    model.tokenizer.chat_template = CHAT_TEMPLATE
    turns = [{"role": "user", "content": ASKED[0].prompt}]
    prompt = model.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    scorer = local_scorer(replace(model, resolved=replace(model.resolved, chat=True)))
    assert written(scorer, ASKED[:1]) == [plain_greedy(model, prompt, ASKED[0].writing)]


def test_a_server_writes_the_same(server):
    assert written(open_scorer(server.fetched()), ITEMS[:3]) == written(
        open_scorer(server.resolved), ITEMS[:3]
    )


def test_the_cache_keeps_what_was_written(tmp_path, monkeypatch):
    monkeypatch.setenv("SENSELENS_CACHE", str(tmp_path))
    first, again = written(open_scorer(kept_model("gpt2"))), open_scorer(kept_model("gpt2"))
    assert written(again) == first and again.computed == 0
    assert written(again, [replace(ITEMS[0], writing=ITEMS[0].writing._replace(limit=1))]) != first[:1]


def test_a_last_word_shows_the_models_own():
    model, item = load(kept_model("gpt2")), question("It was a cold", "day", kind="greedy")
    table = scores_table(local_scorer(model), [item], asked="writing")
    text = plain_greedy(model, item.prompt, open_question("", stops=(), limit=5).writing)[0]
    assert json.loads(table["written"][0]) == text


def test_shots_make_room_to_write():
    scorer = open_scorer(kept_model("gpt2"))
    (item,) = with_shots([open_question("?" * 100, limit=200)], [question("!" * 150, "a")] * 2)
    assert scorer.encoder.encode(item).shots == 1
    assert scorer.encoder.encode(open_question("?" * 500, limit=200)).requests[0].writing.limit == 12
    with pytest.raises(NotApplicable, match="is a masked model"):
        written(open_scorer(kept_model("bert")))
