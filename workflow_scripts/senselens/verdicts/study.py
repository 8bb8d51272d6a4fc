"""All verdicts on a study: `judge_study` makes them, and the tables, the report and the gate read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from senselens.grouping import group_by
from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.results.subjects import Run, Subject
from senselens.verdicts.all_pairs import judge_all_pairs
from senselens.verdicts.baselines import (
    AgainstBaseline,
    FormatChange,
    judge_baselines,
    judge_formats,
    standings,
)
from senselens.verdicts.best_checkpoints import BestCheckpoint, judge_best_checkpoints
from senselens.verdicts.breaks import Break, find_breaks
from senselens.verdicts.changes import Change, KnownVerdicts, judge_changes
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.estimates import SuitePart, TaskEstimates, suite_parts, task_estimates
from senselens.verdicts.gaps import NotCompared
from senselens.verdicts.gate import Coverage, Failures, failures_among, find_coverage
from senselens.verdicts.headlines import Headline, measure_categories, measure_headlines
from senselens.verdicts.rankings import Ranking, rank_listed_models, with_cautions, with_ranks
from senselens.verdicts.signal import Signal, measure_signals
from senselens.verdicts.trends import Trend, judge_trends


@dataclass(frozen=True)
class Verdicts:
    headlines: list[Headline]
    task_estimates: list[TaskEstimates]
    suite_parts: list[SuitePart]
    changes: list[Change]  # each checkpoint against the one before, and each entry against the reference
    all_pairs: list[Change]  # every two entries
    rankings: list[Ranking]
    not_compared: list[NotCompared]
    breaks: list[Break]  # and spikes, also on categories
    trends: list[Trend]
    best_checkpoints: list[BestCheckpoint]  # also on categories
    category_headlines: list[Headline]
    category_changes: list[Change]
    category_trends: list[Trend]
    judged_categories: dict[str, list[str]]  # by task
    small_categories: dict[str, list[str]]  # by task, those with too few questions for a verdict
    signals: list[Signal]
    formats: list[FormatChange]
    coverage: Coverage  # of the gate
    without_figure: list[Subject]  # the checkpoints that the study plans, and that have no figure on any task
    failed_tasks: dict[
        str, list[str]
    ]  # by model, those on which its evaluation was tried, and gave no figure
    unanswered: int  # the evaluations that have only predictions, because their items have no answers

    @cached_property
    def checkpoints(self) -> dict[Run, list[Subject]]:
        """The checkpoints of each run that have a figure, in order. A seed group's means form a run too."""
        by_run = group_by(
            dict.fromkeys(headline.subject for headline in self.headlines), lambda subject: subject.run
        )
        return {
            run: sorted(subjects, key=lambda checkpoint: checkpoint.position)
            for run, subjects in by_run.items()
            if run
        }

    def is_last(self, subject: Subject) -> bool:
        """Return whether no later checkpoint of its run has a figure."""
        return not subject.run or subject == self.checkpoints.get(subject.run, [subject])[-1]

    def newest(self, last: Subject) -> Subject:
        """Return the newest checkpoint of a run, with or without a figure. `last` is its last with one."""
        of_run = (checkpoint for checkpoint in self.without_figure if checkpoint.run == last.run)
        return max([last, *of_run], key=lambda checkpoint: checkpoint.position)

    @cached_property
    def by_task(self) -> list[tuple[Headline, TaskEstimates]]:
        """The headline of each model on each single task, with all its other estimates there."""
        headlines = {
            (headline.subject, headline.scope.task, headline.scope.shots): headline
            for headline in self.headlines
            if not headline.scope.is_mean
        }
        keyed = (
            ((estimates.subject, estimates.task, estimates.shots), estimates)
            for estimates in self.task_estimates
        )
        return [(headlines[key], estimates) for key, estimates in keyed if key in headlines]

    @cached_property
    def failures(self) -> Failures:
        """All on which `--fail-if-worse` fails."""
        changes, trends = [*self.changes, *self.category_changes], [*self.trends, *self.category_trends]
        return failures_among(changes, self.breaks, trends, self.best_checkpoints)


def find_failed_tasks(evaluations: Sequence[Evaluation], manifest: Manifest) -> dict[str, list[str]]:
    """Return by model the tasks that were tried, and gave no evaluation."""
    failed = manifest.attempted - {(evaluation.subject.name, evaluation.task) for evaluation in evaluations}
    return {
        model: [task for task in tasks if (model, task) in failed]
        for model, tasks in manifest.planned.items()
    }


def judge_study(
    evaluations: Sequence[Evaluation], manifest: Manifest
) -> tuple[Verdicts, list[AgainstBaseline]]:
    """Return all verdicts on these evaluations. Give those of each run in the order of training.

    The tests against each baseline come apart, because they are many and only their own table needs them.
    """
    comparer = Comparer(evaluations, manifest)
    baselines = judge_baselines(comparer.index)
    changes, gaps = judge_changes(comparer, comparer.index.category_keys())
    known = KnownVerdicts(changes)
    breaks = find_breaks(comparer, changes)
    trends = judge_trends(comparer, known, breaks)
    all_pairs, other_gaps = judge_all_pairs(comparer, known)
    between_entries = KnownVerdicts(all_pairs)
    listed = {frozenset((gap.subject, gap.reference)) for gap in gaps}
    headlines = measure_headlines(comparer, standings(baselines))
    verdicts = Verdicts(
        headlines=with_ranks(comparer, headlines, between_entries),
        task_estimates=list(map(task_estimates, comparer.index.evaluations)),
        suite_parts=list(suite_parts(comparer.index)),
        changes=[change for change in changes if not change.scope.category],
        all_pairs=all_pairs,
        rankings=[
            with_cautions(ranking, headlines) for ranking in rank_listed_models(comparer, between_entries)
        ],
        not_compared=gaps
        + [gap for gap in other_gaps if frozenset((gap.subject, gap.reference)) not in listed],
        breaks=breaks,
        trends=[trend for trend in trends if not trend.scope.category],
        best_checkpoints=judge_best_checkpoints(comparer, known, breaks),
        category_headlines=list(measure_categories(comparer)),
        category_changes=[change for change in changes if change.scope.category],
        category_trends=[trend for trend in trends if trend.scope.category],
        judged_categories=comparer.index.judged_categories,
        small_categories=comparer.index.small_categories,
        signals=list(measure_signals(comparer)),
        formats=judge_formats(comparer.index),
        coverage=find_coverage(comparer, evaluations, changes, gaps),
        without_figure=[
            model for model in chain(*comparer.planned.runs.values()) if model not in comparer.lineup.subjects
        ],
        failed_tasks=find_failed_tasks(evaluations, manifest),
        unanswered=sum(evaluation.has_accuracy and not evaluation.measures for evaluation in evaluations),
    )
    return verdicts, baselines
