"""Scoring with one padded row per request, through the network's own attention. It suits every model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from senselens.engines.engine import Request
from senselens.engines.rows import batches_by_length, padded_tokens, shared_rows
from senselens.engines.tally import LogProbs, Tally, rows_at_once
from senselens.engines.transfers import to_device
from senselens.models.model import Model

Batch = tuple[list[int], dict[str, Tensor]]  # which rows, and their inputs


def batches_on_host(model: Model, rows: Sequence[list[int]], budget: int) -> list[Batch]:
    """Return batches from the longest row on, padded on the right, with at most `budget` tokens each."""
    planned = []
    for batch in batches_by_length(rows, budget, model.short_length):
        tokens = padded_tokens([rows[index] for index in batch])  # masked, so any token will do
        lengths = torch.tensor([len(rows[index]) for index in batch])
        is_text = torch.arange(tokens.shape[1]) < lengths[:, None]
        planned.append((batch, {"input_ids": tokens, "attention_mask": is_text.long()}))
    return planned


def batches(model: Model, rows: Sequence[list[int]], budget: int) -> list[Batch]:
    return to_device(batches_on_host(model, rows, budget), model.device)


def log_probs(model: Model, requests: Sequence[Request], budget: int, shares_rows: bool = False) -> LogProbs:
    """Return each request's log-probability.

    With `shares_rows`, a request that reads the beginning of another's row gets no row of its own.
    """
    if shares_rows:
        rows, requests_by_row = shared_rows(requests, model.short_length)
    else:
        rows = [request.tokens[:-1] for request in requests]
        requests_by_row = [[index] for index in range(len(requests))]
    tally = Tally(requests, rows_at_once(model.device, model.vocabulary))
    planned = batches(model, rows, budget)
    picks = [
        tally.plan_rows([requests_by_row[row] for row in batch], len(rows[batch[0]])) for batch, _ in planned
    ]
    for (_, inputs), batch_picks in zip(planned, to_device(picks, model.device), strict=True):
        width = inputs["input_ids"].shape[1]  # a network may pad its rows further
        tally.add_logits(model.network(**inputs, use_cache=False).logits[:, :width], batch_picks)
    return tally.totals().in_float32()


def last_hidden_states(model: Model, requests: Sequence[Request], budget: int) -> Tensor:
    """Return [request, width] for a fine-tuned head: a masked model's first state, a causal one's last."""
    states: dict[int, Tensor] = {}
    planned = batches(model, [request.tokens for request in requests], budget)
    all_starts = [torch.tensor([requests[index].start for index in batch]) for batch, _ in planned]
    for (batch, inputs), starts in zip(planned, to_device(all_starts, model.device), strict=True):
        if getattr(model.network.config, "type_vocab_size", 1) > 1:  # BERT marks its second segment
            second = torch.arange(inputs["input_ids"].shape[1], device=model.device) >= starts[:, None]
            inputs["token_type_ids"] = second.long()
        hidden = model.body(**inputs, use_cache=False).last_hidden_state
        places = (inputs["attention_mask"].sum(1) - 1).to(hidden.device)
        rows = torch.arange(len(batch), device=hidden.device)
        states.update(zip(batch, hidden[:, 0] if model.masked else hidden[rows, places], strict=True))
    return torch.stack([states[index] for index in range(len(requests))])


def masked_batches(model: Model, request: Request, budget: int) -> list[tuple[dict[str, Tensor], Tensor]]:
    """Return a row for each scored token, in batches. With each batch come its tokens' places and ids."""
    tokens, start, words = request[:3]
    rows = []
    for offset, word in enumerate(words):
        hidden, place = words[offset:].count(word), start + offset
        rows.append([*tokens[:place], *[model.tokenizer.mask_token_id] * hidden, *tokens[place + hidden :]])
    return [
        (inputs, torch.tensor([(start + offset, tokens[start + offset]) for offset in batch]).T)
        for batch, inputs in batches_on_host(model, rows, budget)
    ]


def masked_terms(model: Model, planned: Sequence[tuple[dict[str, Tensor], Tensor]]) -> Tensor:
    """Return the log-probability of each masked token of these `masked_batches`."""
    terms = []
    for inputs, scored in planned:
        logits = model.network(**inputs).logits
        rows, (places, targets) = torch.arange(len(logits), device=logits.device), scored.to(logits.device)
        terms.append(logits[rows, places].float().log_softmax(-1)[rows, targets])
    return torch.cat(terms)


def pseudo_terms(model: Model, request: Request, budget: int) -> Tensor:
    """Return each token's log-probability when it is masked along with the rest of its word."""
    return masked_terms(model, to_device(masked_batches(model, request, budget), model.device))


def pseudo_log_probs(model: Model, requests: Sequence[Request], budget: int) -> LogProbs:
    """Return each request's pseudo-log-likelihood under a masked model."""
    planned = to_device([masked_batches(model, request, budget) for request in requests], model.device)
    return LogProbs(torch.stack([masked_terms(model, request_batches).sum() for request_batches in planned]))
