"""Sends indices to a device. Each copy makes the host wait for the device, so all go in one."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

Nested = TypeVar("Nested")


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Return `value` with the function applied to each tensor in its lists, tuples and dicts."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {name: map_tensors(function, part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([map_tensors(function, part) for part in value])
    return value


def tensors_in(value: Any) -> list[Tensor]:
    tensors: list[Tensor] = []
    map_tensors(tensors.append, value)
    return tensors


def to_device(indices: Nested, device: torch.device) -> Nested:
    """Return the same lists, tuples and dicts, with their int64 tensors moved from the host to a device."""
    if device.type == "cpu" or not (tensors := tensors_in(indices)):
        return indices
    joined = torch.cat([tensor.flatten() for tensor in tensors]).to(device)
    parts = iter(joined.split([tensor.numel() for tensor in tensors]))
    return map_tensors(lambda tensor: next(parts).view(tensor.shape), indices)
