"""Option order: the options are listed under letters, in every rotation. The correct answer is the same."""

import re
from dataclasses import replace
from string import ascii_uppercase

from senselens.items import Item
from senselens.tasks.pairs import Pair

from .context import EditContext

EDIT = "the options are listed in another order"
NEEDS = "options that do not refer to each other"

REFERS = re.compile(
    r"(?i:\b(all|none|both|neither|any) of (the )?(above|these|them)\b)|\b[A-E] (and|or|nor) [A-E]\b|以上"
)


def change(item: Item, editing: EditContext) -> list[Pair] | str:
    count = len(item.options)
    if any(map(REFERS.search, item.options)):
        return "an option refers to the others"
    if not 1 < count <= len(ascii_uppercase):
        return "it has more options than there are letters"
    original = replace(item, lettered=True)
    listings = {turn: tuple((place + turn) % count for place in range(count)) for turn in range(1, count)}
    return [
        Pair(original, replace(original, listing=listing), "option-order", "same", f"rotated by {turn}")
        for turn, listing in listings.items()
    ]
