"""Saves a tiny Llama in many forms, and compares its scores on three questions with plain forward passes."""

import shutil

import pytest
import transformers

import senselens
from senselens.files import read_json, write_json, write_provenance
from senselens.items import write_items
from senselens.models.resolved import write_resolved
from senselens.stages.finetune.checkpoint import resolve_checkpoint
from senselens.stages.finetune.train import train
from senselens.study.recipes import Recipe, recipe_settings
from tiny_models import forward_pass_scores, kept_model, make_tokenizer, pairs_of, question

TASK = senselens.load_task("starter-choice", limit=3)
TOKENIZER = make_tokenizer("llama")


def copy_of(folder, family="llama", **config):
    return shutil.copytree(kept_model(family, **config).folder, folder / "base")


def network_in(folder, **config):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **config)


def scores(model, task=TASK, **settings):
    return list(senselens.score(senselens.load_model(model, **settings), task)["score"])


def expected(network, tokenizer=TOKENIZER, pairs=None):
    return pytest.approx(forward_pass_scores(network, tokenizer, pairs or pairs_of(TASK.items)), abs=3e-4)


def edit(path, **changes):
    write_json(path, read_json(path) | changes)


def fine_tuned(folder, resolved):
    """Return a checkpoint after steps too small to change its scores."""
    write_resolved(folder / "m.json", resolved)
    write_items(folder / "t.jsonl", [question(f"{n} is", "odd", "even", row=n) for n in range(3)])
    write_provenance(folder / "t.jsonl", left_out={})
    recipe = Recipe(
        **recipe_settings("few-items", {}) | {"epochs": 1, "batch_size": 2, "learning_rate": 1e-12}
    )
    train(folder / "tuned", folder / "m.json", folder / "t.jsonl", recipe, seed=0)
    return resolve_checkpoint(folder / "tuned").folder
