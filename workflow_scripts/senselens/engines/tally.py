"""Adds up the log-probabilities of the scored tokens. They stay on the device until all are computed."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from senselens.engines.engine import Reply, Request
from senselens.engines.tree import Indices

NUMBERS_AT_ONCE = 1 << 21  # of the logits that are normalised together, so that they fit a CPU's cache
LOG2_E = math.log2(math.e)


class LogProbs(NamedTuple):
    scores: Tensor  # [request]: the summed log-probability of each continuation
    greedy: Tensor | None = None  # [request]: whether greedy decoding would write it

    def replies(self) -> list[Reply]:
        greedy = [None] * len(self.scores) if self.greedy is None else self.greedy.tolist()
        return list(map(Reply, self.scores.tolist(), greedy))

    def in_float32(self) -> "LogProbs":
        return self._replace(scores=self.scores.float())


class Pick(NamedTuple):
    """Some scored tokens of one pass: `targets[i]` follows the token at `spots[places[i]]`.

    For example, the choices " A" and " B" both follow the pass's token 7, and " yes" follows its token 20.
    Then `spots` is [7, 20], `places` is [0, 0, 1], and `targets` has the three choices' tokens.
    """

    spots: Tensor  # distinct places among all tokens of the pass, row after row
    places: Tensor
    targets: Tensor


def highest(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's highest logit and its place. Of equal logits, that is the first."""
    logits = logits.detach()
    if logits.is_cpu and logits.dtype == torch.float32:  # where numpy is nine times as fast as torch
        places = torch.from_numpy(logits.numpy().argmax(-1))
        return logits.gather(1, places[:, None])[:, 0], places
    top, places = logits.max(-1)
    return top, places


def log_sum_exp(logits: Tensor, top: Tensor) -> Tensor:
    """Return each row's log-sum-exp, given its highest logit. Without gradients, this overwrites `logits`."""
    if logits.requires_grad:
        return (logits - top[:, None]).exp().sum(-1).log() + top
    return logits.sub_(top[:, None]).mul_(LOG2_E).exp2_().sum(-1).log() + top  # exp takes twice as long


def token_terms(slices: Iterable[Tensor], places: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log-probability of `targets[i]` in row `places[i]` of some logits, and whether it is greedy.

    The logits come in slices of the vocabulary, which are used up. Of equal logits, the first is greedy, as
    in greedy decoding and in lm-eval.
    """
    first, picked, totals, tops, argmaxes = 0, None, [], [], []
    for logits in slices:
        here = logits[places, (targets - first).clamp(0, logits.shape[1] - 1)]
        picked = here if picked is None else torch.where(targets >= first, here, picked)
        top, argmax = highest(logits)
        tops.append(top)
        argmaxes.append(argmax + first)
        totals.append(log_sum_exp(logits, top))
        first += logits.shape[1]
    assert picked is not None
    if len(tops) == 1:
        return picked - totals[0][places], argmaxes[0][places] == targets
    argmax = torch.stack(argmaxes, 1).gather(1, highest(torch.stack(tops, 1))[1][:, None])[:, 0]
    return picked - torch.stack(totals).logsumexp(0)[places], argmax[places] == targets


def rows_at_once(device: torch.device, vocabulary: int) -> int:
    """Return how many rows of a network's own logits are normalised together.

    With gradients that is all, because the backward pass of each part would fill a copy of all the logits.
    """
    if torch.is_grad_enabled():
        return 1 << 30
    return NUMBERS_AT_ONCE * (1 if device.type == "cpu" else 16) // vocabulary + 1


def ranges(firsts: Indices, sizes: Indices) -> Indices:
    """Return the numbers of several ranges, one range after another."""
    return np.repeat(firsts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())


class Tally:
    """The running sums of the scored tokens' log-probabilities, for each request.

    Plan each pass's picks first. Then add each pick's terms, in the same order, and take the `totals`.
    """

    def __init__(self, requests: Sequence[Request], most_spots: int) -> None:
        """Start an empty tally. `most_spots` is the most rows of logits that are in memory at once."""
        self.most_spots, self.starts = most_spots, np.array([request.start for request in requests])
        self.sizes = np.array([len(request.tokens) for request in requests]) - self.starts
        # An entry is a scored token. They are counted request after request.
        self.targets = np.fromiter(
            chain.from_iterable(request.tokens[request.start :] for request in requests), np.int64
        )
        self.first_entries = self.sizes.cumsum() - self.sizes
        self.entries: list[Indices] = []
        self.terms: list[Tensor] = []

    def plan(self, entries: Indices, spots: Indices) -> list[Pick]:
        """Return the picks of a pass, in which each of these entries follows the token at its spot."""
        order = spots.argsort(kind="stable")
        entries, spots = entries[order], spots[order]
        self.entries.append(entries)
        is_new = np.diff(spots, prepend=-1) > 0
        distinct, places, targets = spots[is_new], is_new.cumsum() - 1, self.targets[entries]
        picks = []
        for first in range(0, len(distinct), self.most_spots):
            stop = first + self.most_spots
            part = slice(*places.searchsorted([first, stop]))
            picks.append(
                Pick(*map(torch.from_numpy, (distinct[first:stop], places[part] - first, targets[part])))
            )
        return picks

    def plan_rows(self, requests_by_row: Sequence[Sequence[int]], width: int, skipped: int = 0) -> list[Pick]:
        """Return the picks of a padded batch, given the requests that each row serves.

        The rows lack the first `skipped` tokens of their texts.
        """
        owners = np.concatenate(requests_by_row)
        row_starts = np.repeat(np.arange(len(requests_by_row)) * width, list(map(len, requests_by_row)))
        first_spots, sizes = row_starts + self.starts[owners] - 1 - skipped, self.sizes[owners]
        return self.plan(ranges(self.first_entries[owners], sizes), ranges(first_spots, sizes))

    def add(self, slices: Iterable[Tensor], pick: Pick) -> None:
        """Take the logits at a pick's spots, in slices of the vocabulary."""
        log_probs, are_greedy = token_terms(slices, pick.places, pick.targets)
        self.terms.append(torch.stack([log_probs, (~are_greedy).to(log_probs.dtype)]))

    def add_logits(self, logits: Tensor, picks: Sequence[Pick]) -> None:
        """Take a network's own logits [row, token, vocabulary]. No copy of all of them is made."""
        for pick in picks:
            pick = Pick(*(indices.to(logits.device) for indices in pick))
            self.add([logits[pick.spots // logits.shape[1], pick.spots % logits.shape[1]].float()], pick)

    def totals(self) -> LogProbs:
        """Return each request's sum, on the host. It is added up in float64, which Apple's GPU lacks."""
        owners = np.repeat(np.arange(len(self.sizes)), self.sizes)[np.concatenate(self.entries)]
        sums = torch.zeros(2, len(self.sizes), dtype=torch.float64, device="cpu")
        if self.terms:
            sums = sums.index_add(1, torch.from_numpy(owners), torch.cat(self.terms, 1).cpu().double())
        return LogProbs(sums[0], sums[1] == 0)
