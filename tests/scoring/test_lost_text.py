"""Bits per byte are given only where a model's tokens give the text back."""

import math
import string
import unicodedata

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

import senselens
from senselens.errors import WARNINGS, NotApplicable
from senselens.files import write_jsonl
from senselens.scoring import windows
from senselens.scoring.lost_text import PlainTokenizer
from tiny_models import kept_model, make_tokenizer

ENGLISH = [f"The tide came in at {hour} and went out again." for hour in range(19)]
JAPANESE = "The tide: 潮が満ちて、また引いた。"


def ascii_tokenizer(unknown=None, normalizer=None):
    """It adds a space at the start of a text, as SentencePiece does, and knows no other script."""
    vocabulary = ["<s>", "<unk>", "</s>", "▁", "é", *string.printable]
    tokenizer = Tokenizer(models.BPE({x: at for at, x in enumerate(vocabulary)}, [], unk_token=unknown))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.normalizer = normalizer
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def model_with(tokenizer):
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("gpt2").folder)
    return senselens.load_model(network, tokenizer=tokenizer)


def figures(model, task, **options):
    return senselens.summarise(senselens.score(model, task, **options)).set_index("metric")


@pytest.fixture
def text_task(tmp_path):
    def load(texts, **settings):
        write_jsonl(tmp_path / "val.jsonl", ({"text": text} for text in texts))
        return senselens.load_task(text=tmp_path / "val.jsonl", **settings)

    return load


@pytest.mark.parametrize(
    ("tokenizer", "text", "example"),
    [
        (ascii_tokenizer(), JAPANESE, 'comes back as "tide:"'),
        (ascii_tokenizer("<unk>"), JAPANESE, '"潮が満ちて、また引いた。" comes back as "<unk><unk>'),
        (ascii_tokenizer(None, normalizers.Lowercase()), "A tide", '"A tide" comes back as "a tide"'),
        (ascii_tokenizer(None, normalizers.Replace("\n", " ")), "a\nb", r'"a\nb" comes back as "a b"'),
    ],
)
def test_text_that_the_tokenizer_loses_gets_no_figure(text_task, tokenizer, text, example):
    with pytest.raises(NotApplicable, match="loses text in 1 of 1 items") as refusal:
        figures(model_with(tokenizer), text_task([text]))
    assert example in str(refusal.value)


def test_normalisation_and_a_leading_space_are_harmless(text_task):
    text = unicodedata.normalize("NFD", " A café, ﬁne.")
    assert figures(model_with(ascii_tokenizer(None, normalizers.NFKC())), text_task([text]))["n"].min() == 1


def test_a_few_documents_that_lose_text_are_left_out_and_counted(text_task):
    model = model_with(ascii_tokenizer())
    without = figures(model, text_task(ENGLISH))
    with_lost = figures(model, text_task([*ENGLISH, JAPANESE]))
    assert with_lost.to_numpy() == pytest.approx(without.to_numpy(), rel=1e-5)
    assert "loses text in 1 of 20 items, so bits per byte leave those out (in row 19," in WARNINGS[-1]


def test_one_lost_character_leaves_out_only_its_block_of_a_long_document(text_task):
    task = text_task([" ".join(ENGLISH * 4) + " 潮 " + " ".join(ENGLISH * 4)])
    assert figures(model_with(ascii_tokenizer()), task)["n"].max() == len(task.items) - 1 > 10


def test_a_loss_late_in_a_document_leaves_it_no_score(text_task, monkeypatch):
    monkeypatch.setattr(windows, "PIECE", 60)
    texts = [" ".join(ENGLISH[:5]) + JAPANESE, *ENGLISH * 4]
    scores = senselens.score(model_with(ascii_tokenizer()), text_task(texts, window=16))
    assert scores.loc[0, ["score", "tokens", "scored_bytes"]].tolist() == [0, 0, 0]
    assert scores["tokens"][1:].all()


@pytest.mark.parametrize("has_choices", [True, False])
def test_right_answers_that_lose_text_keep_their_accuracy_and_have_no_bits_per_byte(has_choices):
    def task(answers):
        cells = [{"choices": ["no", x], "answer": "B"} if has_choices else {"answer": x} for x in answers]
        rows = [{"question": f"Is {row} so?", **answer_cells} for row, answer_cells in enumerate(cells)]
        return senselens.load_task(rows, format="cloze" if has_choices else "open")

    model, options = model_with(ascii_tokenizer()), {"generate": False}
    without = figures(model, task(ENGLISH), **options).loc["bits_per_byte"]
    with_lost = figures(model, task([*ENGLISH, JAPANESE]), **options).loc["bits_per_byte"]
    assert list(with_lost) == pytest.approx(list(without), rel=1e-5)
    lost = figures(model, task([JAPANESE]))
    assert "bits_per_byte" not in lost.index and lost["n"].iloc[0] == 1
    assert "so there are no bits per byte" in " ".join(WARNINGS[-2:])


@pytest.mark.parametrize("text", ["It was <s>ten</s> nine.", "Write <pad> or <mask>."])
def test_a_special_token_inside_a_document_is_text(text_task, text):
    tokenizer = make_tokenizer("llama")
    model = model_with(tokenizer)
    # Cut inside each tag, the pieces are plain text for the tokenizer.
    pieces = text.replace("<", "<|").split("|")
    tokens = torch.tensor([0, *(x for piece in pieces for x in tokenizer(piece).input_ids[1:])])
    with torch.no_grad():
        logits = model.scorer.engine.model.network(tokens[None, :-1]).logits[0]
    bits = torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="sum") / math.log(2) / len(text)
    assert figures(model, text_task([text]))["value"]["bits_per_byte"] == pytest.approx(float(bits), 1e-5)


def test_a_model_that_reads_an_end_token_for_a_line_break_loses_nothing():
    tokenizer = PlainTokenizer(make_tokenizer("gpt2"), line_break=2)
    assert tokenizer.ids("a\n\nb\n").count(2) == 3 and not tokenizer.lost_in("a\n\nb\n")
