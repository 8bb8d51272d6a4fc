"""Attention over a prefix tree, in place of the one function of a network that mixes tokens."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from senselens.engines.chunks import Blocks, Chunk
from senselens.engines.transfers import map_tensors
from senselens.models.overrides import Override, with_attention

IMPLEMENTATION = "senselens_tree"
# What a network hands on to every attention function, and which has no part in the weights of attention.
PASSED_ALONG = {"position_ids", "cache_position"}
KeysAndValues = dict[nn.Module, list[tuple[Tensor, Tensor]]]  # of each layer, in parts of [node, head, width]


def attention_modules(network: nn.Module) -> list[nn.Module]:
    return [module for module in network.modules() if "Attention" in type(module).__name__]


class TreeAttention:
    """What stands in for a network's attention while `overrides` apply. Call `enter` before each pass.

    The chunk stays in place afterwards, because gradient checkpointing runs the layers again.
    """

    def __init__(self) -> None:
        self.carried: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # keys and values, as [node, head, width]
        self.trunk: list[int] = []  # between two trees, the tokens that `carried` belongs to
        self.keeps_trunk = False
        self.recorded: KeysAndValues | None = None
        self.windows: dict[nn.Module, int | None] = {}  # of each layer that has called
        self.unknown_arguments: set[str] = set()  # for which a call was refused
        self.tensors: dict[tuple[Any, ...], tuple[Tensor, ...]] = {}

    def overrides(self, network: PreTrainedModel) -> Iterator[Override]:
        """Yield the changes that make the network call this attention."""
        if network.config.model_type == "gpt_neo":  # which has no attention interface
            for block in network.base_model.h:
                yield block.attn.attention, "_attn", partial(self.attend_neo, block.attn.attention)
            return
        yield from with_attention(network, IMPLEMENTATION)
        for module in attention_modules(network):
            yield module, "tree_attention", self

    @contextmanager
    def keeping_trunks(self) -> Iterator[None]:
        """Let each tree in the block leave the keys and values of its trunk for the next one."""
        self.keeps_trunk = True
        try:
            yield
        finally:
            self.keeps_trunk, self.trunk, self.carried = False, [], {}

    @contextmanager
    def recording(self) -> Iterator[KeysAndValues]:
        """Yield a dict that gathers the keys and values of the one tree that is computed in the block."""
        self.recorded = {}
        try:
            yield self.recorded
        finally:
            self.recorded = None

    def start_tree(self, trunk: list[int]) -> int:
        """Begin a new tree, and return how many of its trunk's tokens need not be computed again."""
        same = np.equal(self.trunk[: len(trunk)], trunk[: len(self.trunk)])
        known, self.trunk = int(same.cumprod().sum()), []
        self.carried = {layer: (k[:known], v[:known]) for layer, (k, v) in self.carried.items() if known}
        return known

    def enter(self, chunk: Chunk, last_layer: Collection[nn.Module]) -> None:
        """Begin a chunk. The modules in `last_layer` need only give the states of its wanted nodes."""
        self.chunk, self.last_layer = chunk, last_layer
        self.tensors.clear()

    def block_tensors(
        self, blocks: Blocks, window: int | None, like: Tensor, group: int
    ) -> tuple[Tensor, ...]:
        """Return the blocks' queries among the chunk's nodes, their keys and their mask, for all layers."""
        key = (id(blocks), window, like.device, like.dtype, group)
        if key not in self.tensors:
            blocks, positions = map_tensors(
                lambda tensor: tensor.to(like.device), (blocks, self.chunk.positions)
            )
            queries = blocks.queries.flatten() - (len(positions) - len(self.chunk.nodes))
            self.tensors[key] = (
                queries,
                blocks.keys.flatten(),
                blocks.mask(positions, window, like.dtype, group),
            )
        return self.tensors[key]

    def carry_on(self, device: torch.device) -> Tensor:
        """Return the places that the next chunk needs. A network's layers may lie on several devices."""
        if (device,) not in self.tensors:
            self.tensors[device,] = (self.chunk.carry.to(device),)
        return self.tensors[device,][0]

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, window: int | None, **options: Any
    ) -> Tensor:
        """Return the attention's output [1, node, head, width], for inputs [1, head, node, width]."""
        self.windows[layer] = window
        # Nodes come first, because whole nodes copy fastest.
        query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
        if self.recorded is not None:
            trunk = [self.carried[layer]] if layer in self.carried else []
            self.recorded.setdefault(layer, trunk).append((key, value))
        if layer in self.carried:
            key, value = (torch.cat(pair) for pair in zip(self.carried.pop(layer), (key, value), strict=True))
        if len(self.chunk.carry):
            carry = self.carry_on(key.device)
            self.carried[layer] = key.index_select(0, carry), value.index_select(0, carry)
        # The heads that share their keys become more queries of one head, which every fused kernel can take.
        heads, group = key.shape[1], query.shape[1] // key.shape[1]
        few_blocks = self.chunk.wanted_blocks if layer in self.last_layer else None
        queries, keys, mask = self.block_tensors(few_blocks or self.chunk.blocks, window, query, group)
        q = query.index_select(0, queries).view(len(mask), -1, heads, group, query.shape[-1])
        k, v = (
            states.index_select(0, keys).unflatten(0, (len(mask), -1)).transpose(1, 2)
            for states in (key, value)
        )
        mixed = mix(q.permute(0, 2, 3, 1, 4).flatten(2, 3), k, v, mask, **options)
        by_node = mixed.unflatten(2, (group, -1)).permute(0, 3, 1, 2, 4).flatten(2, 3).flatten(0, 1)
        if few_blocks:
            return by_node.new_zeros(len(query), *by_node.shape[1:]).index_copy_(0, queries, by_node)[None]
        return by_node[None, : len(query)].contiguous()

    def attend_neo(
        self, layer: Any, query: Tensor, key: Tensor, value: Tensor, _: Tensor
    ) -> tuple[Tensor, None]:
        """Stand in for GPT-Neo's `_attn`, in float32.

        GPT-Neo does not scale its scores, which are then too large for less than float32.
        """
        window = (
            layer.config.window_size if layer.config.attention_layers[layer.layer_id] == "local" else None
        )
        dropout = layer.attn_dropout.p if layer.training else 0.0
        with torch.autocast(query.device.type, enabled=False):
            mixed = self.attend(
                layer, query.float(), key.float(), value.float(), window, scale=1.0, dropout_p=dropout
            )
        return mixed.to(value.dtype).transpose(1, 2), None


