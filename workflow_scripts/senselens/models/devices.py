"""Where a network goes, and how many tokens it takes at a time."""

from typing import Any

import psutil
import torch

from senselens.errors import UserError
from senselens.models.model import Model
from senselens.models.spec import Precision

USABLE_MEMORY = 0.9
CPU_TOKENS = 1024
GPU_TOKENS = range(256, 32769)


def placement(name: str, parameters: int, precision: Precision, training_bytes: int = 0) -> dict[str, Any]:
    """Arguments for from_pretrained: one GPU if the model fits, else all of them; without any, the CPU.

    `training_bytes` is what each parameter takes with its gradient and the optimiser's state.
    """
    gpus = [torch.cuda.get_device_properties(gpu).total_memory for gpu in range(torch.cuda.device_count())]
    dtype = torch.bfloat16 if gpus and precision == "bfloat16" else torch.float32
    needed, there = parameters * dtype.itemsize, sum(gpus) or psutil.virtual_memory().total
    if needed > USABLE_MEMORY * there:
        raise UserError(
            f"{name} needs {needed / 1e9:.0f} GB for its weights, and this job's "
            f"{'GPUs have' if gpus else 'machine has'} {there / 1e9:.0f} GB. "
            "Use more GPUs, `precision: bfloat16` on a GPU, or a served model."
        )
    if not gpus:
        return {"dtype": dtype}
    fits_one = max(needed, parameters * training_bytes) < 0.8 * gpus[0] or len(gpus) == 1
    return {"dtype": dtype, "device_map": {"": torch.cuda.current_device()} if fits_one else "balanced"}


def token_budget(model: Model, logits_per_token: int) -> int:
    """On a GPU, as many tokens as fit in half of its free memory."""
    if model.device.type != "cuda":
        return CPU_TOKENS
    bytes_per_token = 4 * (32 * model.config.hidden_size + 3 * logits_per_token)
    fitting = torch.cuda.mem_get_info(model.device)[0] // 2 // bytes_per_token
    return max(GPU_TOKENS[0], min(fitting, GPU_TOKENS[-1]))
