"""A network's own cache, which holds keys and values, and in a hybrid model also the recurrent states."""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor

from senselens.engines.recurrences import fitting_chunks
from senselens.engines.transfers import tensors_in
from senselens.models.model import Model
from senselens.models.overrides import overridden


class Cache(NamedTuple):
    """A network's own cache after it has read some rows, all of one length."""

    argument: str  # its name in the network's input and output, which varies by family and version
    content: Any
    length: int  # the number of tokens that each row has read

    def attributes(self) -> Iterator[tuple[str, Any]]:
        """Yield the name and value of each attribute of the cache and of its layers."""
        for owner in (self.content, *getattr(self.content, "layers", ())):
            yield from vars(owner).items()

    def states(self) -> dict[str, list[Tensor]]:
        """Return the tensors that have a part for each row, by kind, such as `keys` or `conv_states`."""
        by_kind: dict[str, list[Tensor]] = defaultdict(list)
        for kind, value in self.attributes():
            by_kind[kind] += [tensor for tensor in tensors_in(value) if tensor.dim() and tensor.numel()]
        return {kind: tensors for kind, tensors in by_kind.items() if tensors}

    def tensors(self) -> list[Tensor]:
        return [tensor for tensors in self.states().values() for tensor in tensors]

    def of_rows(self, rows: Tensor) -> "Cache":
        """Return a new cache with a copy of each of these rows. A row may be named several times."""
        originals = {id(tensor): tensor for tensor in self.tensors()}
        all_tensors = tensors_in([*self.attributes()])
        counters = {id(tensor): tensor.clone() for tensor in all_tensors if id(tensor) not in originals}
        copy = self._replace(content=deepcopy(self.content, originals | counters))  # with the same states
        copy.content.reorder_cache(rows)
        if any(id(tensor) in originals for tensor in copy.tensors()):
            raise NotImplementedError("the cache has a state that it does not reorder")
        return copy


class CacheSize(NamedTuple):
    """The bytes that one row of a cache takes."""

    fixed: int
    per_token: int

    def rows_in(self, memory: int, length: int) -> int:
        """Return how many rows of this length fit in the memory, but at least one."""
        return max(1, memory // (self.fixed + self.per_token * length))


def takes_rotary_positions(model: Model) -> bool:
    """Return whether the network must be told its positions. Without them, Bamba starts again at 0.

    Other kinds of position may count from another start, which the network knows best.
    """
    is_rotary = bool(getattr(model.config, "rope_parameters", None))
    return is_rotary and "position_ids" in signature(model.body.forward).parameters


def forward_with_cache(model: Model, tokens: Tensor, cache: Cache | None) -> tuple[Tensor, Cache]:
    """Return the last hidden states of tokens [row, token] that follow the cache, and the cache after them.

    The cache that is given is used up. No mask is needed, as all its rows have one length.
    """
    earlier, start = ({cache.argument: cache.content}, cache.length) if cache else ({}, 0)
    end = start + tokens.shape[1]
    if takes_rotary_positions(model):
        earlier["position_ids"] = torch.arange(start, end, device=tokens.device).expand(len(tokens), -1)
    with overridden(fitting_chunks(model, tokens.shape[1])):
        output = model.body(input_ids=tokens, use_cache=True, **earlier)
    (cache,) = (Cache(name, value, end) for name, value in output.items() if hasattr(value, "reorder_cache"))
    return output.last_hidden_state, cache
