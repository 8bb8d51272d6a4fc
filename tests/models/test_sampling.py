"""A tokenizer that was saved with dropout or sampling gives its plain tokens."""

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

from saved_models import copy_of, expected, network_in, scores
from senselens.errors import UserError
from senselens.models.sampling import is_random, without_sampling
from tiny_models import make_tokenizer


def test_a_tokenizer_that_was_saved_with_dropout_gives_its_plain_tokens(tmp_path):
    base, tokenizer = copy_of(tmp_path), make_tokenizer("llama")
    tokenizer.backend_tokenizer.model.dropout = 0.9
    tokenizer.save_pretrained(base)
    assert scores(base) == expected(network_in(base))
    assert scores(network_in(base), tokenizer=tokenizer) == expected(network_in(base))
    assert is_random(tokenizer)  # the trainer keeps its dropout


@pytest.mark.skipif(not hasattr(models.Unigram, "alpha"), reason="this version of tokenizers cannot sample")
def test_unigram_sampling_is_switched_off():
    pieces = models.Unigram([("?", -9.0), ("t", -2.0), ("h", -2.0), ("th", -3.9)], unk_id=0)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(pieces))
    tokenizer.backend_tokenizer.model.alpha = 0.1
    assert is_random(tokenizer) and without_sampling(tokenizer, "m").tokenize("th" * 20) == ["th"] * 20


def test_other_sampling_is_refused(monkeypatch):
    tokenizer = make_tokenizer("gpt2")
    monkeypatch.setattr(type(tokenizer), "tokenize", lambda *_, **__: torch.rand(4).tolist())
    with pytest.raises(UserError, match="other tokens each time"):
        without_sampling(tokenizer, "m")
