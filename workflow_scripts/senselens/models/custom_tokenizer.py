"""Makes any tokenizer with `encode` and `decode` look like one of transformers, as far as scoring needs."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from numbers import Integral
from typing import Any

import tokenizers
import torch

from senselens.errors import UserError, cause_of

PROBE = "The old King said, yes."  # model-written. Even a small alphabet has these characters.
# The attributes or methods that give a special token's id, and the usual texts of that token.
BOS_NAMES = ("bos_token_id", "bos_id", "get_bos_token_id"), ("<s>", "<|begin_of_text|>", "<|bos|>", "<bos>")
EOS_NAMES = ("eos_token_id", "eos_id", "eot_token"), ("</s>", "<|endoftext|>", "<|end_of_text|>", "<eos>")
WRAP = "tokenizer = types.SimpleNamespace(encode=text_to_ids, decode=ids_to_text)"


def special_token(tokenizer: Any, attributes: Sequence[str], texts: Sequence[str]) -> int | None:
    """Return the id of a special token, if the tokenizer has one. sentencepiece gives -1 for none."""
    stated = []
    for name in attributes:
        with suppress(AttributeError, KeyError):  # The second is tiktoken's way to say that it has none.
            value = getattr(tokenizer, name)
            stated.append(value() if callable(value) else value)
    look_up = getattr(tokenizer, "token_to_id", None) or getattr(tokenizer, "encode_single_token", None)
    for text in texts:
        with suppress(ValueError, KeyError):  # The first is litgpt's way.
            stated.append(look_up and look_up(text))
    return next((int(token) for token in stated if isinstance(token, Integral) and int(token) >= 0), None)


def without_training_settings(tokenizer: Any) -> Any:
    """Return a copy of a `tokenizers.Tokenizer` that does not cut, pad or sample. Others stay as they are."""
    if not hasattr(tokenizer, "no_truncation"):
        return tokenizer
    copy = tokenizers.Tokenizer.from_str(tokenizer.to_str())
    copy.no_truncation()
    copy.no_padding()
    copy.encode_special_tokens = True  # so "<s>" in a document is text
    if getattr(copy.model, "dropout", None):
        copy.model.dropout = None
    return copy


class CustomTokenizer:
    """A tokenizer of tiktoken, sentencepiece or tokenizers, or a trainer's own wrapper around one."""

    chat_template = None
    cls_token_id = None

    def __init__(self, tokenizer: Any, bos: int | None = None) -> None:
        """Wrap and check a tokenizer.

        `bos` is the token that starts a document, by default the tokenizer's.
        """
        if not (
            callable(getattr(tokenizer, "encode", None)) and callable(getattr(tokenizer, "decode", None))
        ):
            raise UserError(
                f"The tokenizer, a {type(tokenizer).__name__}, lacks `encode` or `decode`. Give it both:\n"
                f"    {WRAP}"
            )
        self.given, self.inner = tokenizer, without_training_settings(tokenizer)
        # tiktoken's `encode` refuses a text that holds "<|endoftext|>".
        self.encode = getattr(self.inner, "encode_ordinary", self.inner.encode)
        self.takes_tensor = False  # whether `decode` needs one, as litgpt's does
        self.is_known = cache(self.can_decode)
        self.opening, self.closing = self.added_tokens()
        self.refuse_if_lossy()
        self.eos_token_id = next(iter(self.closing), special_token(self.inner, *EOS_NAMES))
        stated = (bos, *self.opening, special_token(self.inner, *BOS_NAMES), self.eos_token_id)
        self.bos_token_id = next((token for token in stated if token is not None), None)
        if self.bos_token_id is None:  # as nanoGPT starts a sample
            with suppress(UserError, ValueError):
                (self.bos_token_id,) = self.ids("\n")
        elif self.eos_token_id is None and not self.text([self.bos_token_id]).isspace():
            self.eos_token_id = self.bos_token_id  # the next document's start ends an answer, as in nanochat

    def all_ids(self, text: str) -> list[int]:
        """Return the tokens of `encode`, with any that it adds."""
        try:
            tokens = self.encode(text)
        except Exception as error:
            shown = text if len(text) < 60 else f"{text[:60]}…"
            mend = "Let it read every character of the task, or choose a task that it can read."
            if not text:
                mend = f"It must take a text and nothing else. Wrap it:\n    {WRAP}"
            raise UserError(
                f"The tokenizer's `encode` fails on {shown!r} ({type(error).__name__}: {cause_of(error)}). "
                + mend
            ) from error
        tokens = getattr(tokens, "ids", tokens)
        tokens = tokens.tolist() if hasattr(tokens, "tolist") else list(tokens)
        if tokens and not isinstance(tokens[0], Integral):
            raise UserError(
                f"The tokenizer's `encode` must give one id for each token, but it gives {tokens[0]!r} "
                f"first. Wrap it:\n    {WRAP}"
            )
        return tokens

    def added_tokens(self) -> tuple[list[int], list[int]]:
        """Return the tokens that `encode` puts before and after every text."""
        added = self.all_ids("")
        with suppress(UserError):
            with_letter = self.all_ids("a")
            opening = [token for at, token in enumerate(added) if with_letter[: at + 1] == added[: at + 1]]
            return opening, added[len(opening) :]
        return added, []

    def ids(self, text: str) -> list[int]:
        """Return the tokens of the text alone, without those that `encode` adds to every text."""
        tokens = self.all_ids(text)
        return tokens[len(self.opening) : len(tokens) - len(self.closing)]

    def refuse_if_lossy(self) -> None:
        """Refuse a tokenizer whose `decode` does not give back a plain sentence, or whose tokens vary."""
        try:
            tokens = self.ids(PROBE)
        except UserError:  # It has a small alphabet. It does not lose text in silence, though.
            return
        try:
            returned = self.inner_decode(tokens)
        except (AttributeError, TypeError):
            self.takes_tensor = True
            returned = self.text(tokens)
        if not isinstance(returned, str) or returned.strip() != PROBE:
            raise UserError(
                f"The tokenizer does not give the text back: {PROBE!r} comes back as {returned!r}. Bits per "
                "byte and written answers would be wrong. Give an `encode` and a `decode` that undo each "
                f"other:\n    {WRAP}"
            )
        if self.ids(PROBE * 20) != self.ids(PROBE * 20):
            raise UserError(
                "The tokenizer gives other tokens each time for the same text. Switch its sampling off:\n"
                "    tokenizer = sentencepiece.SentencePieceProcessor(model_file=path, enable_sampling=False)"
            )

    def inner_decode(self, tokens: list[int]) -> str:
        return self.inner.decode(torch.tensor(tokens, dtype=torch.long) if self.takes_tensor else tokens)

    def can_decode(self, token: int) -> bool:
        """Return whether a token has a text. A model's vocabulary is often padded beyond the tokenizer's."""
        try:
            self.inner_decode([token])
        except UnicodeDecodeError:  # it is a part of a character
            return True
        except Exception:  # each library has its own error
            return False
        return True

    def text(self, tokens: Sequence[int]) -> str:
        """Return the text of the tokens, without those that have none."""
        known = list(filter(self.is_known, tokens))
        try:
            return self.inner_decode(known)
        except UnicodeDecodeError as error:  # a model can write bytes that are no text
            return error.object.decode(errors="replace")

    # What scoring calls on a tokenizer of transformers.

    def __call__(self, text: str, add_special_tokens: bool = True, **_: Any) -> dict[str, list[int]]:
        return {"input_ids": [*self.opening, *self.ids(text)] if add_special_tokens else self.ids(text)}

    def decode(self, tokens: Sequence[int], skip_special_tokens: bool = False, **_: Any) -> str:
        special = {*self.opening, self.eos_token_id} if skip_special_tokens else ()
        return self.text([token for token in tokens if token not in special])
