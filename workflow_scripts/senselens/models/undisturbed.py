"""Runs a network that is being trained, and leaves the training exactly as it would have been."""

import random
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from senselens.models.overrides import Override, overridden

LARGEST_COUNTER = 1 << 16  # numbers. A larger buffer is a mask or a weight, which no forward pass changes.


def for_evaluation(modules: Iterable[nn.Module]) -> Iterator[Override]:
    """Yield the changes that switch off what belongs to training, such as dropout."""
    for module in modules:
        yield module, "training", False
        if "_original_forward" in vars(module):  # accelerate's mixed precision
            yield module, "forward", module._original_forward
        if isinstance(module, DistributedDataParallel):  # its own forward pass waits for the other ranks
            yield module, "forward", module.module


def has_sharded_weights(modules: Iterable[nn.Module]) -> bool:
    """Return whether the weights are spread over processes, as by FSDP or ZeRO-3."""
    return any(
        not weight.numel() or type(weight).__name__ in ("DTensor", "FlatParameter")
        for module in modules
        for weight in module.parameters(recurse=False)
    ) or any(type(module).__name__ == "FullyShardedDataParallel" for module in modules)


@contextmanager
def restoring_random_state() -> Iterator[None]:
    """Give back the random state of Python, NumPy and torch at the end of the block."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def restoring_counters(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Give back the small buffers that a forward pass changes even in evaluation.

    For example, a mixture of experts may count each expert's tokens, and balance its training by that count.
    """
    saved = [
        (module, name, buffer, buffer.clone())
        for module in modules
        for name, buffer in module.named_buffers(recurse=False)
        if type(buffer) is torch.Tensor and buffer.numel() <= LARGEST_COUNTER and not buffer.is_meta
    ]
    try:
        yield
    finally:
        for module, name, buffer, copy in saved:
            current = module._buffers.get(name)
            # One that has grown or moved is a cache, and the module's other attributes go by its new form.
            if current is not None and (current.shape, current.device) == (copy.shape, copy.device):
                module._buffers[name] = buffer
                if not torch.equal(buffer, copy):
                    buffer.data.copy_(copy)


def reshard(modules: Iterable[nn.Module]) -> None:
    """Free the whole weights that FSDP keeps for a backward pass. They would miss the next update."""
    if fsdp := sys.modules.get("torch.distributed.fsdp"):
        for module in (module for module in modules if isinstance(module, fsdp.FSDPModule)):
            module.reshard()


@contextmanager
def undisturbed(modules: Collection[nn.Module], device: torch.device) -> Iterator[None]:
    """Run these modules in evaluation mode, without autocast and without compiling, and undo all of that.

    Compiled code runs eagerly here. It would otherwise be compiled again for each shape, and could use up
    the number of compilations that torch allows the training.
    """
    with ExitStack() as undo:
        if "torch._dynamo" in sys.modules:  # or else nothing is compiled
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        # A function may have its own autocast. The weights that this casts and keeps would get no gradients.
        undo.callback(torch.clear_autocast_cache)
        undo.callback(reshard, modules)
        undo.enter_context(torch.autocast(device.type, enabled=False))
        undo.enter_context(restoring_random_state())
        undo.enter_context(restoring_counters(modules))
        undo.enter_context(overridden(for_evaluation(modules)))
        yield
