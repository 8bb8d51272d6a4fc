"""Edits that reverse the polarity of a statement, or of a request for how to do something."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from senselens.items import BLANK

from .context import GAP
from .sentences import Edit, Sentence
from .words import BE, DETERMINERS, DO, HAVE, MODALS, SUBJECTS, Word, inflect, verb_of, wordset

# Words that are at home in only one polarity, or that make the reach of a "not" unclear.
POLAR = wordset(
    """any anyone anybody anything anywhere anymore ever yet either even until longer much all both every
    everyone everybody everything each some someone somebody something somewhere several few already still
    also only just almost nearly finally quite rather pretty somewhat fairly instead without unless
    sometimes suddenly eventually luckily fortunately unfortunately however less fewer"""
)
CLAUSE_STARTS = wordset("because since so but although though while when if as after before")
AFFIRMED = {"can't": "can", "cannot": "can", "won't": "will", "shan't": "shall"}
HOW_TO = re.compile(r"(how to|to|how (?:do|can|would|should) (?:i|you|we|one)) ([a-z]+)\b", re.IGNORECASE)
SUPPORT = {"VBD": "did", "VBZ": "does", "VBP": "do"}


class Reversal(NamedTuple):
    """An edit that adds a negation or takes one out."""

    edit: Edit
    probe: Edit | None = None  # leaves a gap that an auxiliary fills, if the verb was read rightly


def is_subject(word: Word) -> bool:
    return word.lower in SUBJECTS | {"there", "this", "what", "who"} or word.tag.startswith("NN")


def has_second_verb(words: list[Word], tag: str) -> bool:
    """Return whether a later verb shares the subject, as in "she sat and read".

    One "not" cannot cover both verbs.
    """
    return any(
        link.lower in ("and", "or", "then", "but", ",") and (verb_of(word.text, tag) or word.tag == "RB")
        for link, word in pairwise(words)
    )


def affirm(words: list[Word], place: int) -> Reversal | None:
    """Take out the negation at `place`."""
    word = words[place]
    if word.lower in ("not", "never") and place:
        start, auxiliary = words[place - 1].start, words[place - 1].lower
    else:
        start, auxiliary = word.start, AFFIRMED.get(word.lower, word.lower.removesuffix("n't"))
    if start == 0 or place + 1 == len(words):
        return None
    if auxiliary in BE | HAVE | MODALS:
        return Reversal(Edit(start, word.end, auxiliary))
    verb = words[place + 1]
    tag = next((tag for tag, support in SUPPORT.items() if support == auxiliary), None)
    if tag and verb_of(verb.text, "VB") and not has_second_verb(words[place + 1 :], "VB"):
        return Reversal(Edit(start, verb.end, inflect(verb.lower, "VB" if tag == "VBP" else tag)[0]))
    return None


def deny(words: list[Word], place: int) -> Reversal | None:
    """Negate the word at `place`, if it can be the finite verb of the subject before it."""
    subject, word, following = words[place - 1 : place + 2]
    perfect = word.lower in HAVE and (following.tag in ("VBN", "VBD") or following.lower == "been")
    if perfect and (following.lower in ("was", "were", "did") or not verb_of(following.text, "VBN")):
        return None  # "the clause that the contract had was": the next verb is another clause's
    if word.lower in ("may", "might"):  # "may not" leaves "may" true
        return None
    if word.lower in BE | MODALS or perfect:
        if any(link.lower in ("and", "or", "then") for link in words[place:]):
            return None
        return Reversal(Edit(word.start, word.end, "cannot" if word.text == "can" else f"{word.text} not"))
    for tag, support in SUPPORT.items():
        verb = verb_of(word.text, "VB" if tag == "VBP" else tag)
        plural = subject.tag == "NNS" or subject.lower in ("i", "you", "we", "they")
        if verb and (tag != "VBP" or plural) and word.tag.startswith(("VB", "NNS")):
            if has_second_verb(words[place:], "VB" if tag == "VBP" else tag):
                return None
            edit = Edit(word.start, word.end, f"{support} not {verb}")
            return Reversal(edit, edit._replace(text=f"{GAP} {verb}"))
    return None


def avoid(sentence: Sentence) -> Reversal | None:
    """Turn "how to do" into "how not to do", and "how do I do" into "how do I avoid doing"."""
    match = HOW_TO.match(sentence.text)
    if (
        match is None
        or not verb_of(match[2], "VB")
        or match[2].lower() in ("avoid", "prevent", "stop", "keep")
    ):
        return None
    if match[1].lower() == "how to":
        return Reversal(Edit(len("how "), len("how "), "not "))
    runs_on = match[1].lower() == "to" and sentence.words[-1].tag == "VB"  # "To grow plants require"
    if runs_on or has_second_verb(sentence.words, "VB") or not match[2].islower():
        return None
    return Reversal(Edit(*match.span(2), f"avoid {inflect(match[2], 'VBG')[0]}"))


def deny_inverted(clause: list[Word]) -> Reversal | None:
    """Turn "what do people eat" into "what do people not eat", where the subject is plain."""
    if len(clause) < 4 or clause[1].lower not in (DO | MODALS) - {"may", "might"} or clause[0].lower == "how":
        return None
    place = 3 if clause[2].lower in SUBJECTS | {"people"} else 4 if clause[2].lower in DETERMINERS else 0
    if (
        not 0 < place < len(clause)
        or clause[place].tag not in ("VB", "VBP")
        or not is_subject(clause[place - 1])
    ):
        return None
    if not verb_of(clause[place].text, "VB") or has_second_verb(clause[place:], "VB"):
        return None
    return Reversal(Edit(clause[place].start, clause[place].start, "not "))


def clauses(words: list[Word]) -> list[list[Word]]:
    """Return the clause with the blank, if there is one, and the first clause."""
    starts = [0] + [place for place, word in enumerate(words) if place and word.lower in CLAUSE_STARTS]
    all_clauses = [words[start:end] for start, end in zip(starts, [*starts[1:], len(words)], strict=True)]
    with_blank = [clause for clause in all_clauses[1:] if any(word.text == BLANK for word in clause)]
    return [*with_blank, all_clauses[0]]


def reversals(sentence: Sentence) -> Iterator[Reversal]:
    """Yield the edits that cleanly negate a clause of the sentence, or take its negation out."""
    for clause in clauses(sentence.words):
        if any(word.lower in POLAR or sentence.is_protected(word) for word in clause):
            continue
        negatives = [place for place, word in enumerate(clause) if word.negative]
        if negatives:
            reversal = affirm(clause, negatives[0]) if len(negatives) == 1 else None
        elif HOW_TO.match(sentence.text):
            reversal = avoid(sentence)
        else:
            reversal = deny_inverted(clause) if clause[0].tag.startswith("W") else None
            reversal = reversal or deny_first_verb(clause)
        if reversal:
            yield reversal


def deny_first_verb(clause: list[Word]) -> Reversal | None:
    """Negate the clause's first verb that follows a subject, if that can be done cleanly."""
    for place in range(1, len(clause) - 1):
        before, word, following = clause[place - 1 : place + 2]
        if before.lower in BE | DO | HAVE | MODALS or before.tag in ("VBD", "VBZ") or "'" in before.lower:
            return None  # the verb has gone by, or the clause is a question that opens with it
        if not (is_subject(before) and word.text.islower()):
            continue
        if word.tag in ("VBD", "VBN", "VBZ", "VBP", "VB", "MD") or (word.tag, before.tag) == ("NNS", "NN"):
            asks = any(first.tag.startswith("W") for first in clause[: 1 + (clause[0].tag in ("IN", "TO"))])
            inverted = asks and word.lower in BE | DO | HAVE | MODALS
            if inverted and (following.tag.startswith(("NN", "PRP", "DT")) or place > 2):
                return None
            return deny(clause, place) if following.text[0].isalnum() else None
    return None
