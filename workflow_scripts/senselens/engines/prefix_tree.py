"""Scoring through a prefix tree: each shared prefix once, no padding, and only scored positions projected."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from senselens.engines.engine import Request
from senselens.engines.padded import LogProbs
from senselens.engines.tree import Indices, Tree, grow
from senselens.engines.tree_attention import TreeAttention
from senselens.models.heads import OUTPUT_PROJECTION, layers_of
from senselens.models.kernels import is_linear, linear
from senselens.models.model import Model
from senselens.models.overrides import Override, overridden

VOCABULARY_SLICE = {"cpu": 2048, "cuda": 32768}  # keeps a slice's logits in a CPU's cache
BLOCK_SIZE = {"cpu": 64, "cuda": 256}
AFTER_KEYS = re.compile(rf"^mlp$|\.q_proj$|{OUTPUT_PROJECTION.pattern}")


def on_rows(forward: Callable[[Tensor], Any], rows: Tensor, states: Tensor) -> Any:
    """Run a module on some of [1, node, width], and give zeros for the rest."""
    rows = rows.to(states.device)
    found = forward(states[:, rows])
    part = found[0] if isinstance(found, tuple) else found
    whole = part.new_zeros(*states.shape[:2], part.shape[-1]).index_copy_(1, rows, part)
    return (whole, *found[1:]) if isinstance(found, tuple) else whole


def last_layer_shortcut(model: Model, nodes: Indices) -> Iterator[Override]:
    """In the last layer, the nodes whose states are not wanted only have to give their keys and values."""
    rows = torch.from_numpy(nodes if len(nodes) else np.zeros(1, np.int64))
    for name, module in layers_of(model.network)[-1].named_modules():
        if AFTER_KEYS.search(name):
            yield module, "forward", partial(on_rows, module.forward, rows)


def hidden_states(
    model: Model, attention: TreeAttention, tree: Tree, wanted: Indices, budget: int
) -> Iterator[tuple[Indices, Tensor, Tensor]]:
    """For each chunk: the entries of `wanted` that lie in it, its hidden states, and each entry's place."""
    # A 4-D mask stops transformers from making its own.
    no_mask, device = torch.zeros(1, 1, 1, 1, device=model.device), model.device.type
    trunk = tree.trunk if attention.keeps_trunk else []
    known, size = attention.start_tree(trunk), BLOCK_SIZE.get(device, 128)
    for chunk in tree.chunks(budget, size, known, len(trunk)):
        attention.enter(chunk)
        entries = np.flatnonzero((chunk.nodes.start <= wanted) & (wanted < chunk.nodes.stop))
        nodes, places = np.unique(wanted[entries] - chunk.nodes.start, return_inverse=True)
        with overridden(() if torch.is_grad_enabled() else last_layer_shortcut(model, nodes)):
            hidden = model.body(
                input_ids=torch.from_numpy(tree.tokens[None, chunk.nodes]).to(model.device),
                position_ids=torch.from_numpy(tree.positions[None, chunk.nodes]).to(model.device),
                attention_mask=no_mask,
                use_cache=False,
            ).last_hidden_state[0]
        if len(entries):
            yield entries, hidden[nodes], torch.from_numpy(places)
    attention.trunk = trunk


def logit_slices(model: Model, states: Tensor) -> Iterator[Tensor]:
    """The logits that the network would give for these states, a slice of the vocabulary at a time."""
    output, config = model.output_layer, model.config
    states, size = states.to(output.weight.device), VOCABULARY_SLICE.get(output.weight.device.type, 2048)
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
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


def token_log_probs(model: Model, states: Tensor, places: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of `targets[i]` after `states[places[i]]`, and whether it is the argmax.

    Of equal logits, the first is the argmax, as in greedy decoding and in lm-eval.
    """
    device = model.output_layer.weight.device
    places, targets, first = places.to(device), targets.to(device), 0
    totals, tops, picked = [], [], torch.zeros(len(targets), device=device)
    highest = torch.full([len(states)], -torch.inf, device=device)
    argmax = torch.zeros(len(states), dtype=torch.long, device=device)
    for logits in logit_slices(model, states):
        size = logits.shape[1]
        here = (first <= targets) & (targets < first + size)
        picked = torch.where(here, logits[places, (targets - first).clamp(0, size - 1)], picked)
        tops.append(logits.detach().amax(-1))
        improved = tops[-1] > highest  # argmax is slow, so it is taken only in these rows
        argmax[improved] = first + logits.detach()[improved].argmax(-1)
        highest = torch.maximum(highest, tops[-1])
        shifted = logits - tops[-1][:, None] if logits.requires_grad else logits.sub_(tops[-1][:, None])
        totals.append(shifted.exp_().sum(-1).log() + tops[-1])
        first += size
    return picked - torch.stack(totals).logsumexp(0)[places], argmax[places] == targets


def log_probs(model: Model, attention: TreeAttention, requests: Sequence[Request], budget: int) -> LogProbs:
    tree = grow([request.tokens[:-1] for request in requests], [request.start - 1 for request in requests])
    targets = torch.tensor([token for request in requests for token in request.tokens[request.start :]])
    owners = torch.from_numpy(np.repeat(np.arange(len(requests)), [len(tail) for tail in tree.tails]))
    scores, greedy = (
        torch.zeros(len(requests), dtype=torch.float64),
        torch.ones(len(requests), dtype=torch.bool),
    )
    for entries, states, places in hidden_states(model, attention, tree, np.concatenate(tree.tails), budget):
        terms, likeliest = token_log_probs(model, states, places, targets[entries])
        scores = scores.index_add(0, owners[entries], terms.cpu().double())  # MPS has no float64
        greedy[owners[entries][~likeliest.cpu()]] = False
    return LogProbs(scores.float(), greedy)


def tail_states(
    model: Model, attention: TreeAttention, requests: Sequence[Request], firsts: Sequence[int], budget: int
) -> Sequence[Tensor]:
    """For each request, the hidden states from the token at its place in `firsts` to its last."""
    tree = grow([request.tokens for request in requests], firsts)
    found = list(hidden_states(model, attention, tree, np.concatenate(tree.tails), budget))
    order = np.concatenate([entries for entries, _, _ in found]).argsort()
    return torch.cat([states[places] for _, states, places in found])[order].split(list(map(len, tree.tails)))
