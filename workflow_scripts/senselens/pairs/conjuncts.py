"""Two noun phrases that can trade places: joined by "and" or "or", or by "the same as"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from senselens.pairs.bench import GAP
from senselens.pairs.words import AUXILIARIES, DETERMINERS, Word, lemmas, read_words, verb_of, wordset

# Words that count on the order of the two nouns.
ORDERED = wordset("respectively former latter first second last order alphabetical")
PREPOSITIONS = wordset("in on from between into at to until")  # may come before or after the phrases
OPENERS = PREPOSITIONS | AUXILIARIES | wordset("with for like as by about together using")
SAMENESS = re.compile(
    r"(?:is|are) (.+?) (?:(the same (?:thing )?as|equal to|similar to|different from) (.+?)"
    r"|(and) (.+?) the same(?: thing)?)\??",
    re.IGNORECASE,
)


class Conjuncts(NamedTuple):
    start: int
    first: str
    link: str
    second: str

    @property
    def phrase(self) -> str:
        return f"{self.first} {self.link} {self.second}"

    @property
    def swapped(self) -> str:
        return f"{self.second} {self.link} {self.first}"

    def probes(self, text: str) -> list[tuple[str, str]]:
        """`text` in the old order and in the new, each with a gap for the phrase's last word, and that word."""
        before, after = text[: self.start], text[self.start + len(self.phrase) :]
        parts = [phrase.rpartition(" ") for phrase in (self.phrase, self.swapped)]
        return [(f"{before}{head} {GAP}{after}", last) for head, _, last in parts]


def is_noun(word: Word) -> bool:
    return word.tag in ("NN", "NNS") and word.text.islower() and bool(lemmas(word.text, "NOUN"))


def noun_phrase(words: list[Word]) -> bool:
    """Whether the words are a noun, after at most a determiner and two modifiers."""
    *modifiers, head = words[1:] if len(words) > 1 and words[0].text in DETERMINERS else words
    describes = all(is_noun(word) or (word.tag == "JJ" and word.text.islower()) for word in modifiers)
    return is_noun(head) and describes and len(modifiers) <= 2


def opens_phrase(earlier: list[Word]) -> bool:
    word = earlier[-1]
    if word.text == ",":  # in a list
        return len(earlier) > 1 and is_noun(earlier[-2]) and any(w.lower in OPENERS for w in earlier)
    command = len(earlier) == 1 and word.tag == "NN" and verb_of(word.text, "VB") is not None
    return command or word.lower in OPENERS or word.tag in ("VB", "VBP", "VBZ", "VBD")


def conjuncts(text: str) -> Iterator[Conjuncts]:
    """Joined phrases with nothing around them that belongs to only one."""
    words = read_words(text)
    if any(word.lower in ORDERED for word in words):
        return
    for place, link in enumerate(words):
        if link.text not in ("and", "or"):
            continue
        starts = [start for start in range(max(1, place - 4), place) if noun_phrase(words[start:place])]
        ends = [end for end in range(place + 2, len(words) + 1)[:4] if noun_phrase(words[place + 1 : end])]
        if not (starts and ends):
            continue
        earlier, later = words[: starts[0]], words[ends[-1] :]
        left, right = words[starts[0] : place], words[place + 1 : ends[-1]]
        closed = not later or later[0].lower in PREPOSITIONS | {".", "?", "!", ",", ";", "together"}
        if not (closed and opens_phrase(earlier)) or left[-1].text == right[-1].text:
            continue
        if left[0].text in DETERMINERS and right[0].text not in DETERMINERS:
            if left[0].text in ("a", "an") or len(left) > 2:
                continue
            left = left[1:]  # both share it
        elif right[0].text in DETERMINERS - {"a", "an", "the", left[0].text}:
            continue  # "a dog and its owner"
        if lemmas(right[0].text, "VERB") and (len(right) > 1 or not left[-1].tag == right[0].tag == "NNS"):
            continue  # "add milk and mix"
        if len(left) > 1 and len(right) == 1 and (left[0].tag == "JJ" or left[-1].tag == "NNS"):
            continue  # "old shirts and socks"
        first, second = text[left[0].start : left[-1].end], text[right[0].start : right[-1].end]
        found = Conjuncts(left[0].start, first, link.text, second)
        if text.startswith(found.phrase, found.start):
            yield found


def sameness(question: str) -> Conjuncts | None:
    """The two sides of a question that asks whether they are the same."""
    match = SAMENESS.fullmatch(question)
    if match is None:
        return None
    found = Conjuncts(match.start(1), *(part for part in match.groups() if part))
    sides = [read_words(found.first), read_words(found.second)]
    for words in sides:
        inner = words[1:] if words[0].lower in ("a", "an", "the") else words
        simple = all(word.tag.startswith(("NN", "JJ", "VB", "CD", "SYM")) for word in inner)
        if not (simple and 1 <= len(inner) <= 3) or any(word.lower in AUXILIARIES for word in inner):
            return None
    plural = [words[-1].lower.endswith("s") for words in sides]
    shares_article = sides[0][0].lower in DETERMINERS and sides[1][0].lower not in DETERMINERS
    return None if plural[0] != plural[1] or shares_article else found
