"""Every stage gives the CPU's results on one simulated GPU, on two, and on Apple's.

`make test-gpu` does the same with more families and items, and on a real GPU if there is one.
"""

import sys
from contextlib import suppress

import pytest
import torch
from torch.overrides import TorchFunctionMode

from every_stage import STAGES, assert_same_results, models_in, results_on_cpu, run_stage
from senselens.errors import UserError
from simulated_gpu import MACHINES, simulated, simulated_for


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    return results_on_cpu(tmp_path_factory.mktemp("cpu"), count=4)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_gives_the_cpus_results_through_the_prefix_tree(stage, machine, on_cpu, tmp_path):
    model, expected = on_cpu("llama", stage)
    with simulated_for(machine) as gpu:
        out = run_stage(stage, model, tmp_path / "out")
    assert not gpu.faults and len(gpu.peak) == gpu.count
    for described in models_in(out):
        assert "cpu" not in described["device"] and described.get("path", "prefix tree") == "prefix tree"
    assert_same_results(out, expected)


@pytest.mark.parametrize(
    ("family", "stage", "machine"),
    [*(("bloom", "written", x) for x in MACHINES), ("roberta", "choices", "one")],
)
def test_a_model_without_the_tree_gives_the_cpus_results(family, stage, machine, on_cpu, tmp_path):
    model, expected = on_cpu(family, stage)
    with simulated_for(machine) as gpu:
        out = run_stage(stage, model, tmp_path / "out")
    assert not gpu.faults and len(gpu.peak) == gpu.count
    assert_same_results(out, expected)


class Forgetful(TorchFunctionMode):
    """Plants a mix-up: the files of senselens whose path starts with `place` forget to name a device."""

    def __init__(self, place):
        super().__init__()
        self.place, self.forgotten = f"workflow_scripts/senselens/{place}", 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if self.place in sys._getframe(1).f_code.co_filename:
            is_move = function is torch.Tensor.to and args[1:] and not isinstance(args[1], torch.dtype)
            if is_move or function is torch.Tensor.cpu:
                self.forgotten += 1
                return args[0]
            if "device" in kwargs:
                self.forgotten += 1
                kwargs = kwargs | {"device": None}
        return function(*args, **kwargs)


@pytest.mark.parametrize(
    ("place", "stage", "machine"),
    [
        ("engines/transfers", "choices", "one"),
        ("engines/tree_attention", "choices", "two"),
        ("engines/decoding", "written", "one"),
        ("models/heads", "pruning", "two"),
        ("models/blend", "recipe auto", "one"),
        ("stages/finetune/objective", "recipe quick", "one"),
        ("stages/attention/induction", "induction", "apple"),
        ("interpret/attention", "attention", "one"),
    ],
)
def test_a_planted_mix_up_of_devices_is_caught(place, stage, machine, on_cpu, tmp_path):
    model, _ = on_cpu("llama", stage)
    with (
        simulated_for(machine) as gpu,
        Forgetful(place) as planted,
        suppress(RuntimeError, TypeError, UserError),
    ):
        run_stage(stage, model, tmp_path / "out")
    assert planted.forgotten, f"{place} names no device. Plant the mix-up where that is done now."
    assert gpu.faults


def test_the_simulation_follows_a_gpus_rules():
    with simulated(count=2) as gpu:
        first, second = torch.ones(1000, device="cuda"), torch.ones(1000).to(1)
        assert (str(first[:2].device), str(second.exp().device)) == ("cuda:0", "cuda:1")
        assert (first[torch.tensor([0, 1])] * torch.tensor(2.0)).tolist() == [2, 2]  # which a GPU allows
        for other in (second, torch.ones(1000)):
            with pytest.raises(RuntimeError, match="same device"):
                first + other
        with pytest.raises(TypeError, match="numpy"):
            first.numpy()
        del second, other
        assert (gpu.live[1], torch.cuda.memory_reserved(1)) == (0, 8000)
        torch.cuda.empty_cache()
        assert (gpu.reserved[0], gpu.reserved[1]) == (4000, 0)
    with simulated("mps"), pytest.raises(TypeError, match="float64"):
        torch.ones(2, device="mps").double()
