"""Scoring the windows of documents. They share no prefixes, so the network's own causal attention is fastest.

As with the prefix tree, the logits are made in slices, and only where a token is scored.
"""

from collections.abc import Sequence

import torch

from senselens.engines.engine import Request
from senselens.engines.padded import LogProbs, batches
from senselens.engines.prefix_tree import token_log_probs
from senselens.engines.rows import shared_rows
from senselens.models.model import Model


def log_probs(model: Model, requests: Sequence[Request], budget: int) -> LogProbs:
    rows, served = shared_rows(requests, model.short_length)  # the blocks in one window need one pass
    scores = torch.zeros(len(requests), dtype=torch.float64)
    for chosen, inputs in batches(model, rows, budget):
        hidden = model.body(**inputs, use_cache=False).last_hidden_state
        own = [(place, at, requests[at]) for place, row in enumerate(chosen) for at in served[row]]
        states = torch.cat([hidden[place, x.start - 1 : len(x.tokens) - 1] for place, _, x in own])
        scored = torch.tensor([(at, token) for _, at, x in own for token in x.tokens[x.start :]])
        for part, pairs in zip(states.split(budget), scored.split(budget), strict=True):
            terms = token_log_probs(model, part, torch.arange(len(part)), pairs[:, 1])[0]
            scores.index_add_(0, pairs[:, 0], terms.cpu().double())
    return LogProbs(scores)
