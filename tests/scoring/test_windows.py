"""Tokens that are made piece by piece and in batches, against one call of the tokenizer for each text."""

import random
from itertools import pairwise

import pytest
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from senselens.models.custom_tokenizer import CustomTokenizer
from senselens.scoring import windows
from senselens.scoring.lost_text import PlainTokenizer
from senselens.scoring.token_memory import TokenMemory
from senselens.scoring.windows import tokenised_documents
from tiny_models import make_tokenizer

WORDS = ["the", "hello", "in", "an", "of", "猫", "é", "12", "\n", "ring"]
START = 0


class Counting:
    """A tokenizer of transformers that notes how many characters each call is given."""

    def __init__(self, tokenizer):
        self.tokenizer, self.decode, self.calls = tokenizer, tokenizer.decode, []

    def __call__(self, texts, **options):
        self.calls.append(sum(map(len, texts)))
        return self.tokenizer(texts, **options)


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def run_tokenizer():
    """It joins up to 16 letters "a"."""
    runs = ["a" * 2**power for power in range(5)]
    vocabulary = {token: at for at, token in enumerate(["<s>", "b", *runs])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [(run, run) for run in runs[:-1]]))
    tokenizer.decoder = decoders.Fuse()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def predictions(requests):
    """Return each predicted token with all that the model reads before it."""
    return [x.tokens[: at + 1] for x in requests for at in range(x.start, len(x.tokens))]


def plain_predictions(tokens, window):
    tokens, expected = [START, *tokens], []
    for done in range(1, len(tokens), window):
        end = min(done + window, len(tokens))
        expected += [tokens[max(0, end - 1 - window) : at + 1] for at in range(done, end)]
    return expected


def requests_in_blocks(document, blocks, window):
    ends = pairwise(len(document.text) * block // blocks for block in range(blocks + 1))
    stretches = [stretch for start, end in ends for stretch in document.stretches(start, end, window)]
    assert not any(stretch.lost for stretch in stretches)
    return [request for stretch in stretches for request in stretch.requests]


@pytest.fixture
def small_pieces(monkeypatch):
    for name, value in ("PIECE", 101), ("MARGIN", 24), ("LONGEST_REPEAT", 4), ("BATCH", 300):
        monkeypatch.setattr(windows, name, value)


@pytest.mark.parametrize("window", [1, 7, 64, 400])
@pytest.mark.parametrize("blocks", [1, 13])
@pytest.mark.parametrize("is_custom", [False, True])
def test_windows_are_those_of_the_whole_text(small_pieces, window, blocks, is_custom):
    tokenizer = make_tokenizer("llama")
    texts = ["a", prose(300), prose(9), "猫é" * 150, prose(20, 1), "h" * 101, "h" * 202, prose(40, 2)]
    plain = PlainTokenizer(CustomTokenizer(tokenizer.backend_tokenizer) if is_custom else tokenizer)
    for text, document in zip(texts, tokenised_documents(texts, plain, START), strict=True):
        tokens = tokenizer(text, add_special_tokens=False).input_ids
        assert document.has_more_tokens_than(window) == (len(tokens) > window)
        assert predictions(requests_in_blocks(document, blocks, window)) == plain_predictions(tokens, window)


@pytest.mark.parametrize("run", ["a", "ab", "abbab", "0123456789" * 9 + "5", " \n"])
@pytest.mark.parametrize("offset", range(3))
def test_a_long_run_across_a_cut_gets_the_tokens_of_the_whole_text(run, offset):
    """The tokenizer splits a number into threes from its start, as Llama 3's does."""
    tokenizer = Tokenizer(models.BPE())
    threes = pre_tokenizers.Split(Regex(r"\p{N}{1,3}| ?\p{L}+|\s+"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [threes, pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator([run * 16, prose(100)], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    text = f"{prose(9000)[: windows.PIECE - 1000 + offset]} {(run * 2000)[:2000]} {prose(300)}"
    (document,) = tokenised_documents([text], PlainTokenizer(tokenizer), START)
    requests = requests_in_blocks(document, 1, 1000)
    assert [token for x in requests for token in x.tokens[x.start :]] == tokenizer(text).input_ids
    assert len(document.cuts) > 2


def test_a_text_without_a_clean_cut_is_not_searched_letter_by_letter():
    tokenizer, text = Counting(run_tokenizer()), "a" * 300_000
    (document,) = tokenised_documents([text], PlainTokenizer(tokenizer), START)
    requests = requests_in_blocks(document, 1, 1000)
    assert tokenizer.decode([token for x in requests for token in x.tokens[x.start :]]) == text
    assert sum(tokenizer.calls) < 10 * len(text)


def test_the_first_window_needs_only_the_start_of_a_long_document(small_pieces):
    tokenizer, text = Counting(make_tokenizer("gpt2")), prose(20_000)
    (document,) = tokenised_documents([text], PlainTokenizer(tokenizer), START)
    assert next(document.stretches(0, len(text), 16)).requests and sum(tokenizer.calls) < len(text) / 20


def test_short_documents_share_one_call_and_remembered_ones_need_none():
    tokenizer, texts = Counting(make_tokenizer("gpt2")), [prose(10, seed) for seed in range(200)]
    plain = PlainTokenizer(tokenizer, memory=TokenMemory())
    for _ in range(2):
        tokens = [document.tokens[1:].tolist() for document in tokenised_documents(texts, plain, START)]
        assert tokens == [tokenizer.tokenizer(text).input_ids for text in texts] and len(tokenizer.calls) == 1


def test_each_text_of_a_batch_gets_its_own_line_breaks():
    def letters(lines, **_):
        return {"input_ids": [list(line.encode()) for line in lines]}

    tokenizer = PlainTokenizer(letters, line_break=2)
    assert tokenizer.batch_ids(["a\nb", "", "\n", "c", "a\nb"]) == [[97, 2, 98], [], [2], [99], [97, 2, 98]]
