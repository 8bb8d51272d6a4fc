"""Finds the answer in what a model wrote, and compares it with the accepted answers."""

import operator
import re
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

import regex

from senselens.errors import UserError
from senselens.items import BARE_PATTERN, PATTERN_WITH_EXAMPLE
from senselens.scoring.normalised import gives_answer

STRICT = re.compile(r"#### (-?[0-9.,]+)")
ANY_NUMBER = re.compile(r"-?[$0-9.,]{2,}|-?[0-9]+")
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
EXACT_MATCH = "exact_match"
PATTERN_SECONDS = 2  # for one answer. A pattern such as (a|aa)+ can take for ever.

Comparison = Callable[[str, str], bool]  # of the answer that was found, and an accepted one


class Marks(NamedTuple):
    """How the answers that a model wrote on one task were marked."""

    found: list[str]  # the answer in each text, which is empty if there is none
    rates: dict[str, list[float]]  # by metric, each from 0 to 1. The first is the headline.
    totals: dict[str, float]  # the metrics that are no mean of such values, such as BLEU


def as_number(text: str) -> str:
    return re.sub("[,$]", "", text).removesuffix(".").lower()


def as_in_triviaqa(text: str) -> str:
    return text.lower().translate(NO_PUNCTUATION)


def as_in_nq_open(text: str) -> str:
    return as_in_triviaqa(re.sub(r"\b(?:[Tt]he|[Aa]n?) ", "", text))


def same_after(normalise: Callable[[str], str]) -> Comparison:
    """Return a comparison that normalises both answers first."""
    return lambda answer, key: normalise(answer) == normalise(key)


def fits_pattern(answer: str, pattern: str) -> bool:
    """Return whether the whole answer matches the user's regular expression."""
    try:
        return bool(answer and regex.fullmatch(pattern, answer, timeout=PATTERN_SECONDS))
    except TimeoutError:
        raise UserError(
            f"The pattern {pattern[:60]!r} takes too long to match {answer[:60]!r}. Simplify it, for example "
            "by removing a repeat from inside another."
        ) from None


def first_line(text: str) -> str:
    """Return the first line that is not empty, without the space around it."""
    return text.strip().partition("\n")[0].strip()


def strict_number(text: str) -> str:
    """Return the first number that follows "#### ", as GSM8K writes its answers, or ""."""
    return next(iter(STRICT.findall(text)), "")


def last_number(text: str) -> str:
    return next(reversed(ANY_NUMBER.findall(text)), "")


# For each way of matching: how each metric finds the answer, and how it is compared with an accepted one.
MATCHINGS: dict[str, tuple[dict[str, Callable[[str], str]], Comparison]] = {
    "gsm8k": ({EXACT_MATCH: strict_number, "flexible_match": last_number}, same_after(as_number)),
    "triviaqa": ({EXACT_MATCH: str.strip}, same_after(as_in_triviaqa)),
    "nq-open": ({EXACT_MATCH: str.strip}, same_after(as_in_nq_open)),
    # The rest are for a user's own questions. The first is `match: normalised`.
    "open": ({EXACT_MATCH: first_line}, gives_answer),
    "exact": ({EXACT_MATCH: first_line}, operator.eq),
    BARE_PATTERN: ({EXACT_MATCH: first_line}, fits_pattern),
    PATTERN_WITH_EXAMPLE: ({EXACT_MATCH: first_line}, fits_pattern),
}


def mark(matching: str, written: Sequence[str], accepted: Sequence[Sequence[str]]) -> Marks:
    """Find the answer in each written text, and mark it by the way of matching that `MATCHINGS` names."""
    finders, is_right = MATCHINGS[matching]
    rates = {
        name: [
            float(any(is_right(answer, key) for key in keys))
            for answer, keys in zip(map(find, written), accepted, strict=True)
        ]
        for name, find in finders.items()
    }
    return Marks(list(map(finders[EXACT_MATCH], written)), rates, {})
