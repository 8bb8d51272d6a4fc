"""A fine-tuned model is never scored on its training items."""

import shutil
from dataclasses import replace

import pytest

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.trained_on import record_training, refuse_trained
from tiny_models import kept_model, resolve_folder


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(kept_model("gpt2").folder, tmp_path / "Mine")


def test_a_checkpoint_knows_its_training_items_under_another_template(folder):
    item = Item(0, "Question: {question}\nAnswer:", {"question": "Why?"}, ("this", "that"), 0)
    record_training(folder, resolve_folder(folder), [item])
    refuse_trained(resolve_folder(folder), [replace(item, fields={"question": "How?"})])
    with pytest.raises(UserError, match="was trained on 1 of"):
        refuse_trained(resolve_folder(folder), [replace(item, template="Q: {question}\nA:")])
