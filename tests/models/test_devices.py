"""The choice of GPUs, on made-up ones. torch and the drivers are mocks."""

import errno
import fcntl
import os
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from senselens.errors import UserError
from senselens.files import write_json
from senselens.models import gpus
from senselens.models.devices import device_names, placement
from senselens.models.precision import precision_here
from senselens.models.resolved import ResolvedModel
from senselens.workflow import local_gpus
from senselens.workflow.local_gpus import find_gpus, give_gpus


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Three NVIDIA GPUs of 24 GB. `used` has each one's MiB, and `programs` those with a listed program."""
    state = SimpleNamespace(used=[0, 0, 0], programs=[], major=8)

    def nvidia_smi(query):
        if "compute-apps" in query:
            return [[f"GPU-{number}", "1"] for number in state.programs]
        return [[f"GPU-{number}", str(used)] for number, used in enumerate(state.used)]

    def properties(number):
        place = {"pci_domain_id": 0, "pci_bus_id": 10 + number, "pci_device_id": 0}
        return SimpleNamespace(name="Card", uuid=number, total_memory=int(24e9), major=state.major, **place)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(gpus, "ask_nvidia_smi", nvidia_smi)
    monkeypatch.setattr(gpus, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(local_gpus, "ask_torch", gpus.usable_gpus)
    monkeypatch.setattr(local_gpus, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(state.used))
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda _: 0)
    return state


def job(locks, count=1):
    """The environment that a job of the planned run gets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", dict(os.environ))
        give_gpus(count, locks)
        return os.environ[gpus.DEVICE], os.environ[gpus.visible_names()[0]]


def test_a_model_goes_on_one_idle_gpu_or_is_spread_over_them(machine):
    machine.used[0] = 3000  # a trainer in another container
    assert placement("7b", int(7e9), "bfloat16") == {"dtype": torch.bfloat16, "device_map": {"": "cuda:1"}}
    for spread in (placement("7b", int(7e9), "float32"), placement("3b", int(3e9), "float32", 18)):
        assert (spread["device_map"], list(spread["max_memory"])) == ("balanced", [1, 2])
    with pytest.raises(UserError, match="needs 140 GB for its weights, and this job's GPUs have 48 GB free"):
        placement("70b", int(70e9), "bfloat16")


def test_a_busy_gpu_is_shared_only_if_the_user_says_so(machine, capsys):
    machine.used, machine.programs = [9000, 400], [0, 1]
    assert placement("m", 1000, "float32") == {"dtype": torch.float32}
    assert "m runs on the CPU" in capsys.readouterr().err
    assert "the CPU, in bfloat16. Another program is using 2 of 2" in find_gpus().in_words(2, "bfloat16")
    os.environ[gpus.DEVICE] = "gpu"
    assert placement("m", 1000, "float32")["device_map"] == {"": "cuda:1"}


@pytest.mark.parametrize("variable", ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"])
def test_each_job_gets_an_idle_gpu_of_its_own(machine, variable):
    os.environ[variable], machine.programs, machine.used[2] = "5,6,7", [0], 600  # the last drives a screen
    local = find_gpus()
    assert local.in_words(8, "float32").startswith("Models run on 2 × Card, in float32. Another program")
    local.offer()
    with ExitStack() as locks:
        assert [job(locks), job(locks), job(locks, 0)] == [("gpu", "6"), ("gpu", "7"), ("cpu", "")]
    machine.programs = [0, 1, 2]  # since the run began
    with ExitStack() as locks:
        assert job(locks) == ("cpu", "")


@pytest.fixture
def without_locks(machine, monkeypatch, tmp_path):
    """The study lies on a file system without locks. The list holds the folders that have them."""
    with_locks, flock = [tmp_path / "local"], fcntl.flock
    with_locks[0].mkdir()

    def flock_where_possible(file, operation):
        if not any(file.name.startswith(str(folder)) for folder in with_locks):
            raise OSError(errno.ENOLCK, "No locks available")
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", flock_where_possible)
    monkeypatch.setattr(local_gpus, "LOCAL_FOLDERS", (tmp_path / "absent", *with_locks))
    os.environ["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    find_gpus().offer()
    return with_locks


def test_jobs_get_a_gpu_each_on_a_file_system_without_locks(without_locks):
    with ExitStack() as locks:
        assert [job(locks), job(locks, 2)] == [("gpu", "0"), ("gpu", "1,2")]
    with ExitStack() as locks:
        assert job(locks) == ("gpu", "0")
    without_locks.clear()
    with pytest.raises(UserError, match="no file can be locked"):
        job(ExitStack())


def test_on_a_cluster_a_job_keeps_what_the_scheduler_gave_it(machine):
    os.environ["CUDA_VISIBLE_DEVICES"] = "3"
    assert job(ExitStack()) == ("gpu", "3")


@pytest.mark.parametrize(
    ("stored", "major", "is_busy", "expected"),
    [
        ("bfloat16", 8, False, "bfloat16"),
        ("bfloat16", 7, False, "float32"),  # a T4
        ("bfloat16", 8, True, "float32"),  # which leaves the CPU
        ("float16", 8, False, "float32"),
    ],
)
def test_in_python_auto_is_bfloat16_if_the_gpu_and_the_checkpoint_have_it(
    machine, tmp_path, stored, major, is_busy, expected
):
    machine.major, machine.programs = major, [0, 1, 2] if is_busy else []
    write_json(tmp_path / "config.json", {"dtype": stored})
    whole = ResolvedModel("whole", "folder", str(tmp_path), folder=str(tmp_path))
    adapter = ResolvedModel("adapter", "folder", "lora", folder="lora", adapted=whole)
    assert precision_here(whole, "auto") == precision_here(adapter, "auto") == expected
    assert precision_here(replace(whole, place="file"), "auto") == "float32"  # a GGUF file beside a config
    assert [precision_here(whole, setting) for setting in ("float32", "bfloat16")] == ["float32", "bfloat16"]


def names_on(device):
    return device_names(SimpleNamespace(parameters=lambda: [SimpleNamespace(device=torch.device(device))]))


def test_rocm(machine, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    (tmp_path / "0000:0a:00.0").mkdir()
    (tmp_path / "0000:0a:00.0/mem_info_vram_used").write_text("9000000000\n")
    assert placement("m", 1000, "float32")["device_map"] == {"": "cuda:1"}
    assert names_on("cuda:1") == "Card (ROCm)"


def test_mps(machine, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: int(12e9))
    assert placement("m", 1000, "float32")["device_map"] == {"": "mps:0"}
    assert (names_on("mps"), names_on("cpu")) == ("Apple GPU (MPS)", "cpu")
    os.environ[gpus.DEVICE] = "cpu"
    assert placement("m", 1000, "float32") == {"dtype": torch.float32}
