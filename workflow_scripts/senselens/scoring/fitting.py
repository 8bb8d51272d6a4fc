"""Cuts a request that is longer than the model's window."""

from collections.abc import Iterator
from typing import NamedTuple

from senselens.engines.engine import Request


class Window(NamedTuple):
    """How many tokens a request can have, and which special tokens every request keeps."""

    longest: int
    opening: int  # the number of special tokens at a request's start, such as BOS
    closing: int  # and at its end, such as BERT's [SEP]

    def with_context_of(self, request: Request, length: int) -> Request:
        """Return the request with at most `length` tokens before its continuation. The opening stays."""
        excess = max(0, request.start - max(length, self.opening + 1))
        tokens = request.tokens[: self.opening] + request.tokens[self.opening + excess :]
        return request._replace(tokens=tokens, start=request.start - excess)

    def cut(self, request: Request) -> list[Request]:
        """Return requests that fit, and whose scores add up to that of the whole continuation.

        As in lm-eval, the context loses its beginning. That gives one request, unless the continuation
        itself is too long. It is then scored in parts, each after up to half a window of the text before it.
        """
        if len(request.tokens) <= self.longest:
            return [request]
        room_for_context = self.longest - (len(request.tokens) - request.start)
        if room_for_context > self.opening:
            return [self.with_context_of(request, room_for_context)]
        return list(self.parts(self.with_context_of(request, self.longest // 2)))

    def parts(self, request: Request) -> Iterator[Request]:
        """Yield a request for each part of the continuation. The first keeps the whole context."""
        end = len(request.tokens) - self.closing
        opening, closing = request.tokens[: self.opening], request.tokens[end:]
        scored_from, read_from = request.start, self.opening
        while scored_from < end:
            start = self.opening + scored_from - read_from
            scored_to = min(end, scored_from + max(1, self.longest - start - self.closing))
            yield request._replace(
                tokens=[*opening, *request.tokens[read_from:scored_to], *closing],
                start=start,
                words=request.words[scored_from - request.start : scored_to - request.start],
            )
            scored_from, read_from = scored_to, max(self.opening, scored_to - self.longest // 2)
