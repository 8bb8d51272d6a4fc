"""Quantised checkpoints: the memory that they are planned and loaded with, and code from the hub."""

from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.integrations import hub_kernels

from senselens.errors import UserError
from senselens.files import read_json, write_json
from senselens.models.catalogue import find_model
from senselens.models.folders import stores_bfloat16
from senselens.models.load import decide_unpacking, load, read_config
from senselens.models.quantised import packed_size, planned_parameters
from senselens.models.sizes import ask_hub, estimate_billions
from senselens.scoring.scorer import local_scorer
from simulated_gpu import simulated
from tiny_models import forward_pass_scores, kept_model, make_tokenizer, question, resolve_folder, save_tiny

ITEM = question("Is it so", "yes", "not so")


def store(folder, weights, **config):
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    write_json(folder / "config.json", read_json(folder / "config.json") | config)
    return folder


@pytest.fixture(scope="module")
def mxfp4(tmp_path_factory):
    """As in gpt-oss, nearly all weights are the experts', with four bits each, and no type is stated."""
    folder = save_tiny(tmp_path_factory.mktemp("mxfp4"), "gpt_oss", intermediate_size=1024)
    weights = {name: x.bfloat16() for name, x in load_file(folder / "model.safetensors").items()}
    for name in [name for name in weights if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, inputs, outputs = weights.pop(name).shape
        blocks = (experts, outputs, inputs // 32)
        weights[f"{name}_blocks"] = torch.arange(np.prod(blocks) * 16).to(torch.uint8).view(*blocks, 16)
        weights[f"{name}_scales"] = torch.full(blocks, 120, dtype=torch.uint8)
    return store(folder, weights, dtype=None, quantization_config={"quant_method": "mxfp4"})


@pytest.fixture
def downloads(monkeypatch):
    """The kernels that were asked of the hub, on a machine that has all that they need."""
    kernel_names = []
    if not hasattr(hub_kernels, "get_kernel_hub"):
        pytest.skip("Without the package kernels, the oldest transformers cannot download any.")
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", lambda name, **_: kernel_names.append(name))
    monkeypatch.setattr("transformers.quantizers.quantizer_mxfp4.is_triton_available", lambda *_: True)
    return kernel_names


def test_mxfp4_is_planned_and_loaded_at_its_unpacked_size(mxfp4, downloads):
    with simulated() as gpu:
        model = load(resolve_folder(mxfp4), "bfloat16")
        parameters, in_memory = model.network.num_parameters(), gpu.live[0]
        assert local_scorer(model).provenance["path"] == "prefix tree"
    assert in_memory > 3 * (mxfp4 / "model.safetensors").stat().st_size and not downloads
    assert parameters <= estimate_billions(find_model(str(mxfp4))) * 1e9 < 1.1 * parameters
    assert stores_bfloat16(mxfp4)
    with simulated(memory=int(0.9 * in_memory)), pytest.raises(UserError, match="needs 2 MB for its weights"):
        load(resolve_folder(mxfp4), "bfloat16")


@pytest.mark.parametrize("packed_count", [10_152_000_000, 19_700_000_000], ids=["bytes", "parameters"])
def test_gpt_oss_on_the_hub_is_sized_however_the_hub_counts(packed_count, monkeypatch):
    files = {"model-00000-of-00001.safetensors": 13_760_000_000, "original/model.safetensors": 13_760_000_000}
    numbers = {"BF16": 1_804_000_000, "U8": packed_count}
    info = SimpleNamespace(
        siblings=[SimpleNamespace(rfilename=name, size=size) for name, size in files.items()],
        safetensors=SimpleNamespace(parameters=numbers, total=sum(numbers.values())),
        config={"quantization_config": {"quant_method": "mxfp4"}},
    )
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: info)
    assert 20.9e9 < ask_hub("someone/oss") < 23e9


@pytest.mark.parametrize(
    ("quantisation", "numbers", "expected"),
    [
        ({"quant_method": "fp8"}, {"F8_E4M3": 800}, 800),
        ({"quant_method": "compressed-tensors"}, {"I32": 100}, 800),
        (
            {"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": {"num_bits": 8}}}},
            {"I8": 800},
            800,
        ),
        ({"quant_method": "gptq", "bits": 4}, {"I32": 100}, 200),  # which stays packed, in 400 bytes
    ],
)
def test_other_formats_are_planned_by_what_they_take_in_memory(quantisation, numbers, expected):
    assert planned_parameters(numbers | {"BF16": 50}, quantisation) == expected + 50


def test_a_model_that_stays_packed_is_loaded_at_its_stored_size():
    assert packed_size({"BF16": 50, "F32": 3, "I32": 100, "F8_E4M3": 7}) == (53, 407)


def test_fp8_is_unpacked_on_an_h100_and_gives_the_scores_of_its_weights(tmp_path, downloads):
    folder = save_tiny(tmp_path, "llama")
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("llama").folder, use_kernels=False)
    weights = {name: x.clone() for name, x in network.state_dict().items()}
    for name, weight in network.named_parameters():
        if name.endswith("_proj.weight"):
            weights[name] = (4 * weight.detach()).to(torch.float8_e4m3fn)
            weights[f"{name}_scale_inv"] = torch.full((len(weight) // 16, weight.shape[1] // 16), 0.25)
            weight.data = weights[name].float() / 4
    store(folder, weights, quantization_config={"quant_method": "fp8", "weight_block_size": [16, 16]})
    with simulated():
        (scored,) = local_scorer(load(resolve_folder(folder))).score([ITEM])
    expected = forward_pass_scores(network, make_tokenizer("llama"), ITEM.choices)
    assert list(scored.scores) == pytest.approx(expected, abs=1e-4) and not downloads


@pytest.mark.parametrize(("capability", "is_unpacked"), [((9, 0), False), ((7, 0), True)])
def test_with_remote_code_it_stays_packed_where_the_kernels_run(mxfp4, downloads, capability, is_unpacked):
    trusted = resolve_folder(mxfp4, trust_remote_code=True)
    with simulated(capability=capability):
        assert decide_unpacking(trusted, read_config(trusted)) == is_unpacked


@pytest.mark.parametrize("is_trusted", [False, True])
def test_no_layer_downloads_a_kernel_unless_remote_code_is_trusted(is_trusted, downloads, monkeypatch):
    def asking(method):
        def ask_first(*arguments, **options):
            hub_kernels.lazy_load_kernel("finegrained-fp8", {})  # it may go without
            return method(*arguments, **options)

        return ask_first

    layer, resolved = transformers.models.llama.modeling_llama.LlamaMLP, kept_model("llama")
    for name in ("__init__", "forward"):
        monkeypatch.setattr(layer, name, asking(getattr(layer, name)))
    local_scorer(load(resolve_folder(resolved.folder, trust_remote_code=is_trusted))).score([ITEM])
    assert bool(downloads) == is_trusted


def test_a_format_that_cannot_go_without_a_kernel_is_refused(mxfp4, downloads, monkeypatch):
    monkeypatch.setattr("senselens.models.quantised.NEED_HUB_KERNELS", ())  # as for a format of the future
    with (
        simulated(),
        pytest.raises(UserError, match=r"code of kernels-community/.*`trust_remote_code: true`"),
    ):
        load(resolve_folder(mxfp4), "bfloat16")
    assert not downloads
