"""`make test-gpu-runs`: whole runs on an idle NVIDIA GPU, and beside another program.

Without a real one, the programs that it starts see the simulated GPU of simulated_machine/.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import transformers
import yaml

from senselens.files import read_csv, read_provenance
from senselens.models.gpus import ask_torch
from senselens.models.kernels import NO_HUB_KERNELS
from simulated_gpu import NAME, say_which_device
from small_study import SENSELENS, assert_same_tables, make_study
from tiny_models import save_tiny

SIMULATED_MACHINE = Path(__file__).with_name("simulated_machine")
REAL_GPUS = [gpu.name for gpu in ask_torch() if gpu.kind == "cuda"]  # This process must not touch them.
GPU = REAL_GPUS[0] if REAL_GPUS else NAME


@pytest.fixture(scope="module", autouse=True)
def machine(request):
    say_which_device(request, REAL_GPUS)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SENSELENS_DEVICE", raising=False)
        patch.setenv("CUDA_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0] or "0")
        if not REAL_GPUS:
            patch.setenv("PATH", str(SIMULATED_MACHINE), prepend=os.pathsep)
            folders = f"{SIMULATED_MACHINE}{os.pathsep}{SIMULATED_MACHINE.parents[1]}"
            patch.setenv("PYTHONPATH", folders, prepend=os.pathsep)
        yield


@contextmanager
def other_program():
    """Keep the GPU busy during the block."""
    if not REAL_GPUS:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SIMULATED_GPU_IS_BUSY", "1")
            yield
        return
    code = "import sys, torch; held = torch.ones(1, device='cuda'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as program:
        assert program.stdout.readline()
        yield


def run(folder, **environment):
    done = subprocess.run(
        [SENSELENS, "run", "--profile", "profiles/gpu"],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def scored_with(folder):
    """Return the device and the precision of each model's scores."""
    models = {x.parent.name: read_provenance(x)["model"] for x in folder.glob("results/scores/*/*/k0.csv")}
    return {name: (model["device"], model["dtype"]) for name, model in models.items()}


def save_bfloat16(folder):
    network = transformers.AutoModelForCausalLM.from_pretrained(save_tiny(folder, "llama"), **NO_HUB_KERNELS)
    network.bfloat16().save_pretrained(folder)


def write_config(folder, **config):
    (folder / "config.yaml").write_text(yaml.safe_dump({"tasks": ["starter-choice"], "limit": 20} | config))


def test_a_run_gives_the_cpus_tables(tmp_path):
    for device in ("cpu", "gpu"):
        make_study(tmp_path / device, "m", "mine", stages=["accuracy", "finetune", "robustness"])
    assert "Models run on the CPU" in run(tmp_path / "cpu", SENSELENS_DEVICE="cpu")
    assert "the CPU" not in run(tmp_path / "gpu")
    assert {device for device, _ in scored_with(tmp_path / "gpu").values()} == {GPU}
    assert_same_tables(tmp_path / "cpu", tmp_path / "gpu", 5e-3)


def test_weights_in_bfloat16_are_scored_so_and_can_be_trained_with_lora(tmp_path):
    save_tiny(tmp_path / "full", "llama")
    save_bfloat16(tmp_path / "half")
    tuning = {"model": "half", "task": "starter-choice", "recipe": "auto-lora"}
    write_config(tmp_path, models=[{"path": "full"}, {"path": "half"}], finetune=[tuning])
    assert "the CPU" not in run(tmp_path)
    used = scored_with(tmp_path)
    assert (used["full"][1], used["half"][1]) == ("float32", "bfloat16")
    full, half = (read_csv(tmp_path / f"results/scores/starter-choice/{x}/k0.csv") for x in ("full", "half"))
    np.testing.assert_allclose(half["score"], full["score"], rtol=0.02)
    tuned = read_csv(tmp_path / "results/tables/training.csv")
    assert tuned["loss"].dropna().size and np.isfinite(tuned["loss"].dropna()).all()
    assert used["half+starter-choice+auto-lora"] == (GPU, "float32")


@pytest.mark.parametrize(("wanted", "device"), [("", "cpu"), ("gpu", GPU)])
def test_a_busy_gpu_is_left_alone_unless_it_is_asked_for(tmp_path, wanted, device):
    save_tiny(tmp_path / "m", "llama")
    write_config(tmp_path, models=[{"path": "m"}])
    with other_program():
        said = run(tmp_path, SENSELENS_DEVICE=wanted)
    assert ("Another program is using 1 of" in said) == (not wanted)
    assert scored_with(tmp_path) == {"m": (device, "float32")}
