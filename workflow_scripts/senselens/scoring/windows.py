"""From a document to its tokens, and to the windows in which lm-eval reads them.

A long document is tokenised piece by piece while the model reads it, so the model starts at once. Windows
share no text, so the prefix tree saves little on them.

A very long number or run of repeated characters is never cut, so it is tokenised at once. 29 MB of "=" take
30 s and 2.7 GB, against 23 s and 0.7 GB for English.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from senselens.engines.engine import Request
from senselens.grouping import batches
from senselens.scoring.lost_text import PlainTokenizer

PIECE = 20_000  # characters from one cut to the next. Another value could change the tokens of odd texts.
MARGIN = 600  # characters on each side of a cut, which decide the tokens there
LONGEST_REPEAT = 64  # characters. Tokenizers do not join two copies of a longer text into one token.
BATCH = 160_000  # characters that are tokenised at once. A tokenizer takes a hundred times their memory.


def around(text: str, at: int) -> tuple[str, str]:
    """Return the text just before a place, alone and with the text that follows."""
    start = max(0, at - MARGIN)
    return text[start:at], text[start : at + MARGIN]


def is_one_long_run(text: str) -> bool:
    """Return whether a text is one number, is all whitespace, or repeats a few characters, as "hahaha" does.

    The tokens in such a run depend on where it starts or ends, which may be far away.
    """
    return text.isnumeric() or text.isspace() or text.find(text[:-LONGEST_REPEAT], 1) > 0


def places_to_try(text: str, near: int) -> Iterator[int]:
    """Yield the places from `near` on that do not lie at a long run, and last the text's end."""
    at, reach = near, MARGIN // 2
    while at < len(text):
        sides = text[max(0, at - reach) : at], text[at : at + reach]
        if any(len(side) == reach and is_one_long_run(side) for side in sides):
            at += reach
        else:
            yield at
            at += 1
    yield len(text)


def clean_cuts(text: str, nears: Iterable[int], tokenizer: PlainTokenizer) -> list[int]:
    """Return, from each of these characters on, the first before which a token ends whatever follows."""
    searches, cuts = [places_to_try(text, near) for near in nears], set[int]()
    while searches:
        places = [next(search) for search in searches]
        tokens = tokenizer.batch_ids([side for at in places for side in around(text, at)])
        unfinished = []
        for search, at, before, both in zip(searches, places, tokens[::2], tokens[1::2], strict=True):
            if both[: len(before)] == before:  # which is always so at the text's end
                cuts.add(at)
            else:
                unfinished.append(search)
        searches = unfinished
    return sorted(cuts)


def tokens_between(pieces: Sequence[tuple[str, int, int]], tokenizer: PlainTokenizer) -> list[list[int]]:
    """Return the tokens of each piece, which is given as a text and two clean cuts in it.

    Some text before a piece is tokenised too, as a tokenizer may mark a text's start.
    """
    texts = [text[max(0, start - MARGIN) : stop] for text, start, end in pieces for stop in (start, end)]
    tokens = tokenizer.batch_ids(texts)
    return [both[len(before) :] for before, both in zip(tokens[::2], tokens[1::2], strict=True)]


class Stretch(NamedTuple):
    """The text between two clean cuts."""

    end: int  # in characters
    lost: str  # an example of what its tokens do not give back, or ""
    requests: list[Request]  # for the windows that end in it


