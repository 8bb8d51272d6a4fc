"""Loading a model from its folder: what is refused, and the weights and precision that it gets."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from senselens import load_model
from senselens.errors import UserError
from senselens.files import read_json, write_json
from senselens.models.catalogue import find_model
from senselens.models.fetch import fetch
from senselens.models.folders import folder_revision
from senselens.models.load import load
from senselens.models.resolved import ResolvedModel
from senselens.models.sizes import estimate_billions
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import local_scorer
from tiny_models import kept_model, question, resolve_folder, save_tiny


def scores(model):
    return local_scorer(model).score([question("The ice in the glass is", "cold", "on fire")])[0].scores


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(kept_model("gpt2").folder, tmp_path / "Mine")


def test_a_folders_revision_follows_its_weights_and_nothing_else(folder):
    before = resolve_folder(folder)
    (folder / "README.md").write_text("Notes")
    (folder / "model.safetensors").touch()
    assert (resolve_folder(folder), before.name) == (before, "mine")
    assert resolve_folder(save_tiny(folder, "gpt2", seed=1)).revision != before.revision


def test_pickled_weights_need_consent(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    spec = find_model(str(folder))
    with pytest.raises(UserError, match="allow_pickle: true"):
        fetch(spec)
    assert estimate_billions(spec) > 0
    assert np.array_equal(
        scores(load(fetch(replace(spec, allow_pickle=True)))), scores(load(kept_model("gpt2")))
    )


def without_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({name: w for name, w in weights.items() if "ln_f" not in name}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (without_a_weight, "no weights for transformer.ln_f"),
        (lambda folder: (folder / "model.safetensors").write_text("cut short"), "Could not load"),
        (lambda folder: transformers.BartConfig().save_pretrained(folder), "encoder-decoder"),
        (
            lambda folder: (folder / "config.json").write_text('{"model_type": "gpt2", "n_layer": "2"}'),
            "n_layer",
        ),
        (shutil.rmtree, "is gone"),
    ],
)
def test_a_damaged_folder_is_refused(folder, damage, message):
    resolved = resolve_folder(folder)
    damage(folder)
    with pytest.raises(UserError, match=message):
        load(replace(resolved, revision=folder_revision(folder)))


def test_weights_that_are_overwritten_during_a_job_change_no_score(folder, tmp_path):
    resolved, items = resolve_folder(folder), [question("Is it cold?", "yes", "no")]
    scorer = open_scorer(resolved)
    (before,) = scorer.score(items)
    other = save_tiny(tmp_path / "other", scorer.engine.model.config.model_type, seed=5)
    with (folder / "model.safetensors").open("r+b") as weights:  # as `cp` does it, into the same file
        weights.write((other / "model.safetensors").read_bytes())
    assert list(scorer.score(items)[0].scores) == list(before.scores)
    with pytest.raises(UserError, match="was changed or deleted during the run"):
        load(resolved)


def test_a_classifier_is_not_scored_as_a_language_model(folder):
    config = read_json(folder / "config.json") | {"architectures": ["GPTNeoForSequenceClassification"]}
    write_json(folder / "config.json", config)
    with pytest.raises(UserError, match="classifier would be ignored"):
        load(resolve_folder(folder))


def test_a_tokenizer_larger_than_its_model_is_refused(tmp_path):
    model = load(resolve_folder(save_tiny(tmp_path, "gpt2", vocab_size=260)))
    with pytest.raises(UserError, match=r"Row 0: .*260 tokens"):
        scores(model)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the message is the one for a CPU")
def test_a_model_too_large_is_refused_before_its_weights_are_read(folder, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=16e9))
    transformers.LlamaConfig().save_pretrained(folder)  # 6.7 billion parameters
    with pytest.raises(UserError, match=r"needs 27 GB .* has 16 GB.* or a served model"):
        load(resolve_folder(folder))


def test_half_precision_weights_are_computed_in_float32(folder):
    transformers.AutoModelForCausalLM.from_pretrained(folder).half().save_pretrained(folder)
    assert {weight.dtype for weight in load(resolve_folder(folder)).network.parameters()} == {torch.float32}


def test_a_served_model_has_no_weights():
    with pytest.raises(UserError, match="needs its weights"):
        load(ResolvedModel("far", "server", "far", url="http://127.0.0.1/v1"))


def test_random_weights_follow_their_seed():
    resolved = fetch(find_model("tiny-neo"))
    first, again, other = (scores(load(resolved, random_seed=seed)) for seed in (None, 0, 1))
    assert np.array_equal(first, again) and not np.allclose(first, other)
    assert not np.allclose(scores(load(kept_model("gpt2"), random_seed=0)), scores(load(kept_model("gpt2"))))


def test_a_folders_size_is_counted_from_its_files_whatever_their_precision(folder):
    assert estimate_billions(find_model(str(folder))) * 1e9 == pytest.approx(
        load(kept_model("gpt2")).network.num_parameters()
    )


@pytest.mark.parametrize(
    ("stored", "has_gpu", "expected"),
    [("bfloat16", True, "bfloat16"), ("bfloat16", False, "float32"), ("float16", True, "float32")],
)
def test_auto_is_bfloat16_only_on_a_gpu_and_if_the_checkpoint_stores_it(
    tmp_path, monkeypatch, stored, has_gpu, expected
):
    config = save_tiny(tmp_path, "llama") / "config.json"
    config.write_text(config.read_text().replace("float32", stored))
    monkeypatch.setattr("senselens.models.precision.has_bfloat16_gpu", lambda: has_gpu)
    model = load_model(tmp_path).scorer.engine.model
    assert (
        model.provenance["dtype"]
        == expected
        == str(model.network.lm_head.weight.dtype).removeprefix("torch.")
    )
