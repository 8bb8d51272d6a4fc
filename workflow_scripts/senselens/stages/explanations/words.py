"""How the margin moves when each word of the question is left out."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from senselens.items import BLANK, UNSPACED, Item
from senselens.scoring.scorer import Scorer

from .explanation import Contest, Piece

# In a script without spaces, each character counts as a word. A blank stays where it is.
WORD = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})[^\s{BLANK}])+")
MOST_CUTS = 80  # a longer text loses several words at a time


def words_per_cut(item: Item) -> int:
    """Return how many words are left out at a time, so that there are about MOST_CUTS cuts at most."""
    word_count = sum(len(WORD.findall(item.prompt[start:end])) for _, start, end in item.spans)
    return max(1, math.ceil(word_count / MOST_CUTS))


def without_statements(item: Item) -> Item:
    """Return an item with the same prompt, whose statements are one more field."""
    if not item.statements:
        return item
    return replace(
        item,
        fields={"statements": " ".join(statement.text for statement in item.statements), **item.fields},
        statements=(),
    )


def cut_out(text: str, start: int, end: int) -> str:
    """Return a text without a stretch of it. One of the spaces around the cut goes too."""
    before, after = text[:start], text[end:]
    if before.endswith(" ") and not after.startswith(BLANK):
        return before[:-1] + after
    return before + after.lstrip(" ")


def cuts(item: Item) -> Iterator[tuple[int, int, Item]]:
    """Yield where each word starts and ends in the prompt, and the item without it."""
    size, item = words_per_cut(item), without_statements(item)
    for name, offset, _ in item.spans:
        text = item.fields[name]
        words = list(WORD.finditer(text))
        has_blank = name == "sentence" and item.kind in ("blank", "ending")
        blank = text.find(BLANK) if has_blank else -1
        before_blank = [word for word in words if word.start() < blank]
        for side in (before_blank, words[len(before_blank) :]):
            for first in range(0, len(side), size):
                start, end = side[first].start(), side[first : first + size][-1].end()
                shorter = replace(item, fields={**item.fields, name: cut_out(text, start, end)})
                if all(choice.context.strip() and choice.continuation.strip() for choice in shorter.choices):
                    yield offset + start, offset + end, shorter


def word_effects(scorer: Scorer, item: Item, contest: Contest) -> list[Piece]:
    """Return the whole prompt in pieces, each with how far the margin falls without it.

    The template's own text, and a word that cannot be left out, have no value.
    """
    places = list(contest.choices)
    if not item.lettered:  # the other choices play no part
        item, places = replace(item, options=tuple(item.options[at] for at in places), gold=None), [0, 1]
    all_cuts = list(cuts(item))
    versions = scorer.score([item, *(cut[2] for cut in all_cuts)])
    whole_margin, *margins = (float(contest.margin(version.scores[places])) for version in versions)
    pieces, done = [], 0
    for (start, end, _), margin in zip(all_cuts, margins, strict=True):
        pieces += [Piece(item.prompt[done:start]), Piece(item.prompt[start:end], whole_margin - margin)]
        done = end
    return [piece for piece in [*pieces, Piece(item.prompt[done:])] if piece.text]
