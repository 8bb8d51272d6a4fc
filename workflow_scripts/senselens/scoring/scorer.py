"""The one scorer. It turns items into requests, and asks its engine for those that the cache lacks."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from senselens.engines.engine import Engine, Heads, Reply, Request, joined
from senselens.errors import NotANumber, UserError
from senselens.files.progress import Progress
from senselens.items import GenerationSettings, Item, shot_count
from senselens.scoring.cache import key_of, open_cache
from senselens.scoring.encode import Encoded, Encoder, TextEncoder
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL
from senselens.scoring.workers import in_workers

if TYPE_CHECKING:  # a served model needs no torch
    from senselens.engines.local import LocalEngine  # noqa: F401 (it is used in a quoted type)
    from senselens.models.model import Model

AnyEngine = TypeVar("AnyEngine", bound=Engine)
AnyEncoder = TypeVar("AnyEncoder", bound=Encoder | TextEncoder)


class Scored(NamedTuple):
    """One item's scores, and what the model wrote if it was asked to."""

    scores: NDArray[np.float64]  # one log-probability per choice
    shots: int = 0  # how many fitted the window
    truncated: bool = False
    greedy: Sequence[bool] | None = None  # for each choice, whether greedy decoding would write it
    counted: Sequence[tuple[float, int]] = ()  # in CORE: the score and number of the tokens that count
    written: str | None = None  # what the model wrote, if it was asked to
    hit_limit: bool | None = None


# What is asked of a model: the score of the right answer alone, that of each choice, or also its own answer.
Asked = Literal["answer", "choices", "writing"]
MORE_TOKENS = 4  # so that the model can finish its own word


def writing_for(item: Item, request: Any, room: int) -> GenerationSettings | None:
    """Return the settings with which the model writes its own answer, or None if it writes none.

    A last word is written only to be shown. The suites have too many of those, after long prompts.
    """
    if item.kind != "greedy" or item.suite:
        return request.writing
    return GenerationSettings(limit=min(room, len(item.options[0].split()) + MORE_TOKENS))


def only_choice(item: Item, asked: Asked) -> int | None:
    """Return the one choice that is scored, or None if all are."""
    return item.gold if asked == "answer" else None


def scored_length(parts: Sequence[Request]) -> int:
    return sum(len(part.tokens) - part.start for part in parts)


