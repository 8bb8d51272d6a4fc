"""From text to tokens: the join of context and choice, special tokens, shots and the window."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.load import load
from senselens.scoring.encode import Encoder
from senselens.scoring.scorer import local_scorer
from tiny_models import kept_model, question, with_shots

WINDOW = 24
SHOTS = [question(f"q{row}", "no", f"yes{row}", gold=1, row=row) for row in range(6)]


@cache
def encoder(family):
    return Encoder(load(kept_model(family, max_position_embeddings=WINDOW)))


def texts(family, request):
    decode = encoder(family).tokenizer.decode
    return decode(request.tokens[: request.start]), decode(request.tokens[request.start :])


def first_choice(family, item):
    return texts(family, encoder(family).encode(item).requests[0])


def test_a_token_that_spans_the_join_leaves_the_choice_to_score():
    item = Item(0, "{sentence}", {"sentence": "hel_"}, ("lo", "p"), 0, "ending")
    assert len(encoder("gpt2").ids("hello")) == 1
    assert first_choice("gpt2", item) == ("hel", "lo")
    scores = local_scorer(encoder("gpt2").model).score([item])[0].scores
    assert np.isfinite(scores).all() and (scores < 0).all()


def test_trailing_space_moves_to_the_continuation():
    assert first_choice("gpt2", question("Say:\n", "it", "that")) == ("Say:", "\n it")


@pytest.mark.parametrize(
    ("family", "prompt", "context"),
    [
        ("gpt2", "So", "So"),
        ("gpt2", "", "<s>"),
        ("llama", "So", "<s>So"),
        ("llama", "", "<s>"),
        ("llama", "<s>So", "<s>So"),
    ],
)
def test_one_bos_where_the_tokenizer_wants_one(family, prompt, context):
    assert first_choice(family, question(prompt, "a", "b")) == (context, " a")


@pytest.mark.parametrize(
    ("family", "opening", "closing", "kept"),
    [
        ("gpt2", "", "", 24),
        ("llama", "<s>", "", 23),
        ("bert", "<s>", "</s>", 21),
        ("roberta", "<s>", "</s>", 19),
    ],
)
def test_a_long_context_loses_its_beginning_and_keeps_its_bos(family, opening, closing, kept):
    """Each digit is a token. RoBERTa's window is two shorter than its table of positions."""
    digits = "0123456789" * 4
    item = question(digits, "a", "b")
    assert first_choice(family, item) == (opening + digits[-kept:], " a" + closing)
    scorer = local_scorer(encoder(family).model)
    results = scorer.score([item, question(digits[-kept:], "a", "b")])
    assert [result.truncated for result in results] == [True, False]
    assert results[0].scores == pytest.approx(results[1].scores, abs=1e-5)


@given(st.integers(1, WINDOW - 5))
def test_whole_shots_go_and_are_counted(length):
    item = question("7" * length, "a", "a b c")
    encoded = encoder("llama").encode(*with_shots([item], SHOTS))
    # A shot is 7 tokens; BOS and the longer choice are 4 more, of which the last is never read.
    assert encoded.shots == (WINDOW + 1 - 4 - length) // 7
    shown = "".join(f"q{row} yes{row}\n\n" for row in range(6 - encoded.shots, 6))
    assert {texts("llama", request)[0] for request in encoded.requests} == {f"<s>{shown}{item.prompt}"}
    assert not encoded.truncated


def test_a_missing_special_token_is_named():
    loaded = load(kept_model("gpt2"))
    loaded.tokenizer.bos_token = loaded.tokenizer.eos_token = None
    assert Encoder(loaded).encode(question("So", "a", "b")).requests
    with pytest.raises(UserError, match="has no bos_token"):
        Encoder(loaded).encode(question("", "a", "b"))
