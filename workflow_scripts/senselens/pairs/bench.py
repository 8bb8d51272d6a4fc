"""What a method works with.

A method's module has a function `change(item, bench)`, which returns a `Pair` or the reason for a skip,
and a sentence `NEEDS`, which says what an item must have.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from senselens.items import Item

GAP = "<gap>"
REFUSED = "the entailment model refused every edit"
UNNATURAL = "the masked model found no fitting edit"


class Verdict(NamedTuple):
    entailment: float
    contradiction: float


class Judge(Protocol):
    def relate(self, premise: str, hypothesis: str) -> Verdict:
        """The probabilities that the hypothesis follows from the premise, and that it contradicts it."""


class Proposer(Protocol):
    def fill(self, texts: Sequence[str]) -> list[dict[str, float]]:
        """For each text with one GAP, the whole words that fit there, with their probabilities."""

    def neighbours(self, word: str) -> Mapping[str, float]:
        """The words nearest to `word` out of context, with their cosine similarities."""


@dataclass(frozen=True)
class Bench:
    items: Sequence[Item]
    judge: Judge
    proposer: Proposer
    seed: int = 0
    used: Counter[str] = field(default_factory=Counter)  # what the pairs so far were made with

    def random(self, item: Item) -> random.Random:
        return random.Random(f"{self.seed}:{item.row}")

    def overused(self, word: str) -> bool:
        """Whether `word` has had its share: two pairs, and a tenth of those made so far."""
        return self.used[word] >= 2 + self.used.total() / 10

    def equivalent(self, first: str, second: str, sure: float) -> bool:
        """Whether each text follows from the other."""
        return all(self.judge.relate(a, b).entailment >= sure for a, b in ((first, second), (second, first)))

    def opposite(self, first: str, second: str) -> bool:
        return self.judge.relate(first, second).contradiction >= 0.9
