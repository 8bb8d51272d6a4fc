"""Attention reduced, item by item, to a few numbers per statement and per head."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from senselens.attention.inputs import Marked, mark
from senselens.attention.weights import attention_maps
from senselens.errors import UserError
from senselens.items import Item
from senselens.models.heads import head_grid
from senselens.models.load import Model
from senselens.scoring.encode import Encoder

PARTS = 8  # into which a context without statements is cut
USELESS = -1


def places(marked: Marked, item: Item) -> NDArray:
    """[token, place]: averages each statement's tokens, or else sums each eighth of the context."""
    statements = [span for span in marked.spans if span.name == "statement" and item.statements]
    weights = np.zeros((len(marked.tokens), len(statements) or PARTS), dtype=np.float32)
    for place, (_, start, end) in enumerate(statements):
        weights[start:end, place] = 1 / (end - start)
    if not statements:
        _, start, end = marked.context
        # A token that straddles two parts is shared between them, so that short contexts fill every part.
        weights[start:end] = np.eye(PARTS).repeat(end - start, 0).reshape(-1, PARTS, PARTS).mean(1)
    return weights


def readers(marked: Marked, item: Item) -> slice:
    """The tokens whose attention counts: a reasoning item's question, or else the context's last token."""
    question = [span for span in marked.spans if span.name == "question" and item.statements]
    _, start, end = question[0] if question else marked.context._replace(start=marked.context.end - 1)
    return slice(start, end)


def pool(model: Model, items: Sequence[Item], shots: Sequence[Item] = ()) -> dict[str, NDArray]:
    """The pooled arrays of an attention file; docs/attention.md describes them."""
    encoder = Encoder(model)
    marked = [mark(encoder, item, shots) for item in items]
    for item, tokens in zip(items, marked, strict=True):
        if not tokens.context.end or (item.statements and tokens.truncated):
            fault = f"does not fit the window of {model.card.name}" if tokens.truncated else "has no context"
            raise UserError(f"Row {item.row} {fault}, so it cannot be pooled. Leave this task out.")
    layers, heads = head_grid(model.network)
    size = len(items[0].statements)
    ranked = bool(size) and items[0].statements[0].rank is not None
    by_position, by_rank = np.zeros((2, layers, heads, size or PARTS))
    features = np.zeros((len(items), size, layers), dtype=np.float32)
    maps = attention_maps(model, [tokens.tokens for tokens in marked])
    for index, weights in tqdm(maps, total=len(items), desc="attention", unit="item"):
        item, tokens = items[index], marked[index]
        received = weights[:, :, readers(tokens, item)].amax(2).numpy() @ places(tokens, item)
        by_position += received / len(items)
        if size:
            features[index] = received.mean(1).T
        if ranked:
            by_rank[..., [statement.rank for statement in item.statements]] += received / len(items)
    arrays = {
        "rows": np.array([item.row for item in items]),
        "shots": np.array([tokens.shots for tokens in marked]),
        "truncated": np.array([tokens.truncated for tokens in marked]),
        "by_position": by_position,
    }
    if size:
        arrays |= {
            "features": features,
            "heights": np.array(
                [[USELESS if s.height is None else s.height for s in i.statements] for i in items]
            ),
            "lengths": np.array(
                [[s.end - s.start for s in m.spans if s.name == "statement"] for m in marked]
            ),
            "groups": np.array([item.group or f"row {item.row}" for item in items]),
        }
    return {**arrays, "by_rank": by_rank} if ranked else arrays
