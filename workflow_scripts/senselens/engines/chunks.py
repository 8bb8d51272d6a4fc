"""Cuts a prefix tree into chunks that a network can take one after another, and makes their masks.

All that a chunk needs from earlier ones is a single path: the ancestors of its first node. These are the
carried nodes. A place counts them first, and then the chunk's own nodes.

The host only lists the queries and keys. A mask has an entry for each pair of them, so the device makes it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from senselens.engines.tree import Indices, Tree

WORTH_OWN_BLOCKS = 0.75  # the wanted nodes get their own blocks if these are at most this share of the others


class Blocks(NamedTuple):
    """Runs of nodes whose attention is computed in one call. All are padded to one size."""

    queries: Tensor  # [block, query]: places
    keys: Tensor  # [block, key]: places
    ends: Tensor  # [block, key]: one past the place of each key's last descendant; 0 for padding

    def mask(self, positions: Tensor, window: int | None, dtype: torch.dtype, repeats: int) -> Tensor:
        """Return [block, 1, repeats * query, key]: 0 where a query sees a key, and else minus infinity.

        It is computed in place in one float32 for each pair, as torch is slow with booleans on a CPU.
        """
        queries, keys, ends = self.queries.float()[:, :, None], self.keys.float(), self.ends.float()
        # A query sees a key if it lies between the key and the key's last descendant.
        is_hidden = torch.maximum(queries, keys[:, None]).clamp_(max=ends[:, None] - 1).ne_(queries)
        if window:  # which counts positions, and not places
            is_far = positions[self.keys][:, None] <= positions[self.queries][:, :, None] - window
            is_hidden.masked_fill_(is_far, 1)
        mask = torch.threshold_(is_hidden.neg_(), -0.5, -torch.inf).to(dtype)
        return mask[:, None].expand(-1, repeats, -1, -1).flatten(1, 2)[:, None]


class Chunk(NamedTuple):
    """The nodes of a prefix tree that one forward pass reads, with all that its attention needs."""

    nodes: range
    tokens: Tensor  # of its own nodes
    positions: Tensor  # by place
    blocks: Blocks
    wanted: Tensor  # the nodes whose last hidden states are read, counted from its first node
    wanted_blocks: Blocks | None  # with only those as queries, unless that saves little
    carry: Tensor  # the places that the next chunk needs


def blocks_of(queries: Indices, runs: Indices, ends: Indices, key_multiple: int) -> Blocks:
    """Return a block for each run. `queries` are rising places, and `runs` says which run each is in."""
    firsts = np.flatnonzero(np.diff(runs, prepend=-1))
    lasts = np.append(firsts[1:], len(queries)) - 1
    padded = queries[np.minimum(firsts[:, None] + np.arange((lasts - firsts).max() + 1), lasts[:, None])]
    # A run sees the ancestors of its first query, and at most the nodes from there to its last.
    seen = [(ends[: last + 1] > first).nonzero()[0] for first, last in padded[:, [0, -1]].tolist()]
    counts = np.array(list(map(len, seen)))
    is_key = np.arange(-(-counts.max() // key_multiple) * key_multiple) < counts[:, None]
    keys = np.zeros(is_key.shape, np.int64)
    keys[is_key] = np.concatenate(seen)
    return Blocks(*map(torch.from_numpy, (padded, keys, ends[keys] * is_key)))


def cut(
    tree: Tree,
    wanted: Indices,
    budget: int,
    block_size: int,
    key_multiple: int,
    carried_in: int,
    carried_out: int,
) -> Iterator[Chunk]:
    """Yield a tree's chunks, each of at most `budget` nodes.

    The trunk's first `carried_in` nodes come from the last tree, and its first `carried_out` go to the next.
    """
    is_wanted = np.zeros(len(tree.tokens), bool)
    is_wanted[wanted] = True
    carried, rest = np.arange(carried_in), np.arange(carried_in, len(tree.tokens))
    for nodes in np.array_split(rest, -(-len(rest) // budget)):
        first, stop, by_place = int(nodes[0]), int(nodes[-1]) + 1, np.concatenate([carried, nodes])
        positions, ends = tree.positions[by_place], tree.end[by_place] - first + len(carried)
        # Every block copies the keys of the path that leads to it, so long paths get larger blocks.
        count = -(-len(nodes) // max(block_size, positions[len(carried) :].max() // 2))
        size, offsets = -(-len(nodes) // count), nodes - first
        blocks = blocks_of(offsets + len(carried), offsets // size, ends, key_multiple)
        read = np.flatnonzero(is_wanted[first:stop])
        read = read if len(read) else offsets[:1]  # no module takes an empty input
        read_by_run = np.bincount(read // size)
        has_few = np.count_nonzero(read_by_run) * read_by_run.max() <= WORTH_OWN_BLOCKS * len(nodes)
        few_blocks = blocks_of(read + len(carried), read // size, ends, key_multiple) if has_few else None
        carry = np.arange(carried_out) if stop == len(tree.tokens) else np.flatnonzero(ends > len(by_place))
        yield Chunk(
            nodes=range(first, stop),
            tokens=torch.from_numpy(tree.tokens[first:stop]),
            positions=torch.from_numpy(positions),
            blocks=blocks,
            wanted=torch.from_numpy(read),
            wanted_blocks=few_blocks,
            carry=torch.from_numpy(carry),
        )
        carried = by_place[carry]
