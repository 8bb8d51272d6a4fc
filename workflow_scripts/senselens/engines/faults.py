"""Tells a fault of the device from a network that merely cannot take some input."""

import re

from senselens.models.devices import is_out_of_memory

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
