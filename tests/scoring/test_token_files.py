"""Texts are tokenised many at a time, and models with one tokenizer share their tokens."""

import pytest

import senselens
from senselens.models.load import load
from senselens.scoring.encode import Encoder
from senselens.scoring.scorer import local_scorer
from senselens.scoring.scores_file import options_alone
from tiny_models import kept_model, open_question, question, resolve_folder, save_tiny, with_shots

ITEMS = [question(f"Is {n} hel", "lo", "so é", row=n) for n in range(20)]


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """The number of texts in each call of a tokenizer, with a cache in `tmp_path`."""
    sizes, tokenise = [], Encoder.new_ids
    monkeypatch.setenv("SENSELENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        Encoder, "new_ids", lambda self, texts: sizes.append(len(texts)) or tokenise(self, texts)
    )
    return sizes


def scores_of(resolved, cached=True):
    return [result.scores.tolist() for result in local_scorer(load(resolved), cached=cached).score(ITEMS)]


@pytest.mark.parametrize("family", ["llama", "gpt2", "bert"])
def test_tokenising_ahead_changes_no_request(family):
    encoder = Encoder(load(kept_model(family)))
    items = [
        *senselens.load_task("starter-blank", limit=3).items,
        *with_shots(ITEMS[:2], [question("x" * 300, "y")] * 2),  # which loses a shot
        question("hel", "lo", "p", space=""),
        question("Which?", "a b", "a c", suite="core"),
        options_alone(ITEMS[0]),
        *([] if family == "bert" else [open_question("Cold?")]),
    ]
    for only in (None, 0):
        one_by_one = [encoder.encode(item, only) for item in items]
        with encoder.tokenising_ahead((item, only) for item in items):
            assert [encoder.encode(item, only) for item in items] == one_by_one


def test_a_second_model_with_the_same_tokenizer_tokenises_nothing(calls, tmp_path):
    first, second = (resolve_folder(save_tiny(tmp_path / str(seed), "gpt2", seed)) for seed in (0, 1))
    scores_of(first)
    assert calls == [3 * len(ITEMS)]
    shared = scores_of(second)
    assert len(calls) == 1
    assert shared == scores_of(second, cached=False)


def test_another_tokenizer_or_a_damaged_file_is_not_used(calls, tmp_path):
    scores_of(resolve_folder(save_tiny(tmp_path / "first", "gpt2")))
    tokenizer = save_tiny(tmp_path / "other", "gpt2") / "tokenizer.json"
    tokenizer.write_text(
        tokenizer.read_text().replace('"normalizer": null', '"normalizer": {"type": "Lowercase"}')
    )
    other = resolve_folder(tokenizer.parent)
    assert scores_of(other) == scores_of(other, cached=False)
    files = list(tmp_path.glob("cache/tokens-*/*"))
    assert len(files) == 2
    for path in files:
        content = bytearray(path.read_bytes())
        content[120] ^= 1
        path.write_bytes(content)
    calls.clear()
    assert scores_of(other) == scores_of(other, cached=False)
    assert len(calls) == 2
