"""Distractor: a sentence from an unrelated item goes before the question. The correct answer is the same.

It comes from the same task, and shares no longer word with the choices.
"""

import re
from dataclasses import replace

from senselens.items import BLANK, UNSPACED, Item
from senselens.tasks.pairs import Pair

from .context import EditContext
from .sentences import question_field
from .typo import SHORTEST, WORD

EDIT = "an unrelated sentence is added"
NEEDS = "a question, and another item that is about something else"

SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
LENGTHS = range(5, 201)  # characters
DONORS = 30  # tried for each item


def first_sentence(item: Item) -> str:
    """Return an item's first sentence.

    It comes from the context if there is one, as a statement is less likely to be taken for the question.
    """
    text = item.fields.get("context") or item.fields.get(question_field(item) or "", "")
    sentence = SENTENCE_END.split(text.strip())[0].replace(BLANK, item.options[item.gold or 0], 1)
    if sentence[-1:].isalnum():
        sentence += "。" if UNSPACED.match(sentence[-1]) else "."
    return sentence


def topics(texts: tuple[str, ...]) -> set[str]:
    """Return the first letters of each longer word, so that two forms of a word count as one topic."""
    words = (word.casefold() for text in texts for word in WORD.findall(text))
    return {word[:SHORTEST] for word in words if len(word) >= SHORTEST or UNSPACED.match(word)}


def change(item: Item, editing: EditContext) -> Pair | str:
    field = question_field(item)
    if field is None:
        return "no question"
    options = topics(item.options) | {option.casefold() for option in item.options}
    candidates = []
    for other in editing.random(item).sample(editing.items, min(DONORS, len(editing.items))):
        sentence = first_sentence(other)
        if (item.group and other.group == item.group) or other.content == item.content:
            continue
        if len(sentence) not in LENGTHS or sentence[:-1] in item.prompt or BLANK in sentence:
            continue
        its_topics = topics((sentence,))
        if options.isdisjoint([*its_topics, *re.findall(r"\d+", sentence)]):  # or it could point to a choice
            overlap = len(its_topics & topics((item.fields[field],)))
            candidates.append((overlap, sentence))
    if not candidates:
        return "no other item that is unrelated to it"
    _, sentence = min(candidates, key=lambda entry: entry[0])
    text = sentence + ("" if UNSPACED.match(sentence[-1]) else " ") + item.fields[field]
    return Pair(
        item, replace(item, fields={**item.fields, field: text}), "distractor", "same", f"+ {sentence}"
    )
