"""Lets a method ask about one sentence at a time, while the models work in batches, which is faster.

A question without a stored answer is noted, and stops the method with `Pending`. Once the next few items have
had their turn, `catch_up` answers all that was noted, and the method runs again from its start.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from .context import Judge, Proposer, Verdict

Question = TypeVar("Question", bound=Hashable)
Reply = TypeVar("Reply")

BATCH = 16
RAGGED = 1.3  # a batch's longest question over its shortest, in characters; padding is wasted work
SHORT = 40  # characters, up to which questions count as equally long


class Pending(Exception):
    """A model has yet to answer."""


class Backlog(Generic[Question, Reply]):
    def __init__(self, ask: Callable[[Sequence[Question]], Sequence[Reply]]) -> None:
        self.ask = ask
        self.replies: dict[Question, Reply] = {}
        self.waiting: dict[Question, int] = {}  # with their lengths

    def look_up(self, questions: Sequence[Question]) -> list[Reply]:
        if new := [question for question in questions if question not in self.replies]:
            self.waiting |= {question: max(SHORT, len(str(question))) for question in new}
            raise Pending
        return [self.replies[question] for question in questions]

    def catch_up(self) -> None:
        rest = sorted(self.waiting, key=self.waiting.__getitem__)
        while rest:
            longest = RAGGED * self.waiting[rest[0]]
            batch = [question for question in rest[:BATCH] if self.waiting[question] <= longest]
            self.replies.update(zip(batch, self.ask(batch), strict=True))
            rest = rest[len(batch) :]
        self.waiting.clear()


class Batched:
    """Stands in for both the judge and the proposer."""

    def __init__(self, judge: Judge, proposer: Proposer) -> None:
        self.verdicts = Backlog(judge.relate)
        self.fillings = Backlog(proposer.fill)
        self.near = Backlog(proposer.neighbours)

    def relate(self, claims: Sequence[tuple[str, str]]) -> list[Verdict]:
        return self.verdicts.look_up(claims)

    def fill(self, texts: Sequence[str]) -> list[dict[str, float]]:
        return self.fillings.look_up(texts)

    def neighbours(self, words: Sequence[str]) -> Sequence[Mapping[str, float]]:
        return self.near.look_up(words)

    def catch_up(self) -> None:
        self.verdicts.catch_up()
        self.fillings.catch_up()
        self.near.catch_up()
