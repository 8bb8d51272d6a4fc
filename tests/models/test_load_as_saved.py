"""A model's window and its language model are found, wherever its config has them."""

import pytest
import transformers

from saved_models import expected, scores
from senselens.errors import UserError
from senselens.files import read_json, write_json
from senselens.models.load import load
from tiny_families import save_family
from tiny_models import kept_model, resolve_folder, save_tiny


def test_a_window_under_another_name_is_not_replaced_by_the_default(tmp_path):
    path = save_tiny(tmp_path, "bloom") / "config.json"
    config = {key: value for key, value in read_json(path).items() if key != "max_position_embeddings"}
    write_json(path, config | {"seq_length": 300})
    assert load(resolve_folder(tmp_path)).window == 300


@pytest.mark.parametrize("family", ["mistral3", "llava", "qwen2_vl"])
def test_a_multimodal_model_is_scored_as_its_language_model(tmp_path, family):
    """LLaVA's weights are stored under `language_model.`, which looks like a trainer's wrapper."""
    network = transformers.AutoModelForImageTextToText.from_pretrained(save_family(tmp_path, family))
    assert scores(tmp_path) == expected(network)


def test_a_model_that_needs_an_image_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"its own forward pass fails on a short text .*pixel_values"):
        scores(save_family(tmp_path, "blip"))


def test_the_window_is_that_of_the_text_config():
    assert load(kept_model("gemma3", max_position_embeddings=4000)).window == 4000
