"""Sees what a network's attention does, where its scores alone would not show that."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers.modeling_layers import GradientCheckpointingLayer

from senselens.engines.chunks import Chunk
from senselens.engines.tree_attention import TreeAttention, attention_modules


class WatchedAttention(TreeAttention):
    """A tree attention that counts each layer's calls, and measures its keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: Counter[nn.Module] = Counter()  # in the latest chunk
        self.numbers_per_token: dict[nn.Module, int] = {}

    def enter(self, chunk: Chunk, last_layer: Collection[nn.Module]) -> None:
        super().enter(chunk, last_layer)
        self.calls.clear()

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, window: int | None, **options: Any
    ) -> Tensor:
        self.calls[layer] += 1
        self.numbers_per_token[layer] = key[:, :, 0].numel() + value[:, :, 0].numel()
        return super().attend(layer, query, key, value, window, **options)


@dataclass
class AttentionCalls:
    """What a network's attention modules have asked of torch."""

    functions: set[str] = field(default_factory=set)  # the names of torch's functions, such as `topk`
    broke_tie: bool = False  # whether a top-k had to choose between keys of equal scores


def breaks_tie(input: Tensor, k: int, dim: int = -1, *_: Any, **__: Any) -> bool:
    """Return whether `topk`, given these arguments, takes only some of several equal, unmasked scores."""
    if not input.is_floating_point() or not 0 < k < input.shape[dim]:
        return False
    highest = input.topk(k + 1, dim).values
    taken, left = highest.select(dim, k - 1), highest.select(dim, k)
    return bool(((taken == left) & (left > torch.finfo(input.dtype).min)).any())


@contextmanager
def calls_in_attention(network: nn.Module) -> Iterator[AttentionCalls]:
    """Watch the calls to torch that the network's attention modules make in this block."""
    calls = AttentionCalls()
    running: list[nn.Module] = []

    class Collector(TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if running:
                calls.functions.add(name := getattr(function, "__name__", ""))
                calls.broke_tie |= name == "topk" and breaks_tie(*args, **(kwargs or {}))
            return function(*args, **(kwargs or {}))

    with Collector(), ExitStack() as hooks:
        for module in attention_modules(network):
            if isinstance(module, GradientCheckpointingLayer):  # a whole layer, with its router of experts
                continue
            hooks.enter_context(module.register_forward_pre_hook(lambda caller, *_: running.append(caller)))
            hooks.enter_context(module.register_forward_hook(lambda caller, *_: running.remove(caller)))
        yield calls
