"""What a method of rewording works with.

A method's module has a function `change(item, editing)`, which returns a `Pair`, several, or the reason for a
skip. It has two phrases for the report: `EDIT` says what it does, and `NEEDS` says what an item must have. It
may also have a milder `fall_back`, which is tried on the skipped items if there are too few pairs.

Both functions may run several times on one item (see batches.py). So they must change nothing except
`editing.used`, and that only just before they return a pair.
"""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from senselens.items import Item

from .words import shared_ends

GAP = "<gap>"
REFUSED = "the entailment model refused every edit"
UNNATURAL = "the masked model found no fitting edit"
# The words on each side of an edit that the models read. The judge overlooks a change in a long sentence.
JUDGE_REACH, PROPOSER_REACH = 6, 9


class Verdict(NamedTuple):
    """The judge's probabilities that a hypothesis follows from a premise, and that it contradicts it."""

    entailment: float
    contradiction: float


Fill = Callable[[Sequence[str]], Sequence[Mapping[str, float]]]


class Tools(NamedTuple):
    """What a method can ask the judge and the proposer. tools.py describes their answers."""

    relate: Callable[[Sequence[tuple[str, str]]], Sequence[Verdict]]
    fill: Fill
    neighbours: Fill


def around_change(first: str, second: str) -> tuple[str, str]:
    """Return the two texts without the words that are far from where they differ."""
    old, new = first.split(), second.split()
    head, tail = shared_ends(old, new)
    start, cut = max(0, head - JUDGE_REACH), max(0, tail - JUDGE_REACH)
    return " ".join(old[start : len(old) - cut]), " ".join(new[start : len(new) - cut])


def around_gap(text: str) -> str:
    """Return a text without the words that are far from its GAP."""
    words = text.split()
    place = next(place for place, word in enumerate(words) if GAP in word)
    return " ".join(words[max(0, place - PROPOSER_REACH) : place + PROPOSER_REACH + 1])


@dataclass(frozen=True)
class EditContext:
    """All that a method gets besides its item: the task's other items, the two models and a seed."""

    items: Sequence[Item]
    tools: Tools
    seed: int = 0
    used: Counter[str] = field(default_factory=Counter)  # what the pairs so far were made with

    def random(self, item: Item) -> random.Random:
        """Return a random generator that gives an item the same draws each time."""
        return random.Random(f"{self.seed}:{item.row}")

    def overused(self, word: str) -> bool:
        """Return whether `word` has had its share: two pairs, and a tenth of those made so far."""
        return self.used[word] >= 2 + self.used.total() / 10

    def fillers(self, text: str) -> Mapping[str, float]:
        """Return the words that fit a text's GAP, with their probabilities."""
        return self.tools.fill([around_gap(text)])[0]

    def follows(self, premise: str, hypothesis: str, sure: float) -> bool:
        """Return whether the judge gives the hypothesis a probability of at least `sure` of following."""
        return self.tools.relate([around_change(premise, hypothesis)])[0].entailment >= sure

    def equivalent(self, first: str, second: str, sure: float) -> bool:
        """Return whether each text follows from the other. An edit that keeps the answer must pass this."""
        return self.follows(first, second, sure) and self.follows(second, first, sure)

    def opposite(self, first: str, second: str) -> bool:
        """Return whether the second text contradicts the first. A negation must pass this."""
        return self.tools.relate([around_change(first, second)])[0].contradiction >= 0.9
