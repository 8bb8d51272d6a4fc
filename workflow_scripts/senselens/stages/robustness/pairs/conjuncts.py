"""Two phrases that can trade places: joined by "and" or "or", or by "the same as"."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from .context import GAP, around_gap
from .words import AUXILIARIES, BE, DETERMINERS, Word, lemmas, read_words, verb_of, wordset

# Words that count on the order of the two nouns.
ORDERED = wordset("respectively former latter first second last order alphabetical")
BACKWARD = wordset("other another similar same related such additional further various")
PREPOSITIONS = wordset("in on from between into at to until")  # may come before or after the phrases
OPENERS = (
    PREPOSITIONS | AUXILIARIES | wordset("with for like as by about together using including through some")
)
LINKING = BE | wordset(
    "be been being look looks looked feel feels felt become becomes became seem seems seemed"
)
CLOSERS = PREPOSITIONS | wordset(". ? ! , ; ) together because when while before after if so but during")
# Nouns that are more often a second command, as in "add milk and mix".
COMMANDS = wordset(
    """mix cook boil heat place cover freeze chill blend store use rinse wash cut spray scrub wipe brush
    roll fold press repeat rest sleep work play dance stir shake drink rub pour set seal microwave whisk
    drain dry turn swirl toss twist grill roast steam broil simmer wrap tape glue staple tie hold start stop
    check return practice exercise relax walk run move smile smiles laugh laughs waves dances leaves walks
    turns jumps"""
)
SAMENESS = re.compile(
    r"(?:is|are) (.+?) (?:(the same (?:thing )?as|equal to|similar to|different from) (.+?)"
    r"|(and) (.+?) the same(?: thing)?)\??",
    re.IGNORECASE,
)

Sides = tuple[list[Word], list[Word]]


class Conjuncts(NamedTuple):
    """Two joined phrases, such as "salt and sugar", and where they start in their text."""

    start: int
    first: str
    link: str  # with its spaces
    second: str

    @property
    def phrase(self) -> str:
        return f"{self.first}{self.link}{self.second}"

    @property
    def swapped(self) -> str:
        return f"{self.second}{self.link}{self.first}"

    def probes(self, text: str) -> list[tuple[str, str]]:
        """Return `text` in the old order and the new, each with a gap for the phrase's last word, and that
        word.
        """
        before, after = text[: self.start], text[self.start + len(self.phrase) :]
        parts = [phrase.rpartition(" ") for phrase in (self.phrase, self.swapped)]
        return [(around_gap(f"{before}{head} {GAP}{after}"), last) for head, _, last in parts]


def is_noun(word: Word) -> bool:
    return word.tag in ("NN", "NNS") and word.text.islower() and bool(lemmas(word.text, "NOUN"))


def is_noun_phrase(words: list[Word]) -> bool:
    """Return whether the words are a noun, after at most a determiner and two modifiers."""
    *modifiers, head = words[1:] if len(words) > 1 and words[0].text in DETERMINERS else words
    if any(word.lower in BACKWARD for word in modifiers):
        return False
    describes = all(is_noun(word) or (word.tag == "JJ" and word.text.islower()) for word in modifiers)
    return is_noun(head) and describes and len(modifiers) <= 2


def opens_phrase(earlier: list[Word]) -> bool:
    """Return whether a phrase can start after these words, as it can after a verb or a preposition."""
    word = earlier[-1]
    if word.text == ",":  # in a list
        return (
            len(earlier) > 1 and earlier[-2].tag.startswith("NN") and any(w.lower in OPENERS for w in earlier)
        )
    command = len(earlier) == 1 and word.tag == "NN" and verb_of(word.text, "VB") is not None
    return command or word.lower in OPENERS or word.tag.startswith("VB")


def joined_nouns(before: list[Word], after: list[Word]) -> Sides | None:
    """Return the noun phrases on both sides of an "and" or "or", if they can trade places."""
    left = next(
        (before[-size:] for size in (4, 3, 2, 1) if size < len(before) and is_noun_phrase(before[-size:])), []
    )
    right = next((after[:size] for size in (4, 3, 2, 1) if after and is_noun_phrase(after[:size])), [])
    if not (left and right) or left[-1].text == right[-1].text:
        return None
    bare = len(left) == len(right) == 1 and left[0].tag == right[0].tag
    if not (opens_phrase(before[: -len(left)]) or (bare and before[-2].text == "of")):
        return None
    if before[-len(left) - 1].lower == "some" and right[0].text in DETERMINERS:
        return None
    if left[0].text in DETERMINERS and right[0].text not in DETERMINERS:
        if left[0].text in ("a", "an") or len(left) > 2:
            return None
        left = left[1:]  # both share it
        if lemmas(right[0].text, "VERB") and (len(right) > 1 or left[0].tag != right[0].tag):
            return None  # "take the lid and cap it"
    elif right[0].text in DETERMINERS - {"a", "an", "the", left[0].text}:
        return None  # "a dog and its owner"
    if right[0].text in COMMANDS or (
        len(right) > 1 and right[0].tag != "JJ" and lemmas(right[0].text, "VERB")
    ):
        return None
    if (
        len(left) > 1
        and len(right) == 1
        and left[0].text not in DETERMINERS
        and "NNS" in (left[-1].tag, right[0].tag)
    ):
        return None  # "old shirts and socks"
    return left, right


def joined_names(before: list[Word], after: list[Word]) -> Sides | None:
    """Return the names on both sides of an "and" or "or", if they can trade places."""

    def named(word: Word) -> bool:
        return word.tag == "NNP" and word.text.isalpha()

    left, right = list(takewhile(named, reversed(before)))[::-1], list(takewhile(named, after))
    earlier = before[: len(before) - len(left)]
    if not (left and right and earlier) or max(len(left), len(right)) > 2 or len(left) != len(right):
        return None  # "North and South America"
    return (left, right) if opens_phrase(earlier) else None


def joined_adjectives(before: list[Word], after: list[Word]) -> Sides | None:
    """Return the adjectives on both sides of an "and" or "or", if they can trade places."""
    if (
        len(before) < 2
        or not after
        or before[-2].lower not in LINKING
        or before[-1].lower in ("nice", "good")
    ):
        return None
    left, right = before[-1], after[0]
    both = all(word.tag == "JJ" and word.text.islower() for word in (left, right))
    # What follows may belong to the second alone, as in "small and easy to carry".
    return ([left], [right]) if both and not (after[1:] and after[1].lower in PREPOSITIONS) else None


def conjuncts(text: str) -> Iterator[Conjuncts]:
    """Yield the joined phrases that have nothing around them which belongs to only one of the two."""
    words = read_words(text)
    if any(word.lower in ORDERED for word in words):
        return
    for place, link in enumerate(words):
        if link.text not in ("and", "or") or place < 2:
            continue
        is_in_list = words[place - 1].text == ","  # "beef, cheese, and lettuce"
        before, after = words[: place - is_in_list], words[place + 1 :]
        sides = joined_nouns(before, after) or joined_names(before, after) or joined_adjectives(before, after)
        if sides is None:
            continue
        left, right = sides
        later = after[len(right) :]
        closers = CLOSERS | (
            {"with", "for"} if len(left) == len(right) == 1 and left[0].tag != "JJ" else set()
        )
        if (later and later[0].lower not in closers) or (is_in_list and before[-len(left) - 1].text != ","):
            continue
        first, second = text[left[0].start : left[-1].end], text[right[0].start : right[-1].end]
        yield Conjuncts(left[0].start, first, text[left[-1].end : right[0].start], second)


def sides_of_comparison(question: str) -> Conjuncts | None:
    """Return the two sides of a question that asks whether they are the same."""
    match = SAMENESS.fullmatch(question)
    if match is None:
        return None
    first, link, second = (part for part in match.groups() if part)
    compared = Conjuncts(match.start(1), first, f" {link} ", second)
    sides = [read_words(compared.first), read_words(compared.second)]
    for words in sides:
        inner = words[1:] if words[0].lower in ("a", "an", "the") else words
        simple = all(word.tag.startswith(("NN", "JJ", "VB", "CD", "SYM")) for word in inner)
        if not (simple and 1 <= len(inner) <= 3) or any(word.lower in AUXILIARIES for word in inner):
            return None
    plural = [words[-1].lower.endswith("s") for words in sides]
    shares_article = sides[0][0].lower in DETERMINERS and sides[1][0].lower not in DETERMINERS
    return None if plural[0] != plural[1] or shares_article else compared
