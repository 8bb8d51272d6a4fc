"""From an item's text to the tokens that a model is given.

Context and choice are tokenised as one string, and cut at the context's token count. If a token spans the
join, or the context is empty, the choice is tokenised as in the middle of a text. There is one BOS token if
the tokenizer adds one, and an empty context is one BOS token or else EOS.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from senselens.engines.engine import Request, TextRequest
from senselens.errors import NotApplicable, UserError
from senselens.items import GenerationSettings, Item
from senselens.models.resolved import ResolvedModel
from senselens.scoring.chat import Chat, chat_of
from senselens.scoring.fitting import Window
from senselens.scoring.lost_text import PlainTokenizer
from senselens.scoring.prompts import Prompt, render
from senselens.scoring.token_files import open_token_files
from senselens.scoring.token_memory import TokenMemory
from senselens.scoring.whole_texts import counted_parts, last_tokens, shared_length

if TYPE_CHECKING:  # a served model needs no torch
    from senselens.engines.written import AnyModel

WORD = "a"  # goes before a text that must be tokenised as in the middle of a sentence


class Encoded(NamedTuple):
    """An item's requests, and what had to go for them to fit the model's window."""

    requests: list[Any]  # for each choice, a Request or a TextRequest
    shots: int  # how many fitted
    truncated: bool  # whether the item itself had to be cut
    counted: Sequence[list[Request]] = ()  # in CORE: for each choice, the tokens that decide the answer
    later_parts: Sequence[list[Request]] = ()  # for each choice, the rest of one that exceeds the window


def from_parts(choices: Sequence[list[Request]], shots: int, truncated: bool) -> Encoded:
    """Return the encoded item whose choices have been cut into these parts."""
    return Encoded(
        [parts[0] for parts in choices], shots, truncated, later_parts=[parts[1:] for parts in choices]
    )


def writing_of(item: Item, chat: Chat | None) -> GenerationSettings | None:
    """Return the item's settings for writing, with those that a chat template adds."""
    return chat.writing(item.writing, bool(item.answer_prefix)) if chat and item.writing else item.writing


def one_or_all(only: int | None) -> slice:
    """Return the slice of an item's choices that takes `only` one, or all if that is None."""
    return slice(None) if only is None else slice(only, only + 1)


def is_word_alone(prompt: Prompt) -> bool:
    """Return whether a choice starts with a space, and has nothing before it."""
    return not prompt.context and prompt.continuation.startswith(" ")


def opening_of(tokenizer: Any) -> list[int]:
    """Return the special tokens that a tokenizer puts before a text, such as BOS."""
    if hasattr(tokenizer, "opening"):  # a CustomTokenizer, whose alphabet may lack the letter below
        return tokenizer.opening
    marked, (first, *_) = (tokenizer("a", add_special_tokens=adds)["input_ids"] for adds in (True, False))
    return marked[: marked.index(first)]


class TextEncoder:
    """The encoder for a server, which tokenises by itself.

    Only the engine can cut a text that is too long.
    """

    def __init__(self, model: ResolvedModel) -> None:
        self.chat, self.added_by_server = None, ""
        self.tokenizer: Any = None
        self.opening: list[int] = []
        if model.chat or model.tokenizer:
            from transformers import AutoTokenizer

            trusted = model.trust_remote_code
            tokenizer = AutoTokenizer.from_pretrained(model.tokenizer_folder, trust_remote_code=trusted)
            self.tokenizer, self.chat = tokenizer, chat_of(model, tokenizer)
            self.opening = opening_of(tokenizer)
            if self.chat and self.opening[:1] == [tokenizer.bos_token_id]:
                self.added_by_server = tokenizer.bos_token
        self.plain_tokenizer = self.tokenizer and PlainTokenizer(self.tokenizer)

    def text_window(self, window: int | None) -> int:
        if not (self.tokenizer and window):
            raise NotApplicable("for text, a served model needs a `tokenizer`, and the task a `window`")
        return window

    @property
    def start_token(self) -> int:
        return self.tokenizer.convert_tokens_to_ids(self.tokenizer.bos_token or self.tokenizer.eos_token)

    def encode(self, item: Item, only: int | None = None) -> Encoded:
        if item.rules.whole_texts:
            raise NotApplicable("CORE goes by the model's tokens, which a server does not show")
        writing = writing_of(item, self.chat)
        requests = [
            TextRequest(context.removeprefix(self.added_by_server), continuation, item.row, writing)
            for context, continuation, _ in render(item, chat=self.chat)[one_or_all(only)]
        ]
        return Encoded(requests, len(item.shots), truncated=False)

    def tokenising_ahead(self, items: Iterable[tuple[Item, int | None]]) -> AbstractContextManager[None]:
        return nullcontext()

    def room_after(self, request: TextRequest) -> int:
        return sys.maxsize

    def as_text(self, request: TextRequest) -> str:
        return request.context + request.continuation


