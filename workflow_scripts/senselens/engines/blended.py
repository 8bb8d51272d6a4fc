"""What a blend takes from the network: each choice's log-probability, and its mean hidden state."""

from collections.abc import Sequence

import torch
from torch import Tensor

from senselens.engines import padded, prefix_tree
from senselens.engines.engine import Request
from senselens.engines.tally import token_terms
from senselens.engines.tree_attention import TreeAttention
from senselens.models.model import Model


def with_tree(
    model: Model, attention: TreeAttention, requests: Sequence[Request], budget: int
) -> tuple[Tensor, Tensor]:
    """Return each request's log-probability and its mean hidden state, through a prefix tree."""
    firsts = [request.start - 1 for request in requests]
    tails = prefix_tree.tail_states(model, attention, requests, firsts, budget)
    predicting = torch.cat([states[:-1] for states in tails])
    targets = torch.tensor([token for request in requests for token in request.tokens[request.start :]])
    targets = targets.to(device := model.output_layer.weight.device)
    terms = [
        token_terms(
            prefix_tree.logit_slices(model, states), torch.arange(len(states), device=device), tokens
        )[0]
        for states, tokens in zip(predicting.split(budget), targets.split(budget), strict=True)
    ]
    by_request = torch.cat(terms).split([len(states) - 1 for states in tails])
    log_probs = torch.stack([request_terms.sum() for request_terms in by_request])
    return log_probs, torch.stack([states[1:].float().mean(0) for states in tails])


def with_padding(model: Model, requests: Sequence[Request], budget: int) -> tuple[Tensor, Tensor]:
    """Return each request's log-probability and its mean hidden state, through padded batches."""
    by_request, hidden = {}, []
    with model.output_layer.register_forward_pre_hook(lambda _, arguments: hidden.append(arguments[0])):
        for batch, inputs in padded.batches(model, [request.tokens for request in requests], budget):
            logits = model.network(**inputs, use_cache=False).logits
            rows = zip(batch, inputs["input_ids"].to(logits.device), logits, hidden.pop(), strict=True)
            for index, tokens, row, states in rows:
                start, end = requests[index].start, len(requests[index].tokens)
                terms = row[start - 1 : end - 1].float().log_softmax(-1).gather(1, tokens[start:end, None])
                by_request[index] = terms.sum(), states[start:end].float().mean(0)
    log_probs, means = zip(*(by_request[index] for index in range(len(requests))), strict=True)
    return torch.stack(log_probs), torch.stack(means)
