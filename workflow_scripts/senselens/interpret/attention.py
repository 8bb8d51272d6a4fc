"""Attention weights, as transformers' eager attention computes them. Load the model with `eager=True`."""

import inspect
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from senselens.engines.padded import batches
from senselens.errors import NotApplicable, UserError
from senselens.models.heads import head_grid
from senselens.models.model import Model

TOKEN_BUDGET = 512
SHORTEST_PREFIX = 16
# The families whose attention is tested to be the same after a cached prefix. Others read whole rows.
WITH_PLAIN_CACHE = ("gpt_neo", "gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3")


def shared_prefix(model: Model, rows: Sequence[list[int]], queries: Sequence[slice]) -> int:
    """Return how many leading tokens, such as shots, are worth computing once for all rows."""
    if len(rows) < 2 or model.config.model_type not in WITH_PLAIN_CACHE:
        return 0
    if max(map(len, rows)) > model.short_length:
        return 0
    common = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*rows, strict=False))
    shared = min(len(list(common)), *(wanted.start for wanted in queries))
    return shared if shared >= SHORTEST_PREFIX else 0


def cache_arguments(model: Model, cache: DynamicCache) -> dict[str, Any]:
    """Return the arguments that give the network a cache. Their name depends on transformers' version."""
    renamed = "cache" in inspect.signature(model.body.forward).parameters
    return {"cache" if renamed else "past_key_values": cache, "use_cache": True}


def segment_arguments(model: Model, tokens: Tensor) -> dict[str, Tensor]:
    """Return the `token_type_ids` for these tokens, if the model needs them.

    A BERT with a fine-tuned head reads the choice, after the first separator, as a second segment.
    """
    if model.head is None or getattr(model.network.config, "type_vocab_size", 1) < 2 or not model.masked:
        return {}
    separators = (tokens == model.tokenizer.sep_token_id).long()
    return {"token_type_ids": (separators.cumsum(1) - separators).clamp(max=1)}


@torch.no_grad()
def attention_maps(
    model: Model, rows: Sequence[list[int]], queries: Sequence[slice] | None = None
) -> Iterator[tuple[int, Tensor]]:
    """Yield each row's number and its [layer, head, query, key] weights, longest row first.

    `queries` says which of each row's tokens are wanted as queries; without it, all are.
    """
    layer_count, _ = head_grid(model.network)
    queries = queries or [slice(0, len(row)) for row in rows]
    network, shared = model.body, shared_prefix(model, rows, queries)
    prefix = DynamicCache()  # with no config, it keeps the keys beyond a sliding window too
    if shared:
        tokens = torch.tensor([rows[0][:shared]], device=model.device)
        with model.running():
            network(input_ids=tokens, **cache_arguments(model, prefix))
    for batch, inputs in batches(model, [row[shared:] for row in rows], TOKEN_BUDGET):
        options: dict[str, Any] = {"use_cache": False, **segment_arguments(model, inputs["input_ids"])}
        if shared:
            cache = deepcopy(prefix)
            cache.batch_repeat_interleave(len(batch))
            inputs["attention_mask"] = torch.nn.functional.pad(inputs["attention_mask"], (shared, 0), value=1)
            options |= cache_arguments(model, cache)
        with model.running():
            layers = network(**inputs, **options, output_attentions=True).attentions
        if not layers or len(layers) != layer_count or layers[0] is None:
            raise NotApplicable(f"this {model.config.model_type} model does not show its attention")
        for place, index in enumerate(batch):
            wanted = slice(queries[index].start - shared, queries[index].stop - shared)
            length = len(rows[index])
            weights = torch.stack([layer[place, :, wanted, :length].float().cpu() for layer in layers])
            if not weights.sum().isfinite():
                raise UserError(f"{model.name} gave attention that is not a number. Check its weights.")
            yield index, weights
        del layers  # before the next batch makes its own
