"""The step make_pairs, and its two tools, on tiny random models."""

import pytest
import torch
import transformers as hf

from senselens.errors import UserError
from senselens.files import read_provenance, write_json
from senselens.items import Item, Statement, write_items
from senselens.stages.robustness.pairs.context import GAP
from senselens.stages.robustness.pairs.make import make_pairs
from senselens.stages.robustness.pairs.tools import EntailmentModel, MaskedModel
from senselens.tasks.pairs import read_pairs

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [*SPECIAL, "the", "a", "cat", "dog", "sat", "ran", "is", "not", "big", ".", "##s"]
SHAPE = {"vocab_size": len(WORDS), "hidden_size": 16, "intermediate_size": 16, "initializer_range": 0.5}
SHAPE |= {"num_hidden_layers": 1, "num_attention_heads": 2}
LABELS = {0: "contradiction", 1: "entailment", 2: "neutral"}


def save(model, folder):
    tokenizer = hf.BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)})
    model.eval().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_json(folder / "model.json", {"folder": str(folder), "source": folder.name, "revision": "abc"})
    return model, tokenizer


def judge(labels=LABELS, buckets=4):
    torch.manual_seed(0)
    relative = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"]}
    config = hf.DebertaV2Config(**SHAPE, **relative, position_buckets=buckets, id2label=labels)
    return hf.DebertaV2ForSequenceClassification(config)


def proposer():
    torch.manual_seed(0)
    return hf.BertForMaskedLM(hf.BertConfig(**SHAPE))


@pytest.mark.parametrize("buckets", [4, 12, 256], ids=["all positions", "some texts use all", "a few"])
@torch.no_grad()
def test_batched_verdicts_are_those_of_a_plain_forward_pass(tmp_path, buckets):
    model, tokenizer = save(judge(buckets=buckets), tmp_path)
    claims = [("the cat sat", "a dog"), ("the big dog is not a cat .", "the dog ran"), ("cat", "dog")]
    tool = EntailmentModel(tmp_path)
    for claim, verdict in zip(claims, tool.relate(claims), strict=True):
        plain = model(**tokenizer(*claim, return_tensors="pt")).logits[0].softmax(-1)
        assert verdict == pytest.approx(plain[[1, 0]].tolist(), abs=1e-5)
        assert tool.relate([claim])[0] == pytest.approx(verdict, abs=1e-5)


@torch.no_grad()
def test_fillings_and_neighbours_are_those_of_the_plain_model(tmp_path):
    model, tokenizer = save(proposer(), tmp_path)
    texts = [f"the {GAP} sat", f"a big dog is not a {GAP} ."]
    tool = MaskedModel(tmp_path)
    for text, place, fit in zip(texts, (2, 7), tool.fill(texts), strict=True):
        plain = (
            model(**tokenizer(text.replace(GAP, "[MASK]"), return_tensors="pt")).logits[0, place].softmax(-1)
        )
        expected = {
            word: float(p) for word, p in zip(WORDS, plain, strict=True) if word.isalpha() and p >= 1e-5
        }
        assert fit == pytest.approx(expected, abs=1e-5)
    vectors = model.get_input_embeddings().weight[5:14]
    vectors = vectors - vectors.mean(0)
    near, unknown = tool.neighbours(["cat", "zebra"])
    assert near["dog"] == pytest.approx(
        float(torch.cosine_similarity(vectors[2], vectors[3], dim=0)), abs=1e-5
    )
    assert "cat" not in near and unknown == {}


def test_a_model_of_the_wrong_kind_is_refused(tmp_path):
    save(judge({0: "negative", 1: "positive"}), tmp_path / "sentiment")
    save(proposer(), tmp_path / "masked")
    with pytest.raises(UserError, match="labels entailment and contradiction"):
        EntailmentModel(tmp_path / "sentiment")
    with pytest.raises(UserError, match="has no weights for"):
        EntailmentModel(tmp_path / "masked")


@pytest.fixture
def families(tmp_path):
    contradicts = judge()
    contradicts.classifier.bias.data = torch.tensor([100.0, 0, 0])
    save(contradicts, tmp_path / "judge")
    save(proposer(), tmp_path / "proposer")
    return {role: tmp_path / role / "model.json" for role in ("judge", "proposer")}


def questions(path, texts, statements=()):
    write_items(
        path,
        [
            Item(row, "{question}", {"question": text}, ("x", "y"), 0, statements=statements)
            for row, text in enumerate(texts)
        ],
    )
    return path


def test_the_step_writes_pairs_and_counts_its_skips(tmp_path, families):
    items = questions(tmp_path / "items.jsonl", ["The cat is big.", "Cats?", "The dog is not big."])
    out = tmp_path / "subtraction.jsonl"
    make_pairs(out, items, "subtraction", 5, 0, **families)
    assert [pair.changed.prompt for pair in read_pairs(out)] == ["The cat is not big.", "The dog is big."]
    expected = {"items": 3, "tried": 3, "pairs": 2, "skipped": {"no sentence to edit": 1}, "unsuited": None}
    expected["tools"] = {"judge": "judge@abc", "proposer": "proposer@abc"}
    assert {key: read_provenance(out)[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("statements", "reason"),
    [((), "a twin sentence"), ((Statement("Cats are big."),), "reason from statements")],
)
def test_an_unsuited_task_gets_no_pairs_and_a_reason(tmp_path, statements, reason):
    out = tmp_path / "twins.jsonl"
    make_pairs(out, questions(tmp_path / "items.jsonl", ["The cat is big."], statements), "twins", 5, 0)
    assert read_pairs(out) == [] and reason in read_provenance(out)["unsuited"]
