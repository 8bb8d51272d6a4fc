"""The file of attention maps, against transformers' own eager attention."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pytest
import torch
import transformers

from reasoning_items import reasoning
from senselens.errors import UserError
from senselens.files import read_provenance, write_json
from senselens.items import Item, write_items
from senselens.models.load import load
from senselens.scoring.encode import Encoder
from senselens.stages.attention.tensors import save_attention, token_texts
from tiny_models import kept_model

PLAIN = Item(7, "Q: {question}\nA:", {"question": "Is the hen in it?"}, ("no", "of course"), 1)


ITEMS = [reasoning(0, 5, 300, 41), reasoning(3, 7000, 2, 9), reasoning(4, 1, 22222, 33)]


def eager_attention(folder, tokens):
    """Return [layer, head, query, key] from transformers alone."""
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    return torch.cat(network(torch.tensor([tokens]), output_attentions=True).attentions).detach().numpy()


def test_each_byte_of_a_character_shows_the_character():
    encoder = Encoder(load(kept_model("gpt2")))
    assert token_texts(encoder, encoder.ids("<é😀 the")) == ["<", *"éé😀😀😀😀", " the"]


@pytest.fixture
def save(tmp_path):
    def run(items=ITEMS, rows=None, texts=(), megabytes=10):
        write_json(tmp_path / "model.json", asdict(kept_model("gpt_neo")))
        write_items(tmp_path / "items.jsonl", items)
        files = (tmp_path / name for name in ("out.npz", "model.json", "items.jsonl"))
        save_attention(*files, rows, list(texts), 2, megabytes, 0)
        with np.load(tmp_path / "out.npz", allow_pickle=False) as archive:
            return dict(archive)

    return run


def test_the_file_holds_maps_tokens_spans_and_pooled_features(save):
    arrays = save(rows=[4, 0], texts=["<b>hello"])
    assert arrays["labels"].tolist() == ["row 4", "row 0", "text 0"]
    texts = [ITEMS[2].prompt + " yes", ITEMS[0].prompt + " yes", "<b>hello"]
    eager = partial(eager_attention, kept_model("gpt_neo").folder)
    for index, text in enumerate(texts):
        assert "".join(arrays[f"tokens_{index}"]).replace("éé", "é") == text
        np.testing.assert_allclose(
            arrays[f"map_{index}"], eager(arrays[f"token_ids_{index}"].tolist()), atol=1e-5
        )
    assert arrays["span_names_0"][-1] == "choice"
    assert "".join(arrays["tokens_0"][slice(*arrays["spans_0"][-1])]) == " yes"
    assert arrays["features"].shape == (2, 3, 2)


def test_items_without_a_context_are_counted_and_not_pooled(save, tmp_path):
    bare = replace(PLAIN, row=0, template="", fields={})
    assert save([bare, PLAIN])["rows"].tolist() == [7]
    assert read_provenance(tmp_path / "out.npz")["counts"]["no_context"] == 1
    arrays = save([bare])
    assert arrays["labels"].tolist() == ["row 0"] and "by_position" not in arrays


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"rows": [], "texts": ["+" * 500], "megabytes": 7.9}, r"would take 8\.0 MB.*max_megabytes is 7\.9"),
        ({"rows": [1]}, "names row 1"),
        ({"texts": ["a", "+" * 513]}, "entry 1, has 513 tokens"),
        ({"texts": [""]}, "entry 0, has 0 tokens"),
        ({"items": []}, "has no items"),
    ],
)
def test_bad_requests_are_refused(save, tmp_path, request_, message):
    with pytest.raises(UserError, match=message):
        save(**request_)
    assert not (tmp_path / "out.npz").exists()