class Tokenised:
    """A document with its tokens, as far as they have been needed."""

    def __init__(self, text: str, tokenizer: PlainTokenizer, start_token: int) -> None:
        self.text, self.tokenizer = text, tokenizer
        self.tokens, self.largest_token = array("i", [start_token]), start_token
        self.cuts = [0]  # the clean cuts that are known, in order. The tokens reach to the last one.
        self.counts = {0: 0}  # for each of them, the number of the document's tokens before it

    def add_piece(self, end: int, tokens: list[int]) -> None:
        self.tokens.fromlist(tokens)
        self.largest_token = max(self.largest_token, max(tokens, default=0))
        self.cuts.append(end)
        self.counts[end] = len(self.tokens) - 1

    def tokenise_more(self) -> None:
        """Tokenise the next pieces of the document, about `BATCH` characters in all."""
        done, length = self.cuts[-1], len(self.text)
        following = done - done % PIECE + PIECE
        nears = range(following, min(following + BATCH, length), PIECE)
        ends = clean_cuts(self.text, nears, self.tokenizer) or [length]
        pieces = [(self.text, start, end) for start, end in pairwise([done, *ends])]
        for end, tokens in zip(ends, tokens_between(pieces, self.tokenizer), strict=True):
            self.add_piece(end, tokens)

    def has_more_tokens_than(self, count: int) -> bool:
        while len(self.tokens) - 1 <= count and self.cuts[-1] < len(self.text):
            self.tokenise_more()
        return len(self.tokens) - 1 > count

    def clean_cut(self, character: int) -> int:
        """Return the first clean cut from this character on."""
        if character in self.counts or character == len(self.text):
            return character
        return clean_cuts(self.text, [character], self.tokenizer)[0]

    def tokens_before(self, cut: int) -> int:
        """Return the number of tokens before a clean cut, and note it."""
        while self.cuts[-1] < cut:
            self.tokenise_more()
        if cut not in self.counts:
            place = bisect_left(self.cuts, cut)
            earlier = self.cuts[place - 1]
            (tokens,) = tokens_between([(self.text, earlier, cut)], self.tokenizer)
            self.counts[cut] = self.counts[earlier] + len(tokens)
            self.cuts.insert(place, cut)
        return self.counts[cut]

    def request(self, opening: int, first: int, last: int, window: int, repeat_bos: bool) -> Request:
        """Return the request for those tokens from `first` to `last` whose window starts at `opening`."""
        is_full = self.has_more_tokens_than(opening + window - 1)
        reads_from = opening if is_full else max(0, len(self.tokens) - 1 - window)
        tokens = self.tokens[reads_from : min(opening + window, last) + 1].tolist()
        if repeat_bos:
            tokens[0] = self.tokens[0]
        return Request(tokens, max(opening, first) + 1 - reads_from, is_window=True)

    def stretches(self, start: int, end: int, window: int, repeat_bos: bool = False) -> Iterator[Stretch]:
        """Yield these characters in stretches, whose requests together predict each token once.

        The whole document is cut into consecutive windows, and the short last one reads a full window too.
        A window starts with the last token of the one before. With `repeat_bos`, the start token takes
        that token's place.
        """
        left, stop = self.clean_cut(start), self.clean_cut(end)
        requested = first = self.tokens_before(left)  # the tokens before it need no more requests
        while left < stop:
            if left == self.cuts[-1]:
                self.tokenise_more()
            right = min(self.cuts[bisect_right(self.cuts, left)], stop)
            before, last = self.counts[left], self.tokens_before(right)
            lost = self.tokenizer.lost_in(self.text[left:right], self.tokens[1 + before : 1 + last].tolist())
            ready = last if right == stop else last - last % window
            openings = range(requested - requested % window, ready, window) if requested < ready else ()
            requests = [self.request(opening, first, last, window, repeat_bos) for opening in openings]
            yield Stretch(right, lost, requests)
            left, requested = right, max(requested, ready)


def tokenised_documents(
    texts: Iterable[str], tokenizer: PlainTokenizer, start_token: int
) -> Iterator[Tokenised]:
    """Yield a `Tokenised` for each text. Texts of only one piece are tokenised together."""
    for batch in batches(texts, len, BATCH):
        short_texts = [(text, 0, len(text)) for text in batch if len(text) <= PIECE]
        short_tokens = iter(tokens_between(short_texts, tokenizer))
        for text in batch:
            document = Tokenised(text, tokenizer, start_token)
            if len(text) <= PIECE:
                document.add_piece(len(text), next(short_tokens))
            yield document
