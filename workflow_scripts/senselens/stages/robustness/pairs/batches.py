"""Lets a method ask about one sentence at a time, while the models work in batches, which is faster.

A question without a stored answer is noted, and stops the method with `Pending`. Once the next few items have
had their turn, `catch_up` answers all that was noted, and the method runs again from its start.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

Question = TypeVar("Question", bound=Hashable)
Reply = TypeVar("Reply")

BATCH = 16
RAGGED = 1.3  # a batch's longest question over its shortest, in characters; padding is wasted work
SHORT = 40  # characters, up to which questions count as equally long


class Pending(Exception):
    """Raised when a method asks a question that a model has yet to answer."""


class Backlog(Generic[Question, Reply]):
    """A stand-in for the function `ask`. It gives stored replies, and notes the questions that have none."""

    def __init__(self, ask: Callable[[Sequence[Question]], Sequence[Reply]]) -> None:
        self.ask = ask
        self.replies: dict[Question, Reply] = {}
        self.waiting: dict[Question, int] = {}  # with their lengths

    def __call__(self, questions: Sequence[Question]) -> list[Reply]:
        if new := [question for question in questions if question not in self.replies]:
            self.waiting |= {question: max(SHORT, len(str(question))) for question in new}
            raise Pending
        return [self.replies[question] for question in questions]

    def catch_up(self) -> None:
        """Ask all waiting questions, in batches of about equal length."""
        rest = sorted(self.waiting, key=self.waiting.__getitem__)
        while rest:
            longest = RAGGED * self.waiting[rest[0]]
            batch = [question for question in rest[:BATCH] if self.waiting[question] <= longest]
            self.replies.update(zip(batch, self.ask(batch), strict=True))
            rest = rest[len(batch) :]
        self.waiting.clear()
