"""What needs the model's weights: its tokens' log-probabilities, the logit lens, and its heads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from senselens.engines.engine import Request
from senselens.engines.padded import pseudo_terms
from senselens.errors import NotApplicable
from senselens.interpret.activations import ending_with, layer_outputs
from senselens.interpret.attention import attention_maps
from senselens.interpret.spans import characters
from senselens.items import Item
from senselens.models.heads import gated, gates_without
from senselens.models.model import Model
from senselens.scoring.encode import Encoder
from senselens.scoring.scorer import LocalScorer, local_scorer

from .explanation import Contest, Head, Piece

TRIED_HEADS, SHOWN_HEADS = 10, 5


def pieces(encoder: Encoder, tokens: list[int], values: Sequence[float]) -> list[Piece]:
    """Return the tokens as text, with their values.

    Tokens that hold the bytes of one character make one piece, with the sum of their values.
    """
    remaining = iter(values)
    return [
        Piece(text, sum(next(remaining) for _ in range(count))) for text, count in characters(encoder, tokens)
    ]


@torch.no_grad()
def token_log_probs(scorer: LocalScorer, item: Item) -> list[list[Piece]]:
    """Return each choice's tokens with their log-probabilities."""
    model = scorer.engine.model
    if model.head is not None:
        raise NotApplicable("it answers through a fine-tuned head, and gives no token a probability")
    scorer = local_scorer(replace(model, blend=None)) if model.blend else scorer
    requests = scorer.encoder.encode(item).requests
    if model.masked:
        with scorer.engine.running():
            terms = [pseudo_terms(model, request, scorer.engine.budget).tolist() for request in requests]
    else:  # each token is the continuation of all before it, and the tree computes those once
        singles = [
            [Request(request.tokens[: at + 1], at) for at in range(request.start, len(request.tokens))]
            for request in requests
        ]
        replies = iter(scorer.replies([single for choice in singles for single in choice]))
        terms = [[next(replies).score for _ in choice] for choice in singles]
    return [
        pieces(scorer.encoder, request.tokens[request.start :][: len(values)], values)
        for request, values in zip(requests, terms, strict=True)
    ]


def contested_requests(scorer: LocalScorer, item: Item, contest: Contest) -> list[Request]:
    requests = scorer.encoder.encode(item).requests
    return [requests[at] for at in contest.choices]


@torch.no_grad()
def logit_lens(scorer: LocalScorer, item: Item, contest: Contest) -> list[float]:
    """Return the margin if the network ended after each layer, with its final norm and output layer."""
    network, requests, margins = scorer.engine.model.network, contested_requests(scorer, item, contest), []
    with layer_outputs(network) as layers:
        scorer.engine.logits(requests)
    for outputs in layers:
        with ending_with(network, outputs):
            margins.append(contest.margin(scorer.engine.logits(requests)).item())
    return margins


def scoring_tokens(model: Model, request: Request) -> slice:
    """Return the tokens whose hidden states give a choice its score."""
    end = len(request.tokens)
    if model.head is not None:
        return slice(0, 1) if model.masked else slice(end - 1, end)
    if model.masked:
        return slice(request.start, end - 1)
    return slice(request.start - 1, end if model.blend else end - 1)


def strongest_heads(scorer: LocalScorer, item: Item, contest: Contest) -> list[Head]:
    """Return the heads that move the margin most.

    The gradient proposes heads, and each is then really switched off. Load the model with `eager=True`.
    """
    model, requests = scorer.engine.model, contested_requests(scorer, item, contest)
    network = model.network.requires_grad_(False)
    gates = gates_without(network, ()).requires_grad_()
    with gated(network, gates):
        margin = contest.margin(scorer.engine.logits(requests))
    slopes = torch.autograd.grad(margin, gates)[0].numpy()
    effects = {}
    for index in np.argsort(-np.abs(slopes), axis=None, kind="stable")[:TRIED_HEADS]:
        head = divmod(int(index), slopes.shape[1])
        with torch.no_grad(), gated(network, gates_without(network, [head])):
            effects[head] = (margin - contest.margin(scorer.engine.logits(requests))).item()
    queries = [scoring_tokens(model, request) for request in requests]
    rows = [
        request.tokens if model.masked else request.tokens[: at.stop]
        for request, at in zip(requests, queries, strict=True)
    ]
    maps = dict(attention_maps(model, rows, queries))
    heads = []
    for head in sorted(effects, key=lambda head: -abs(effects[head]))[:SHOWN_HEADS]:
        side = int(effects[head] < 0)
        # The last token is never looked at, but without it a character of several tokens would be cut.
        weights = [*maps[side][head].mean(0).tolist(), 0.0]
        attention = pieces(scorer.encoder, requests[side].tokens, weights)
        heads.append(Head(f"{head[0]}.{head[1]}", effects[head], contest.choices[side], attention))
    return heads
