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
from senselens.engines.rows import batches_by_length, shared_rows
from senselens.engines.written import Written, finished, likeliest
from senselens.models.custom import SHORTEST_ROW, CustomModel
from senselens.models.custom_checks import check_custom_model
from senselens.models.devices import logits_budget

NUMBERS_AT_ONCE = 1 << 21  # of the logits that are normalised together, so that they fit a CPU's cache
Scored = tuple[Tensor, Tensor]  # for each scored token, its log-probability and whether it is the likeliest


def scored_tokens(logits: Tensor, rows: Tensor, places: Tensor, targets: Tensor) -> Scored:
    """Score `targets[i]` by `logits[rows[i], places[i]]`. No copy of all the logits is made."""
    size, parts = NUMBERS_AT_ONCE * (1 if logits.is_cpu else 16) // logits.shape[-1] + 1, []
    for row, place, target in zip(
        *(x.to(logits.device).split(size) for x in (rows, places, targets)), strict=True
    ):
        predicted = logits[row, place].float()
        log_probs = predicted.log_softmax(-1).gather(1, target[:, None])[:, 0]
        parts.append((log_probs, predicted.argmax(-1) == target))  # of equal logits, the first is greedy
    log_probs, are_likeliest = (torch.cat(column).cpu() for column in zip(*parts, strict=True))
    return log_probs, are_likeliest


class CustomEngine:
    group = 512
    scores_alone, scores_text = True, True
    identity = None  # nothing shows all that a user's code depends on, so its scores are never cached

    def __init__(self, model: CustomModel, budget: int | None = None) -> None:
        """`budget` is the number of tokens in one pass through the network."""
        check_custom_model(model)
        self.model, self.budget = model, budget or logits_budget(model.device, model.vocabulary)
        self.before_pass: Callable[[], object] = lambda: None  # where ranks wait for each other
        self.needs_other_ranks = model.is_sharded  # in each pass

    @property
    def provenance(self) -> dict[str, Any]:
        return {**self.model.provenance, "score": "log-likelihood", "path": "whole rows"}

    def sharing_shots(self) -> AbstractContextManager[None]:
        return nullcontext()

    def forward(self, rows: Sequence[list[int]]) -> Tensor:
        """Return the logits [row, token, vocabulary] of one batch."""
        length = max(SHORTEST_ROW, *map(len, rows))
        ids = torch.tensor([row + [0] * (length - len(row)) for row in rows], device="cpu")
        self.before_pass()
        return self.model.logits(ids)

    def batches(self, rows: Sequence[list[int]]) -> Iterator[list[int]]:
        return batches_by_length(rows, self.budget, self.model.short_length, limits_padding=True)

    def score(self, requests: Sequence[Request]) -> list[Reply]:
        rows, served = shared_rows(requests, self.model.short_length or self.model.window)
        scores, misses = torch.zeros(2, len(requests), dtype=torch.float64, device="cpu")
        for batch in self.batches(rows):
            wanted = [
                (at, row, place - 1, requests[at].tokens[place])
                for row, index in enumerate(batch)
                for at in served[index]
                for place in range(requests[at].start, len(requests[at].tokens))
            ]
            owners, *where = torch.tensor(wanted, device="cpu").T
            log_probs, are_likeliest = scored_tokens(self.forward([rows[x] for x in batch]), *where)
            scores.index_add_(0, owners, log_probs.double())
            misses.index_add_(0, owners, (~are_likeliest).double())
        return list(map(Reply, scores.tolist(), (misses == 0).tolist()))

    def next_tokens(self, texts: Sequence[list[int]]) -> list[int]:
        """Return the likeliest token after each text."""
        tokens: dict[int, int] = {}
        for batch in self.batches(texts):
            rows = [texts[at] for at in batch]
            last_logits = self.forward(rows)[range(len(rows)), [len(row) - 1 for row in rows]]
            tokens.update(zip(batch, likeliest(self.model, last_logits), strict=True))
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
