"""Finds items in text. A few phrases of each item are searched for, and then it is checked as a whole."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from senselens.items import BLANK, Item, group_keys

from .corpus import Piece
from .letters import letters, words
from .phrases import PREFIX, Phrases

GRAM, GRAM_BYTES = 8, 24  # a phrase has at least so many words and bytes
STRIDE = 4  # every fourth phrase is searched for, so any shared passage of 11 words is seen
ENOUGH = 13  # shared words that are no accident. An item with fewer must be there whole.
SHORTEST = 4  # words in a part of an item, for it to be searched for, or to have to be there
ANSWER_REACH = 200  # bytes after a question in which its answer may start, besides its other options
SHORT_ANSWER, SHORT_REACH = 8, 16  # in bytes. An answer such as "no" is in many words, so it must be close.
FIELD_REACH = 1 << 15  # bytes on each side in which the other fields of a row are searched


class Phrase(NamedTuple):
    """Some words in a row of one part of an item, as letters without spaces."""

    text: bytes
    start: int  # its first word in the item's part
    end: int


class Match(NamedTuple):
    """An item that was found in a piece of the training text."""

    item: int  # its place in the list
    start: int  # in the letters of the text
    end: int
    has_answer: bool
    is_whole: bool


class Searched:
    """The letters of a piece of the corpus, and where each of its fields lies in them."""

    def __init__(self, piece: Piece, text: bytes) -> None:
        self.fields, self.letters = piece.fields or [piece.text], text

    @cached_property
    def bounds(self) -> list[int]:
        """Where each field starts, and where the last one ends."""
        return [0, *accumulate(len(letters(text)) for text in self.fields[:-1]), len(self.letters)]

    def field_at(self, place: int) -> int:
        """Return the number of the field in which a place of the letters lies."""
        return bisect_right(self.bounds, max(0, place), hi=len(self.fields)) - 1

    def find(self, phrase: bytes, near: int, reach: int) -> int:
        """Return where a phrase stands, within reach or else in another field of the row; or -1."""
        place = self.letters.find(phrase, max(0, near - reach), near + reach)
        if place >= 0 or len(self.fields) == 1:
            return place
        field = self.field_at(near)
        after = self.letters.find(phrase, self.bounds[field + 1], near + FIELD_REACH)
        return max(after, self.letters.find(phrase, max(0, near - FIELD_REACH), self.bounds[field]))

    def answer_end(self, item: Item, answer: list[bytes], spans: Sequence[tuple[int, int]]) -> int | None:
        """Return how far the answer extends the matched passage, or None if the answer is not there.

        An answer after the question extends it to the answer's end. One that opens another field gives 0.
        `spans` are the places of the item's phrases. The fields of a row have no order, so any may follow.
        """
        sought = b"".join(answer)
        is_short = len(sought) < SHORT_ANSWER
        room = sum(len(letters(option)) for option in item.options) + (
            SHORT_REACH if is_short else ANSWER_REACH
        )
        by_field: dict[int, list[int]] = {}
        for span in spans:
            by_field.setdefault(self.field_at(span[1] - 1), []).extend(span)
        for field, places in by_field.items():
            start = min(places) if item.kind in ("blank", "ending") else max(places)
            place = self.letters.find(sought, start, min(max(places) + room, self.bounds[field + 1]))
            if place >= 0:
                return place + len(sought)
        near = spans[0][0]
        for field in range(self.field_at(near - FIELD_REACH), self.field_at(near + FIELD_REACH) + 1):
            start, end = self.bounds[field : field + 2]
            if field not in by_field and sought in self.letters[start : min(start + room, end)]:
                # A short answer must be whole words, or the "no" in a field "unknown" would count.
                opening = b" ".join([b"", *words(self.fields[field][: 4 * room]), b""])
                if not is_short or b" ".join([b"", *answer, b""]) in opening:
                    return 0
        return None


def parts_of(item: Item) -> Iterator[list[bytes]]:
    """Yield the words of each field. The template is left out, because it is the same for all items."""
    for text in (" ".join(statement.text for statement in item.statements), *item.fields.values()):
        yield from filter(None, map(words, text.split(BLANK) if item.kind in ("blank", "ending") else [text]))


def phrases_of(part: list[bytes]) -> list[Phrase]:
    """Return the phrase that starts at each word. A part that is too short for one is a phrase by itself."""
    phrases, end, size = [], 0, 0
    for start, word in enumerate(part):
        while end < len(part) and (end - start < GRAM or size < GRAM_BYTES):
            end, size = end + 1, size + len(part[end])
        if end - start >= GRAM and size >= GRAM_BYTES:
            phrases.append(Phrase(b"".join(part[start:end]), start, end))
        size -= len(word)
    return phrases or [Phrase(b"".join(part), 0, len(part))]


class Matcher:
    """An index of the items' phrases, which finds those items in pieces of text."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        # What many unrelated items share is boilerplate, such as an instruction in front of each question.
        unrelated = {key or item.content[0]: item for item, key in zip(items, group_keys(items), strict=True)}
        counts = Counter(
            key
            for item in unrelated.values()
            for key in {hash(phrase.text) for part in parts_of(item) for phrase in phrases_of(part)}
        )
        self.common = {key for key, count in counts.items() if count > max(4, len(unrelated) // 200)}
        self.owners: dict[bytes, list[int]] = {}
        self.too_short = []
        for at, item in enumerate(items):
            parts = self.distinctive_phrases(item)
            sought = [
                phrase
                for part in parts
                for phrase in (*part[::STRIDE], part[-1])
                if phrase.end - phrase.start >= SHORTEST and len(phrase.text) >= PREFIX
            ]
            if not sought or sum(map(count_covered_words, parts)) + len(self.answer(item)) < GRAM:
                self.too_short.append(at)
                continue
            longest = max(phrase.end - phrase.start for phrase in sought)
            for text in {phrase.text for phrase in sought if phrase.end - phrase.start >= min(GRAM, longest)}:
                self.owners.setdefault(text, []).append(at)
        self.phrases = Phrases(self.owners)

    def distinctive_phrases(self, item: Item) -> list[list[Phrase]]:
        """Return the phrases of each part of an item, without the boilerplate."""
        parts = (
            [phrase for phrase in phrases_of(part) if hash(phrase.text) not in self.common]
            for part in parts_of(item)
        )
        return list(filter(None, parts))

    @staticmethod
    def answer(item: Item) -> list[bytes]:
        """Return the words of an item's right option. An item without a label has none."""
        return [] if item.gold is None else words(item.options[item.gold])

    def check(self, at: int, text: Searched, near: int) -> Match | None:
        """Return the match of the item at place `at`, if it stands near a phrase that was found.

        Over half of each part must be there, so a passage alone is no leak of the question on it.
        """
        item, parts = self.items[at], self.distinctive_phrases(self.items[at])
        reach = 2 * sum(len(phrase.text) for part in parts for phrase in part[::GRAM]) + 4 * ANSWER_REACH
        places = {phrase.text: text.find(phrase.text, near, reach) for part in parts for phrase in part}
        shared = [
            count_covered_words([phrase for phrase in part if places[phrase.text] >= 0]) for part in parts
        ]
        sizes = list(map(count_covered_words, parts))
        if any(2 * count <= size for count, size in zip(shared, sizes, strict=True) if size >= SHORTEST):
            return None
        question = words(item.fields.get("question", ""))
        if len(question) < SHORTEST and places.get(b"".join(question), 0) < 0:  # as short as "Who won?"
            return None
        spans = [
            (place, place + len(phrase))
            for phrase, place in places.items()
            if place >= 0 and (len(phrase) >= 12 or shared == sizes)
        ]
        if not spans:
            return None
        start, end = min(span[0] for span in spans), max(span[1] for span in spans)
        answer = self.answer(item)
        answer_end = text.answer_end(item, answer, spans) if answer else None
        count = sum(shared) + len(answer) * (answer_end is not None)
        if count < (GRAM if shared == sizes else ENOUGH):
            return None
        return Match(at, start, max(end, answer_end or 0), answer_end is not None, shared == sizes)

    def matches(self, pieces: Sequence[Piece]) -> Iterator[tuple[int, Match]]:
        """Yield each match, with the place of its piece."""
        texts, searched = [letters(piece.text) for piece in pieces], dict[int, Searched]()
        starts, checked = [0, *accumulate(len(text) + 1 for text in texts)], dict[int, int]()
        by_piece: dict[int, list[Match]] = {}
        for place, phrase in self.phrases.find(b" ".join(texts)):
            number = bisect_right(starts, place) - 1
            text = searched.setdefault(number, Searched(pieces[number], texts[number]))
            for at in self.owners[phrase]:
                if checked.get(at, -1) < max(starts[number], place - ANSWER_REACH):
                    checked[at] = place
                    if match := self.check(at, text, place - starts[number]):
                        by_piece.setdefault(number, []).append(match)
        for number, piece_matches in by_piece.items():
            # A passage that is one whole item is no leak of its twin, though it holds most of the twin too.
            whole_matches = [other for other in piece_matches if other.is_whole]
            for match in piece_matches:
                if match.is_whole or not any(
                    other.start < (match.start + match.end) / 2 < other.end for other in whole_matches
                ):
                    yield number, match


def count_covered_words(phrases: Sequence[Phrase]) -> int:
    """Return the number of words in these phrases, which are of one part and in order."""
    count = end = 0
    for phrase in phrases:
        count, end = count + phrase.end - max(phrase.start, end), phrase.end
    return count
