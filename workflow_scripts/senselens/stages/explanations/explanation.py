"""What is found out about one model's answer. All of it is about the margin between two choices."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from senselens.scoring.graders import Ranking


class Piece(NamedTuple):
    """A token or a word, with the number that colours it."""

    text: str
    value: float | None = None


class Contest(NamedTuple):
    """The two choices that an explanation is about, and how one model's metric weighs their scores."""

    choices: tuple[int, int]
    ranking: Ranking  # of this one item

    def margin(self, scores: Any) -> Any:
        """Return the first choice's logit minus the second's.

        `scores` has the two choices' log-probabilities, which may be tensors with a gradient. For `acc_pmi`,
        the scores without the question stay fixed while layers and heads are changed.
        """
        offsets, lengths = self.ranking
        first, second = (
            (score - float(offsets[at])) * float(lengths.mean() / lengths[at])
            for score, at in zip(scores, self.choices, strict=True)
        )
        return first - second


class Head(NamedTuple):
    """An attention head that moves the margin."""

    name: str  # layer.head
    effect: float  # how far the margin falls when the head is switched off
    choice: int  # the one that it works for
    attention: list[Piece]  # from the tokens that score that choice


@dataclass
class Explanation:
    """All that a page shows about one model's answer to one item."""

    model: str
    scores: NDArray
    scores_text: bool  # or else a fine-tuned head has a part in them
    metric: str
    chosen: int
    contest: Contest
    by_other_metrics: dict[str, int]  # their answers, where these differ from the chosen one
    tokens: list[list[Piece]] = field(default_factory=list)  # of each choice, with their log-probabilities
    words: list[Piece] = field(default_factory=list)  # with how far the margin falls without each
    layers: list[float] = field(default_factory=list)  # the margin after each
    heads: list[Head] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)  # for each part that is left out, the reason
    remarks: list[str] = field(default_factory=list)

    @property
    def margin(self) -> float:
        return self.contest.margin(self.scores[list(self.contest.choices)])


def contested_choices(
    logits: NDArray, chosen: int, gold: int | None, rival: int | None = None
) -> tuple[int, int]:
    """Return the two choices to explain: a wrong answer and the right one.

    Any other answer goes against a second model's, or else against the runner-up. Where one of two models is
    right, both have the wrong answer first, so that their margins can be compared.
    """
    if gold is not None and gold != chosen:
        return chosen, gold
    if rival is not None and rival != chosen:
        return (chosen, rival) if gold is None else (rival, chosen)
    return chosen, max((at for at in range(len(logits)) if at != chosen), key=logits.__getitem__)
