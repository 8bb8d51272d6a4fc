"""What estimates and comparisons take: a value for each item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd
from numpy.typing import NDArray

from senselens.statistics.intervals import Mean, average
from senselens.statistics.metrics import Direction, is_rate, sign_of_gain

AVERAGE = "average"  # stands in place of a task's name


@dataclass(frozen=True)
class Outcomes:
    """One measure of one model on one task."""

    metric: str
    values: pd.Series  # by row: true or false for right or wrong. For perplexity, its logarithm.
    groups: pd.Series | None = None  # by row, if some items belong together
    questions: str = ""  # tasks with the same name here ask the same questions, so are not independent
    weights: pd.Series | None = None  # by row, if the items do not count equally
    baseline: float = 0  # in a centred mean over tasks, this rate counts as 0
    direction: Direction | None = None  # only if the metric has a scale of its own
    is_over_samples: bool = False  # whether each value is a share of several samples, and so varies less

    @property
    def is_plain(self) -> bool:
        """Return whether its figure is the plain mean of its values, for which there are exact formulas."""
        return self.weights is None and not self.baseline and not self.is_over_samples

    @cached_property
    def weighted(self) -> NDArray:
        """Return values whose plain mean is the weighted mean, and has the variance of that."""
        values = self.values.to_numpy(float)
        if self.weights is None or not values.size:
            return values
        weights = self.weights.to_numpy(float)
        centre = (values * weights).sum() / weights.sum()
        return centre + (values - centre) * weights / weights.mean()

    @property
    def mean(self) -> float:
        return float(self.weighted.mean())

    @property
    def is_rate(self) -> bool:
        return is_rate(self.metric, self.direction)

    @property
    def has_own_scale(self) -> bool:
        """Return whether it is neither a rate nor a loss that senselens measures, as a judge's 1 to 10 is."""
        return self.direction is not None

    @property
    def sign_of_gain(self) -> int:
        return sign_of_gain(self.metric, self.direction)

    def on(self, rows: pd.Index) -> "Outcomes":
        """Return the outcomes of those of the rows that have one. Bits per byte may lack some rows."""
        if rows.equals(self.values.index):
            return self
        places = self.values.index.get_indexer(rows)
        places = places[places >= 0]
        rows = self.values.index[places]

        def part_of(column: pd.Series) -> pd.Series:
            is_aligned = column.index.equals(self.values.index)  # then no row needs to be looked up again
            return pd.Series(column.to_numpy()[places], rows, copy=False) if is_aligned else column[rows]

        groups, weights = (
            None if column is None else part_of(column) for column in (self.groups, self.weights)
        )
        return replace(self, values=part_of(self.values), groups=groups, weights=weights)


Tasks = Sequence[Outcomes]  # one model on one task, or on all the tasks of an average


def subject_weights(subjects: pd.Series) -> pd.Series:
    """Return, by row, the weights with which each subject counts equally, as for MMLU in OLMES."""
    return 1 / subjects.map(subjects.value_counts())


def outcomes_in(lines: pd.DataFrame, column: str, metric: str = "acc") -> Outcomes:
    """Return each row's mean in a table's column. The table may have the columns `group` and `subject`."""
    by_row = lines.groupby("row")
    groups = by_row["group"].first() if "group" in lines else None
    weights = subject_weights(by_row["subject"].first()) if "subject" in lines else None
    return Outcomes(metric, by_row[column].mean().astype(float), groups, weights=weights)


def shared_rows(outcomes: Sequence[Outcomes]) -> pd.Index:
    """Return the rows that all these outcomes have."""
    rows = outcomes[0].values.index
    for other in outcomes[1:]:
        rows = rows if rows.equals(other.values.index) else rows.intersection(other.values.index)
    return rows


def on_shared_rows(models: Sequence[Tasks]) -> list[Tasks]:
    """Return each model's outcomes on the items that all of the models have."""
    shared = list(map(shared_rows, zip(*models, strict=True)))
    return [[task.on(rows) for task, rows in zip(tasks, shared, strict=True)] for tasks in models]


def weighted_sum(models: Sequence[Tasks], weights: Sequence[float]) -> list[Outcomes]:
    """Return, for each task, the weighted sum of several models' outcomes on the items that all have."""
    sums = []
    for on_task in zip(*models, strict=True):
        rows = shared_rows(on_task)
        total = sum(
            weight * outcomes.on(rows).values.to_numpy(float)
            for outcomes, weight in zip(on_task, weights, strict=True)
        )
        sums.append(replace(on_task[0].on(rows), values=pd.Series(total, rows)))
    return sums


def mean_of(models: Sequence[Tasks]) -> Tasks:
    """Return, for each task, the mean of several models' outcomes on the items that all have."""
    return models[0] if len(models) == 1 else weighted_sum(models, [1 / len(models)] * len(models))


def over_tasks(means: Sequence[Mean], tasks: Tasks) -> Mean:
    """Return the unweighted mean of one mean for each task.

    Each is stretched as centring on its task's baseline does.
    """
    strata: dict[object, list[Mean]] = {}
    for place, (mean, task) in enumerate(zip(means, tasks, strict=True)):
        room = 1 - task.baseline
        stretched = mean._replace(value=mean.value / room, variance=mean.variance / room**2)
        strata.setdefault(task.questions or place, []).append(stretched)
    return average(strata.values())
