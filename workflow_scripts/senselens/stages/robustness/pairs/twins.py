"""Twins: two sentences that people wrote as a pair, with the same options and a word or two changed."""

from dataclasses import replace
from difflib import SequenceMatcher

from senselens.items import Item
from senselens.tasks.pairs import Answer, Pair

from .context import EditContext

EDIT = "a sentence is replaced by its twin"
NEEDS = "a blank, and a twin sentence in the same group (the hub's copy of WinoGrande does not mark twins)"


def difference(old: str, new: str) -> str:
    """Return the words that differ between two texts, such as "fast → slow; ∅ → not"."""
    old_words, new_words = old.split(), new.split()
    changes = SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes()
    return "; ".join(
        f"{' '.join(old_words[old_start:old_end]) or '∅'} → {' '.join(new_words[new_start:new_end]) or '∅'}"
        for action, old_start, old_end, new_start, new_end in changes
        if action != "equal"
    )


def change(item: Item, editing: EditContext) -> Pair | str:
    if item.kind not in ("blank", "ending") or not item.group:
        return "no twin"
    others = [other for other in editing.items if other.group == item.group and other.row != item.row]
    if len(others) != 1:
        return "more than one twin" if others else "no twin"
    twin = others[0]
    if sorted(twin.options) != sorted(item.options) or len(set(item.options)) < len(item.options):
        return "the twin has other options"
    if twin.content == item.content:
        return "the twin is the same sentence"
    gold = None if twin.gold is None else item.options.index(twin.options[twin.gold])
    answer: Answer = "unknown" if gold is None else "same" if gold == item.gold else "flipped"
    changed = replace(twin, options=item.options, gold=gold)
    return Pair(item, changed, "twins", answer, difference(item.prompt, twin.prompt))
