"""Switching attention heads off, by scaling what each one passes to its layer's output projection."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from senselens.errors import NotApplicable, UserError

OUTPUT_PROJECTION = re.compile(r"(attn|attention)\.(out_proj|c_proj|o_proj|dense|output\.dense)$")
OTHER_MODALITIES = re.compile(r"vision|visual|audio|multi_modal")
ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}


def layers_of(network: PreTrainedModel) -> nn.ModuleList:
    """Return the language model's layers, and not those that read images."""
    count = network.config.get_text_config().num_hidden_layers
    for name, module in network.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == count and not OTHER_MODALITIES.search(name):
            return module
    return nn.ModuleList()


def head_grid(network: PreTrainedModel) -> tuple[int, int]:
    """Return the numbers of layers and of query heads in each."""
    return len(output_projections(network)), network.config.get_text_config().num_attention_heads


def output_projections(network: PreTrainedModel) -> list[nn.Module]:
    """Return, for each layer, the module that its heads' outputs go into."""
    config, layers = network.config.get_text_config(), layers_of(network)
    projections = [module for name, module in layers.named_modules() if OUTPUT_PROJECTION.search(name)]
    other_kinds = sorted(set(getattr(config, "layer_types", None) or ()) - ATTENTION_LAYERS)
    if other_kinds or not projections or len(projections) != len(layers):
        kinds = f" (it has {', '.join(other_kinds)} layers)" if other_kinds else ""
        raise NotApplicable(f"not every layer of this {config.model_type} model has attention heads{kinds}")
    return projections


def gates_without(network: PreTrainedModel, heads: Iterable[tuple[int, int]]) -> Tensor:
    """Return [layer, head] with 0 for these heads and 1 for the rest."""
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
    """Return the input of a layer's output projection, with each head's part times its gate."""
    by_head = inputs[0].unflatten(-1, (gates.shape[1], -1))  # [..., head, width]
    return (by_head * gates[layer, :, None].to(by_head)).flatten(-2)


@contextmanager
def gated(network: PreTrainedModel, gates: Tensor) -> Iterator[None]:
    """Multiply each head's output by its entry in `gates` [layer, head] inside the block."""
    hooks = [
        projection.register_forward_pre_hook(partial(scale_heads, gates, layer))
        for layer, projection in enumerate(output_projections(network))
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
