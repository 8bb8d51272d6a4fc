"""Greedy decoding in batches through a network's own cache, without padding.

All rows stand at one position. They read their prompts together as far as the shortest goes, and then take
one token in each step: the next of their prompt, or once that has ended, the one that they have written.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from senselens.engines.caches import Cache, CacheSize, forward_with_cache
from senselens.engines.engine import Request
from senselens.engines.prefix_tree import logit_slices
from senselens.engines.tree import shared_length
from senselens.engines.written import Written, finished, likeliest
from senselens.models.model import Model

LEAST_SPREAD = 32  # tokens by which the prompts of a batch may always differ


class Lockstep:
    """Some texts that have been read up to `position`. `states` has each one's last hidden state."""

    def __init__(
        self, model: Model, texts: Sequence[list[int]], length: int, budget: int, shares_text: bool
    ) -> None:
        """Read each text's first `length` tokens.

        With `shares_text`, the network can go on from its cache with several tokens. The start that all texts
        share is then read once, and the rest in passes of `budget` tokens. Otherwise one pass reads all.
        """
        self.model, self.position = model, length
        tokens = torch.tensor([text[:length] for text in texts], device=model.device)
        shared = min(shared_length(texts), length - 1) if shares_text and len(texts) > 1 else 0
        cache: Cache | None = None
        if shared:
            cache = forward_with_cache(model, tokens[:1, :shared], None)[1].of_rows(
                tokens.new_zeros(len(texts))
            )
        for part in tokens[:, shared:].split(max(1, budget // len(texts)) if shares_text else length, 1):
            hidden, cache = forward_with_cache(model, part, cache)
        assert cache
        self.cache, self.states = cache, hidden[:, -1]

    def logits(self, first_row: int = 0) -> Tensor:
        """Return [row, vocabulary] for the next token, from `first_row` on."""
        return torch.cat([*logit_slices(self.model, self.states[first_row:])], -1)

    def step(self, rows: list[int], tokens: list[int]) -> None:
        """Go on with only these rows, each of which reads one more token."""
        remaining, inputs = torch.tensor([rows, tokens], device=self.model.device)
        cache = self.cache.of_rows(remaining) if len(rows) < len(self.states) else self.cache
        hidden, self.cache = forward_with_cache(self.model, inputs[:, None], cache)
        self.states, self.position = hidden[:, -1], self.position + 1


def answers(model: Model, requests: Sequence[Request], budget: int, shares_text: bool) -> list[Written]:
    """Return each request's answer. The requests come from the longest prompt to the shortest."""
    texts = [request.tokens[: request.start] for request in requests]
    writings = [request.writing for request in requests if request.writing]
    lockstep = Lockstep(model, texts, len(texts[-1]), budget, shares_text)
    active, written = list(range(len(texts))), dict[int, Written]()
    while True:
        reading = sum(requests[at].start > lockstep.position for at in active)
        tokens = likeliest(model, lockstep.logits(reading)) if reading < len(active) else []
        for at, token in zip(active[reading:], tokens, strict=True):
            texts[at].append(token)
            if answer := finished(model, texts[at][requests[at].start :], writings[at]):
                written[at] = answer
        rows = [row for row, at in enumerate(active) if at not in written]
        if not (active := [active[row] for row in rows]):
            return [written[at] for at in range(len(texts))]
        lockstep.step(rows, [texts[at][lockstep.position] for at in active])


def batches(
    requests: Sequence[Request], size: CacheSize, memory: int, most_tokens: int | None
) -> Iterator[list[Request]]:
    """Group requests with prompts of like length, from the longest on, so that their caches fit in `memory`.

    A prompt that is longer than another of its batch takes a step for each further token. So they may differ
    by half of the steps that an answer may take. `most_tokens` is for a network that reads whole prompts.
    """
    batch: list[Request] = []
    for request in sorted(requests, key=lambda request: -request.start):
        if batch:
            longest = batch[0]
            spread = max(LEAST_SPREAD, (longest.reach - longest.start) // 2)
            is_full = len(batch) >= size.rows_in(memory // 2, longest.reach)  # dropping a row copies the rest
            is_full |= most_tokens is not None and (len(batch) + 1) * request.start > most_tokens
            if is_full or longest.start - request.start > spread:
                yield batch
                batch = []
        batch.append(request)
    yield from filter(None, [batch])
