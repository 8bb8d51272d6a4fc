"""Scoring avoids the attention kernels that are wrong or slow, on a simulated GPU."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.torch_version import TorchVersion

import own_gpt
import senselens
from senselens.models.load import load
from simulated_gpu import simulated
from tiny_models import kept_model, make_tokenizer, resolve_folder, save_in_bfloat16


@pytest.fixture(scope="module")
def in_bfloat16(tmp_path_factory):
    return save_in_bfloat16(tmp_path_factory.mktemp("bfloat16"))


def sees_later_tokens(logits_of):
    first, second = (logits_of(torch.tensor([[5, 6, 7, last]], device="mps")) for last in (8, 9))
    return not torch.equal(first[0, :3], second[0, :3])


def custom_network(device):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = [nn.Embedding(257, 16), own_gpt.Block(16, 0, is_causal=True), nn.Linear(16, 257)]
    return nn.Sequential(*layers).to(device, torch.bfloat16)


def custom_scores(network):
    model = senselens.load_model(network, tokenizer=own_gpt.Bytes(), window=192)
    return senselens.score(model, senselens.load_task(own_gpt.QUESTIONS[:2]))["score"]


def test_no_token_sees_a_later_one_on_an_old_apple_gpu(in_bfloat16, monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.12.1"))
    attend = torch.nn.functional.scaled_dot_product_attention
    with simulated("mps"):
        model = load(resolve_folder(in_bfloat16), "bfloat16")
        assert sees_later_tokens(lambda ids: model.network(ids).logits)
        with model.running():
            assert not sees_later_tokens(lambda ids: model.network(ids).logits)
        assert sees_later_tokens(custom_network("mps"))
        scores = custom_scores(custom_network("mps"))
    np.testing.assert_allclose(scores, custom_scores(custom_network("cpu")), rtol=1e-3)
    assert torch.nn.functional.scaled_dot_product_attention is attend


def allowed_kernels():
    names = ("cudnn", "flash", "mem_efficient", "math")
    return frozenset(name for name in names if getattr(torch.backends.cuda, f"{name}_sdp_enabled")())


@pytest.mark.parametrize("is_custom", [False, True])
@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        (["CUDNN_ATTENTION", "FLASH_ATTENTION", "MATH"], {"flash", "math"}),
        (["CUDNN_ATTENTION"], {"math"}),
        (["MATH"], {"math"}),
    ],
)
def test_cudnn_is_off_only_while_a_model_runs(is_custom, chosen, expected):
    net = own_gpt.GPT() if is_custom else load(kept_model("llama")).network
    seen = set()
    for module in net.modules():
        module.register_forward_hook(lambda *_: seen.add(allowed_kernels()))
    with sdpa_kernel([getattr(SDPBackend, name) for name in chosen]):
        users_choice = allowed_kernels()
        if is_custom:
            model = senselens.load_model(own_gpt.all_logits(net), tokenizer=own_gpt.Bytes(), window=192)
        else:
            model = senselens.load_model(net, tokenizer=make_tokenizer("llama"))
        senselens.score(model, senselens.load_task(own_gpt.QUESTIONS[:1]))
        assert allowed_kernels() == users_choice
    assert seen == {frozenset(expected)}
