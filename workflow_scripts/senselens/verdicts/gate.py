"""What `--fail-if-worse` goes by: what it compared, what is worse now, and what it could not judge."""

from collections.abc import Iterator, Sequence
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
from senselens.verdicts.judging import WORSE
from senselens.verdicts.trends import Trend


@dataclass(frozen=True)
class Coverage:
    """What the gate has judged, and what it should have judged and could not."""

    compared: list[tuple[Subject, Subject]]
    first_checkpoints: list[Subject]  # which have nothing before them, and so pass
    unscored_first_checkpoints: list[Subject]
    gaps: list[NotCompared]


@dataclass(frozen=True)
class Failures:
    """All that is worse now."""

    breaks: list[Break]  # that have not recovered
    changes: list[Change]
    trends: list[Trend]
    slides: list[BestCheckpoint]  # in which the last checkpoint is further from the best than the wobble goes


def is_followed(checkpoint: Subject) -> bool:
    """Return whether the gate follows its run. It leaves out a fine-tune's steps and a replaced run."""
    return bool(checkpoint.run and not checkpoint.run.replaced_by and not checkpoint.fine_tune)


def failures_among(
    changes: Sequence[Change],
    breaks: Sequence[Break],
    trends: Sequence[Trend],
    bests: Sequence[BestCheckpoint],
) -> Failures:
    return Failures(
        [x for x in breaks if not x.recovered_at and is_followed(x.first_bad)],
        [x for x in changes if x.is_latest and x.difference.verdict == WORSE],
        [
            x
            for x in trends
            if x.difference.verdict == WORSE and x.difference.noise != ITEMS and is_followed(x.last)
        ],
        [x for x in bests if x.is_last_worse and x.is_unusual and is_followed(x.last)],
    )


def planned_tasks(comparer: Comparer, subject: Subject) -> set[str]:
    """Return the tasks on which the study scores a model, or any seed of a group."""
    if subject not in comparer.planned.subjects:  # `accuracy.models` leaves out the reference
        return set(comparer.manifest.tasks)
    models = chain(*comparer.planned.seeds_of(subject))
    return {task for model in models for task in comparer.manifest.planned[model.name]}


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
    without_answers = {x.task for x in evaluations if x.has_accuracy and not x.measures}
    lines = group_by(changes, lambda change: (change.subject, change.reference.entry))
    compared, missing = [], []
    for subject, reference in required_pairs(comparer):
        made = lines.get((subject, reference.entry), [])
        compared += [(subject, line.reference) for line in made if line.is_latest or line.is_within_run]
        wanted = planned_tasks(comparer, subject) & planned_tasks(comparer, reference)
        if tasks := wanted - without_answers - {line.scope.task for line in made}:
            of_pair = (x for x in gaps if (x.subject, x.reference.entry) == (subject, reference.entry))
            with_reason = [gap for gap in of_pair if not gap.tasks or tasks.intersection(gap.tasks)]
            no_scores = NotCompared(
                subject, reference, "one of them has no scores there", tuple(sorted(tasks))
            )
            missing += with_reason or [no_scores]
    # Two runs may also meet at an earlier checkpoint, at which both have come equally far.
    compared += [(change.subject, change.reference) for change in changes if change.is_latest]
    scored = group_by(evaluations, lambda evaluation: evaluation.subject)
    firsts = [run[0] for run in comparer.planned.runs.values() if len(run) == 1 and is_followed(run[0])]
    unscored = [x for x in firsts if planned_tasks(comparer, x) - {y.task for y in scored.get(x, ())}]
    firsts = [checkpoint for checkpoint in firsts if checkpoint not in unscored]
    return Coverage(list(dict.fromkeys(compared)), firsts, unscored, list(dict.fromkeys(missing)))
