"""Weights load under a trainer's names, and a folder that would be scored wrongly is refused."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from saved_models import copy_of, edit, expected, network_in, scores
from senselens.errors import UserError
from senselens.models.load import load
from tiny_models import kept_model, make_tokenizer, resolve_folder, save_tiny, with_lora


@pytest.fixture
def base(tmp_path):
    return copy_of(tmp_path)


def rename(path, renamed):
    save_file({renamed(name): weight for name, weight in load_file(path).items()}, path, {"format": "pt"})


WRAPPED = {
    "compiled": lambda name: f"_orig_mod.{name}",
    "DDP": lambda name: f"module.{name}",
    "a trainer's own module": lambda name: f"model.{name}",
    "each layer": lambda name: (
        "module._orig_mod." + name.replace(".self_attn.", "._checkpoint_wrapped_module.self_attn.")
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_weights_and_adapters_under_a_wrappers_names(tmp_path, wrapper):
    base, adapted = copy_of(tmp_path), with_lora(network_in(kept_model("llama").folder))
    saved = expected(network_in(base))
    adapted.save_pretrained(tmp_path / "lora")
    rename(base / "model.safetensors", WRAPPED[wrapper])
    rename(tmp_path / "lora/adapter_model.safetensors", WRAPPED[wrapper])
    assert scores(base) == saved
    assert scores(tmp_path / "lora", base=base) == expected(adapted) != saved
    load(resolve_folder(base)).network.save_pretrained(tmp_path / "again")
    assert "lm_head.weight" in load_file(tmp_path / "again/model.safetensors")


def test_a_pickle_with_a_prefix_loads_and_a_file_of_two_networks_does_not(tmp_path):
    base = copy_of(tmp_path, "gpt2")
    saved, weights = expected(network_in(base), make_tokenizer("gpt2")), load_file(base / "model.safetensors")
    (base / "model.safetensors").unlink()
    torch.save({f"module.{name}": weight for name, weight in weights.items()}, base / "pytorch_model.bin")
    assert scores(base, allow_pickle=True) == saved
    both = {f"{role}.{name}": weight for name, weight in weights.items() for role in ("student", "teacher")}
    torch.save(both, base / "pytorch_model.bin")
    with pytest.raises(UserError, match="has no weights for"):
        scores(base, allow_pickle=True)


def hide_missing_weight_behind_an_adapter(folder):
    with_lora(network_in(folder)).save_pretrained(folder)
    weights = load_file(folder / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def drop_biases_from_the_config(folder):
    edit(save_tiny(folder, "llama", mlp_bias=True) / "config.json", mlp_bias=False)


def save_shards_beside_the_old_file(folder):
    old = (folder / "model.safetensors").read_bytes()
    network_in(folder).save_pretrained(folder, max_shard_size="60KB")
    (folder / "model.safetensors").write_bytes(old)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (hide_missing_weight_behind_an_adapter, r"no weights for lm_head\.weight"),
        (drop_biases_from_the_config, r"no place for: model\.layers\.0\.mlp\.down_proj\.bias"),
        (save_shards_beside_the_old_file, r"model\.safetensors, and the shards .*model-00001"),
        (lambda folder: edit(folder / "config.json", vocab_size=300), r"asks for \(300, 32\)\. Correct"),
        (lambda folder: edit(folder / "config.json", is_causal=False), "is not causal"),
        (lambda folder: edit(folder / "config.json", quantization_config={"quant_method": "new"}), "'new'"),
        (
            lambda folder: edit(
                folder / "config.json", quantization_config={"quant_method": "hqq", "quant_config": {}}
            ),
            "(?i)not installed.*hqq",
        ),
    ],
)
def test_a_folder_that_would_be_scored_wrongly_is_refused(base, damage, message):
    damage(base)
    with pytest.raises(UserError, match=message):
        scores(base)


def test_a_stored_output_layer_is_used_though_the_config_ties_it(base):
    saved = expected(network_in(base))
    edit(base / "config.json", tie_word_embeddings=True)
    assert scores(base) == saved
