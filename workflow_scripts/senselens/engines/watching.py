"""Sees what a network's attention does on a short text, to tell what it would do on a long one."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers.modeling_layers import GradientCheckpointingLayer

from senselens.engines.tree import Chunk
from senselens.engines.tree_attention import TreeAttention, attention_modules


class WatchedAttention(TreeAttention):
    """A tree attention that counts each layer's calls, and measures its keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: Counter[nn.Module] = Counter()  # in the latest chunk
        self.numbers_per_token: dict[nn.Module, int] = {}

    def enter(self, chunk: Chunk) -> None:
        super().enter(chunk)
        self.calls.clear()

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, window: int | None, **options: Any
    ) -> Tensor:
        self.calls[layer] += 1
        self.numbers_per_token[layer] = key[:, :, 0].numel() + value[:, :, 0].numel()
        return super().attend(layer, query, key, value, window, **options)


@contextmanager
def functions_in_attention(network: nn.Module) -> Iterator[set[str]]:
    """Collect the names of the torch functions, such as `topk`, that the network's attention modules call."""
    names: set[str] = set()
    running: list[nn.Module] = []

    class Collector(TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if running:
                names.add(getattr(function, "__name__", ""))
            return function(*args, **(kwargs or {}))

    with Collector(), ExitStack() as hooks:
        for module in attention_modules(network):
            if isinstance(module, GradientCheckpointingLayer):  # a whole layer, with its router of experts
                continue
            hooks.enter_context(module.register_forward_pre_hook(lambda x, *_: running.append(x)))
            hooks.enter_context(module.register_forward_hook(lambda x, *_: running.remove(x)))
        yield names
