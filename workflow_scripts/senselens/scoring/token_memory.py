"""Remembers the tokens of each text, for items that are scored again and again."""

import hashlib
from array import array
from collections.abc import Callable

Tokenise = Callable[[str], list[int]]


class TokenMemory:
    """It serves one tokenizer, and takes two or four bytes for each token."""

    def __init__(self) -> None:
        self.tokens: dict[bytes, array] = {}

    def recall(self, text: str, tokenise: Tokenise) -> list[int]:
        """Return `tokenise(text)`, which is called only the first time. Functions go by their names."""
        named = f"{tokenise.__qualname__} {text}".encode(errors="surrogatepass")
        if (key := hashlib.blake2b(named, digest_size=16).digest()) not in self.tokens:
            tokens = tokenise(text)
            self.tokens[key] = array("H" if max(tokens, default=0) < 1 << 16 else "I", tokens)
        return self.tokens[key].tolist()