class Encoder:
    """The encoder that turns items into tokens for a model in memory, and fits them to its window."""

    memory: TokenMemory | None = None

    def __init__(self, model: "AnyModel", cached: bool = False) -> None:
        """Find the model's special tokens. With `cached`, models with one tokenizer share their tokens."""
        self.model, self.tokenizer = model, model.tokenizer
        self.tokenised_ahead: dict[str, list[int]] = {}
        self.chat = chat_of(model.resolved, model.tokenizer)
        self.line_break = self.tokenizer.eos_token if model.reads_line_break_as_eos else "\n"
        line_break_token = self.tokenizer.eos_token_id if model.reads_line_break_as_eos else None
        self.plain_tokenizer = PlainTokenizer(self.tokenizer, line_break_token)
        can_share = cached and not model.resolved.trust_remote_code  # which may tokenise in any way
        self.token_files = open_token_files(self.tokenizer, self.line_break) if can_share else None
        # What goes before a text, between a head's context and choice, and after the text.
        self.opening: list[int]
        if model.masked:
            self.opening = [self.special("cls", "bos")]
            self.delimiter = self.closing = [self.special("sep", "eos")]
        elif model.head is not None:
            self.opening = [self.start_token]
            self.delimiter = self.tokenizer("\n", add_special_tokens=False)["input_ids"]
            self.closing = [self.special("eos")]
        else:
            self.opening, self.closing = opening_of(self.tokenizer), []
        self.vocabulary = model.vocabulary
        # A causal model's last token is only predicted, never read.
        self.longest = model.window + (not self.closing and not model.blend)
        self.window = Window(self.longest, len(self.opening), len(self.closing))

    def with_memory(self, memory: TokenMemory) -> "Encoder":
        """Return a copy that tokenises no text twice."""
        remembering = copy(self)
        remembering.memory, remembering.plain_tokenizer = memory, replace(self.plain_tokenizer, memory=memory)
        return remembering

    @property
    def tokenizer_identity(self) -> tuple[object, ...]:
        """Equal for two encoders that give each text the same tokens. Tokens may be added to a tokenizer."""
        added_tokens = len(getattr(self.tokenizer, "added_tokens_decoder", ()))
        return id(getattr(self.tokenizer, "given", self.tokenizer)), self.line_break, added_tokens

    def special(self, *names: str) -> int:
        """Return return the first of these special tokens that the tokenizer has."""
        for name in names:
            if (token := getattr(self.tokenizer, f"{name}_token_id")) is not None:
                return token
        raise UserError(
            f"The tokenizer of {self.model.name} has no {names[0]}_token, which is needed to mark where "
            "a text starts or ends. Set one, and save the tokenizer again. For a model in memory, give `bos`."
        )

    @property
    def start_token(self) -> int:
        return self.special("bos", "eos", "cls")

    @property
    def is_plain(self) -> bool:
        """Whether it is a causal language model that gives nothing but its tokens' probabilities."""
        return not (self.model.masked or self.model.blend or self.model.head is not None)

    def require_plain(self, purpose: str) -> None:
        if not self.is_plain:
            kind = "is a masked model" if self.model.masked else "answers through a fine-tuned head"
            raise NotApplicable(f"{self.model.name} {kind}, and {purpose} needs a causal language model")

    def require_known(self, token: int, row: int) -> None:
        """Refuse a token that the model has no embedding for."""
        if token >= self.vocabulary and token >= self.model.vocabulary:  # which may have been resized since
            raise UserError(
                f"Row {row}: the tokenizer of {self.model.name} gives a token beyond the model's "
                f"{self.vocabulary} tokens. Give the model its own tokenizer, and let it return logits."
            )

    def text_window(self, window: int | None) -> int:
        """Return the window for a text task: the one that the task sets, or else the model's."""
        self.require_plain("the loss on text")
        if window and window > self.model.window:
            raise UserError(
                f"{self.model.name} reads only {self.model.window} tokens at once. Lower the task's `window`."
            )
        return window or self.model.window

    def tokenised(self, text: str, **options: bool) -> Any:
        """Return the tokenizer's whole output for a text, without special tokens."""
        model_text = text.replace("\n", self.line_break)
        return self.tokenizer(model_text, add_special_tokens=False, verbose=False, **options)

    def new_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's tokens. A tokenizer of the library `tokenizers` takes all texts in one call."""
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            return [self.tokenised(text)["input_ids"] for text in texts]
        model_texts = [text.replace("\n", self.line_break) for text in texts]
        only_ids = {"return_attention_mask": False, "return_token_type_ids": False}
        return self.tokenizer(model_texts, add_special_tokens=False, verbose=False, **only_ids)["input_ids"]

    def ids(self, text: str) -> list[int]:
        if text in self.tokenised_ahead:
            return self.tokenised_ahead[text]
        return (self.memory.recall_all([text], self.new_ids) if self.memory else self.new_ids([text]))[0]

    def expected_texts(self, item: Item, only: int | None) -> Iterator[str]:
        """Yield the texts that `encode` usually needs for an item. It tokenises any other by itself."""
        chosen = slice(None) if item.rules.whole_texts else one_or_all(only)
        for prompt in render(item, chat=self.chat)[chosen]:
            yield prompt.context
            if self.model.head is not None:
                yield prompt.continuation
            elif is_word_alone(prompt):
                yield from (WORD, WORD + prompt.continuation)
            else:
                yield prompt.context + prompt.continuation

    @contextmanager
    def tokenising_ahead(self, items: Iterable[tuple[Item, int | None]]) -> Iterator[None]:
        """Tokenise many items in one call, for `encode` to use in this block. Each comes with its `only`."""
        texts = list(dict.fromkeys(text for pair in items for text in self.expected_texts(*pair)))
        store = self.memory or self.token_files
        tokens = store.recall_all(texts, self.new_ids) if store else self.new_ids(texts)
        self.tokenised_ahead = dict(zip(texts, tokens, strict=True))
        try:
            yield
        finally:
            self.tokenised_ahead = {}

    def room_after(self, request: Request) -> int:
        """Return how many tokens the model can write after the context."""
        return self.longest - request.start

    def as_text(self, request: Request) -> str:
        return self.tokenizer.decode(request.tokens, clean_up_tokenization_spaces=False)

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """Return the characters of `text` that each of its tokens covers."""
        origins = [at for at, char in enumerate(text) for _ in (self.line_break if char == "\n" else char)]
        origins.append(len(text))
        return [
            (origins[a], origins[b])
            for a, b in self.tokenised(text, return_offsets_mapping=True)["offset_mapping"]
        ]

    def in_mid_text(self, text: str) -> tuple[str, int]:
        """Return the text after some word, and that word's number of tokens.

        Some tokenizers add a space at a text's start, which a continuation must not get.
        """
        for word in (WORD if text.startswith(" ") else "\n", "."):
            before = self.ids(word)
            if self.ids(word + text)[: len(before)] == before:
                return word + text, len(before)
        return text, 0

    def request(
        self, prompt: Prompt, context_tokens: dict[str, list[int]], adds_opening: bool = True
    ) -> Request:
        """Return a prompt's tokens. `context_tokens` caches the contexts', which an item's choices share."""
        context, continuation = prompt.context, prompt.continuation
        if context not in context_tokens:
            context_tokens[context] = self.ids(context)
        before = context_tokens[context]
        is_opened = before[:1] == self.opening[:1] and (self.chat or not self.closing)
        opening = self.opening if adds_opening and not is_opened else []
        if self.model.head is not None:
            start = [*opening, *before, *self.delimiter]
            return Request([*start, *self.ids(continuation), *self.closing], len(start))
        text, cut = context + continuation, len(before)
        if is_word_alone(prompt) or self.ids(text)[:cut] != before:  # A token spans the join, as in hel + lo.
            text, cut = self.in_mid_text(continuation)
        tokens = self.ids(text)
        start = [*opening, *before] or self.opening or [self.start_token]
        words = self.tokenised(text).word_ids()[cut:] if self.model.masked else ()
        return Request([*start, *tokens[cut:], *self.closing], len(start), words)

    def with_whole_shots(self, item: Item, chosen: slice) -> Encoded:
        """Return an item's requests. Shots are dropped from the start until the text fits."""
        for shots in range(len(item.shots), -1, -1):
            context_tokens: dict[str, list[int]] = {}
            requests = [
                self.request(prompt, context_tokens) for prompt in render(item, shots, self.chat)[chosen]
            ]
            if fits := max(len(request.tokens) for request in requests) <= self.longest:
                break
        return from_parts([self.window.cut(request) for request in requests], shots, not fits)

    def with_room_to_write(self, item: Item) -> Encoded:
        """Return a written item's request, with room after its prompt.

        Shots are dropped until the longest allowed answer fits, or one of half the window. With none left,
        the model gets what room there is. If that is too little for the right answer, the prompt loses its
        beginning, as in lm-eval. A chat has no BOS token unless its template writes one, as in transformers.
        """
        self.require_plain("a written answer")
        writing, window = writing_of(item, self.chat), self.model.window
        assert writing
        wanted_room = min(writing.limit, window // 2)
        for shots in range(len(item.shots), -1, -1):
            request = self.request(render(item, shots, self.chat)[0], {}, adds_opening=not self.chat)
            if request.start + wanted_room <= window and len(request.tokens) <= self.longest:
                break
        is_too_long = len(request.tokens) > self.longest or request.start >= window
        if is_too_long:
            request = self.window.with_context_of(request, window - wanted_room)
        first, *later_parts = self.window.parts(request) if len(request.tokens) > self.longest else [request]
        writing = writing._replace(limit=min(writing.limit, window - request.start))
        return from_parts([[first._replace(writing=writing), *later_parts]], shots, is_too_long)

    def as_whole_texts(self, item: Item, chosen: slice) -> Encoded:
        """Return an item's requests as CORE makes them, from each choice's whole text.

        Every text starts with a BOS token, whether or not the tokenizer adds one.
        """

        @cache
        def opened(text: str) -> list[int]:
            ids = self.ids(text)
            return ids if self.chat and ids[:1] == [self.start_token] else [self.start_token, *ids]

        prompts, window = render(item, chat=self.chat), self.model.window
        texts = [opened(prompt.context + prompt.continuation) for prompt in prompts]

        def cut(request: Request) -> list[Request]:
            shortened = last_tokens(request, window)
            return [shortened] if shortened.start > 0 else self.window.cut(request)

        requests = [
            Request(text, shared_length([opened(prompt.context), text[:-1]]))
            for prompt, text in zip(prompts, texts, strict=True)
        ]
        counted = [] if item.kind == "greedy" else counted_parts(texts, item.kind == "blank")
        encoded = from_parts([*map(cut, requests[chosen])], len(item.shots), max(map(len, texts)) > window)
        return encoded._replace(counted=[*map(cut, counted[chosen])])

    def encode(self, item: Item, only: int | None = None) -> Encoded:
        """Return the requests for every choice of an item, or for `only` one."""
        chosen = one_or_all(only)
        if item.writing:
            encoded = self.with_room_to_write(item)
        elif item.rules.whole_texts and self.is_plain:
            encoded = self.as_whole_texts(item, chosen)
        else:
            encoded = self.with_whole_shots(item, chosen)
        requests = encoded.requests
        every_part = chain(requests, *encoded.later_parts)
        self.require_known(max(max(part.tokens) for part in every_part), item.row)
        empty = any(len(request.tokens) - len(self.closing) == request.start for request in requests)
        if empty and self.model.head is None:
            raise UserError(
                f"Row {item.row}: a choice has no tokens for {self.model.name} to score. Fill it in."
            )
        if self.model.blend:
            lengths = [max(1, len(text)) for text in item.answer_texts[chosen]]
            requests = [
                request._replace(characters=length) for request, length in zip(requests, lengths, strict=True)
            ]
        return encoded._replace(requests=requests)