def attention_weights(
    products: Tensor,
    width: int,
    mask: Tensor,
    scale: float | None,
    dropout_p: float,
    softcap: float | None = None,
    sinks: Tensor | None = None,
) -> Tensor:
    """Return the attention's weights [block, head, query, key], given the products of queries and keys.

    Gemma 2 caps its scores, and GPT-OSS has a sink for each head.
    """
    scores = products.float() * (width**-0.5 if scale is None else scale)
    scores = (scores if softcap is None else softcap * torch.tanh(scores / softcap)) + mask
    if sinks is None:
        return nn.functional.dropout(scores.softmax(-1), dropout_p)
    heads, queries = scores.shape[1:3]
    by_query = sinks.view(heads, -1).repeat_interleave(queries * heads // len(sinks), 1)
    total = torch.logaddexp(scores.logsumexp(-1, keepdim=True), by_query[..., None].float())
    return nn.functional.dropout((scores - total).exp(), dropout_p)


def mix(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **options: Any) -> Tensor:
    """Return the values weighted by attention. Inputs and output are each [block, head, token, width]."""
    if options.get("softcap") is None and options.get("sinks") is None:
        scale, dropout = options["scale"], options["dropout_p"]
        return nn.functional.scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale)
    return attention_weights(query @ key.mT, query.shape[-1], mask, **options).to(value.dtype) @ value


def attend_through_interface(
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Stand in for an attention function of transformers, and refuse any argument that is not understood.

    Such an argument may be a bias, or the keys that sparse attention has picked.

    A short text cannot show that these are harmless: below its top-k, sparse attention picks every key.
    """
    unknown = [
        name
        for name, argument in others.items()
        if not (name in PASSED_ALONG or isinstance(argument, bool | None))
    ]
    if attention_mask is not None and attention_mask.numel() > 1:
        unknown.append("a mask of its own")
    if unknown:
        layer.tree_attention.unknown_arguments.update(unknown)
        raise NotImplementedError(f"a prefix tree cannot apply {', '.join(unknown)}")
    options = {"scale": scaling, "dropout_p": dropout, "softcap": softcap, "sinks": s_aux}
    return layer.tree_attention.attend(layer, query, key, value, sliding_window, **options), None


AttentionInterface.register(IMPLEMENTATION, attend_through_interface)
