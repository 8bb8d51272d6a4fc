"""English words: where they lie in a text, their parts of speech and their forms."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import distribution
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from senselens.items import BLANK, Item

TOKEN = re.compile(r"\w+(?:['’./-]\w+)*|\S")


def wordset(words: str) -> frozenset[str]:
    return frozenset(words.split())


BE = wordset("am is are was were")
HAVE = wordset("has have had")
DO = wordset("do does did")
MODALS = wordset("can could will would shall should may might must")
AUXILIARIES = BE | HAVE | DO | MODALS
SUBJECTS = wordset("i you he she it we they")
DETERMINERS = wordset("a an the my your his her its our their")
NEGATIVES = wordset("no not never none nobody nothing nowhere neither nor cannot hardly barely rarely seldom")


class Word(NamedTuple):
    text: str
    start: int
    end: int
    tag: str  # Penn Treebank

    @property
    def lower(self) -> str:
        return self.text.lower().replace("’", "'")

    @property
    def negative(self) -> bool:
        return self.lower in NEGATIVES or self.lower.endswith("n't")


@cache
def lexicon() -> dict[str, str]:
    """Return each word's usual part of speech, from Brill's lexicon.

    It is read from TextBlob's file, as importing TextBlob would load NLTK, which takes seconds.
    """
    path = Path(str(distribution("textblob").locate_file("textblob/en/en-lexicon.txt")))
    entries = (line.split() for line in path.read_text(encoding="utf-8").splitlines())
    return {entry[0]: entry[1].partition("|")[0] for entry in entries if len(entry) > 1 and entry[0] != ";;;"}


def usual_tag(word: str) -> str:
    """Return the word's most frequent part of speech, or "" if it is not in the lexicon."""
    return lexicon().get(word, "")


@cache
def lemmas(word: str, part: str | None = None) -> tuple[str, ...]:
    """Return the dictionary forms of `word`: all, or those as a NOUN, VERB, ADJ or ADV."""
    from lemminflect import getAllLemmas

    by_part = getAllLemmas(word.lower())
    return tuple(lemma for name, forms in by_part.items() if part in (None, name) for lemma in forms)


def inflect(verb: str, tag: str) -> tuple[str, ...]:
    """Return the spellings of one form of a verb. For example, "go" and VBD give ("went",)."""
    from lemminflect import getAllInflections

    forms = getAllInflections(verb, "VERB")
    return tuple(forms.get(tag) or (forms.get("VBD", ()) if tag == "VBN" else ()))


def verb_of(word: str, tag: str) -> str | None:
    """Return the verb that has `word` as its form `tag`, or None.

    The verb must have all forms, which "can" has not.
    """
    verbs = (verb for verb in lemmas(word, "VERB") if word.lower() in inflect(verb, tag))
    return next((verb for verb in verbs if all(inflect(verb, form) for form in ("VBD", "VBZ", "VBG"))), None)


def tag_of(text: str, earlier: list[Word]) -> str:
    """Return a word's usual part of speech, corrected by the word before it."""
    if text == BLANK:
        return "NNP"
    if text[0].isupper() and text != "I" and earlier and earlier[-1].text[-1].isalnum():
        return "NNP"
    tag = usual_tag(text.lower()) or ("NNP" if text[0].isupper() else "NN" if text[0].isalpha() else "SYM")
    before = earlier[-1].lower if earlier else ""
    if before in DETERMINERS and tag in ("VB", "VBP", "VBZ") and lemmas(text, "NOUN"):
        return "NNS" if tag == "VBZ" else "NN"
    if before in ("he", "she") and tag == "NNS" and verb_of(text, "VBZ"):
        return "VBZ"
    if before in MODALS | {"i", "you", "we", "they"} and tag == "NN" and verb_of(text, "VB"):
        return "VB"
    return tag


@lru_cache(maxsize=4096)
def read_words(text: str) -> list[Word]:
    """Return a text's words and punctuation marks, each with its place and part of speech."""
    words: list[Word] = []
    for token in TOKEN.finditer(text):
        words.append(Word(token[0], token.start(), token.end(), tag_of(token[0], words)))
    return words


def shared_start(texts: Sequence[Sequence[str]]) -> int:
    """Return how many characters, or words, all texts start with."""
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False)))


def shared_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """Return how many words both texts start with, and how many of the rest both end with."""
    start = shared_start([old, new])
    return start, shared_start([old[start:][::-1], new[start:][::-1]])


def stems(text: str) -> set[str]:
    """Return the words of `text` in lower case, and all their dictionary forms."""
    return {stem for word in re.findall(r"[^\W_]+", text.lower()) for stem in (word, *lemmas(word))}


def is_content(word: Word) -> bool:
    """Return whether a word is a noun, an adjective, or a verb that is no auxiliary."""
    return word.tag.startswith(("NN", "VB", "JJ")) and word.text.isalpha() and word.lower not in AUXILIARIES


def suits_article(before: str, word: str) -> bool:
    """Return whether `word` can follow the word `before`, should that be "a" or "an"."""
    if before not in ("a", "an"):
        return True
    unclear = word.startswith(("u", "eu", "ho", "hei", "one"))  # a unit, an hour
    return not unclear and (word[0] in "aeio") == (before == "an")


ENGLISH = wordset(
    """the of to and is are what which how that it for with because you he she does why where who on from this
    his her they their has have not when be by at"""
)


def is_english(items: Sequence[Item]) -> bool:
    """Return whether a third of the items have one of English's commonest words, in Latin script."""
    texts = [
        " ".join(
            [*item.fields.values(), *(statement.text for statement in item.statements), *item.options]
        ).lower()
        for item in items
    ]
    english_count = sum(
        not ENGLISH.isdisjoint(re.findall(r"\w+", text)) and len(text.encode()) < 1.3 * len(text)
        for text in texts
    )
    return 3 * english_count >= len(texts)
