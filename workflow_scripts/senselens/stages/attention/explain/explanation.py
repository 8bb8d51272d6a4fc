"""What is found out about one model's answer. All of it is about the margin between two choices."""

from dataclasses import dataclass, field
from typing import NamedTuple

from numpy.typing import NDArray


class Piece(NamedTuple):
    """A token or a word, with the number that colours it."""

    text: str
    value: float | None = None


class Contest(NamedTuple):
    """The margin is the first choice's score less the second's."""

    first: int
    second: int

    def margin(self, scores: NDArray) -> float:
        return float(scores[self.first] - scores[self.second])


class Head(NamedTuple):
    name: str  # layer.head
    effect: float  # how far the margin falls when the head is switched off
    choice: int  # the one that it works for
    attention: list[Piece]  # from the tokens that score that choice


@dataclass
class Explanation:
    model: str
    scores: NDArray
    scores_text: bool  # or else a fine-tuned head has a part in them
    tokens: list[list[Piece]] = field(default_factory=list)  # of each choice, with their log-probabilities
    words: list[Piece] = field(default_factory=list)  # with how far the margin falls without each
    layers: list[float] = field(default_factory=list)  # the margin after each
    heads: list[Head] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)  # why each part that is left out is
    remarks: list[str] = field(default_factory=list)

    @property
    def chosen(self) -> int:
        return int(self.scores.argmax())


def contest_of(scores: NDArray, gold: int | None) -> Contest:
    """The chosen answer against the right one or, if that is the same or unknown, the runner-up."""
    chosen, runner_up = map(int, (-scores).argsort(kind="stable")[:2])
    return Contest(chosen, runner_up if gold is None or gold == chosen else gold)
