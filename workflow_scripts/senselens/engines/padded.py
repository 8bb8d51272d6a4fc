"""Scoring with one padded row per request, through the network's own attention. It suits every model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from senselens.engines.engine import Request
from senselens.engines.rows import batches_by_length
from senselens.models.model import Model


class LogProbs(NamedTuple):
    scores: Tensor  # [request]: the summed log-probability of each continuation
    greedy: Tensor | None = None  # [request]: whether greedy decoding would write it


def batches(
    model: Model, rows: Sequence[list[int]], budget: int
) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
    """Which rows, and their inputs: longest first, padded on the right, within `budget` tokens a batch."""
    for chosen in batches_by_length(rows, budget, model.short_length):
        tokens = [torch.tensor(rows[index]) for index in chosen]
        inputs = {
            "input_ids": pad_sequence(tokens, batch_first=True),  # masked, so any token will do
            "attention_mask": pad_sequence([torch.ones_like(row) for row in tokens], batch_first=True),
        }
        yield chosen, {name: tensor.to(model.device) for name, tensor in inputs.items()}


def log_probs(model: Model, requests: Sequence[Request], budget: int) -> LogProbs:
    found = {}
    for chosen, inputs in batches(model, [request.tokens[:-1] for request in requests], budget):
        for index, logits in zip(chosen, model.network(**inputs, use_cache=False).logits, strict=True):
            tokens, start = requests[index][:2]
            predicted = logits[start - 1 : len(tokens) - 1].float()
            targets = torch.tensor(tokens[start:], dtype=torch.long, device=predicted.device)
            terms = predicted.log_softmax(-1)[range(len(predicted)), targets]
            found[index] = terms.sum(), (predicted.argmax(-1) == targets).all()
    return LogProbs(*map(torch.stack, zip(*(found[index] for index in range(len(requests))), strict=True)))


def last_hidden_states(model: Model, requests: Sequence[Request], budget: int) -> Tensor:
    """[request, width]: the hidden state that a head reads; a masked model's first, a causal one's last."""
    states: dict[int, Tensor] = {}
    for chosen, inputs in batches(model, [request.tokens for request in requests], budget):
        if getattr(model.network.config, "type_vocab_size", 1) > 1:  # BERT marks its second segment
            starts = torch.tensor([requests[index].start for index in chosen])
            second = torch.arange(inputs["input_ids"].shape[1]) >= starts[:, None]
            inputs["token_type_ids"] = second.long().to(model.device)
        hidden = model.body(**inputs, use_cache=False).last_hidden_state
        places = [0 if model.masked else len(requests[index].tokens) - 1 for index in chosen]
        states.update(zip(chosen, hidden[range(len(chosen)), places], strict=True))
    return torch.stack([states[index] for index in range(len(requests))])


def pseudo_terms(model: Model, request: Request, budget: int) -> Tensor:
    """For a masked model, each token's log-probability when it is masked along with the rest of its word."""
    tokens, start, words = request[:3]
    rows, terms = [], []
    for offset, word in enumerate(words):
        hidden, place = words[offset:].count(word), start + offset
        rows.append([*tokens[:place], *[model.tokenizer.mask_token_id] * hidden, *tokens[place + hidden :]])
    for chosen, inputs in batches(model, rows, budget):
        places = [start + offset for offset in chosen]
        predicted = model.network(**inputs).logits[range(len(chosen)), places].float().log_softmax(-1)
        terms.append(predicted[range(len(chosen)), [tokens[place] for place in places]])
    return torch.cat(terms)


def pseudo_log_probs(model: Model, requests: Sequence[Request], budget: int) -> LogProbs:
    return LogProbs(torch.stack([pseudo_terms(model, request, budget).sum() for request in requests]))
