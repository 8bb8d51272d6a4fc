"""Scoring through a prefix tree: each shared prefix once, no padding, and only scored positions projected."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from senselens.engines.chunks import Chunk, cut
from senselens.engines.engine import Request
from senselens.engines.tally import LogProbs, Pick, Tally
from senselens.engines.transfers import to_device
from senselens.engines.tree import Indices, Tree, grow
from senselens.engines.tree_attention import TreeAttention
from senselens.models.heads import OUTPUT_PROJECTION, layers_of
from senselens.models.kernels import is_linear, linear
from senselens.models.model import Model
from senselens.models.overrides import overridden

VOCABULARY_SLICE = {"cpu": 2048, "cuda": 32768}  # keeps a slice's logits in a CPU's cache
FEWEST_LOGIT_ROWS = 512
BLOCK_SIZE = {"cpu": 64, "cuda": 256}
KEY_MULTIPLE = {"cuda": 16}  # with any other number of keys, CUDA's attention copies the mask in each layer
AFTER_KEYS = re.compile(rf"^mlp$|\.q_proj$|{OUTPUT_PROJECTION.pattern}")


def on_rows(forward: Callable[[Tensor], Any], rows: Tensor, states: Tensor) -> Any:
    """Run a module on some of [1, node, width], and give zeros for the rest."""
    rows = rows.to(states.device)
    output = forward(states[:, rows])
    part = output[0] if isinstance(output, tuple) else output
    whole = part.new_zeros(*states.shape[:2], part.shape[-1]).index_copy_(1, rows, part)
    return (whole, *output[1:]) if isinstance(output, tuple) else whole


def plan_chunks(
    model: Model, attention: TreeAttention, tree: Tree, budget: int
) -> tuple[list[Chunk], list[int]]:
    """Return the tree's chunks on the network's device, and the trunk that they leave for the next tree."""
    trunk, kind = tree.trunk if attention.keeps_trunk else [], model.device.type
    sizes = budget, BLOCK_SIZE.get(kind, 128), KEY_MULTIPLE.get(kind, 1)
    chunks = cut(tree, np.concatenate(tree.tails), *sizes, attention.start_tree(trunk), len(trunk))
    return to_device(list(chunks), model.device), trunk


def hidden_states(
    model: Model, attention: TreeAttention, chunks: Sequence[Chunk], trunk: list[int]
) -> Iterator[Tensor]:
    """Yield each chunk's last hidden states [node, width]. Only those of its wanted nodes are right.

    In the last layer, the other nodes only have to give their keys and values.
    """
    # A 4-D mask stops transformers from making its own.
    no_mask = torch.zeros(1, 1, 1, 1, device=model.device)
    last_layer = {} if torch.is_grad_enabled() else dict(layers_of(model.network)[-1].named_modules())
    after_keys = [module for name, module in last_layer.items() if AFTER_KEYS.search(name)]
    for chunk in chunks:
        attention.enter(chunk, set(last_layer.values()))
        with overridden(
            (module, "forward", partial(on_rows, module.forward, chunk.wanted)) for module in after_keys
        ):
            hidden = model.body(
                input_ids=chunk.tokens[None],
                position_ids=chunk.positions[None, -len(chunk.nodes) :],
                attention_mask=no_mask,
                use_cache=False,
            ).last_hidden_state[0]
        yield hidden
    attention.trunk = trunk


def entries_in(chunk: Chunk, wanted: Indices) -> Indices:
    """Return the places in `wanted` of the nodes that lie in a chunk."""
    return np.flatnonzero((chunk.nodes.start <= wanted) & (wanted < chunk.nodes.stop))


def logit_slices(model: Model, states: Tensor) -> Iterator[Tensor]:
    """Yield the logits that the network would give for these states, a slice of the vocabulary at a time."""
    output, config = model.output_layer, model.config
    states, size = states.to(output.weight.device), VOCABULARY_SLICE.get(output.weight.device.type, 2048)
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    scale *= getattr(config, "lm_head_multiplier", None) or 1
    cap = getattr(config, "final_logit_softcapping", None)
    is_plain = is_linear(output)  # and not adapted or quantised
    for first in range(0, len(output.weight), size) if is_plain else [0]:
        rows = slice(first, first + size)
        if is_plain:
            logits = linear(states, output.weight[rows], None if output.bias is None else output.bias[rows])
        else:
            logits = output(states)
        logits = logits.float() if scale == 1 else logits.float() * scale
        yield cap * torch.tanh(logits / cap) if cap else logits


def tally_of(model: Model, requests: Sequence[Request], budget: int) -> Tally:
    """Return a tally for `add_states`. On a CPU, a narrow model's logits are fastest a few rows at once."""
    is_cut = model.device.type == "cpu" and not torch.is_grad_enabled()
    return Tally(requests, min(budget, max(FEWEST_LOGIT_ROWS, 2 * model.width)) if is_cut else budget)


def add_states(model: Model, tally: Tally, hidden: Tensor, picks: Sequence[Pick]) -> None:
    """Score the picks of a pass, given its last hidden states. The picks lie on the output layer's device."""
    for pick in picks:
        hidden = hidden.flatten(0, -2).to(pick.spots.device)
        tally.add(logit_slices(model, hidden[pick.spots]), pick)


def log_probs(model: Model, attention: TreeAttention, requests: Sequence[Request], budget: int) -> LogProbs:
    """Return each request's log-probability. The attention's overrides must apply."""
    tree = grow([request.tokens[:-1] for request in requests], [request.start - 1 for request in requests])
    chunks, trunk = plan_chunks(model, attention, tree, budget)
    tally, wanted, picks = tally_of(model, requests, budget), np.concatenate(tree.tails), []
    for chunk in chunks:
        entries = entries_in(chunk, wanted)
        picks.append(tally.plan(entries, wanted[entries] - chunk.nodes.start))
    picks = to_device(picks, model.output_layer.weight.device)
    for hidden, chunk_picks in zip(hidden_states(model, attention, chunks, trunk), picks, strict=True):
        add_states(model, tally, hidden, chunk_picks)
    return tally.totals().in_float32()


def tail_states(
    model: Model, attention: TreeAttention, requests: Sequence[Request], firsts: Sequence[int], budget: int
) -> Sequence[Tensor]:
    """Return each request's hidden states, from the token at its place in `firsts` to its last."""
    tree = grow([request.tokens for request in requests], firsts)
    chunks, trunk = plan_chunks(model, attention, tree, budget)
    wanted = np.concatenate(tree.tails)
    entries = [entries_in(chunk, wanted) for chunk in chunks]
    spots = [
        torch.from_numpy(wanted[chunk_entries] - chunk.nodes.start)
        for chunk_entries, chunk in zip(entries, chunks, strict=True)
    ]
    spots, order = to_device((spots, torch.from_numpy(np.concatenate(entries).argsort())), model.device)
    passes = zip(hidden_states(model, attention, chunks, trunk), spots, strict=True)
    states = torch.cat([hidden[chunk_spots.to(hidden.device)] for hidden, chunk_spots in passes])
    return states[order.to(states.device)].split(list(map(len, tree.tails)))
