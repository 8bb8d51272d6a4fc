"""Remembers the tokens of each text, for items that are scored again and again."""

import hashlib
from array import array
from collections.abc import Callable, Sequence

TokeniseAll = Callable[[Sequence[str]], list[list[int]]]


class TokenMemory:
    """The tokens that one tokenizer has given so far. Each takes two or four bytes."""

    def __init__(self) -> None:
        self.tokens: dict[bytes, array] = {}

    def recall_all(self, texts: Sequence[str], tokenise_all: TokeniseAll) -> list[list[int]]:
        """Return `tokenise_all(texts)`. It is called at most once, for the texts that are new.

        Two functions that may tokenise differently are told apart by their names.
        """
        named = (f"{tokenise_all.__qualname__} {text}".encode(errors="surrogatepass") for text in texts)
        keys = [hashlib.blake2b(text, digest_size=16).digest() for text in named]
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in self.tokens}:
            for key, tokens in zip(new, tokenise_all(list(new.values())), strict=True):
                self.tokens[key] = array("H" if max(tokens, default=0) < 1 << 16 else "I", tokens)
        return [self.tokens[key].tolist() for key in keys]
