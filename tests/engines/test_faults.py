"""A device's fault is never hidden, and ends with advice."""

import traceback

import pytest
import torch

from senselens.engines import prefix_tree
from senselens.engines.chunks import Blocks
from senselens.engines.engine import Request
from senselens.engines.faults import is_device_fault
from senselens.engines.local import LocalEngine
from senselens.models.load import load
from simulated_gpu import simulated
from tiny_models import kept_model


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
        engine.replies([Request([5, 6, 7], 2)])
    last_line = "".join(traceback.format_exception(raised.value)).splitlines()[-1]
    assert last_line.startswith(f"The GPU failed while it ran {engine.model.name} (CUDA error: unspecified")
    error = RuntimeError("The size of tensor a (6) must match the size of tensor b (1)")
    with pytest.raises(RuntimeError) as raised:
        engine.replies([Request([5, 6, 7], 2)])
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
