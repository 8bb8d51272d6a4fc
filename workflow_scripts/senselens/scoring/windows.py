"""From a document to its tokens, and to the windows in which lm-eval reads them.

Windows share no text, so the prefix tree saves little on them.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

from senselens.engines.engine import Request
from senselens.scoring.lost_text import PlainTokenizer

PIECE = 20_000  # characters that are tokenised at once. A tokenizer takes a hundred times their memory.
MARGIN = 600  # characters on each side of a cut, which decide the tokens there


class Tokenised:
    """A document's tokens after `first`, which is the start token."""

    def __init__(self, text: str, tokenizer: PlainTokenizer, first: int) -> None:
        self.text, self.tokenizer, self.ids = text, tokenizer, tokenizer.ids
        cuts = sorted({*map(self.clean_cut, range(PIECE, len(text), PIECE)), 0, len(text)})
        pieces = [np.array(self.between(*ends), np.int32) for ends in pairwise(cuts)]
        # For each clean cut that is known, the number of tokens before it.
        self.counts = dict(zip(cuts, accumulate(map(len, pieces), initial=0), strict=True))
        self.tokens = np.concatenate([np.array([first], np.int32), *pieces])

    def clean_cut(self, near: int) -> int:
        """The next character before which a token ends, whatever follows."""
        for at in range(near, len(self.text)):
            start = max(0, at - MARGIN)
            before = self.ids(self.text[start:at])
            if self.ids(self.text[start : at + MARGIN])[: len(before)] == before:
                return at
        return len(self.text)

    def between(self, start: int, end: int) -> list[int]:
        """Of two clean cuts. Some text before is tokenised too, as a tokenizer may mark a text's start."""
        before = self.text[max(0, start - MARGIN) : start]
        return self.ids(before + self.text[start:end])[len(self.ids(before)) :]

    def known_cut(self, character: int) -> int:
        """Return the first clean cut from this character on, and note the number of tokens before it."""
        at = character if character in self.counts else self.clean_cut(character)
        if at not in self.counts:
            cut = max(cut for cut in self.counts if cut < at)
            self.counts[at] = self.counts[cut] + len(self.between(cut, at))
        return at

    def lost_in(self, start: int, end: int) -> str:
        """Return an example of what the tokens of these characters do not give back, or ""."""
        start, end = self.known_cut(start), self.known_cut(end)
        for left, right in pairwise(sorted(cut for cut in self.counts if start <= cut <= end)):
            tokens = self.tokens[1 + self.counts[left] : 1 + self.counts[right]].tolist()
            if example := self.tokenizer.lost_in(self.text[left:right], tokens):
                return example
        return ""

    def windows(self, start: int, end: int, window: int, repeat_bos: bool = False) -> Iterator[Request]:
        """Yield the requests that predict each token of these characters once.

        The whole document is cut into consecutive windows, and the short last one reads a full window too.
        A window starts with the last token of the one before. With `repeat_bos`, the start token takes
        that token's place.
        """
        first, last = (self.counts[self.known_cut(character)] for character in (start, end))
        total = len(self.tokens) - 1
        for opening in range(first - first % window, last if first < last else 0, window):
            reads_from = max(0, min(opening, total - window))
            tokens = self.tokens[reads_from : min(opening + window, last) + 1].tolist()
            if repeat_bos:
                tokens[0] = int(self.tokens[0])
            yield Request(tokens, max(opening, first) + 1 - reads_from, is_window=True)
