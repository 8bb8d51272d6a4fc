"""Subtraction: a negation is added or taken out. A yes/no answer flips, and any other becomes unknown.

Known faults: "not" before a clause or before "a little", and a contrast that loses its point.
"""

from dataclasses import replace

from senselens.items import Item
from senselens.tasks.pairs import Pair

from .context import REFUSED, UNNATURAL, EditContext
from .negation import reversals
from .questions import flip_question
from .sentences import key_sentences
from .words import AUXILIARIES

EDIT = "a sentence is negated"
NEEDS = "a clause whose verb can be negated"

FINITE = 0.3  # the probability of an auxiliary where "did not" would go
DEPTH = 2  # how many of the last sentences are near enough to the answer


def change(item: Item, editing: EditContext) -> Pair | str:
    sentences = [sentence for sentence in key_sentences(item) if sentence.is_in_asking_field][:DEPTH]
    if not sentences:
        return "no sentence to edit"
    if item.kind == "yes_no" and sentences[0].is_question:
        return flip_question(sentences[0], editing)
    reason = "no verb that can be negated cleanly"
    for sentence in sentences:
        for edit, probe in reversals(sentence):
            if probe:
                fillers = editing.fillers(sentence.reading(probe))
                if sum(p for word, p in fillers.items() if word in AUXILIARIES) < FINITE:
                    reason = UNNATURAL
                    continue
            if editing.opposite(sentence.reading(), sentence.reading(edit)):
                old = sentence.text[edit.start : edit.end]
                described = f"{old} → {edit.text}" if old else f"added '{edit.text.strip()}'"
                return Pair(
                    item, replace(sentence.apply(edit), gold=None), "subtraction", "unknown", described
                )
            reason = REFUSED
    return reason
