"""Scoring through a prefix tree: each shared prefix once, no padding, and only scored positions projected."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from senselens.models.kernels import linear
from senselens.models.load import Model
from senselens.scoring.encode import Request
from senselens.scoring.tree import Indices, Tree, grow
from senselens.scoring.tree_attention import TreeAttention

VOCABULARY_SLICE = 2048  # keeps a slice's logits in a CPU's cache
BLOCK_SIZE = {"cpu": 128, "cuda": 1024}


def hidden_states(
    model: Model, attention: TreeAttention, tree: Tree, wanted: Indices, budget: int
) -> Iterator[tuple[Indices, Tensor, Tensor]]:
    """By chunk: the entries of `wanted` in it, their distinct nodes' states, and each entry's among those."""
    # A 4-D mask stops transformers from making its own.
    no_mask = torch.zeros(1, 1, 1, 1, device=model.device)
    for chunk in tree.chunks(budget, BLOCK_SIZE[model.device.type]):
        attention.enter(chunk)
        hidden = model.network.base_model(
            input_ids=torch.from_numpy(tree.tokens[None, chunk.nodes]).to(model.device),
            position_ids=torch.from_numpy(tree.positions[None, chunk.nodes]).to(model.device),
            attention_mask=no_mask,
            use_cache=False,
        ).last_hidden_state[0]
        entries = np.flatnonzero((chunk.nodes.start <= wanted) & (wanted < chunk.nodes.stop))
        if len(entries):
            nodes, places = np.unique(wanted[entries] - chunk.nodes.start, return_inverse=True)
            yield entries, hidden[nodes], torch.from_numpy(places)


def token_log_probs(weight: Tensor, states: Tensor, places: Tensor, targets: Tensor) -> Tensor:
    """The log-probability of `targets[i]` after `states[places[i]]`, a slice of the vocabulary at a time."""
    states, places, targets = (tensor.to(weight.device) for tensor in (states, places, targets))
    size = VOCABULARY_SLICE if weight.is_cpu else len(weight)
    totals, picked = [], torch.zeros(len(targets), device=weight.device)
    for number, rows in enumerate(weight.split(size)):
        logits = linear(states, rows).float()
        totals.append(logits.logsumexp(-1))
        here = targets // size == number
        picked[here] = logits[places[here], targets[here] % size]
    return picked - torch.stack(totals).logsumexp(0)[places]


def log_probs(model: Model, attention: TreeAttention, requests: Sequence[Request], budget: int) -> Tensor:
    """[request]: the summed log-probability of each continuation."""
    tree = grow([request.tokens[:-1] for request in requests], [request.start - 1 for request in requests])
    targets = torch.tensor([token for request in requests for token in request.tokens[request.start :]])
    owners = torch.from_numpy(np.repeat(np.arange(len(requests)), [len(tail) for tail in tree.tails]))
    weight = model.network.get_output_embeddings().weight
    scores = torch.zeros(len(requests), dtype=torch.float64)
    for entries, states, places in hidden_states(model, attention, tree, np.concatenate(tree.tails), budget):
        terms = token_log_probs(weight, states, places, targets[entries])
        scores = scores.index_add(0, owners[entries], terms.to(scores))
    return scores.float()


def last_hidden_states(
    model: Model, attention: TreeAttention, requests: Sequence[Request], budget: int
) -> Tensor:
    """[request, width]: the last token's hidden state."""
    tree = grow([request.tokens for request in requests], [-1] * len(requests))
    found = list(hidden_states(model, attention, tree, np.concatenate(tree.tails), budget))
    order = np.concatenate([entries for entries, _, _ in found]).argsort()
    return torch.cat([states[places] for _, states, places in found])[order]
