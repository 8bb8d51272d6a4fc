"""Scoring for a network that cannot take a prefix tree: shared text is read once, and its cache is copied.

A recurrent state cannot skip padding. So all rows of a pass start at one position, and only the last pass of
a text is padded, on the right. Shared text is thus cut at lengths that suit many texts at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from senselens.engines.caches import Cache, CacheSize, forward_with_cache
from senselens.engines.engine import Request
from senselens.engines.prefix_tree import add_states, tally_of
from senselens.engines.rows import batches_by_length, padded_tokens, shared_rows
from senselens.engines.tally import LogProbs, Pick, Tally
from senselens.engines.transfers import to_device
from senselens.engines.tree import common_length
from senselens.models.model import Model

Value = TypeVar("Value")
MOST_LEVELS = 4  # of caches that are held at once, such as those of the shots and of the questions


class Costs(NamedTuple):
    """What sharing costs, counted in tokens that could be read in the same time."""

    of_pass: int
    of_row: int  # for copying its cache, and because recurrent layers work in whole chunks of tokens


class Pass(NamedTuple):
    """One forward pass, which reads a stretch of several texts after their cached beginnings."""

    level: int  # how many passes have read the beginnings of its texts
    parents: Tensor  # [row]: its row in the latest pass of the level before
    tokens: Tensor  # [row, token]
    is_last: bool  # whether its texts end with it. If not, its cache is kept.


@dataclass
class Planner:
    """The plan that divides rows among passes.

    `rows` are sorted, so those that start alike are neighbours.
    """

    requests: Sequence[Request]
    rows: list[list[int]]
    requests_by_row: list[list[int]]  # the places of the requests that each row serves
    tally: Tally
    budget: int
    memory: int  # for the cache of one pass
    size: CacheSize
    costs: Costs

    def __post_init__(self) -> None:
        # Only a last pass scores tokens, so no row shares the first token whose logits it needs.
        unscored = [min(self.requests[at].start for at in places) - 1 for places in self.requests_by_row]
        beginnings = [row[:length] for row, length in zip(self.rows, unscored, strict=True)]
        self.shared_with_next = np.array([*(common_length(*pair) for pair in pairwise(beginnings)), 0])

    def best_cut(self, shared: np.ndarray, start: int) -> int | None:
        """Return the length at which to share, given what each row shares with the next, if any pays off."""
        lengths = np.unique(shared[shared > start])
        # [length, row]: whether the row starts like the next one up to that length, which saves a reading.
        is_joined = shared >= lengths[:, None]
        cached_rows = (is_joined[:, :-1] & ~is_joined[:, 1:]).sum(1)  # one for each group of such rows
        savings = (lengths - start) * is_joined.sum(1) - cached_rows * self.costs.of_row - self.costs.of_pass
        return int(lengths[savings.argmax()]) if (savings > 0).any() else None

    def passes(self, parents: dict[int, int], start: int, level: int) -> Iterator[tuple[Pass, list[Pick]]]:
        """Yield the passes that read some rows from `start` on. `parents` has each one's row in the cache."""
        while parents and level < MOST_LEVELS:
            rows = list(parents)
            shared = np.array([self.shared_with_next[row] * (row + 1 in parents) for row in rows])
            if (cut := self.best_cut(shared, start)) is None:
                break
            runs = np.split(np.array(rows), np.flatnonzero(shared[:-1] < cut) + 1)
            groups = [run.tolist() for run in runs if len(run) > 1]
            most = max(1, min(self.budget // (cut - start), self.size.rows_in(self.memory, cut)))
            for batch in even_batches(groups, most):
                yield self.make_pass([group[0] for group in batch], parents, start, cut, level), []
                children = {row: place for place, group in enumerate(batch) for row in group}
                yield from self.passes(children, cut, level + 1)
            parents = {int(run[0]): parents[run[0]] for run in runs if len(run) == 1}
        rows = list(parents)
        rests = [self.rows[row][start:] for row in rows]
        for places in batches_by_length(rests, self.budget, 0, limits_padding=True):
            most = self.size.rows_in(self.memory, start + len(rests[places[0]]))
            for batch in even_batches([rows[place] for place in places], most):
                last = self.make_pass(batch, parents, start, None, level)
                requests_by_row = [self.requests_by_row[row] for row in batch]
                yield last, self.tally.plan_rows(requests_by_row, last.tokens.shape[1], start)

    def make_pass(
        self, rows: list[int], parents: dict[int, int], start: int, cut: int | None, level: int
    ) -> Pass:
        """Return the pass that reads these rows from `start` to `cut`, or to their ends if that is None."""
        tokens = padded_tokens([self.rows[row][start:cut] for row in rows])
        return Pass(level, torch.tensor([parents[row] for row in rows]), tokens, is_last=cut is None)


def even_batches(values: list[Value], most: int) -> list[list[Value]]:
    """Return the values in as few batches of at most `most` as possible, all of about one size."""
    count = -(-len(values) // most)
    return [values[len(values) * part // count : len(values) * (part + 1) // count] for part in range(count)]


def log_probs(
    model: Model,
    requests: Sequence[Request],
    budget: int,
    memory: int,
    size: CacheSize,
    costs: Costs | None = None,
) -> LogProbs:
    """Return each request's log-probability. All caches together get `memory` bytes.

    Call it without gradients, as a cache changes its states in place.
    """
    costs = costs or Costs(of_pass=budget // 16, of_row=8)
    tally = tally_of(model, requests, budget)
    rows, requests_by_row = shared_rows(requests, model.short_length)
    cache_memory = memory // (MOST_LEVELS + 1)
    planner = Planner(requests, rows, requests_by_row, tally, budget, cache_memory, size, costs)
    passes, picks = zip(*planner.passes(dict.fromkeys(range(len(rows)), 0), 0, 0), strict=True)
    passes, picks = to_device(passes, model.device), to_device(picks, model.output_layer.weight.device)
    caches: list[Cache] = []
    for (level, parents, tokens, is_last), pass_picks in zip(passes, picks, strict=True):
        del caches[level:]
        hidden, cache = forward_with_cache(model, tokens, caches[-1].of_rows(parents) if level else None)
        if not is_last:
            caches.append(cache)
        del cache
        add_states(model, tally, hidden, pass_picks)
    return tally.totals().in_float32()
