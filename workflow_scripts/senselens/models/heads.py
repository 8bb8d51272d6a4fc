"""Switching attention heads off, by scaling what each one passes to its layer's output projection."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from senselens.errors import UserError

OUTPUT_PROJECTION = re.compile(r"(attn|attention)\.(out_proj|c_proj|o_proj|dense|output\.dense)$")


def head_grid(network: PreTrainedModel) -> tuple[int, int]:
    """The numbers of layers and of query heads in each."""
    return network.config.num_hidden_layers, network.config.num_attention_heads


def output_projections(network: PreTrainedModel) -> list[nn.Module]:
    found = [module for name, module in network.named_modules() if OUTPUT_PROJECTION.search(name)]
    if len(found) != network.config.num_hidden_layers:
        raise UserError(
            f"The heads of a {network.config.model_type} model cannot be switched off, because its layers "
            "do not each have one known output projection. Leave it out of attention and pruning."
        )
    return found


def gates_without(network: PreTrainedModel, heads: Iterable[tuple[int, int]]) -> Tensor:
    """[layer, head]: 0 for the heads given, 1 for the rest."""
    gates = torch.ones(head_grid(network))
    for layer, head in heads:
        if not (0 <= layer < gates.shape[0] and 0 <= head < gates.shape[1]):
            raise UserError(
                f"heads_off names layer {layer}, head {head}, but the model has {gates.shape[0]} layers "
                f"of {gates.shape[1]} heads. Both count from 0."
            )
        gates[layer, head] = 0
    return gates


def scale_heads(gates: Tensor, layer: int, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    by_head = inputs[0].unflatten(-1, (gates.shape[1], -1))  # [..., head, width]
    return (by_head * gates[layer, :, None].to(by_head)).flatten(-2)


@contextmanager
def gated(network: PreTrainedModel, gates: Tensor) -> Iterator[None]:
    hooks = [
        projection.register_forward_pre_hook(partial(scale_heads, gates, layer))
        for layer, projection in enumerate(output_projections(network))
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
