"""Attention weights, as transformers' eager attention computes them. Load the model with `eager=True`."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from senselens.errors import UserError
from senselens.models.heads import head_grid
from senselens.models.load import Model
from senselens.scoring.plain import batches

TOKEN_BUDGET = 512


@torch.no_grad()
def attention_maps(model: Model, rows: Sequence[list[int]]) -> Iterator[tuple[int, Tensor]]:
    """Each row's number and its [layer, head, query, key] weights, longest row first."""
    for chosen, inputs in batches(model, rows, TOKEN_BUDGET):
        layers = model.network.base_model(**inputs, output_attentions=True, use_cache=False).attentions
        if not layers or len(layers) != head_grid(model.network)[0] or layers[0] is None:
            raise UserError(
                f"{model.card.name} does not show its attention. Leave it out of this stage's `models`."
            )
        for place, index in enumerate(chosen):
            length = len(rows[index])
            weights = torch.stack([layer[place, :, :length, :length].float().cpu() for layer in layers])
            if not weights.sum().isfinite():
                raise UserError(f"{model.card.name} gave attention that is not a number. Check its weights.")
            yield index, weights
