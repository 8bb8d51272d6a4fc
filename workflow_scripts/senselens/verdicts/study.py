"""All verdicts on a study: `judge_study` makes them, and the tables, the report and the gate read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from senselens.grouping import group_by
from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.results.subjects import Run, Subject
from senselens.verdicts.all_pairs import judge_all_pairs, with_ranks
from senselens.verdicts.baselines import (
    AgainstBaseline,
    FormatChange,
    judge_baselines,
    judge_formats,
    standings,
)
from senselens.verdicts.changes import Change, KnownVerdicts, judge_changes
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.estimates import SuitePart, TaskEstimates, suite_parts, task_estimates
from senselens.verdicts.gaps import NotCompared
from senselens.verdicts.headlines import Headline, measure_headlines
from senselens.verdicts.judging import WORSE
from senselens.verdicts.signal import Signal, measure_signals
from senselens.verdicts.trends import Trend, judge_trends


@dataclass(frozen=True)
class Verdicts:
    headlines: list[Headline]
    task_estimates: list[TaskEstimates]
    suite_parts: list[SuitePart]
    changes: list[Change]  # each checkpoint against the one before, and each entry against the reference
    all_pairs: list[Change]  # every two entries
    not_compared: list[NotCompared]
    trends: list[Trend]
    signals: list[Signal]
    formats: list[FormatChange]
    unanswered: int  # the evaluations that have only predictions, because their items have no answers

    @cached_property
    def checkpoints(self) -> dict[Run, list[Subject]]:
        """The checkpoints of each run that have a figure, in order. A seed group's means form a run too."""
        by_run = group_by(dict.fromkeys(headline.subject for headline in self.headlines), lambda x: x.run)
        return {run: sorted(subjects, key=lambda x: x.position) for run, subjects in by_run.items() if run}

    def is_last(self, subject: Subject) -> bool:
        """Return whether no later checkpoint of its run has a figure."""
        return not subject.run or subject == self.checkpoints.get(subject.run, [subject])[-1]

    @cached_property
    def by_task(self) -> list[tuple[Headline, TaskEstimates]]:
        """The headline of each model on each single task, with all its other estimates there."""
        headlines = {
            (x.subject, x.scope.task, x.scope.shots): x for x in self.headlines if not x.scope.is_mean
        }
        keyed = (((x.subject, x.task, x.shots), x) for x in self.task_estimates)
        return [(headlines[key], estimates) for key, estimates in keyed if key in headlines]

    @cached_property
    def sudden_drops(self) -> list[Change]:
        """The changes in which a checkpoint is worse than the one just before it."""
        before = {later: earlier for run in self.checkpoints.values() for earlier, later in pairwise(run)}
        return [
            x for x in self.changes if x.difference.verdict == WORSE and before.get(x.subject) == x.reference
        ]

    @property
    def now_worse(self) -> list[Change]:
        """The changes on which `--fail-if-worse` fails."""
        return [change for change in self.changes if change.is_latest and change.difference.verdict == WORSE]


def judge_study(
    evaluations: Sequence[Evaluation], manifest: Manifest
) -> tuple[Verdicts, list[AgainstBaseline]]:
    """Return all verdicts on these evaluations. Give those of each run in the order of training.

    The tests against each baseline come apart, because they are many and only their own table needs them.
    """
    comparer = Comparer(evaluations, manifest)
    baselines = judge_baselines(comparer.index)
    changes, not_compared = judge_changes(comparer)
    known = KnownVerdicts(changes)
    all_pairs, other_gaps = judge_all_pairs(comparer, known)
    listed = {frozenset((gap.subject, gap.reference)) for gap in not_compared}
    verdicts = Verdicts(
        headlines=with_ranks(comparer, measure_headlines(comparer, standings(baselines)), all_pairs),
        task_estimates=list(map(task_estimates, comparer.index.evaluations)),
        suite_parts=list(suite_parts(comparer.index)),
        changes=changes,
        all_pairs=all_pairs,
        not_compared=not_compared
        + [x for x in other_gaps if frozenset((x.subject, x.reference)) not in listed],
        trends=judge_trends(comparer, known),
        signals=list(measure_signals(comparer)),
        formats=judge_formats(comparer.index),
        unanswered=sum(x.has_accuracy and not x.measures for x in evaluations),
    )
    return verdicts, baselines
