"""The opposite of a yes/no question.

"Is it not cold?" is often answered as "Is it cold?" is, so the question is turned into its statement, and the
new question asks whether that is false, or whether its negation is true.
"""

from dataclasses import replace
from itertools import pairwise

from senselens.items import SLOT
from senselens.tasks.pairs import Pair

from .context import GAP, REFUSED, EditContext
from .negation import POLAR, has_second_verb
from .sentences import Edit, Sentence
from .words import AUXILIARIES, BE, DETERMINERS, HAVE, SUBJECTS, Word, inflect, stems, verb_of, wordset

LONGEST_SUBJECT = 7  # words
CLEAR = 0.6  # the probability of an auxiliary between subject and predicate
RIVAL = 0.25  # and the most that it may have anywhere else
DENIALS = ("is it false that", "is it untrue that", "is it wrong to say that")
CONFIRMATIONS = ("is it true that", "is it the case that", "is it correct that")
# A template with any other word may ask about the question, as in "Is this polite? {question}".
LABELS = wordset(
    """a and answer context fact follow following given give no or passage please q question read story text
    the with yes"""
)


def starts_predicate(auxiliary: str, before: Word, word: Word) -> bool:
    """Return whether `word` can be the first word after the subject, as "cold" is in "is the soup cold"."""
    if before.lower in DETERMINERS or before.tag in ("IN", "CC", "TO") or before.lower == "same":
        return False
    if auxiliary in BE:
        return word.tag in ("DT", "JJ", "JJR", "VBN", "VBD", "VBG", "IN") and word.lower != "of"
    return bool(verb_of(word.text, "VBN" if auxiliary in HAVE else "VB")) or word.lower in ("be", "been")


def predicate_start(sentence: Sentence, editing: EditContext) -> Word | None:
    """Return the first word after a question's subject, or None if that is unclear.

    It is the one place where the masked model would put the auxiliary back.
    """
    words, text = sentence.words, sentence.text.rstrip("? ")
    auxiliary = words[0].lower
    if words[1].lower in SUBJECTS | {"there"}:
        fits = auxiliary in BE or starts_predicate(auxiliary, words[1], words[2])
        return words[2] if fits and words[2].text[0].isalnum() else None
    starts = [
        word
        for before, word in pairwise(words[1 : LONGEST_SUBJECT + 2])
        if starts_predicate(auxiliary, before, word)
    ]
    # A name, or a determiner and a noun, before the only word that can open the predicate.
    short = 3 if words[1].lower in DETERMINERS else 2 if words[1].text.istitle() else 0
    is_only_start = starts and starts == words[short : short + 1]
    if short and auxiliary not in BE and is_only_start and starts[0].tag != "NN":
        return words[short]
    is_last = len(text.split()) == short + 1
    if short and auxiliary in BE and is_last and words[short].tag in ("JJ", "RB", "VBG", "VBN"):
        return words[short]
    probes = [f"{text[words[1].start : word.start]}{GAP} {text[word.start :]}." for word in starts]
    fillings = editing.tools.fill([probe[0].upper() + probe[1:] for probe in probes])
    # The question's own form of "be" must fit, so that no fault of agreement is carried into the statement.
    fitting = {auxiliary} if auxiliary in BE else AUXILIARIES - BE
    chances = [sum(p for word, p in fillers.items() if word in fitting) for fillers in fillings]
    ranked = sorted(chances, reverse=True)
    if not ranked or ranked[0] < CLEAR or max(ranked[1:], default=0) > RIVAL:
        return None
    return starts[chances.index(ranked[0])]


def flip_question(sentence: Sentence, editing: EditContext) -> Pair | str:
    """Return a pair that asks the opposite of a yes/no question, or the reason why there is none."""
    item, words, text = sentence.item, sentence.words, sentence.text.rstrip("? ")
    if sentence.field != "question" or not stems(SLOT.sub(" ", item.template)) <= LABELS:
        return "the template may ask something else than the question"
    auxiliary = words[0].lower
    if auxiliary not in AUXILIARIES:
        return "the question does not open with an auxiliary verb"
    if any(word.negative or word.lower in POLAR | {"or"} for word in words):
        return "the question has a negation, a quantifier or an 'or'"
    start = predicate_start(sentence, editing)
    if start is None:
        return "the question's subject is unclear"
    subject, predicate = text[words[1].start : start.start].strip(), text[start.start :]
    statement = f"{subject} {auxiliary} {predicate}"
    if auxiliary in ("do", "does", "did"):
        if has_second_verb(words[words.index(start) :], "VB"):
            return "the question has two verbs"
        forms = inflect(start.lower, {"do": "VB", "does": "VBZ", "did": "VBD"}[auxiliary])
        if not forms:
            return "the question's verb is unclear"
        statement = f"{subject} {forms[0]}{text[start.end :]}"
    denial = f"{subject} {'cannot' if auxiliary == 'can' else auxiliary + ' not'} {predicate}"
    if subject.lower() == "there" and auxiliary in BE and start.lower in ("a", "an"):
        denial = f"{subject} {auxiliary} no{text[start.end :]}"
    if not editing.opposite(statement, denial):
        return REFUSED
    # "Must not" is no mere denial of "must", nor "a bird is not" of "a bird is".
    can_be_denied = auxiliary not in ("must", "should", "may", "might") and words[1].lower not in (
        "a",
        "an",
        "most",
    )
    frame = editing.random(item).choice(DENIALS + CONFIRMATIONS if can_be_denied else DENIALS)
    question = f"{frame} {statement if frame in DENIALS else denial}"
    question = question[0].upper() + question[1:] if text[0].isupper() else question
    gold = None if item.gold is None else 1 - item.gold
    changed = replace(sentence.apply(Edit(0, len(text), question)), gold=gold)
    return Pair(item, changed, "subtraction", "flipped", f"asked the opposite, with '{frame}'")
