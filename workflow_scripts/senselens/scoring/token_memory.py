"""Remembers the tokens of each text, for items that are scored again and again."""

import hashlib
from array import array
from collections.abc import Callable, Sequence

Tokenise = Callable[[str], list[int]]
TokeniseAll = Callable[[Sequence[str]], list[list[int]]]


class TokenMemory:
    """It serves one tokenizer, and takes two or four bytes for each token."""

    def __init__(self) -> None:
        self.tokens: dict[bytes, array] = {}

    def recall(self, text: str, tokenise: Tokenise) -> list[int]:
        """Return `tokenise(text)`, which is called only the first time. Functions go by their names."""
        if (key := key_of(text, tokenise)) not in self.tokens:
            self.remember(key, tokenise(text))
        return self.tokens[key].tolist()

    def recall_all(self, texts: Sequence[str], tokenise_all: TokeniseAll) -> list[list[int]]:
        """Return `tokenise_all(texts)`. It is called at most once, for the texts that are new."""
        keys = [key_of(text, tokenise_all) for text in texts]
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in self.tokens}:
            for key, tokens in zip(new, tokenise_all(list(new.values())), strict=True):
                self.remember(key, tokens)
        return [self.tokens[key].tolist() for key in keys]

    def remember(self, key: bytes, tokens: list[int]) -> None:
        self.tokens[key] = array("H" if max(tokens, default=0) < 1 << 16 else "I", tokens)


def key_of(text: str, tokenise: Callable) -> bytes:
    named = f"{tokenise.__qualname__} {text}".encode(errors="surrogatepass")
    return hashlib.blake2b(named, digest_size=16).digest()
