"""CORE's way to choose the tokens that count. It tokenises each choice's whole text, and compares them."""

from collections.abc import Sequence

from senselens.engines.engine import Request
from senselens.engines.tree import shared_length


def counted_parts(texts: Sequence[list[int]], has_blank: bool) -> list[Request]:
    """Return requests for the tokens after those that all choices start with.

    Around a blank, they are for the tokens that all choices end with.

    If one choice is the start of all others, it has no such tokens.
    """
    if has_blank:
        ending = shared_length([text[::-1] for text in texts])
        return [Request(text, max(1, len(text) - ending)) for text in texts]
    return [Request(text, shared_length(texts)) for text in texts]


def last_tokens(request: Request, window: int) -> Request:
    """Return the request cut to its last `window` tokens.

    It loses its BOS token too, and may split a shot.
    """
    excess = max(0, len(request.tokens) - window)
    return Request(request.tokens[excess:], request.start - excess)
