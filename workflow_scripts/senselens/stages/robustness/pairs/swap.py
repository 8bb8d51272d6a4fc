"""Swap: two people trade roles, or two joined nouns or adjectives trade places.

Where the two people are the options of a blank, only the sentence changes and the answer flips. Otherwise
they trade places in the prompt and the options alike, and the answer stays. If that gives too few pairs, an
item's person trades places with a person from another item.

Trades of people are checked by rules on names, gender and pronouns, and not by the judge. Known faults: a
modifier or an article may have belonged to only one of two nouns.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from operator import methodcaller

from senselens.items import Item
from senselens.tasks.pairs import Pair

from .conjuncts import Conjuncts, conjuncts, sides_of_comparison
from .context import REFUSED, UNNATURAL, EditContext
from .names import (
    GENDERED,
    PRONOUNS,
    Gender,
    exchange,
    gender,
    given_names,
    mentions,
    other_pronouns,
    stands_alone,
)
from .sentences import QUOTED, Edit, asking_field, editable_sentences, key_sentences, option_sentences
from .words import stems

EDIT = "two names or words trade places"
NEEDS = "a person's given name, or two nouns or adjectives joined by 'and' or 'or'"

LIKELY = 0.0005  # the probability of the noun that now comes second
AS_LIKELY = 0.02  # and its ratio to that of the old one, which is small in a set phrase
SURE = 0.9
BACKGROUND = 3  # sentences of a passage that count as bearing on the question


def texts_of(item: Item) -> list[str]:
    return [*item.fields.values(), *item.options]


def rewrite(item: Item, edit: Callable[[str], str]) -> Item:
    """Return the item with `edit` applied to each field and each option."""
    fields = {name: edit(text) for name, text in item.fields.items()}
    return replace(item, fields=fields, options=tuple(edit(option) for option in item.options))


def is_bare_name(name: str, item: Item) -> bool:
    """Return whether a name can be exchanged for another wherever the item mentions it."""
    return not mentions(name, item.template) and stands_alone(name, texts_of(item))


def genders(first: str, second: str, item: Item, editing: EditContext) -> set[Gender | None]:
    """Return the genders of two bare given names. None is among them if either is no such name."""
    if not (is_bare_name(first, item) and is_bare_name(second, item)):
        return {None}
    return {gender(name, editing.tools.fill) for name in (first, second)}


def interchangeable(their_genders: set[Gender | None], item: Item) -> bool:
    """Return whether every "he" and "sister" still fits after two people of these genders trade roles."""
    gendered = stems(" ".join([item.prompt, *item.options])) & (GENDERED | PRONOUNS)
    return their_genders in ({"male"}, {"female"}) or not (None in their_genders or gendered)


def flip_options(item: Item, editing: EditContext) -> Pair | str:
    """Exchange the two people in a sentence with a blank, so that the other option becomes right."""
    first, second = item.options
    if not (first.istitle() and interchangeable(genders(first, second, item, editing), item)):
        # Which of two things is heavy or sharp depends on what they are, and not only on their roles.
        return "the options are not two interchangeable given names"
    changed = rewrite(item, partial(exchange, first, second))
    changed = replace(changed, options=item.options, gold=None if item.gold is None else 1 - item.gold)
    return Pair(item, changed, "swap", "flipped", f"{first} ↔ {second}, not in the options")


def trade_pronouns(item: Item, editing: EditContext) -> Item | None:
    """Return the item with "he" for "she" and the reverse, or None if a pronoun is unclear."""
    texts = {text: other_pronouns(text, editing.tools.fill) for text in texts_of(item)}
    return None if None in texts.values() else rewrite(item, lambda text: texts[text] or "")


def trade_people(item: Item, editing: EditContext) -> Pair | None:
    """Exchange two people in the prompt and the options alike, so that the correct answer is the same."""
    capitalised = dict.fromkeys(re.findall(r"\b[A-Z][a-z]+\b", item.prompt))
    question_and_options = " ".join([item.fields.get(asking_field(item) or "", ""), *item.options])
    named = set(re.findall(r"\w+", question_and_options)) & set(capitalised)
    known_names = [name for name in capitalised if named and given_names(editing.tools.fill).get(name)]
    for first, second in combinations(capitalised, 2):
        if named.isdisjoint((first, second)) or (first not in known_names and second not in known_names):
            continue
        their_genders = genders(first, second, item, editing)
        if None in their_genders:
            continue
        changed, edit = rewrite(item, partial(exchange, first, second)), f"{first} ↔ {second}"
        if interchangeable(their_genders, item):
            return Pair(item, changed, "swap", "same", edit)
        alone = (
            set(known_names) <= {first, second}
            and not stems(" ".join([item.prompt, *item.options])) & GENDERED
        )
        if their_genders == {"male", "female"} and alone and (traded := trade_pronouns(changed, editing)):
            return Pair(item, traded, "swap", "same", f"{edit}, he ↔ she")
    return None


def trade_sides(item: Item, editing: EditContext) -> Pair | None:
    """Turn "is A the same as B" into "is B the same as A"."""
    for sentence in key_sentences(item)[:1]:
        sides = sides_of_comparison(sentence.text) if sentence.is_yes_no_question else None
        if sides is None:
            continue
        edit = Edit(sides.start, sides.start + len(sides.phrase), sides.swapped)
        if editing.equivalent(sentence.reading(), sentence.reading(edit), SURE):
            return Pair(item, sentence.apply(edit), "swap", "same", f"{sides.first} ↔ {sides.second}")
    return None


def trades_everywhere(joined: Conjuncts, item: Item) -> bool:
    """Return whether each mention of the phrase can turn round, without making one option into another."""
    texts = texts_of(item)
    clean = [other for text in texts for _, part in editable_sentences(text) for other in conjuncts(part)]
    mentioned = sum(text.count(joined.phrase) for text in texts)
    return mentioned == sum(other.phrase == joined.phrase for other in clean) and not any(
        joined.swapped in text for text in texts
    )


def trade_nouns(item: Item, editing: EditContext) -> Pair | str:
    """Turn "salt and sugar" into "sugar and salt" throughout the item, if both models accept that."""
    reason = "no two names or joined nouns"
    right = [sentence.text for sentence in key_sentences(item, BACKGROUND) + option_sentences(item)]
    wrong = [text for option in item.options for _, text in editable_sentences(option)]
    for text in dict.fromkeys(right + wrong):
        for joined in conjuncts(text):
            if QUOTED.search(text) or editing.overused(joined.phrase) or not trades_everywhere(joined, item):
                continue
            probes = joined.probes(text)
            fillings = editing.tools.fill([probe for probe, _ in probes])
            old, new = (fillers.get(word, 0) for fillers, (_, word) in zip(fillings, probes, strict=True))
            if new < max(LIKELY, AS_LIKELY * old):
                reason = UNNATURAL
            elif editing.equivalent(text, text.replace(joined.phrase, joined.swapped), SURE):
                editing.used[joined.phrase] += 1
                changed = rewrite(item, methodcaller("replace", joined.phrase, joined.swapped))
                return Pair(item, changed, "swap", "same", f"{joined.first} ↔ {joined.second}")
            else:
                reason = REFUSED
    return reason


def change(item: Item, editing: EditContext) -> Pair | str:
    with_blank = item.kind in ("blank", "ending") and len(item.options) == 2
    if with_blank and all(mentions(option, item.prompt) for option in item.options):
        return flip_options(item, editing)
    return trade_people(item, editing) or trade_sides(item, editing) or trade_nouns(item, editing)


def people(item: Item, editing: EditContext) -> dict[str, Gender | None]:
    """Return the bare given names in what the item asks that are clearly a man's or a woman's."""
    known = given_names(editing.tools.fill)
    capitalised = dict.fromkeys(re.findall(r"\b[A-Z][a-z]+\b", item.fields.get(asking_field(item) or "", "")))
    return {
        name: known[name]
        for name in capitalised
        if known.get(name) in ("male", "female")
        and is_bare_name(name, item)
        and len(mentions(name, " ".join(texts_of(item)))) > 1  # one who is named once may be famous
    }


def fall_back(item: Item, editing: EditContext) -> Pair | str:
    """Give a person the name of someone of the same gender from another item."""
    name, its_gender = next(iter(people(item, editing).items()), ("", None))
    others = editing.random(item).sample(editing.items, len(editing.items)) if name else []
    text = " ".join([item.prompt, *item.options])
    for other in others:
        for new, new_gender in people(other, editing).items():
            if new_gender == its_gender and not mentions(new, text) and not editing.overused(new):
                editing.used[new] += 1
                changed = rewrite(item, partial(exchange, name, new))
                return Pair(item, changed, "swap", "same", f"{name} ↔ {new} of row {other.row}")
    return "no person"
