"""The GPUs that torch can use on this machine, and which of them other programs are using.

Run as a program, it prints what torch sees. The planner asks in that way, so that it need not import torch.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

DEVICE = "SENSELENS_DEVICE"  # "cpu", or "gpu" to take a GPU even if another program is on it
DESKTOP_BYTES = 1e9  # a GPU that only drives a screen uses less memory than this
PCI_DEVICES, ROCM_DRIVER = Path("/sys/bus/pci/devices"), Path("/dev/kfd")


class Gpu(NamedTuple):
    kind: str  # torch's type of device: "cuda", which also stands for ROCm, or "mps"
    number: int  # among those that this process can see
    name: str
    memory: int  # in bytes
    address: str = ""  # what the driver calls it: NVIDIA's UUID, or AMD's place on the PCI bus
    computes_bfloat16: bool = True  # NVIDIA's do from the A100 on. Older ones only imitate it, slowly.


def usable_gpus() -> list[Gpu]:
    """Return the GPUs that torch can use, whether or not they are busy.

    Reading a GPU's properties takes none of its memory, unlike torch.cuda.mem_get_info.
    """
    import torch

    if os.environ.get(DEVICE) == "cpu":
        return []
    if torch.backends.mps.is_available():
        return [Gpu("mps", 0, "Apple GPU (MPS)", torch.mps.recommended_max_memory())]
    gpus = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        properties: Any = torch.cuda.get_device_properties(index)
        name, address = properties.name, f"GPU-{properties.uuid}"
        if torch.version.hip:
            name = f"{properties.name} (ROCm)"
            address = (
                f"{properties.pci_domain_id:04x}:{properties.pci_bus_id:02x}:{properties.pci_device_id:02x}.0"
            )
        gpus.append(Gpu("cuda", index, name, properties.total_memory, address, properties.major >= 8))
    return gpus


def ask_nvidia_smi(query: str) -> list[list[str]]:
    """Return the fields of each line that nvidia-smi prints, or nothing if it is missing or fails."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    return [] if listing.returncode else [line.split(", ") for line in listing.stdout.splitlines()]


def used_bytes(gpu: Gpu) -> int:
    """Return how much of a GPU's memory all programs use, or 0 if the driver does not say."""
    if (amd := PCI_DEVICES / gpu.address / "mem_info_vram_used").exists():
        return int(amd.read_text(encoding="utf-8"))
    used = {line[0]: line[-1] for line in ask_nvidia_smi("--query-gpu=uuid,memory.used")}.get(gpu.address, "")
    return int(used) << 20 if used.isdigit() else 0


def is_busy(gpu: Gpu) -> bool:
    """Return whether another program is using the GPU.

    Inside a container the driver lists no other programs, so only the memory shows them.
    """
    programs = ask_nvidia_smi("--query-compute-apps=gpu_uuid,pid")
    others = {line[0] for line in programs if line[-1] != str(os.getpid())}
    return gpu.address in others or used_bytes(gpu) > DESKTOP_BYTES


def allowed(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Return the idle GPUs, and after them the busy ones if the user has chosen to share.

    A trainer's memory can grow at any step, so no part of its GPU is safe to take.
    """
    busy = list(filter(is_busy, gpus))
    to_share = sorted(busy, key=used_bytes) if os.environ.get(DEVICE) == "gpu" else []
    return [gpu for gpu in gpus if gpu not in busy] + to_share


def is_ours(gpu: Gpu) -> bool:
    """Return whether this process has used the GPU. The driver then shows it as in use, even when empty.

    Apple's GPU is always shared, so it always counts as ours.
    """
    import torch

    return gpu.kind == "mps" or torch.cuda.max_memory_reserved(gpu.number) > 0


def has_bfloat16_gpu() -> bool:
    """Return whether a model that this process loads would go on GPUs that compute in bfloat16."""
    usable = usable_gpus()
    gpus = usable if "RANK" in os.environ else [*filter(is_ours, usable), *allowed(usable)]
    return bool(gpus) and all(gpu.computes_bfloat16 for gpu in gpus)


def visible_names() -> tuple[str, list[str]]:
    """Return the variable that chooses this process's GPUs, and its entries. Unset, all GPUs are visible."""
    variable = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    return variable, [name.strip() for name in os.environ.get(variable, "").split(",") if name.strip()]


def seems_to_have_gpu() -> bool:
    """Return whether the machine shows any sign of a GPU, without importing torch."""
    variable, names = visible_names()
    if variable in os.environ:
        return bool(names) and names[0] != "-1"
    is_apple = (sys.platform, platform.machine()) == ("darwin", "arm64")
    return is_apple or ROCM_DRIVER.exists() or bool(ask_nvidia_smi("--query-gpu=uuid"))


def ask_torch() -> list[Gpu]:
    """Return `usable_gpus` as a separate process sees them. This takes seconds."""
    process = subprocess.run([sys.executable, "-P", __file__], capture_output=True, text=True, check=False)
    return [] if process.returncode else [Gpu(*gpu) for gpu in json.loads(process.stdout.splitlines()[-1])]


if __name__ == "__main__":
    print(json.dumps(usable_gpus()))
