"""Compares two subjects on one figure, and allows for the widest noise that the study shows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, product
from typing import NamedTuple

from senselens.errors import warn
from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.results.subjects import Subject
from senselens.statistics.compare import Comparison, compare
from senselens.statistics.noise import Noise, over_seeds, pooled
from senselens.statistics.outcomes import Tasks, mean_of
from senselens.verdicts.asking import differences_in_asking
from senselens.verdicts.comparable import NO_SHARED_ITEMS, why_not_comparable
from senselens.verdicts.copies import repeated_seeds
from senselens.verdicts.curves import Curves
from senselens.verdicts.fine_tunes import tuned_one_of
from senselens.verdicts.index import EvaluationIndex, MetricKey, Scope
from senselens.verdicts.lineup import Lineup, StepRange
from senselens.verdicts.progress import by_progress

LAST_FEW, LAST_PART = 5, 2 / 3  # a run counts by at most five checkpoints, from its last third
MOST_PHRASES = 4  # on how two sides were asked. With several seeds, they repeat each other.
Seed = Sequence[Subject]  # a single model, or some checkpoints of one run in the order of training


class Side(NamedTuple):
    """What counted for one of the two subjects of a comparison."""

    subject: Subject
    steps: StepRange | None = None
    precision: str = ""  # empty for a served model
    shots: int | None = None  # None in a mean over tasks with different numbers


class Compared(NamedTuple):
    first: Side
    second: Side
    scope: Scope
    comparison: Comparison  # the first less the second
    unlike: tuple[str, ...] = ()  # how the two were not asked alike on this task


class CannotCompare(NamedTuple):
    reason: str  # words that follow "because"


def last_few(positions: Iterable[float], end: float) -> list[float]:
    """Return the last few of the positions that lie in the last third before `end`."""
    return sorted(at for at in positions if LAST_PART * end < at <= end or at == end)[-LAST_FEW:]


class Comparer:
    def __init__(self, evaluations: Sequence[Evaluation], manifest: Manifest) -> None:
        """Give the evaluations of each run in the order of training."""
        self.manifest, self.index = manifest, EvaluationIndex(evaluations, manifest)
        places = {name: place for place, name in enumerate(manifest.planned)}
        subjects = sorted(
            (evaluation.subject for evaluation in self.index.evaluations),
            key=lambda subject: places.get(subject.name, len(places)),
        )
        self.lineup = Lineup(subjects, repeated_seeds(self.index.evaluations))
        # This one also has the subjects without scores.
        self.planned = Lineup(manifest.subjects[name] for name in manifest.planned)
        self.borrowed_seed_noise = cache(self.find_borrowed_seed_noise)
        self.differences_in_asking = cache(differences_in_asking)  # Each category asks again.
        self.curves = Curves(self.index, self.lineup)
        lasts = [run[-1] for run in self.lineup.runs.values() if not run[-1].is_kept_step]
        if not self.lineup.are_on_one_axis(lasts):
            names = ", ".join(run.name for run in self.lineup.runs if run.unit == "epoch")
            warn(
                f"These runs count epochs, and the others count steps: {names}. Where the two kinds meet, "
                "each run counts by its last checkpoint, so check that they were trained equally long."
            )

    def seeds_with_figure(self, subject: Subject, key: MetricKey) -> list[Seed]:
        """Return, for each of the subject's seeds that has this figure, the models that have it."""
        seeds: list[Seed] = []
        for first, *_ in self.lineup.seeds_of(subject):
            if subject.is_seed_mean and first.run:
                seeds.append(self.curves.comparable_checkpoints(first.run, key))
            elif self.index.outcomes(first, key):
                seeds.append([first])
        return self.without_early_ends([seed for seed in seeds if seed])

    def without_early_ends(self, seeds: Sequence[Seed]) -> list[Seed]:
        """Return the seeds, less those whose figure ends over a third earlier than that of another seed.

        Such a seed would pull its whole group back to an early step on this figure, but not on the others.
        Only the steps that all the runs have reached count here, with or without a figure, so a seed that is
        just slow stays.
        """
        runs = self.lineup.runs | self.planned.runs
        ends = [runs[seed[-1].run][-1].position for seed in seeds if seed[-1].run]
        if len(ends) < 2:
            return list(seeds)
        reached = (model.position for model in chain(*seeds) if model.run and model.position <= min(ends))
        earliest_end = LAST_PART * max(reached, default=0)
        return [seed for seed in seeds if not seed[-1].run or seed[-1].position >= earliest_end]

    def at_like_progress(self, seeds: Sequence[Seed]) -> list[Seed]:
        """Return the checkpoints by which each seed counts, so that all are trained about equally long.

        These are the last few that all runs have. If they share none, each run counts by the checkpoint that
        is nearest to the end of the shortest run. Finished runs of different lengths count by their ends.
        """
        lineup, ends = self.lineup, [seed[-1:] for seed in seeds]
        runs = by_progress([seed for seed in seeds if lineup.on_axis(seed[-1])])
        if not runs or not lineup.are_on_one_axis(chain(*ends)):
            return ends
        if len(set(map(max, runs))) > 1 and all(map(lineup.is_at_its_end, chain(*ends))):
            return ends
        end = min(map(max, runs))
        shared = last_few(set(runs[0]).intersection(*runs), end)
        if len(runs) < len(seeds):  # on a rising curve, a mean of checkpoints would lose to a final model
            shared = shared[-1:]
        counting = (
            [run[at] for at in shared or [min(run, key=lambda position: abs(position - end))]] for run in runs
        )
        return [next(counting) if lineup.on_axis(seed[-1]) else seed for seed in seeds]

    def find_borrowed_seed_noise(self, key: MetricKey) -> list[Noise]:
        """Return the noise between two single seeds, as the entries with `runs` show it."""
        groups = (
            self.seeds_with_figure(group.mean, key) for group in self.lineup.seeds if not group.fine_tune
        )
        lasts = ([seed[-1:] for seed in self.at_like_progress(seeds)] for seeds in groups if seeds)
        noises = [
            noise.between_two_seeds() for seeds in lasts for noise in self.mean_over_seeds(seeds, key)[1]
        ]
        return [pooled(noises)] if noises else []

    def noise_between_singles(self, model: Subject, other: Subject, key: MetricKey) -> list[Noise]:
        """Return the widest noise that the study shows for two models, neither of which has several seeds."""
        are_trained_apart = model.entry != other.entry and not (model.fine_tune or other.fine_tune)
        borrowed = self.borrowed_seed_noise(key) if are_trained_apart else []
        return borrowed or self.curves.wobble_of_difference(model, other, key)

    def mean_over_seeds(self, seeds: Sequence[Seed], key: MetricKey) -> tuple[Tasks, list[Noise]]:
        """Return each item's mean and the noise between seeds, or nothing if a model lacks the figure."""
        outcomes = [[self.index.outcomes(model, key) for model in seed] for seed in seeds]
        return over_seeds(list(map(mean_of, outcomes))) if all(map(all, outcomes)) else ([], [])

    def side(self, subject: Subject, seeds: Sequence[Seed], key: MetricKey) -> Side:
        precisions = {
            evaluation.asking.precision
            for seed in seeds
            for evaluation in self.index.evaluations_for(seed[-1], key)
        }
        steps = self.lineup.step_range(chain(*seeds))
        precision = " and ".join(sorted(filter(None, precisions)))
        shots = {evaluation.shots for evaluation in self.index.evaluations_for(seeds[0][-1], key)}
        return Side(subject, steps, precision, shots.pop() if len(shots) == 1 else None)

    def evaluations_of(self, subject: Subject, key: MetricKey) -> Iterator[Evaluation]:
        """Yield the evaluations on the key's tasks of all models that the subject stands for."""
        for model in chain(*self.lineup.seeds_of(subject)):
            yield from self.index.evaluations_for(model, key)

    def is_scored(self, subject: Subject, key: MetricKey) -> bool:
        """Return whether the subject has scores on the key's tasks, even if they do not give its measure."""
        return any(self.evaluations_of(subject, key))

    def why_no_figure(self, lacking: Sequence[Subject], key: MetricKey) -> str:
        unscored = [subject.label() for subject in lacking if not self.is_scored(subject, key)]
        if unscored:
            return "neither has scores there" if len(unscored) > 1 else f"{unscored[0]} has no scores there"
        evaluation = next(self.evaluations_of(lacking[0], key))
        if key.category:
            return f"{lacking[0].label()} has no values there"
        if evaluation.asking.is_from_log:
            return f"{lacking[0].label()} goes by {evaluation.metric} there, and the other does not"
        return f"{lacking[0].label()} has no {'bits per byte' if key.in_units else 'accuracy'} there"

    def compare(self, subject: Subject, reference: Subject, key: MetricKey) -> Compared | CannotCompare:
        """Return the subject less the reference, paired by item, or the reason why that cannot be had."""
        ours, theirs = self.seeds_with_figure(subject, key), self.seeds_with_figure(reference, key)
        if lacking := [side for side, seeds in ((subject, ours), (reference, theirs)) if not seeds]:
            return CannotCompare(self.why_no_figure(lacking, key))
        counting = self.at_like_progress([*ours, *theirs])
        if len(counting) == 2:  # one run against one, so only the wobble of single checkpoints is known
            counting = [seed[-1:] for seed in counting]
        ours, theirs = counting[: len(ours)], counting[len(ours) :]
        for our_seed, their_seed in product(ours, theirs):
            if reason := why_not_comparable(self.index, our_seed[-1], their_seed[-1], key):
                return CannotCompare(reason)
        our_mean, our_noise = self.mean_over_seeds(ours, key)
        their_mean, their_noise = self.mean_over_seeds(theirs, key)
        noises = our_noise + their_noise
        # A single model gets the other side's seed variance. A fine-tune's base has none.
        if len(noises) == 1 and not tuned_one_of(subject, reference):
            noises = [noises[0].against_one_more()]
        noises = noises or self.noise_between_singles(ours[0][0], theirs[0][0], key)
        comparison = compare(our_mean, their_mean, noises)
        if not comparison.n:
            return CannotCompare(NO_SHARED_ITEMS)
        sides = self.side(subject, ours, key), self.side(reference, theirs, key)
        unlike = self.how_unlike(ours, theirs, key) if key.kind in ("task", "category") else ()
        return Compared(*sides, self.index.scope(ours[0][-1], key), comparison, unlike)

    def how_unlike(self, ours: Sequence[Seed], theirs: Sequence[Seed], key: MetricKey) -> tuple[str, ...]:
        """Return a few phrases on how two sides were not asked alike on the key's task."""
        sides = ([self.index.evaluations_for(seed[-1], key)[0] for seed in side] for side in (ours, theirs))
        phrases = (phrase for pair in product(*sides) for phrase in self.differences_in_asking(*pair))
        return tuple(dict.fromkeys(phrases))[:MOST_PHRASES]
