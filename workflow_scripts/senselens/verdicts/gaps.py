"""The comparisons that a study asks for and that cannot be made, each with its reason."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from senselens.grouping import group_by
from senselens.results.subjects import Subject
from senselens.verdicts.comparing import CannotCompare, Compared, Comparer, Seed
from senselens.verdicts.index import MetricKey
from senselens.verdicts.pairs import wanted_pairs


@dataclass(frozen=True)
class NotCompared:
    """A pair that should have had a verdict, and has none."""

    subject: Subject
    reference: Subject
    reason: str  # words that follow "because"
    tasks: tuple[str, ...] = ()  # empty if the reason holds for the pair as a whole
    study_shots: int = 0


def is_planned(comparer: Comparer, models: Iterable[Subject], key: MetricKey) -> bool:
    """Return whether the study scores one of these models on the key's task, with its number of shots."""
    manifest = comparer.manifest
    return any(
        manifest.study_shots(key.name, shots) == key.study_shots
        for model in models
        for shots in manifest.planned.get(model.name, {}).get(key.name, ())
    )


def is_log_of_answers(comparer: Comparer, subject: Subject, key: MetricKey) -> bool:
    return any(
        evaluation.asking.is_from_log and evaluation.has_accuracy
        for evaluation in comparer.evaluations_of(subject, key)
    )


def needs_a_reason(comparer: Comparer, subject: Subject, reference: Subject, key: MetricKey) -> bool:
    """Return whether a comparison that failed on a task is one that the reader would look for."""
    lacking = [side for side in (subject, reference) if not comparer.seeds_with_figure(side, key)]
    if len(lacking) == 2 and all(comparer.is_scored(side, key) for side in lacking):
        return False  # the measure does not apply, as accuracy does not to held-out text
    if key.in_units and any(side.fine_tune for side in lacking):
        return False  # a trained head has no bits per byte
    if key.in_units and any(is_log_of_answers(comparer, side, key) for side in lacking):
        return False  # nor has a log of written answers, which is compared by its accuracy
    return all(is_planned(comparer, chain(*comparer.lineup.seeds_of(side)), key) for side in lacking)


def by_reason(
    subject: Subject, reference: Subject, reasons: Iterable[tuple[MetricKey, str]]
) -> list[NotCompared]:
    """Return one line for all the tasks on which a pair failed for the same reason."""
    groups = group_by(reasons, lambda failure: (failure[1], failure[0].study_shots))
    return [
        NotCompared(subject, reference, reason, tuple(dict.fromkeys(key.title for key, _ in failures)), shots)
        for (reason, shots), failures in groups.items()
    ]


def is_missing(comparer: Comparer, seed: Seed, mean: Subject, key: MetricKey) -> bool:
    """Return whether a seed lacks a figure, or has it too early to count. A copied seed is not missing."""
    with_figure = {model for model in seed if comparer.index.outcomes(model, key)}
    is_listed = not with_figure.isdisjoint(chain(*comparer.lineup.seeds_of(mean)))
    counts = not with_figure.isdisjoint(chain(*comparer.seeds_with_figure(mean, key)))
    return not with_figure or (is_listed and not counts)


def missing_seeds(
    comparer: Comparer, mean: Subject, other: Subject, keys: Iterable[MetricKey]
) -> Iterator[NotCompared]:
    """Yield the seeds that are missing from a mean which was compared by these keys."""
    for seed in (
        comparer.planned.seeds_of(mean) if mean.is_seed_mean and mean in comparer.planned.subjects else ()
    ):
        when = " late in its run" if seed[-1].run else ""
        reason = f"it has no scores there{when}, so {mean.label()} counts by its other seeds"
        lacking = (
            key for key in keys if is_planned(comparer, seed, key) and is_missing(comparer, seed, mean, key)
        )
        yield from by_reason(seed[-1], other, ((key, reason) for key in lacking))


def with_other_shots(comparer: Comparer, subject: Subject, reference: Subject) -> list[NotCompared]:
    """Return the tasks that the two have only with different numbers of shots."""
    manifest, tasks_by_reason = comparer.manifest, dict[str, list[str]]()
    ours, theirs = (
        manifest.planned.get(comparer.lineup.seeds_of(side)[0][-1].name, {}) for side in (subject, reference)
    )
    for task in (task for task in ours if task in theirs):
        our_places, their_places = (
            {manifest.study_shots(task, count) for count in side[task]} for side in (ours, theirs)
        )
        if our_places.isdisjoint(their_places):
            our_shots, their_shots = (" and ".join(map(str, side[task])) for side in (ours, theirs))
            reason = f"{subject.label()} was given {our_shots} shots, and {reference.label()} {their_shots}"
            tasks_by_reason.setdefault(reason, []).append(task)
    return [
        NotCompared(subject, reference, reason, tuple(tasks)) for reason, tasks in tasks_by_reason.items()
    ]


def gaps_in(
    comparer: Comparer,
    subject: Subject,
    reference: Subject,
    results: Mapping[MetricKey, Compared | CannotCompare],
) -> list[NotCompared]:
    """Return what is missing from a pair's results. Two listed models with no comparison always get a line.

    A mean fails only where one of its tasks does, and that task gives the reason. A category is named only
    if its task was compared.
    """
    on_tasks = {key: result for key, result in results.items() if key.kind == "task"}
    failures = ((key, result.reason) for key, result in on_tasks.items() if isinstance(result, CannotCompare))
    gaps = by_reason(
        subject,
        reference,
        (failure for failure in failures if needs_a_reason(comparer, subject, reference, failure[0])),
    )
    compared = [key for key, result in on_tasks.items() if isinstance(result, Compared)]
    other_shots = with_other_shots(comparer, subject, reference)
    if not (compared or gaps or other_shots) and (subject.fine_tune or subject.is_untrained):
        return []  # It is there for a task of its own, so nobody looks for this comparison.
    if not compared and not gaps:
        return [
            NotCompared(
                subject, reference, other_shots[0].reason if other_shots else "they have no task in common"
            )
        ]
    lacking_categories = (
        (key, result.reason)
        for key, result in results.items()
        if key.category
        and isinstance(result, CannotCompare)
        and isinstance(results[key.whole_task], Compared)
    )
    return [
        *gaps,
        *other_shots,
        *by_reason(subject, reference, lacking_categories),
        *missing_seeds(comparer, subject, reference, compared),
        *missing_seeds(comparer, reference, subject, compared),
    ]


def planned_pairs(comparer: Comparer) -> list[tuple[Subject, Subject]]:
    """Return the pairs that the study would compare if all its models had scores."""
    planned, named_reference = comparer.planned, comparer.manifest.reference
    pairs = [(pair.subject, pair.reference) for pair in wanted_pairs(planned, named_reference)]
    if named_reference and named_reference not in planned.subjects:  # `accuracy.models` leaves it out
        pairs += [(models[-1], named_reference) for models in planned.entries]
    return pairs


def pairs_without_scores(comparer: Comparer) -> Iterator[NotCompared]:
    """Yield the pairs that the study plans, and in which a subject has no figure on any task."""
    for subject, reference in planned_pairs(comparer):
        if unscored := next(
            (side for side in (reference, subject) if side not in comparer.lineup.subjects), None
        ):
            yield NotCompared(subject, reference, f"{unscored.label()} has no figure on any task")
