"""The estimates behind a headline: a task's other metrics and its categories, and the tasks of a suite."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from senselens.results.evaluation import Evaluation
from senselens.results.subjects import Subject
from senselens.statistics.estimate import estimate, estimates, variance_shares
from senselens.statistics.intervals import Estimate
from senselens.statistics.metrics import PERPLEXITIES
from senselens.verdicts.index import EvaluationIndex


@dataclass(frozen=True)
class Category:
    """A category of questions or a domain of text, by the task's headline metric."""

    name: str
    estimate: Estimate
    perplexities: dict[str, float] = field(default_factory=dict)  # only text has them


@dataclass(frozen=True)
class TaskEstimates:
    """All estimates of one evaluation. They are its lines of accuracy.csv and categories.csv."""

    subject: Subject
    task: str
    shots: int
    headline_metric: str
    metrics: dict[str, Estimate]  # also the baselines. One that is no mean over items has no interval.
    categories: tuple[Category, ...] = ()
    parameters: int | None = None
    is_on_held_out_half: bool = False
    is_text: bool = False

    def value(self, metric: str) -> float | None:
        return self.metrics[metric].value if metric in self.metrics else None


@dataclass(frozen=True)
class SuitePart:
    """One task's part in a model's mean over a suite. It is a line of suites.csv."""

    subject: Subject
    suite: str
    task: str
    shots: int
    metric: str
    estimate: Estimate  # which CORE centres
    baseline: float
    variance_share: float


def categories_of(evaluation: Evaluation) -> Iterator[Category]:
    for name in evaluation.categories:
        if outcomes := evaluation.in_category(name, evaluation.metric):
            losses = (evaluation.in_category(name, metric) for metric in PERPLEXITIES if evaluation.is_text)
            yield Category(
                name, estimate(outcomes), {loss.metric: estimate(loss).value for loss in losses if loss}
            )


def task_estimates(evaluation: Evaluation) -> TaskEstimates:
    return TaskEstimates(
        evaluation.subject,
        evaluation.task,
        evaluation.shots,
        evaluation.metric,
        estimates(evaluation.measures, evaluation.totals, len(evaluation.answers)),
        tuple(categories_of(evaluation)),
        evaluation.parameters,
        evaluation.asking.is_on_held_out_half,
        evaluation.is_text,
    )


def suite_parts(index: EvaluationIndex) -> Iterator[SuitePart]:
    for (name, study_shots, suite), by_task in index.suite_parts.items():
        shares = variance_shares(list(by_task.values()))
        for (task, outcomes), share in zip(by_task.items(), shares, strict=True):
            evaluation = index.by_subject[name, study_shots][task]
            names = evaluation.subject, suite, task, evaluation.shots
            yield SuitePart(*names, outcomes.metric, estimate(outcomes), outcomes.baseline, share)
