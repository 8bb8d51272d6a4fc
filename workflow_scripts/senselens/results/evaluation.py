"""An evaluation: the outcomes of one subject on one task, and how they were asked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
from numpy.typing import NDArray

from senselens.grouping import group_by
from senselens.items import Item
from senselens.results.subjects import Subject
from senselens.statistics.metrics import BITS
from senselens.statistics.outcomes import Outcomes


@dataclass(frozen=True)
class Asking:
    """The conditions under which a model was asked. They decide what its figure can be compared with."""

    shots: int = 0
    shot_draw: str | None = None  # "per-item", or "fixed" if all items share their shots
    scoring_protocol: str = ""  # Only scores with the same one are compared. A log has none.
    precision: str | None = None  # a server does not tell its own
    published_protocol: str = ""  # "lm-eval", "CORE" or "OLMES", if the task follows one
    departures: tuple[str, ...] = ()  # why the figure cannot be set beside a published one
    window: int | None = None  # for held-out text, how many tokens the model reads at once
    exceeds_window: bool = False  # whether some document is longer than that
    is_on_held_out_half: bool = False  # whether the task's other items served for training or as shots
    is_masked: bool = False  # whether the model is a masked one, whose scores are pseudo-log-likelihoods
    scored_share: float | None = None  # of the task's items, after `sample` and `limit`. A log does not tell.
    # These matter only on a task that some log of another tool has. A study asks all its own models alike.
    is_from_log: bool = False
    is_from_table: bool = False  # whether that log is a plain table, which tells nothing of the prompts
    conditions: Mapping[str, str] = field(default_factory=dict)  # such as {"task version": "1.0"}
    prompts: Mapping[int, str] = field(default_factory=dict)  # by row, a hash of what the model was given
    targets: Mapping[int, str] = field(default_factory=dict)  # by row, a hash of the right answer


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The outcomes of one subject on one task, with one number of shots."""

    subject: Subject
    task: str
    metric: str  # the one of `measures` that it goes by
    measures: Mapping[str, Outcomes]  # each metric and baseline. It is empty if the items have no answers.
    asking: Asking = field(default_factory=Asking)
    is_text: bool = False  # whether its items are documents, and not questions
    totals: Mapping[str, float] = field(default_factory=dict)  # metrics that are no mean over items, as BLEU
    items: Sequence[Item] = ()
    categories: Mapping[str, pd.Index] = field(default_factory=dict)  # the rows of each category or domain
    answers: pd.DataFrame = field(default_factory=pd.DataFrame)  # by row, what the model chose or wrote
    raw_scores: NDArray | None = None  # [item, choice]. Two subjects with equal ones have the same weights.
    cautions: tuple[str, ...] = ()  # what would make its figure mislead
    unfinished: Mapping[str, int] = field(default_factory=dict)  # counts of unfinished written answers
    parameters: int | None = None  # of the model, if they are known
    is_deleted: bool = False  # whether the checkpoint is gone, and only its scores are left

    @property
    def shots(self) -> int:
        return self.asking.shots

    @property
    def outcomes(self) -> Outcomes:
        """Return each item's outcome by the headline metric."""
        return self.measures[self.metric]

    @property
    def has_accuracy(self) -> bool:
        return self.outcomes.is_rate if self.measures else self.metric != BITS

    def in_category(self, category: str, metric: str) -> Outcomes | None:
        """Return the outcomes on one category of questions or one domain of text, if it has any."""
        if metric not in self.measures or category not in self.categories:
            return None
        outcomes = self.measures[metric].on(self.categories[category])
        if not len(outcomes.values):
            return None
        # In a domain of text, a long document's blocks count by themselves.
        return replace(outcomes, groups=None) if self.is_text else outcomes

    def without_rows(self, rows: Iterable[int]) -> "Evaluation":
        """Return the evaluation with these items left out of every measure."""
        left_out = list(rows)
        remaining = {
            name: outcomes.on(outcomes.values.index.difference(left_out))
            for name, outcomes in self.measures.items()
        }
        return replace(
            self, measures={name: outcomes for name, outcomes in remaining.items() if len(outcomes.values)}
        )


def rows_by_category(items: Sequence[Item]) -> dict[str, pd.Index]:
    """Return the rows of each category, by its name in order. It is empty if no item has a category."""
    if not any(item.category for item in items):
        return {}
    groups = group_by(items, lambda item: item.category or "(none)")
    return {name: pd.Index([item.row for item in groups[name]], name="row") for name in sorted(groups)}


def last_of_each_run(evaluations: Iterable[Evaluation]) -> list[Evaluation]:
    """Return the evaluations without those that a later checkpoint follows. Give them in training order."""
    last: dict[object, Evaluation] = {}
    for evaluation in evaluations:
        last[evaluation.task, evaluation.subject.entry, evaluation.shots] = evaluation
    return list(last.values())
