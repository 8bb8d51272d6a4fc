"""Attention reduced, item by item, to a few numbers per statement and per head."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from senselens.errors import UserError
from senselens.files.progress import Progress
from senselens.interpret.attention import attention_maps
from senselens.interpret.spans import Marked, mark
from senselens.items import Item
from senselens.models.heads import head_grid
from senselens.models.model import Model
from senselens.scoring.encode import Encoder

PARTS = 8  # into which a context without statements is cut
USELESS = -1
GROUP = 256  # items tokenised at a time, which keeps memory flat


def pooling_weights(marked: Marked, item: Item) -> NDArray:
    """Return [token, place]: weights that average each statement, or else sum each eighth of the context."""
    statements = [span for span in marked.spans if span.name == "statement" and item.statements]
    weights = np.zeros((len(marked.tokens), len(statements) or PARTS), dtype=np.float32)
    for place, (_, start, end) in enumerate(statements):
        weights[start:end, place] = 1 / (end - start)
    if not statements:
        _, start, end = marked.context
        # A token that straddles two parts is shared between them, so that short contexts fill every part.
        weights[start:end] = np.eye(PARTS).repeat(end - start, 0).reshape(-1, PARTS, PARTS).mean(1)
    return weights


def query_tokens(marked: Marked, item: Item) -> slice:
    """Return the tokens whose attention counts: a reasoning item's question, or else the context's last."""
    question = [span for span in marked.spans if span.name == "question" and item.statements]
    _, start, end = question[0] if question else marked.context._replace(start=marked.context.end - 1)
    return slice(start, end)


def mark_whole(encoder: Encoder, item: Item) -> Marked:
    """Return the item's tokens and spans, and refuse an item whose attention cannot be pooled."""
    marked = mark(encoder, item)
    if not marked.context.end or (item.statements and marked.truncated):
        name = encoder.model.name
        fault = f"does not fit the window of {name}" if marked.truncated else f"has no context for {name}"
        raise UserError(f"Row {item.row} {fault}, so its attention cannot be pooled. Leave this task out.")
    return marked


def received(model: Model, items: Sequence[Item]) -> Iterator[tuple[int, Marked, NDArray]]:
    """Yield each item's number, its tokens, and the [layer, head, place] attention of its query tokens."""
    encoder = Encoder(model)
    for first in range(0, len(items), GROUP):
        group = enumerate(items[first : first + GROUP], first)
        marked = {at: mark_whole(encoder, item) for at, item in group}
        for count in sorted({marked[at].shots for at in marked}):
            alike = [at for at in marked if marked[at].shots == count]  # which all begin with the same shots
            queries = [query_tokens(marked[at], items[at]) for at in alike]
            for index, weights in attention_maps(model, [marked[at].tokens for at in alike], queries):
                at = alike[index]
                yield at, marked[at], weights.amax(2).numpy() @ pooling_weights(marked[at], items[at])


def has_context(item: Item) -> bool:
    return bool(item.choices[item.gold or 0].context.strip())


def pool(model: Model, items: Sequence[Item]) -> dict[str, NDArray]:
    """Return the pooled arrays of an attention file; docs/reference/attention.md describes them."""
    layers, heads = head_grid(model.network)
    count, size = len(items), len(items[0].statements)
    ranked = bool(size) and items[0].statements[0].rank is not None
    by_position, by_rank = np.zeros((2, layers, heads, size or PARTS))
    features = np.zeros((count, size, layers), dtype=np.float32)
    lengths, fitted, truncated = np.zeros((count, size), int), np.zeros(count, int), np.zeros(count, bool)
    for at, marked, weights in Progress(received(model, items), "attention", count, unit="item"):
        fitted[at], truncated[at] = marked.shots, marked.truncated
        by_position += weights / count
        if size:
            features[at] = weights.mean(1).T
            lengths[at] = [end - start for name, start, end in marked.spans if name == "statement"]
        if ranked:
            by_rank[..., np.array([statement.rank for statement in items[at].statements])] += weights / count
    rows = np.array([item.row for item in items])
    arrays: dict = {"rows": rows, "shots": fitted, "truncated": truncated, "by_position": by_position}
    if size:
        heights = [
            [USELESS if statement.height is None else statement.height for statement in item.statements]
            for item in items
        ]
        arrays |= {
            "features": features,
            "heights": np.array(heights),
            "lengths": lengths,
            "groups": np.array([item.group or f"row {item.row}" for item in items]),
        }
    return {**arrays, "by_rank": by_rank} if ranked else arrays
