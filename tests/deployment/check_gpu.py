"""`make test-gpu-stages`: every stage that runs a model, on a GPU against the CPU, for six families.

Without a real GPU, it runs on one simulated GPU, on two, and on Apple's.
"""

from contextlib import nullcontext

import pytest

from every_stage import STAGES, assert_same_results, models_in, results_on_cpu, run_stage
from senselens.models.gpus import usable_gpus
from simulated_gpu import MACHINES, say_which_device, simulated_for
from tiny_models import MASKED

FAMILIES = ["llama", "gpt_neo", "gemma2", "mixtral", "bloom", "bert"]
REAL_GPUS = [gpu.name for gpu in usable_gpus()]
pytestmark = pytest.mark.usefixtures("named_device")
CASES = [
    (family, stage)
    for family in FAMILIES
    for stage in STAGES
    if family not in MASKED or stage not in ("text", "written")
]


@pytest.fixture(scope="module")
def named_device(request):
    say_which_device(request, REAL_GPUS)


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    return results_on_cpu(tmp_path_factory.mktemp("cpu"), count=12)


@pytest.mark.parametrize("machine", ["real"] if REAL_GPUS else MACHINES)
@pytest.mark.parametrize(("family", "stage"), CASES)
def test_a_stage_gives_the_cpus_results(family, stage, machine, on_cpu, tmp_path):
    model, expected = on_cpu(family, stage)
    with nullcontext() if REAL_GPUS else simulated_for(machine) as gpu:
        out = run_stage(stage, model, tmp_path / "out")
    assert REAL_GPUS or (not gpu.faults and len(gpu.peak) == gpu.count), gpu.faults
    assert not [described for described in models_in(out) if "cpu" in described["device"]]
    assert_same_results(out, expected)
