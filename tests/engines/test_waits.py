"""On a simulated GPU: a device's fault is never hidden, and the host waits for the device seldom."""

import traceback

import pytest
import torch

from senselens.engines import prefix_tree
from senselens.engines.chunks import Blocks
from senselens.engines.engine import Request
from senselens.engines.faults import is_device_fault
from senselens.engines.local import LocalEngine
from senselens.items import Writing
from senselens.models.load import load
from simulated_gpu import simulated
from tiny_models import kept_model


def requests_of(count, **fields):
    """Return requests with a common start, of which each two share a context."""
    texts = ([9, 8, 7, 6, 10 + n // 2, 5, 40 + n, *range(100, 101 + n % 3)] for n in range(count))
    return [Request(tokens, 6, **fields) for tokens in texts]


def waits_for(gpu, engine, requests):
    """Return the replies, and how often the host waited for them once all probes had run."""
    list(engine.replies(requests[:1]))
    gpu.waits.clear()
    return list(engine.replies(requests)), sum(gpu.waits.values())


@pytest.mark.parametrize(
    "fault",
    [
        lambda states: states + torch.ones(states.shape[-1]),
        lambda states: states.numpy(),
        lambda states: states.double(),
    ],
    ids=["two devices", "numpy", "float64"],
)
def test_a_device_fault_in_the_tree_surfaces(fault, monkeypatch):
    mask, resolved = Blocks.mask, kept_model("llama")
    monkeypatch.setattr(Blocks, "mask", lambda *arguments: fault(mask(*arguments)))
    with simulated("mps"), pytest.raises((RuntimeError, TypeError), match=r"device|float64") as raised:
        LocalEngine(load(resolved))
    assert raised.value.__notes__[-1].endswith("or set SENSELENS_DEVICE=cpu.")


def test_a_fault_while_scoring_ends_with_its_cause_and_advice(monkeypatch):
    def fail(*_):
        raise error

    engine = LocalEngine(load(kept_model("llama")))
    monkeypatch.setattr(prefix_tree, "log_probs", fail)
    error = RuntimeError("CUDA error: unspecified launch failure\nCompile with `TORCH_USE_CUDA_DSA`.")
    with pytest.raises(RuntimeError) as raised:
        engine.replies(requests_of(2))
    last_line = "".join(traceback.format_exception(raised.value)).splitlines()[-1]
    assert last_line.startswith(f"The GPU failed while it ran {engine.model.name} (CUDA error: unspecified")
    error = RuntimeError("The size of tensor a (6) must match the size of tensor b (1)")
    with pytest.raises(RuntimeError) as raised:
        engine.replies(requests_of(2))
    assert not hasattr(raised.value, "__notes__")


@pytest.mark.parametrize(
    ("message", "is_fault"),
    [
        ("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx`", True),
        ("indices should be either on cpu or on the same device as the indexed tensor (cpu)", True),
        ("Input type (torch.FloatTensor) and weight type (torch.cuda.FloatTensor) should be the same", True),
        ("Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64.", True),
        ("expand(torch.cuda.FloatTensor{[1, 1, 1, 1]}, size=[1, 6]): the number of sizes provided", False),
        ("Tensor on device meta is not on the expected device cuda:0!", False),
        ("'NoneType' object has no attribute 'device'", False),
        ("The size of tensor a (6) must match the size of tensor b (1) at non-singleton dimension 3", False),
    ],
)
def test_an_input_that_a_network_cannot_take_is_no_fault_of_the_device(message, is_fault):
    wrapped = ValueError("A layer failed.")
    wrapped.__cause__ = RuntimeError(message)
    assert is_device_fault(RuntimeError(message)) == is_device_fault(wrapped) == is_fault


def test_waits_do_not_grow_with_layers_requests_chunks_or_slices(monkeypatch):
    small, deep = kept_model("mistral"), kept_model("mistral", num_hidden_layers=3)
    expected = list(LocalEngine(load(deep), use_tree=False).replies(requests_of(12)))
    with simulated() as gpu:
        _, fewest = waits_for(gpu, LocalEngine(load(small)), requests_of(2))
        monkeypatch.setitem(prefix_tree.VOCABULARY_SLICE, "cuda", 100)
        engine = LocalEngine(load(deep), budget=16)
        replies, waits = waits_for(gpu, engine, requests_of(12))
    assert engine.provenance["path"] == "prefix tree" and 0 < waits == fewest <= 3
    assert [x.score for x in replies] == pytest.approx([x.score for x in expected], abs=2e-4)


@pytest.mark.parametrize(
    ("family", "use_tree", "fields"),
    [
        ("gpt2", False, {}),
        ("gpt2", True, {"is_window": True}),
        ("gpt2", True, {"writing": Writing((), 2)}),
        ("bloom", True, {}),
        ("bloom", True, {"writing": Writing((), 2)}),
    ],
    ids=["padded", "windows", "writing after a tree", "copied cache", "writing in lockstep"],
)
def test_no_other_path_waits_for_each_request(family, use_tree, fields):
    resolved, requests = kept_model(family), requests_of(12, **fields)
    expected = list(LocalEngine(load(resolved), use_tree=False).replies(requests))
    with simulated() as gpu:
        engine = LocalEngine(load(resolved), use_tree)
        (_, fewest), (replies, waits) = (waits_for(gpu, engine, part) for part in (requests[:3], requests))
    assert 0 < waits == fewest and engine.shares_cache == (family == "bloom")
    assert [x.score for x in replies] == pytest.approx([x.score for x in expected], abs=2e-4)
    assert [x.written for x in replies] == [x.written for x in expected]
