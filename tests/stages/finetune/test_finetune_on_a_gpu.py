"""Fine-tuning's memory and precision, on a simulated GPU."""

from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import load_file

from every_stage import write_inputs
from senselens.errors import UserError
from senselens.files import read_json, sha256, write_json
from senselens.models.resolved import write_resolved
from senselens.stages.finetune import train as training
from senselens.stages.finetune.checkpoint import is_trained, resolve_checkpoint
from senselens.stages.finetune.kept_steps import score_steps
from senselens.stages.finetune.train import train
from senselens.stages.finetune.trainer import uses_mixed_precision
from senselens.study.recipes import Recipe, recipe_settings
from simulated_gpu import simulated, weight_bytes
from tiny_models import kept_model, make_tokenizer, resolve_folder, with_lora

WIDE = {"hidden_size": 256, "intermediate_size": 1024}  # 7 MB, as nvidia-smi counts whole megabytes
LAYER = "model.layers.0.self_attn.q_proj"


def recipe(name, **changes):
    return Recipe(**recipe_settings(name, {}) | {"epochs": 1, "batch_size": 2, "max_items": 2} | changes)


def tune(folder, base, recipe):
    model = write_inputs(folder, base, count=2)
    train(folder / "out", model, folder / "training.jsonl", recipe, seed=0)
    return folder / "out"


def test_a_gpu_that_training_has_filled_can_save_and_score_its_steps(tmp_path):
    base = kept_model("llama", **WIDE)
    with simulated(memory=int(3.5 * weight_bytes(base))) as gpu:
        out = tune(tmp_path, base, recipe("quick", keep_every=1))
    assert gpu.peak[0] > gpu.memory - weight_bytes(base)
    write_resolved(tmp_path / "tuned.json", resolve_checkpoint(out))
    with simulated(memory=int(1.7 * weight_bytes(base))) as gpu:
        score_steps(
            tmp_path / "steps.csv", tmp_path / "tuned.json", tmp_path / "items.jsonl", "float32", "none"
        )
    assert weight_bytes(base) < gpu.peak[0] < 2 * weight_bytes(base)


def test_a_model_can_be_trained_on_the_second_gpu_alone(tmp_path):
    with simulated(count=2) as gpu:
        gpu.live[0] = gpu.reserved[0] = gpu.memory  # the first is full
        out = tune(tmp_path, kept_model("llama"), recipe("quick"))
    assert gpu.peak[1] > weight_bytes(kept_model("llama")) and not gpu.faults
    assert read_json(out / "training.json")["best_step"] == 1


@pytest.mark.parametrize("room", [100, 0.9], ids=["merged on the GPU", "merged on the CPU"])
def test_lora_loses_neither_its_update_nor_the_bases_precision(room, tmp_path, monkeypatch):
    base, lora, adapters = kept_model("llama"), recipe("lora", objective="choices"), {}
    monkeypatch.setattr(training, "load_file", lambda path: adapters.update(load_file(path)) or adapters)
    with simulated(memory=int(room * weight_bytes(base))):
        out = tune(tmp_path, base, lora)
    assert read_json(out / "training.json")["base"]["dtype"] == "bfloat16"
    before, after = (load_file(f"{folder}/model.safetensors") for folder in (base.folder, out))
    down, up = (adapters[f"network.{LAYER}.lora_{part}.default.weight"] for part in "AB")
    update = after[f"{LAYER}.weight"] - before[f"{LAYER}.weight"]
    assert update.abs().mean() > 1e-5
    torch.testing.assert_close(update, 2 * up @ down, rtol=0, atol=1e-7)
    assert torch.equal(after["model.embed_tokens.weight"], before["model.embed_tokens.weight"])


def test_a_base_that_is_an_adapter_is_merged_in_float32(tmp_path):
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("llama").folder, use_kernels=False)
    for part in (with_lora(network), make_tokenizer("llama")):
        part.save_pretrained(tmp_path / "adapter")
    with simulated():
        out = tune(tmp_path, resolve_folder(tmp_path / "adapter"), recipe("lora"))
    assert read_json(out / "training.json")["base"]["dtype"] == "float32"


def test_a_result_that_could_not_be_saved_is_refused_before_training(tmp_path, monkeypatch):
    base = kept_model("llama", **WIDE)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=int(6e6)))
    with (
        simulated(memory=int(6e6)) as gpu,
        pytest.raises(UserError, match="Merging LoRA into llama needs 7 MB"),
    ):
        tune(tmp_path, base, recipe("lora"))
    assert not gpu.peak


def test_only_a_lora_that_was_merged_in_bfloat16_is_trained_again(tmp_path):
    base, lora = kept_model("llama"), recipe("lora", mixed_precision="never")
    out = tune(tmp_path, base, lora)
    write_json(out / "training.json", read_json(out / "training.json") | {"method_version": 1})
    assert is_trained(out, base, sha256(tmp_path / "training.jsonl"), lora, seed=0)
    write_json(out / "config.json", read_json(out / "config.json") | {"dtype": "bfloat16"})
    assert not is_trained(out, base, sha256(tmp_path / "training.jsonl"), lora, seed=0)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [({}, True), ({"capability": (7, 5)}, False), ({"kind": "mps"}, False)],
    ids=["H100", "T4", "Apple"],
)
def test_mixed_precision_needs_a_gpu_that_computes_in_bfloat16(machine, expected):
    with simulated(**machine):
        assert uses_mixed_precision(recipe("lora")) == expected
