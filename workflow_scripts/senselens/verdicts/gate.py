"""What `--fail-if-worse` goes by: what it compared, what is worse now, and what it could not judge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from senselens.grouping import group_by
from senselens.results.evaluation import Evaluation
from senselens.results.subjects import Subject
from senselens.statistics.noise import ITEMS
from senselens.verdicts.best_checkpoints import BestCheckpoint
from senselens.verdicts.breaks import Break
from senselens.verdicts.changes import Change
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.gaps import NotCompared, planned_pairs
from senselens.verdicts.index import MetricKey
from senselens.verdicts.judging import WORSE
from senselens.verdicts.trends import Trend


@dataclass(frozen=True)
class Coverage:
    """What the gate has judged, and what it should have judged and could not."""

    compared: list[tuple[Subject, Subject]]
    searched: list[tuple[Subject, int]]  # a run's newest checkpoint, and how many were searched for breaks
    first_checkpoints: list[Subject]  # which have nothing before them, and so pass
    unscored_first_checkpoints: list[Subject]
    gaps: list[NotCompared]


@dataclass(frozen=True)
class Failures:
    """All that is worse now."""

    breaks: list[Break]  # that have not recovered
    changes: list[Change]
    trends: list[Trend]
    slides: list[BestCheckpoint]  # in which the last checkpoint is worse than the best, beyond any wobble


def is_followed(checkpoint: Subject) -> bool:
    """Return whether the gate follows its run. It leaves out a fine-tune's steps and a replaced run."""
    return bool(checkpoint.run and not checkpoint.run.replaced_by and not checkpoint.fine_tune)


def is_slide(best: BestCheckpoint) -> bool:
    """Return whether a run has fallen from its best checkpoint. A short seed of a group cannot show it."""
    is_short_run = best.is_unusual is None and not best.last.seed_group
    return best.is_last_worse and is_followed(best.last) and bool(best.is_unusual or is_short_run)


def failures_among(
    changes: Sequence[Change],
    breaks: Sequence[Break],
    trends: Sequence[Trend],
    bests: Sequence[BestCheckpoint],
) -> Failures:
    return Failures(
        [
            run_break
            for run_break in breaks
            if not run_break.recovered_at and is_followed(run_break.first_bad)
        ],
        [change for change in changes if change.is_gated and change.difference.verdict == WORSE],
        [
            trend
            for trend in trends
            if trend.difference.verdict == WORSE
            and trend.difference.noise != ITEMS
            and is_followed(trend.last)
        ],
        list(filter(is_slide, bests)),
    )


def planned_tasks(comparer: Comparer, subject: Subject) -> set[tuple[str, int]]:
    """Return the tasks on which the study scores a model or any seed of a group, with their study shots."""
    manifest = comparer.manifest
    if subject in comparer.planned.subjects:
        plans = [manifest.planned[model.name] for model in chain(*comparer.planned.seeds_of(subject))]
    else:  # `accuracy.models` leaves out the reference
        plans = list(manifest.planned.values())
    return {
        (task, manifest.study_shots(task, shots)) for plan in plans for task in plan for shots in plan[task]
    }


def lacking_from(
    comparer: Comparer, lines: Sequence[Change], wanted: set[tuple[str, int]]
) -> set[tuple[str, int]]:
    """Return the titles and study shots of the `wanted` tasks and their categories that have no line."""
    made = {(line.scope.key.title, line.scope.study_shots) for line in lines}
    categories = (
        key for key in comparer.index.category_keys() if (key.name, key.study_shots) in wanted & made
    )
    return (wanted | {(key.title, key.study_shots) for key in categories}) - made


def count_searched(comparer: Comparer, newest: Subject, keys: Iterable[MetricKey]) -> int:
    """Return how many checkpoints of a run can be compared with its newest on all these figures."""
    return min(len(comparer.curves.comparable_checkpoints(newest.run, key)) for key in keys)


def required_pairs(comparer: Comparer) -> Iterator[tuple[Subject, Subject]]:
    """Yield each run's newest checkpoint with the one before it, and each entry with the reference."""
    for subject, reference in planned_pairs(comparer):
        is_within_run = is_followed(subject) and subject.run == reference.run
        is_newest = comparer.planned.is_last(subject)
        if is_newest and (is_within_run or comparer.planned.counts_for_gate(subject)):
            yield subject, reference


def find_coverage(
    comparer: Comparer,
    evaluations: Sequence[Evaluation],
    changes: Sequence[Change],
    gaps: Sequence[NotCompared],
) -> Coverage:
    """Return which of the required pairs were compared on all tasks that the study plans for both.

    If the checkpoint before the newest has no scores, an earlier one may take its place.
    """
    without_answers = {
        evaluation.task for evaluation in evaluations if evaluation.has_accuracy and not evaluation.measures
    }
    lines = group_by(changes, lambda change: (change.subject, change.reference.entry))
    compared, searched, missing = [], [], []
    for subject, reference in required_pairs(comparer):
        made = lines.get((subject, reference.entry), [])
        compared += [(subject, line.reference) for line in made if line.is_gated or line.is_within_run]
        if keys := [line.scope.key for line in made if line.is_within_run]:
            searched.append((subject, count_searched(comparer, subject, keys)))
        of_both = planned_tasks(comparer, subject) & planned_tasks(comparer, reference)
        wanted = {(task, shots) for task, shots in of_both if task not in without_answers}
        if lacking := lacking_from(comparer, made, wanted):
            with_reason = [
                gap
                for gap in gaps
                if (gap.subject, gap.reference.entry) == (subject, reference.entry)
                if not gap.tasks or any((title, gap.study_shots) in lacking for title in gap.tasks)
            ]
            titles = tuple(sorted({title for title, _ in lacking}))
            missing += with_reason or [
                NotCompared(subject, reference, "one of them has no scores there", titles)
            ]
    # Two runs may also meet at an earlier checkpoint, at which both have come equally far.
    compared += [(change.subject, change.reference) for change in changes if change.is_gated]
    scored = {(evaluation.subject, evaluation.task) for evaluation in evaluations}
    firsts = [run[0] for run in comparer.planned.runs.values() if len(run) == 1 and is_followed(run[0])]
    unscored = [
        first
        for first in firsts
        if any((first, task) not in scored for task, _ in planned_tasks(comparer, first))
    ]
    firsts = [checkpoint for checkpoint in firsts if checkpoint not in unscored]
    compared, missing = list(dict.fromkeys(compared)), list(dict.fromkeys(missing))
    return Coverage(compared, searched, firsts, unscored, missing)
