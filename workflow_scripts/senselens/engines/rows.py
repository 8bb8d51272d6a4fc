"""Arranges requests as the rows of padded batches, so that few tokens are read twice or in vain."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from senselens.engines.engine import Request

MOST_PADDING = 0.15  # of a batch's tokens
FREE_PADDING = 256  # tokens, which cost less than another pass would


def shared_rows(requests: Sequence[Request], longest_shared: int) -> tuple[list[list[int]], list[list[int]]]:
    """Return the rows that the network must read, and for each row the places of the requests that it serves.

    A request needs no row of its own if what it reads is the beginning of another's row. For example,
    choices of one token each all share a row. A row that is longer than `longest_shared` is not shared,
    because with LongRoPE such a row gives its beginning other scores.
    """
    rows: list[list[int]] = []
    requests_by_row: list[list[int]] = []
    read = [request.tokens[:-1] for request in requests]
    for at in sorted(range(len(read)), key=read.__getitem__, reverse=True):
        if not rows or rows[-1][: len(read[at])] != read[at] or len(rows[-1]) > longest_shared:
            rows.append(read[at])
            requests_by_row.append([])
        requests_by_row[-1].append(at)
    return rows, requests_by_row


def padded_tokens(rows: Sequence[list[int]], shortest: int = 0) -> Tensor:
    """Return [row, token] on the host, padded on the right with token 0."""
    tokens = np.zeros((len(rows), max(shortest, *map(len, rows))), np.int64)
    for padded, row in zip(tokens, rows, strict=True):
        padded[: len(row)] = row
    return torch.from_numpy(tokens)


def batches_by_length(
    rows: Sequence[list[int]], budget: int, short_length: int, limits_padding: bool = False
) -> Iterator[list[int]]:
    """Yield the places of each batch's rows, from the longest on, with at most `budget` tokens in a batch.

    Rows that are longer than `short_length` never share a batch with the others. With `limits_padding`, a
    batch also ends where the next row would be much shorter.
    """
    batch: list[int] = []
    width = padding = 0
    for at in sorted(range(len(rows)), key=lambda at: -len(rows[at])):
        length, size = len(rows[at]), (len(batch) + 1) * width
        padding += width - length
        is_wasteful = limits_padding and padding > FREE_PADDING + MOST_PADDING * size
        if not batch or size > budget or is_wasteful or length <= short_length < width:
            yield from filter(None, [batch])
            batch, width, padding = [], length, 0
        batch.append(at)
    yield from filter(None, [batch])
