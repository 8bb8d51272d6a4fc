"""A prefix tree of token sequences, cut into chunks that a network can take one after another.

Nodes are numbered depth first. So node j is node i or one of its ancestors exactly if j <= i < end[j],
and all that a chunk needs from earlier ones is a single path: the ancestors of its first node.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


class Block(NamedTuple):
    """Consecutive nodes whose attention is computed together."""

    keys: Indices  # what any of them may see, as places among the chunk's carried nodes and then its own
    distance: Indices  # [node, key]: how many tokens back the key lies; -1 where it is on another branch


class Chunk(NamedTuple):
    nodes: slice
    blocks: list[Block]
    carry: Indices  # the places, counted as for `Block.keys`, that the next chunk needs


@dataclass(frozen=True)
class Tree:
    tokens: Indices
    positions: Indices
    end: Indices  # one past each node's last descendant
    tails: list[list[int]]  # for each sequence, its nodes from the position asked for to its last

    def chunks(self, budget: int, block_size: int) -> Iterator[Chunk]:
        carried = np.empty(0, dtype=np.int64)
        count = -(-len(self.tokens) // budget)
        for nodes in np.array_split(np.arange(len(self.tokens)), count):
            keys = np.concatenate([carried, nodes])
            # Every block copies the carried path, so behind a long one the blocks are larger.
            pieces = -(-len(nodes) // max(block_size, len(carried) // 2))
            blocks = [self.block(queries, keys) for queries in np.array_split(nodes, pieces)]
            carry = np.flatnonzero(self.end[keys] > nodes[-1] + 1)
            yield Chunk(slice(nodes[0], nodes[-1] + 1), blocks, carry)
            carried = keys[carry]

    def block(self, queries: Indices, keys: Indices) -> Block:
        places = np.flatnonzero((keys <= queries[-1]) & (self.end[keys] > queries[0]))
        seen, nodes = keys[places], queries[:, None]
        visible = (seen <= nodes) & (nodes < self.end[seen])
        return Block(places, np.where(visible, self.positions[nodes] - self.positions[seen], -1))


def grow(sequences: Sequence[list[int]], tails_from: Sequence[int]) -> Tree:
    tokens: list[int] = []
    positions: list[int] = []
    ends: dict[int, int] = {}
    tails: list[list[int]] = [[] for _ in sequences]
    path: list[int] = []
    previous: list[int] = []
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        # In sorted order a sequence shares most with the one before it, and is never a shorter part of it.
        shared = next((at for at, token in enumerate(previous) if token != sequence[at]), len(previous))
        ends.update(dict.fromkeys(path[shared:], len(tokens)))
        path[shared:] = range(len(tokens), len(tokens) + len(sequence) - shared)
        tokens += sequence[shared:]
        positions += range(shared, len(sequence))
        tails[index], previous = path[tails_from[index] :], sequence
    end = [ends.get(node, len(tokens)) for node in range(len(tokens))]
    return Tree(np.array(tokens), np.array(positions), np.array(end), tails)
