"""What every engine takes and gives. An engine knows nothing of tasks, prompts or the cache."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from senselens.items import GenerationSettings

Heads = Collection[tuple[int, int]]  # each as (layer, head)


class Request(NamedTuple):
    """One choice's tokens. Its continuation is `tokens[start:]`, less any closing special token."""

    tokens: list[int]
    start: int
    words: Sequence[int | None] = ()  # for a masked model: which word each continuation token belongs to
    characters: int = 0  # for a blend: the length of the scored text, as `acc_norm` counts it
    writing: GenerationSettings | None = None  # if the model must also write its own continuation
    is_window: bool = False  # of a document

    @property
    def reach(self) -> int:
        """The request's greatest length in tokens, with the given continuation or a written one."""
        return max(len(self.tokens), self.start + self.writing.limit if self.writing else 0)

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self)


class TextRequest(NamedTuple):
    """One choice's text, for a server, which has the tokenizer."""

    context: str
    continuation: str
    row: int  # of its item, for messages
    writing: GenerationSettings | None = None

    @property
    def key(self) -> tuple[Any, ...]:
        return self.context, self.continuation, *(self.writing or ())


class Reply(NamedTuple):
    """An engine's result for one request."""

    score: float  # the log-probability of the continuation
    greedy: bool | None  # whether greedy decoding would write it, if the engine can tell
    written: str | None = None  # what greedy decoding does write, if the request asks for that
    hit_limit: bool | None = None
    truncated: bool = False  # whether the engine had to cut the text to fit the model's window


def joined(parts: Sequence[Reply]) -> Reply:
    """Return the reply for a continuation that was scored in parts. Only the first part writes."""
    flags = [part.greedy for part in parts]
    return parts[0]._replace(
        score=sum(part.score for part in parts), greedy=None if None in flags else all(flags)
    )


class Engine(Protocol):
    """What the scorer needs of a local, custom or served model."""

    group: int  # how many items it takes at a time
    scores_alone: bool  # whether it can score a continuation under an empty context

    @property
    def scores_text(self) -> bool:
        """Whether a score is the probability of the text. If not, a fine-tuned head has a part in it."""

    @property
    def identity(self) -> tuple[Any, ...] | None:
        """All that decides a reply, besides the request and the code. It is None if that is not known."""

    @property
    def provenance(self) -> dict[str, Any]: ...

    def sharing_shots(self) -> AbstractContextManager[None]:
        """Return a block in which a call to `replies` may reuse the work on the shots of the one before."""

    def replies(self, requests: Sequence[Any], heads_off: Heads = ()) -> Iterator[Reply]:
        """Return a reply for each request, in order. Either all requests ask for writing, or none does."""
