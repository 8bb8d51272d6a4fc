"""Attention over a prefix tree, in place of the one function of a network that mixes tokens."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PretrainedConfig, PreTrainedModel

from senselens.models.overrides import Override
from senselens.scoring.tree import Chunk

ARCHITECTURES = ("gpt_neo", "gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3")
IMPLEMENTATION = "senselens_tree"


def unsupported_reason(config: PretrainedConfig) -> str | None:
    """Why a tree would not give this model's exact scores, or None if it would."""
    if config.model_type not in ARCHITECTURES or getattr(config, "auto_map", None):
        return f"the prefix tree does not cover this {config.model_type} model"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its rotary positions depend on the length of the batch"
    return None


class TreeAttention:
    """Stands in for a network's attention while `overrides` apply. Call `enter` before each forward pass.

    The chunk stays in place afterwards, because gradient checkpointing runs the layers again.
    """

    def __init__(self) -> None:
        self.carried: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        self.masks: dict[tuple[int | None, torch.device, torch.dtype], list[Tensor]] = {}

    def overrides(self, network: PreTrainedModel) -> Iterator[Override]:
        if network.config.model_type == "gpt_neo":  # which has no attention interface
            for block in network.base_model.h:
                yield block.attn.attention, "_attn", partial(self.attend_neo, block.attn.attention)
            return
        yield network.config, "_attn_implementation_internal", IMPLEMENTATION
        for module in network.modules():
            if hasattr(module, "layer_idx"):
                yield module, "tree_attention", self

    def enter(self, chunk: Chunk) -> None:
        if chunk.nodes.start == 0:
            self.carried.clear()
        self.chunk = chunk
        self.keys = torch.from_numpy(np.concatenate([block.keys for block in chunk.blocks]))
        self.masks.clear()

    def block_masks(self, window: int | None, like: Tensor) -> list[Tensor]:
        key = (window, like.device, like.dtype)
        if key not in self.masks:
            # The window counts true positions, not places in the packed row.
            seen = ((b.distance >= 0) & (b.distance < (window or np.inf)) for b in self.chunk.blocks)
            self.masks[key] = [torch.from_numpy(np.where(mask, 0, -np.inf)).to(like) for mask in seen]
        return self.masks[key]

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, window: int | None, **options: Any
    ) -> Tensor:
        """[1, head, node, width] each, to [1, node, head, width]."""
        key, value = key.transpose(1, 2), value.transpose(1, 2)  # whole nodes are copied fastest
        if layer in self.carried:
            key, value = (
                torch.cat(pair, 1) for pair in zip(self.carried.pop(layer), (key, value), strict=True)
            )
        if len(self.chunk.carry):
            self.carried[layer] = key[:, self.chunk.carry], value[:, self.chunk.carry]
        masks, places = self.block_masks(window, query), self.keys.to(key.device)
        queries = query.split([mask.shape[0] for mask in masks], 2)
        keys, values = (
            tensor.index_select(1, places).transpose(1, 2).split([mask.shape[1] for mask in masks], 2)
            for tensor in (key, value)
        )
        grouped = query.shape[1] != key.shape[2]
        mixed = [
            nn.functional.scaled_dot_product_attention(*block, enable_gqa=grouped, **options).transpose(1, 2)
            for block in zip(queries, keys, values, masks, strict=True)
        ]
        return torch.cat(mixed, 1)

    def attend_neo(
        self, layer: Any, query: Tensor, key: Tensor, value: Tensor, _: Tensor
    ) -> tuple[Tensor, None]:
        """GPT-Neo does not scale its scores, which are then too large for less than float32."""
        window = (
            layer.config.window_size if layer.config.attention_layers[layer.layer_id] == "local" else None
        )
        dropout = layer.attn_dropout.p if layer.training else 0.0
        with torch.autocast(query.device.type, enabled=False):
            mixed = self.attend(
                layer, query.float(), key.float(), value.float(), window, scale=1.0, dropout_p=dropout
            )
        return mixed.to(value.dtype).transpose(1, 2), None


def attend_through_interface(
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    mixed = layer.tree_attention.attend(
        layer, query, key, value, sliding_window, scale=scaling, dropout_p=dropout
    )
    return mixed, None


AttentionInterface.register(IMPLEMENTATION, attend_through_interface)