class Scorer(Generic[AnyEngine, AnyEncoder]):
    """A model's encoder, engine and cache, which together turn items into scores."""

    def __init__(self, name: str, engine: AnyEngine, encoder: AnyEncoder, cached: bool = False) -> None:
        """Open the cache if `cached` is set. Set it only if the weights stay as they were loaded."""
        self.name, self.engine, self.encoder = name, engine, encoder
        self.cache = open_cache(SCORING_PROTOCOL, *engine.identity) if cached and engine.identity else None
        self.computed = 0  # how many requests the engine has been given
        self.workers = 1  # the number of processes that score groups of items
        # What the engine does not know, such as where a loader found the model.
        self.facts: dict[str, Any] = {}

    @property
    def provenance(self) -> dict[str, Any]:
        return self.engine.provenance | self.facts

    def replies(self, requests: Sequence[Any], heads_off: Heads = ()) -> list[Reply]:
        """Return a reply for each request. Each distinct one is computed once, unless the cache has it."""
        keys = [key_of(request.key, sorted(heads_off)) for request in requests]
        by_key = self.cache.look_up(keys) if self.cache else {}
        missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in by_key}
        if missing:
            new = dict(zip(missing, self.engine.replies(list(missing.values()), heads_off), strict=True))
            self.computed += len(new)
            if self.cache:
                self.cache.add({key: reply for key, reply in new.items() if np.isfinite(reply.score)})
            by_key |= new
        return [by_key[key] for key in keys]

    def whole_prompt(self, item: Item) -> str:
        """Return all that the model reads for the item's first choice, with its shots and special tokens."""
        return "" if item.document else self.encoder.as_text(self.encoder.encode(item).requests[0])

    def not_a_number(self, row: int) -> NotANumber:
        return NotANumber(
            f"Row {row}: {self.name} gave a score that is not a number. "
            "Check its weights. If it computes in half precision, use float32."
        )

    def encoded(self, item: Item, asked: Asked) -> Encoded:
        """Return an item's requests, with only the parts that `asked` needs."""
        encoded = self.encoder.encode(item, only_choice(item, asked))
        if item.has_choices:
            return encoded._replace(counted=()) if asked == "answer" else encoded
        (request,) = encoded.requests
        writing = writing_for(item, request, self.encoder.room_after(request)) if asked == "writing" else None
        return encoded._replace(requests=[request._replace(writing=writing)])

    def joined_replies(self, texts: Sequence[Sequence[Any]], heads_off: Heads) -> Iterator[Reply]:
        """Return a reply for each text, which is given as one request, or as several if it is very long."""
        firsts = [parts[0] for parts in texts]
        others = [part for parts in texts for part in parts[1:]]
        if firsts and firsts[0].writing:  # an engine either writes or does not, for all requests of a call
            replies = self.replies(firsts, heads_off) + (self.replies(others, heads_off) if others else [])
        else:
            replies = self.replies(firsts + others, heads_off)
        other_replies = iter(replies[len(firsts) :])
        return (
            joined([first, *islice(other_replies, len(parts) - 1)])
            for first, parts in zip(replies, texts, strict=False)
        )

    def choice_parts(self, encoded: Encoded) -> list[list[Any]]:
        """Return the requests of each choice. A fine-tuned head reads only the first, as in training."""
        if not (encoded.later_parts and self.engine.scores_text):
            return [[request] for request in encoded.requests]
        return [[first, *rest] for first, rest in zip(encoded.requests, encoded.later_parts, strict=True)]

    def score_group(self, items: Sequence[Item], heads_off: Heads, asked: Asked) -> list[Scored]:
        """Return the scores of a group of items, whose requests go to the engine together."""
        with self.encoder.tokenising_ahead((item, only_choice(item, asked)) for item in items):
            encoded_items = [self.encoded(item, asked) for item in items]
        texts = [
            parts
            for encoded in encoded_items
            for parts in (*self.choice_parts(encoded), *filter(scored_length, encoded.counted))
        ]
        replies, results = self.joined_replies(texts, heads_off), []
        for item, encoded in zip(items, encoded_items, strict=True):
            values, greedy, written, hit_limit, cut = zip(
                *islice(replies, len(encoded.requests)), strict=True
            )
            if not np.isfinite(values).all():
                raise self.not_a_number(item.row)
            lengths = map(scored_length, encoded.counted)
            result = Scored(
                scores=np.array(values) if self.engine.scores_text else log_softmax(values),
                shots=encoded.shots,
                truncated=encoded.truncated or any(cut),
                greedy=None if None in greedy else greedy,
                counted=[(next(replies).score if length else 0.0, length) for length in lengths],
                written=written[0],
                hit_limit=hit_limit[0],
            )
            results.append(result)
        return results

    def score(
        self, items: Sequence[Item], label: str | None = None, heads_off: Heads = (), asked: Asked = "choices"
    ) -> list[Scored]:
        """Return each item's scores. With a `label`, progress is shown."""
        if shot_count(items) and not self.engine.scores_text:
            raise UserError(f"{self.name} answers through a fine-tuned head, which takes no shots.")
        results: list[Scored] = []
        progress = Progress(total=len(items), desc=label, unit="item", disable=not label)
        # Writing is slow, so its progress is shown and cached more often.
        size = max(1, self.engine.group // 4) if items and items[0].writing else self.engine.group
        groups = [items[first : first + size] for first in range(0, len(items), size)]
        computed = self.computed

        def score_and_count(group: Sequence[Item]) -> tuple[list[Scored], int]:
            """Return a group's scores and its count of requests, which a worker's copy would lose."""
            before = self.computed
            return self.score_group(group, heads_off, asked), self.computed - before

        with self.engine.sharing_shots(), progress:
            for group_results, count in in_workers(score_and_count, groups, self.workers):
                results += group_results
                computed += count
                progress.update(len(group_results))
        self.computed = computed
        return results


LocalScorer = Scorer["LocalEngine", Encoder]


def local_scorer(model: "Model", *, cached: bool = False, **engine_options: Any) -> LocalScorer:
    """Return the scorer of a loaded model of transformers. `engine_options` go to `LocalEngine`."""
    from senselens.engines.local import LocalEngine

    return Scorer(model.name, LocalEngine(model, **engine_options), Encoder(model, cached), cached)
