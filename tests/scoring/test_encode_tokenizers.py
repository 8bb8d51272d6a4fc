"""Spaces and line breaks, with tokenizers and templates that treat them in their own way."""

import pytest
import transformers
from tokenizers import Tokenizer, models, normalizers, trainers

import senselens
from saved_models import TASK, copy_of, expected, network_in, scores
from senselens.interpret.spans import mark
from senselens.models.load import load
from senselens.scoring.encode import Encoder
from tiny_models import kept_model, question, resolve_folder, save_tiny


@pytest.fixture
def base(tmp_path):
    return copy_of(tmp_path)


def test_a_tokenizer_that_adds_a_space_gives_no_lone_space_token(tmp_path):
    pieces = Tokenizer(models.BPE())
    pieces.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    pieces.train_from_iterator(
        ["a", "stone"], trainers.BpeTrainer(special_tokens=["<s>"], show_progress=False)
    )
    loaded = load(kept_model("gpt2"))
    loaded.tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, bos_token="<s>")
    tokens = Encoder(loaded).encode(question("", "a stone", "a")).requests[0].tokens
    assert loaded.tokenizer.convert_ids_to_tokens(tokens) == ["<s>", "▁a", "▁stone"]


def test_a_fairseq_model_reads_line_breaks_as_end_tokens(tmp_path):
    encoder = Encoder(load(resolve_folder(save_tiny(tmp_path, "xglm", newlinemode="s"))))
    marked = mark(encoder, TASK.items[0])
    assert encoder.tokenizer.decode(marked.tokens) == "<s>" + TASK.items[0].prompt.replace("\n", "</s>")
    assert (
        encoder.tokenizer.decode(marked.tokens[slice(*marked.spans[0][1:])]).strip()
        == TASK.items[0].fields["question"]
    )


def test_a_users_template_may_end_in_a_line_break(base, tmp_path):
    (tmp_path / "q.csv").write_text("question,A,B,answer\nIs ice cold?,yes,no,A\n")
    task = senselens.load_task(tmp_path / "q.csv", template="{question}\nassistant\n")
    pairs = [("Is ice cold?\nassistant", f"\n{option}") for option in ("yes", "no")]
    assert scores(base, task) == expected(network_in(base), pairs=pairs)
