"""The engine for a custom model, of which only the forward pass is known.

Rows are padded on the right and need no mask, because the model is causal.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from senselens.engines.engine import Heads, Reply, Request
from senselens.engines.memory import within_memory
from senselens.engines.rows import batches_by_length, padded_tokens, shared_rows
from senselens.engines.tally import Tally, rows_at_once
from senselens.engines.transfers import to_device
from senselens.engines.written import Written, finished, likeliest
from senselens.models.custom import SHORTEST_ROW, CustomModel
from senselens.models.custom_checks import check_custom_model
from senselens.models.devices import logits_budget


class CustomEngine:
    """The engine that scores a custom model by whole rows, without a cache."""

    group = 512
    scores_alone, scores_text = True, True
    identity = None  # nothing shows all that a user's code depends on, so its scores are never cached

    def __init__(self, model: CustomModel, budget: int | None = None) -> None:
        """Check the model. `budget` is the number of tokens in one pass through the network."""
        check_custom_model(model)
        self.model, self.budget = model, budget or logits_budget(model.device, model.vocabulary)
        self.before_pass: Callable[[], object] = lambda: None  # where ranks wait for each other
        self.needs_other_ranks = model.is_sharded  # in each pass

    @property
    def provenance(self) -> dict[str, Any]:
        return {**self.model.provenance, "score": "log-likelihood", "path": "whole rows"}

    def sharing_shots(self) -> AbstractContextManager[None]:
        return nullcontext()

    def forward(self, ids: Tensor) -> Tensor:
        """Return the logits [row, token, vocabulary] of one batch."""
        self.before_pass()
        return self.model.logits(ids)

    def batches(self, rows: Sequence[list[int]]) -> list[tuple[list[int], Tensor]]:
        """Return the places of each batch's rows, and its tokens on the model's device."""
        batches = batches_by_length(rows, self.budget, self.model.short_length, limits_padding=True)
        planned = [(batch, padded_tokens([rows[at] for at in batch], SHORTEST_ROW)) for batch in batches]
        return to_device(planned, self.model.device)

    def score(self, requests: Sequence[Request]) -> list[Reply]:
        model = self.model
        rows, requests_by_row = shared_rows(requests, model.short_length or model.window)
        tally, planned = Tally(requests, rows_at_once(model.device, model.vocabulary)), self.batches(rows)
        picks = [
            tally.plan_rows([requests_by_row[at] for at in batch], ids.shape[1]) for batch, ids in planned
        ]
        for (_, ids), batch_picks in zip(planned, to_device(picks, model.device), strict=True):
            tally.add_logits(self.forward(ids), batch_picks)
        return tally.totals().replies()

    def next_tokens(self, texts: Sequence[list[int]]) -> list[int]:
        """Return the likeliest token after each text."""
        planned, last_logits = self.batches(texts), []
        lasts = [torch.tensor([len(texts[at]) - 1 for at in batch], device="cpu") for batch, _ in planned]
        for (_, ids), places in zip(planned, to_device(lasts, self.model.device), strict=True):
            logits = self.forward(ids)
            last_logits.append(logits[torch.arange(len(ids), device=logits.device), places.to(logits.device)])
        order = [at for batch, _ in planned for at in batch]
        tokens = dict(zip(order, likeliest(self.model, torch.cat(last_logits)), strict=True))
        return [tokens[at] for at in range(len(texts))]

    def write(self, requests: Sequence[Request]) -> list[Reply]:
        """Score each right answer, and let the model write. It has no cache, so it reads each text again."""
        unfinished = {at: request.tokens[: request.start] for at, request in enumerate(requests)}
        answers: dict[int, Written] = {}
        while unfinished:
            for at, token in zip(list(unfinished), self.next_tokens([*unfinished.values()]), strict=True):
                start, writing = requests[at].start, requests[at].writing
                assert writing
                unfinished[at].append(token)
                if answer := finished(self.model, unfinished[at][start:], writing):
                    answers[at] = answer
                    del unfinished[at]
        return [Reply(*reply[:2], *answers[at]) for at, reply in enumerate(self.score(requests))]

    def replies(self, requests: Sequence[Request], heads_off: Heads = ()) -> Iterator[Reply]:
        work = self.write if requests[0].writing else self.score
        with self.model.running():
            # A second try with less memory would be out of step with the other ranks.
            return iter(work(requests) if self.needs_other_ranks else within_memory(self, work, requests))
