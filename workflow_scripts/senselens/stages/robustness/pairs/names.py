"""People's given names, as the masked model knows them."""

import re
from functools import cache
from itertools import pairwise
from typing import Literal

from .context import GAP, Fill
from .words import AUXILIARIES, DETERMINERS, read_words, usual_tag, wordset

Gender = Literal["male", "female", "either"]

FRAMES = {
    "male": f"I have a brother named {GAP} and he is very nice.",
    "female": f"I have a sister named {GAP} and she is very nice.",
    "surname": f"The theory was first proposed by Professor {GAP} in his famous book.",
    "place": f"They moved to {GAP} last year and still live there.",
}
KNOWN = 5e-5  # a name's probability as a brother's or a sister's
WELL_KNOWN = 3e-4  # the same, for one that is also a common word
LOPSIDED = 3  # how many times likelier as one than as the other
SHE = 0.6  # the probability of "she" after a name that is not in the model's vocabulary
CLEAR = 20  # how many times likelier "his" is than "him", or the reverse
NEARBY = 60  # characters
NOT_NAMES = wordset(
    """april june may mom dad mum mommy daddy god jesus santa baby junior prince princess miss christmas eve
    german christian easter"""
)
OTHER_PRONOUN = {
    "he": "she",
    "she": "he",
    "him": "her",
    "his": "her",
    "himself": "herself",
    "herself": "himself",
}
PRONOUNS = frozenset({*OTHER_PRONOUN, "her", "hers"})
GENDERED = wordset(
    """man woman boy girl guy lady gentleman husband wife boyfriend girlfriend father mother dad mom son
    daughter brother sister uncle aunt nephew niece grandfather grandmother grandpa grandma king queen bride
    groom waiter waitress actor actress pregnant beard mr mrs ms male female fiance fiancee"""
)


@cache
def given_names(fill: Fill) -> dict[str, Gender | None]:
    """Return the gender of each capitalised word that is one token for the model.

    A word that is no given name gets None.
    """
    male, female, surname, place = fill(list(FRAMES.values()))
    names: dict[str, Gender | None] = dict.fromkeys(filter(str.istitle, [*male, *female, *surname, *place]))
    for name in names:
        as_male, as_female = male.get(name, 0), female.get(name, 0)
        if name.lower() in NOT_NAMES | GENDERED | AUXILIARIES | DETERMINERS:
            continue
        least_probability = WELL_KNOWN if usual_tag(name.lower()) or len(name) < 3 else KNOWN
        if max(as_male, as_female) >= max(least_probability, surname.get(name, 0) / 2, place.get(name, 0)):
            lopsided = max(as_male, as_female) >= LOPSIDED * min(as_male, as_female)
            names[name] = "either" if not lopsided else "male" if as_male > as_female else "female"
    return names


@cache
def gender(name: str, fill: Fill) -> Gender | None:
    """Return the gender of a given name, or None for a word that is no given name."""
    if name in given_names(fill):
        return given_names(fill)[name]
    if not re.fullmatch("[A-Z][a-z]+", name) or usual_tag(name.lower()):
        return None
    # "He" would prove nothing, as it follows surnames too.
    (fillers,) = fill([f"Yesterday {name} said that {GAP} was tired."])
    return "female" if fillers.get("she", 0) >= SHE else None


def mentions(name: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"\b{re.escape(name)}\b", text, re.IGNORECASE))


def stands_alone(name: str, texts: list[str]) -> bool:
    """Return whether every mention is the bare name: spelt alike, with no surname, title or article."""
    if not name.isalpha():
        return False
    for text in texts:
        if any(mention[0] != name for mention in mentions(name, text)):
            return False
        if re.search(
            rf"\b{name}(?:s\b|'(?!s|ll|d)|-| [A-Z]\w)|(?:-|\b(?:Mr|Mrs|Ms|Dr|St)\.? ){name}\b", text
        ):
            return False
        words = read_words(text)
        for before, word in pairwise(words):
            if word.text == name and (before.lower in DETERMINERS - {"her"} or before.tag == "NNP"):
                return False
    return True


def exchange(first: str, second: str, text: str) -> str:
    """Return the text with each of two names in the place of the other."""
    return re.sub(rf"\b(?:{first}|{second})\b", lambda name: second if name[0] == first else first, text)


def other_pronouns(text: str, fill: Fill) -> str | None:
    """Return `text` with "he" and "she" exchanged, or None if a "her" or a "his" is unclear."""
    pieces = re.split(rf"\b({'|'.join(PRONOUNS)})\b", text, flags=re.IGNORECASE)
    changed = list(pieces)
    for place in range(1, len(pieces), 2):
        old, new = pieces[place], OTHER_PRONOUN.get(pieces[place].lower())
        if old.lower() == "hers" or (old.lower() == "his" and not re.match(r" \w", pieces[place + 1])):
            return None
        if new is None:
            before, after = "".join(changed[:place]), "".join(pieces[place + 1 :])
            (fillers,) = fill([f"{before[-NEARBY:]}{GAP}{after[:NEARBY]}"]) if old.islower() else [{"his": 1}]
            as_his, as_him = fillers.get("his", 0), fillers.get("him", 0)
            if max(as_his, as_him) <= CLEAR * min(as_his, as_him):
                return None
            new = "his" if as_his > as_him else "him"
        changed[place] = new if old.islower() else new.capitalize()
    return "".join(changed)
