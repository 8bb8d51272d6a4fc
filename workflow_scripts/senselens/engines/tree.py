"""A prefix tree of token sequences.

Nodes are numbered depth first. So node j is node i or one of its ancestors exactly if j <= i < end[j].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Tree:
    """Token sequences whose shared beginnings are stored once. Each array has an entry for each node."""

    tokens: Indices
    positions: Indices
    end: Indices  # one past each node's last descendant
    tails: list[Indices]  # for each sequence, its nodes from the position asked for to its last

    @property
    def trunk(self) -> list[int]:
        """The tokens that all sequences start with, such as their shots, before any that is asked for."""
        first_wanted = min(tail[0] for tail in self.tails)
        is_shared = (self.end == len(self.tokens)) & (self.positions == np.arange(len(self.tokens)))
        return self.tokens[: min(first_wanted, int(is_shared.sum()))].tolist()


def common_length(first: list[int], second: list[int]) -> int:
    """Return how many tokens both texts start with. It halves the range, as whole slices compare fastest."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def shared_length(texts: Sequence[list[int]]) -> int:
    """Return how many tokens all the texts start with."""
    return common_length(min(texts), max(texts))  # whatever these two start with, all start with


def grow(sequences: Sequence[list[int]], tails_from: Sequence[int]) -> Tree:
    """Return the prefix tree of the sequences. Each one's tail starts at its place in `tails_from`.

    For example, [5, 6, 7] and [5, 6, 8] give four nodes, with the tokens [5, 6, 7, 8], the positions
    [0, 1, 2, 2] and the ends [4, 4, 3, 4].
    """
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    ordered = [sequences[index] for index in order]
    # In sorted order a sequence shares most with the one before it, and is never a shorter part of it.
    shared_lengths = [0, *(common_length(*pair) for pair in pairwise(ordered))]
    branches = [sequence[shared:] for sequence, shared in zip(ordered, shared_lengths, strict=True)]
    sizes = np.array(list(map(len, branches)))
    firsts, nodes = sizes.cumsum() - sizes, np.arange(sizes.sum())
    end, path = np.full(len(nodes), len(nodes)), np.empty(max(map(len, sequences)), np.int64)
    tails, length = [nodes] * len(sequences), 0
    for index, shared, first in zip(order, shared_lengths, firsts.tolist(), strict=True):
        end[path[shared:length]] = first
        length = len(sequences[index])
        path[shared:length] = nodes[first : first + length - shared]
        tails[index] = path[:length][tails_from[index] :].copy()
    tokens = np.fromiter(chain.from_iterable(branches), np.int64, len(nodes))
    return Tree(tokens, nodes - np.repeat(firsts - shared_lengths, sizes), end, tails)
