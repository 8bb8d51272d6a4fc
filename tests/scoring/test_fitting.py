"""An item that exceeds the window is cut, counted and marked, and the other items keep their scores."""

import json
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import senselens
from senselens.engines.engine import Request
from senselens.engines.server import is_greedy
from senselens.errors import WARNINGS, UserError
from senselens.models.served import Echo
from senselens.scoring.fitting import Window
from senselens.scoring.opening import open_scorer
from senselens.scoring.scores_file import scores_table
from tiny_models import forward_pass_scores, kept_model, open_question, question

WINDOW = 40
DIGITS = "0123456789" * 9  # each is one token


def scorer_of(family):
    return open_scorer(kept_model(family, max_position_embeddings=WINDOW))


@given(st.integers(1, 60), st.integers(1, 90), st.integers(8, 30), st.booleans(), st.booleans())
def test_the_parts_fit_and_score_each_token_once_after_its_own_text(context, choice, longest, opens, closes):
    opening, closing = [-1] * opens, [-2] * closes
    text = list(range(context + choice))
    parts = Window(longest, opens, closes).cut(Request([*opening, *text, *closing], opens + context))
    scored = [token for part in parts for token in part.tokens[part.start : len(part.tokens) - closes]]
    assert scored == text[context:]
    for part in parts:
        first, *_, last = [token for token in part.tokens if token >= 0]
        assert part.tokens == [*opening, *range(first, last + 1), *closing]
        assert len(part.tokens) <= longest and part.start > opens


def test_a_long_choice_is_scored_in_parts_as_plain_forward_passes_score_them():
    scorer = scorer_of("gpt2")
    (result,) = scorer.score([question("12345", DIGITS[:50], "a", space="")])
    text, model = "12345" + DIGITS[:50], scorer.engine.model
    parts = [(text[:5], text[5:41]), (text[21:41], text[41:])]
    assert result.truncated and result.scores[0] == pytest.approx(
        sum(forward_pass_scores(model.network, model.tokenizer, parts)), abs=1e-3
    )


@pytest.mark.parametrize(("family", "suite"), [("llama", ""), ("llama", "core"), ("bert", ""), ("mpt", "")])
def test_one_long_choice_leaves_the_other_items_as_they_were(family, suite):
    items = [question(f"Is {row} so?", "yes", "no", row=row, suite=suite) for row in range(3)]
    scorer, long_item = scorer_of(family), replace(items[1], options=("yes", DIGITS))
    before, after = scores_table(scorer, items), scores_table(scorer, [items[0], long_item, items[2]])
    assert list(after["truncated"]) == [0, 0, 1, 1, 0, 0]
    assert list(after["score"].drop(3)) == pytest.approx(list(before["score"].drop(3)), abs=1e-3)
    assert after["score"][3] < -len(DIGITS)  # every token has counted


@pytest.mark.parametrize(("prompt", "answer", "kept"), [(DIGITS, "a", 28), ("12345", DIGITS, 5)])
def test_a_long_prompt_loses_its_beginning_and_a_long_right_answer_changes_no_text(prompt, answer, kept):
    scorer = scorer_of("gpt2")
    network, tokenizer = scorer.engine.model.network, scorer.engine.model.tokenizer
    table = scores_table(
        scorer, [open_question(prompt, answer, stops=()), open_question("So?", row=1, stops=())]
    )
    tokens = torch.tensor([tokenizer(prompt[-kept:]).input_ids])
    generated = network.generate(tokens, max_new_tokens=12, do_sample=False)[0, kept:]
    assert json.loads(table["written"][0]) == tokenizer.decode(generated, skip_special_tokens=True)
    assert list(table["truncated"]) == [1, 0]


def test_the_figure_is_marked():
    model = senselens.load_model(kept_model("gpt2", max_position_embeddings=WINDOW).folder)
    rows = [{"question": "So?", "choices": ["a", other], "answer": "A"} for other in ("b", "c", DIGITS)]
    assert list(senselens.summarise(senselens.score(model, senselens.load_task(rows)))["n"].unique()) == [3]
    assert WARNINGS[-1].endswith("1 of 3 items were cut to fit the model's window.")


def test_a_text_that_a_server_finds_too_long_is_cut_too(server):
    words = " ".join(DIGITS)
    items = [
        question("So?", "yes", "no"),
        question(words, "yes", "no", row=1),
        question("So?", words, "no", row=2),
    ]
    scorer = open_scorer(server.fetched())
    whole, server.window = scores_table(scorer, items), WINDOW + 20
    cut = scores_table(scorer, items)
    assert list(cut["truncated"]) == [0, 0, 1, 1, 1, 1] and list(cut["score"][:2]) == list(whole["score"][:2])
    assert cut["score"][4] == pytest.approx(whole["score"][4], rel=0.1)
    written = scores_table(scorer, [open_question(words), open_question("So?", words, row=1)])
    assert list(written["truncated"]) == [1, 1]
    with pytest.raises(UserError, match=r"Row 0: .*maximum context length"):
        scores_table(scorer, [open_question(words, limit=100)])


@pytest.mark.parametrize(
    ("likeliest", "expected"), [({"a": -1.0}, True), ({"a": -1.0, "b": -1.0}, False), ({"b": -0.5}, False)]
)
def test_a_servers_tie_is_greedy_only_for_the_token_that_it_chose(likeliest, expected):
    assert is_greedy(Echo(["a"], [-1.0], [likeliest])) is expected
