"""The engine for a served model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Any

import numpy as np

from senselens.engines.engine import Heads, Reply, Request, TextRequest, joined
from senselens.engines.written import answer_in
from senselens.errors import UserError
from senselens.items import GenerationSettings
from senselens.models.resolved import ChangedWeights, ResolvedModel
from senselens.models.served import Client, Echo, TooLong

CONCURRENCY = 8
CUT_SHARE = 1 / 8  # of a context, which it loses each time that the server refuses it as too long
SHORTEST_CUT = 40  # characters. If a shorter text is refused as too long, cutting cannot help.
RECORDED = ("name", "source", "revision", "url", "chat", "system", "chat_options")


def split_at_word(text: str, share: float) -> tuple[str, str]:
    """Split a text after about this share of it: before a space, if there is one near."""
    cut = int(len(text) * share)
    space = text.rfind(" ", cut // 2, cut + 1)
    if space > 0 and (words_before := text[:space].rstrip()):
        cut = len(words_before)
    return text[:cut], text[cut:]


def shorter_requests(request: TextRequest) -> list[TextRequest]:
    """Return requests whose scores add up to this one's, with less context.

    A long context loses its beginning. A long continuation is scored in two halves.
    """
    if len(request.context) >= len(request.continuation):
        return [request._replace(context=split_at_word(request.context, CUT_SHARE)[1])]
    first, second = split_at_word(request.continuation, 1 / 2)
    return [
        request._replace(continuation=first),
        request._replace(context=request.context + first, continuation=second),
    ]


def is_greedy(echo: Echo) -> bool | None:
    """Return whether each token is the one that the server would have written, or None if it does not say.

    The server lists its own choice in each place. If that is another token, a tie is not greedy either.
    """
    if not all(echo.likeliest):
        return None
    return all(
        log_prob > top_log_prob or (log_prob == top_log_prob and token == top_token)
        for token, log_prob, likeliest in zip(*echo, strict=True)
        for top_token, top_log_prob in (likeliest or {}).items()
    )


class ServerEngine:
    """The engine that scores a served model through its completions endpoint."""

    group, scores_text = 128, True
    scores_alone = False  # a prompt's first token has no log-probability, and only the server knows its BOS

    def __init__(self, model: ResolvedModel) -> None:
        self.model, self.client = model, Client(model)
        self.identity = (model.url, model.source, model.revision, model.fingerprint)

    def sharing_shots(self) -> AbstractContextManager[None]:
        return nullcontext()  # the server's own prefix cache does that

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            **{key: getattr(self.model, key) for key in RECORDED},
            "score": "log-likelihood",
            "path": "served",
            "device": "server",
            "dtype": "the server's",
        }

    def refuse_changed(self) -> None:
        """Refuse to go on if the server's fingerprint has changed since the run began."""
        if not (self.model.fingerprint and self.model.fingerprint.matches(self.client.fingerprint())):
            raise ChangedWeights(
                f"{self.model.url} no longer gives the scores that {self.model.name} had when the run began. "
                "Run the same command again, which scores it anew."
            )

    def continuations(self, requests: Sequence[TextRequest]) -> Iterator[Echo]:
        """Yield the echo of each continuation of one item.

        The context is sent alone too, to find where it ends.
        """
        if not all(request.context for request in requests):
            raise UserError("The item has no text before its choices, which a served model needs. Add some.")
        echo = self.client.echo
        contexts = {
            text: echo(text).tokens for text in dict.fromkeys(request.context for request in requests)
        }
        for context, continuation, *_ in requests:
            whole, cut = echo(context + continuation), len(contexts[context])
            if whole.tokens[:cut] != contexts[context] or len(whole.tokens) == cut:
                raise UserError(
                    "One of the server's tokens spans the end of the question and the start of a choice. Put "
                    "a space between them."
                )
            yield Echo(whole.tokens[cut:], self.client.checked(whole.log_probs[cut:]), whole.likeliest[cut:])

    def score(self, requests: Sequence[TextRequest]) -> list[Reply]:
        """Score the choices of one item. Only the server knows its window, so a refused text is then cut."""
        try:
            return [
                Reply(float(np.sum(echo.log_probs)), is_greedy(echo)) for echo in self.continuations(requests)
            ]
        except TooLong:
            if len(requests) > 1:
                return [reply for request in requests for reply in self.score([request])]
            if len(requests[0].context + requests[0].continuation) < SHORTEST_CUT:
                raise
        parts = [self.score([part])[0] for part in shorter_requests(requests[0])]
        return [joined(parts)._replace(truncated=True)]

    def write(self, prompt: str, writing: GenerationSettings, truncated: bool = False) -> dict[str, Any]:
        """Return the fields of a reply that hold the model's answer. A refused prompt loses its beginning."""
        try:
            text, hit_limit = self.client.write(prompt, writing)
            if writing.skips_blank_start and not answer_in(text, writing)[0].strip():  # it stopped too soon
                text, hit_limit = self.client.write(prompt, writing._replace(stops=()))
        except TooLong:
            if len(prompt) < SHORTEST_CUT:
                raise
            return self.write(split_at_word(prompt, CUT_SHARE)[1], writing, truncated=True)
        answer, has_stop = answer_in(text, writing)
        return {"written": answer, "hit_limit": hit_limit and not has_stop, "truncated": truncated}

    def ask(self, requests: Sequence[TextRequest]) -> list[Reply]:
        """Return the replies for one item. An error names its row."""
        try:
            return [
                reply._replace(**self.write(request.context, request.writing, reply.truncated))
                if request.writing
                else reply
                for request, reply in zip(requests, self.score(requests), strict=True)
            ]
        except UserError as error:
            raise UserError(f"Row {requests[0].row}: {error}") from None

    def ask_window(self, request: Request) -> Reply:
        """Return the reply for one window of a document.

        It goes as tokens, because it may start inside a word or a character.
        """
        terms = self.client.echo(request.tokens).log_probs
        if len(terms) != len(request.tokens):
            raise UserError(f"{self.model.url} changes a prompt that is sent as tokens. Use vLLM or SGLang.")
        return Reply(float(np.sum(self.client.checked(terms[request.start :]))), None)

    def replies(self, requests: Sequence[Any], heads_off: Heads = ()) -> Iterator[Reply]:
        """Return the replies, but only after the server has shown that it still has the same weights."""
        with ThreadPoolExecutor(CONCURRENCY) as pool:  # a failure cancels the items that have not begun
            if isinstance(requests[0], Request):
                all_replies = list(pool.map(self.ask_window, requests))
            else:
                by_item = [list(of_item) for _, of_item in groupby(requests, key=lambda request: request.row)]
                all_replies = [reply for replies in pool.map(self.ask, by_item) for reply in replies]
        self.refuse_changed()
        return iter(all_replies)
