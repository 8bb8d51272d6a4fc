"""Tells a fault of the device from a network that merely cannot take some input."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from senselens.errors import UserError
from senselens.models.devices import is_out_of_memory
from senselens.models.gpus import DEVICE
from senselens.models.spec import ModelSpec

# torch has no class for most of these. A device's name alone says nothing, as errors of shape name it too.
DEVICE_FAULT = re.compile(
    r"same device|different devices|expected device|is on (cpu|cuda|mps)|device type tensor to numpy"
    r"|(Input|weight) type \(\S*(cuda|mps)|Expected .* (to be on|CUDA tensor|CPU tensor)|device type \w+ but"
    r"|(CUDA|HIP|cuDNN|NCCL|Triton)( \w+)? error|(CUBLAS|CUDNN|CUSOLVER|HIPBLAS)_STATUS|accessed from Triton"
    r"|from the '\w+' backend|(?-i:\bMPS\b)|MPSGraph|MPSNDArray",
    re.IGNORECASE,
)
# Weights that accelerate has offloaded claim this device, except while their own module runs.
OFFLOADED = re.compile(r"\bmeta\b", re.IGNORECASE)


def is_device_fault(error: BaseException) -> bool:
    """Return whether a device has failed, has run out of memory, or was given a tensor that it cannot take.

    No slower method may hide such an error: the user would pay for a fault that nobody hears of.
    """
    return (
        type(error).__name__ == "AcceleratorError"  # which torch has from 2.8 on
        or (isinstance(error, RuntimeError) and is_out_of_memory(error))
        or bool(DEVICE_FAULT.search(str(error)) and not OFFLOADED.search(str(error)))
        or (error.__cause__ is not None and is_device_fault(error.__cause__))
    )


def advice_on(error: Exception, model: ModelSpec) -> str:
    """Return one line that names a device's fault, and says what to do about it."""
    if isinstance(error, RuntimeError) and is_out_of_memory(error):
        return (
            f"The GPU ran out of memory while it ran {model.name}. Stop other programs on it, use more GPUs, "
            "or set `precision: bfloat16`."
        )
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    on_cpu = "move the network to the CPU" if model.place == "memory" else f"set {DEVICE}=cpu"
    return (
        f"The GPU failed while it ran {model.name} ({cause}). Try again. If it fails again, check that your "
        f"build of torch supports this GPU and its driver, or {on_cpu}."
    )


@contextmanager
def advising_on_faults(model: ModelSpec) -> Iterator[None]:
    """Add advice to a device's fault in the block.

    The error keeps its type, by which callers retry with less memory, and its traceback. The advice is the
    traceback's last line, which is the one that the workflow shows of a failed job.
    """
    try:
        yield
    except Exception as error:
        if is_device_fault(error) and not isinstance(error, UserError):
            error.add_note(advice_on(error, model))
        raise
