"""Text without its case, spacing, punctuation and accents, so that a retyped copy equals its original."""

import re
import string
import unicodedata

from senselens.items import UNSPACED

LOWER_CASE = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
ASCII = bytes(range(128))
NO_LETTERS = bytes(code for code in ASCII if not chr(code).isalnum())
WORD = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\S)+")


class Plain(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        if code < 128:
            return self.setdefault(code, chr(code))
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        plain = (
            part
            for part in parts
            if unicodedata.category(part)[0] in "LMN" and not "\u0300" <= part <= "\u036f"
        )
        return self.setdefault(code, "".join(plain))


PLAIN = Plain()


def letters(text: str, dropped: bytes = NO_LETTERS) -> bytes:
    """Return only the letters and digits of a text. For example, "Café, don't!" gives b"cafedont"."""
    stripped = text.encode(errors="ignore").translate(LOWER_CASE, dropped)
    if text.isascii():
        return stripped
    # Most text has only a few kinds of character beyond ASCII, and replacing each of them is quicker.
    if len(others := set(stripped.translate(None, ASCII).decode())) > 20:
        return stripped.decode().translate(PLAIN).encode()
    for other in others:
        stripped = stripped.replace(other.encode(), PLAIN[ord(other)].encode())
    return stripped


def words(text: str) -> list[bytes]:
    """Return the letters of each word. In a script without spaces, each character counts as a word."""
    spaced = " ".join(text.split() if text.isascii() else WORD.findall(text))
    return letters(spaced, NO_LETTERS.replace(b" ", b"")).split()


def place_in(text: str, offset: int) -> int:
    """Return the place of the character in `text` that gives the byte at this offset of its letters."""
    start, step = 0, 4096
    while step:
        while start < len(text) and (size := len(letters(text[start : start + step]))) <= offset:
            start, offset = start + step, offset - size
        step //= 8
    return min(start, len(text))
