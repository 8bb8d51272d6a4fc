"""Where a network goes, and how many tokens it takes at a time."""

import gc
import os
from collections.abc import Mapping
from typing import Any

import psutil
import torch

from senselens.errors import UserError, warn
from senselens.models.gpus import DEVICE, Gpu, allowed, is_ours, usable_gpus, used_bytes
from senselens.models.precision import precision_in_memory
from senselens.models.spec import Precision

USABLE_MEMORY = 0.9
ONE_GPU_SHARE = 0.8  # A model that needs more of a GPU than this is spread, if there are others.
MERGING_SHARE = 0.8  # of the GPUs. Merging LoRA needs room for a copy of a layer.
CPU_TOKENS, MOST_CPU_TOKENS = 1024, 8192
CPU_LOGITS_BYTES = 1 << 30
GPU_TOKENS = range(256, 32769)


def available_gpus(name: str) -> list[Gpu]:
    """Return the GPUs that this process is using already, and then those that it may take."""
    usable = usable_gpus()
    if "RANK" in os.environ:  # each process of a training run has been given its GPU
        return [gpu for gpu in usable if gpu.kind == "mps" or gpu.number == torch.cuda.current_device()]
    ours = list(filter(is_ours, usable))
    gpus = ours + allowed([gpu for gpu in usable if gpu not in ours])
    if usable and not gpus:
        warn(f"{name} runs on the CPU, as another program is using the GPU. To share it, set {DEVICE}=gpu.")
    return gpus


def size_in_words(size: float) -> str:
    """Return a number of bytes as, for example, "48 GB", "1.5 GB" or "7 MB"."""
    return f"{round(size / 1e9, 1):g} GB" if size >= 1e9 else f"{max(size, 0) / 1e6:.0f} MB"


def free_gpu_memory(name: str) -> dict[Gpu, int]:
    """Return the free bytes of each GPU that a model may go on, after releasing what earlier ones used."""
    gpus = available_gpus(name)
    if any(map(is_ours, gpus)):
        release_memory()
    return {gpu: gpu.memory - used_bytes(gpu) for gpu in gpus}


def placement(
    name: str,
    parameters: int,
    precision: Precision,
    training_bytes: int = 0,
    *,
    packed_bytes: int = 0,
    may_use_cpu: bool = False,
) -> dict[str, Any]:
    """Return the arguments for from_pretrained: one GPU if the model fits, else all of them, or the CPU.

    `training_bytes` is what each parameter takes with its gradient and the optimiser's state. `packed_bytes`
    are quantised weights, which `parameters` does not count. With `may_use_cpu`, a model that is too large
    for the GPUs goes on the CPU.
    """
    free = free_gpu_memory(name)
    dtype = getattr(torch, precision_in_memory(precision, is_on_gpu=bool(free)))
    needed = parameters * dtype.itemsize + packed_bytes
    if may_use_cpu and needed > MERGING_SHARE * sum(free.values()):
        free = {}
    available = sum(free.values()) if free else psutil.virtual_memory().total
    if needed > USABLE_MEMORY * available:
        size = size_in_words(available)
        memory_there = f"GPUs have {size} free" if free else f"machine has {size}"
        mend = "Use more GPUs, `precision: bfloat16` on a GPU, or a served model."
        raise UserError(
            f"{name} needs {size_in_words(needed)} for its weights, and this job's {memory_there}. "
            + ("Use more GPUs, or a machine with more memory." if may_use_cpu else mend)
        )
    for gpu, room in free.items():
        if max(needed, parameters * training_bytes) < ONE_GPU_SHARE * room or len(free) == 1:
            return {"dtype": dtype, "device_map": {"": f"{gpu.kind}:{gpu.number}"}}
    limits = {gpu.number: int(USABLE_MEMORY * room) for gpu, room in free.items()}
    return {"dtype": dtype} | ({"device_map": "balanced", "max_memory": limits} if free else {})


def refuse_offloading(name: str, device_map: Mapping[str, Any]) -> None:
    """Refuse a spread model whose last layers found no room. They would be read from disk in every pass."""
    if "disk" in device_map.values():
        raise UserError(
            f"The layers of {name} do not fit on this job's GPUs. Use more GPUs, `precision: bfloat16`, or a "
            "served model."
        )


def move(name: str, network: Any, where: dict[str, Any]) -> None:
    """Move a network that was built on the CPU to the devices of a `placement`."""
    if "max_memory" not in where:
        network.to(where.get("device_map", {"": "cpu"})[""])
        return
    from accelerate import dispatch_model, infer_auto_device_map
    from accelerate.utils import get_balanced_memory

    whole_layers = list(network._no_split_modules or ())
    limits = get_balanced_memory(network, dict(where["max_memory"]), whole_layers)
    device_map = infer_auto_device_map(network, limits, whole_layers)
    refuse_offloading(name, device_map)
    dispatch_model(network, device_map, skip_keys=network._skip_keys_device_placement)


def device_names(network: torch.nn.Module) -> str:
    """Return the names of the devices that the weights are on, such as "cpu" or "NVIDIA H100"."""
    devices = {weight.device for weight in network.parameters()}
    gpus = usable_gpus() if any(device.type != "cpu" for device in devices) else []
    names = {(gpu.kind, gpu.number): gpu.name for gpu in gpus}
    return ", ".join(sorted(names.get((device.type, device.index or 0), device.type) for device in devices))


def free_memory(device: torch.device) -> int:
    """Return the bytes that are free on a GPU, or only cached by torch. Apple's uses the machine's memory."""
    if device.type != "cuda":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def token_budget(device: torch.device, width: int, logits_per_token: int) -> int:
    """Return the tokens in a pass. On a GPU, they are as many as fit in half of its free memory."""
    if device.type not in ("cuda", "mps"):
        return CPU_TOKENS
    fitting = free_memory(device) // 2 // (4 * (32 * width + 3 * logits_per_token))
    return max(GPU_TOKENS[0], min(fitting, GPU_TOKENS[-1]))


def logits_budget(device: torch.device, vocabulary: int) -> int:
    """Return the tokens in a pass of a model that makes the logits of every position, in float32.

    On a CPU they get a gigabyte. On a GPU they get an eighth of the free memory, as the layers need some too.
    """
    room = free_memory(device) // 8 if device.type in ("cuda", "mps") else CPU_LOGITS_BYTES
    return max(1, min(room // (4 * vocabulary), MOST_CPU_TOKENS if device.type == "cpu" else GPU_TOKENS[-1]))


def is_out_of_memory(error: RuntimeError) -> bool:
    """Return whether an error means that a GPU's memory is full. MPS raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)


def release_memory() -> None:
    """Give the driver back the memory of networks that are no longer used, and all that torch has cached."""
    gc.collect()  # A network refers to itself, so it outlives its last use.
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
