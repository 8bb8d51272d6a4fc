"""Which pairs can be patched: those whose right answer flips, and whose texts align token for token."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from senselens.engines.engine import Request
from senselens.items import Item, group_keys
from senselens.scoring.encode import Encoder
from senselens.tasks.pairs import Pair


class Aligned(NamedTuple):
    """A pair as tokens.

    Each text has two requests: for the first text's right answer, and for the second's.
    """

    first: list[Request]
    second: list[Request]
    group: str  # pairs of one item, or of items that belong together, are not independent


def layout_of(requests: Sequence[Request]) -> list[Any]:
    """Return what decides how two requests are laid out for the network, in a prefix tree or padded."""
    token_pairs = enumerate(zip(*(request.tokens for request in requests), strict=False))
    fork = next(((at, first < second) for at, (first, second) in token_pairs if first != second), None)
    return [fork, *((len(request.tokens), request.start, request.words) for request in requests)]


def align(encoder: Encoder, pair: Pair, group: str) -> Aligned | str:
    """Return the pair as tokens, or the reason why it is left out."""
    answers = pair.original.gold, pair.changed.gold
    if answers[0] is None or answers[1] is None or answers[0] == answers[1]:
        return "the right answer does not flip"
    encoded = [encoder.encode(item) for item in (pair.original, pair.changed)]
    first, second = ([text.requests[answers[0]], text.requests[answers[1]]] for text in encoded)
    if any(text.truncated for text in encoded):
        return "it is longer than the model's window"
    # A token that is scored is not an output of any head, so no patch could carry a change in it.
    scored = [[request.tokens[request.start :] for request in requests] for requests in (first, second)]
    if encoder.model.head is None and scored[0] != scored[1]:
        return "the change lies in the scored text"
    return (
        Aligned(first, second, group) if layout_of(first) == layout_of(second) else "the tokens do not align"
    )


def align_all(
    encoder: Encoder, pairs: Sequence[Pair], items: Sequence[Item]
) -> tuple[list[Aligned], Counter[str]]:
    """Return the pairs that can be patched, and how many were left out for each reason."""
    groups = {item.row: key or f"row {item.row}" for item, key in zip(items, group_keys(items), strict=True)}
    outcomes = [
        align(encoder, pair, groups[pair.original.row])
        if groups.keys() >= {pair.original.row, pair.changed.row}
        else "the model was trained on its item"
        for pair in pairs
    ]
    aligned = [pair for pair in outcomes if isinstance(pair, Aligned)]
    return aligned, Counter(reason for reason in outcomes if isinstance(reason, str))
