"""Where each run got worse on a task, a category or a mean, and whether it has recovered."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from senselens.grouping import group_by
from senselens.results.subjects import Run, Subject
from senselens.statistics.breaks import Drop, DropFinder
from senselens.statistics.compare import compare, shared_metric
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL, Estimate
from senselens.statistics.noise import CHECKPOINTS, ITEMS, mean_over_items
from senselens.verdicts.changes import Change
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.index import MetricKey, Scope
from senselens.verdicts.judging import WORSE

# How often a flat run may get a break on its tasks and means. Its categories may get one as often again.
FALSE_BREAKS = SIGNIFICANCE_LEVEL / 2


@dataclass(frozen=True)
class Break:
    """A stretch in which a run is worse than before. Unless it is a spike, it is a line of breaks.csv."""

    first_bad: Subject
    last_good: Subject  # the checkpoint just before
    recovered_at: Subject | None
    scope: Scope
    metric: str
    difference: Estimate  # the figure of the first bad checkpoint, less that of the last good one
    remaining: float  # the figure of the run's last checkpoint, less that of the last good one
    noise: str  # checkpoints if it is beyond the run's wobble, or items if the run is too short to tell
    is_spike: bool = False  # whether it recovered within two checkpoints
    is_widespread: bool = False  # whether it is on a category, and most others lost at least half as much
    is_gradual: bool = False  # whether the loss since then came in many small steps, as in overfitting

    @property
    def is_in_units(self) -> bool:
        return self.scope.in_units


class RunFigure(NamedTuple):
    """One curve of one run."""

    run: Run
    key: MetricKey


def exceeds_seed_noise(comparer: Comparer, drop: Change, test_count: int) -> bool:
    """Return whether a drop in a short run is larger than its group's seeds differed just before it.

    Such a run shows no wobble, and an ablation has so many of them that some would always get worse.
    """
    group, key = drop.subject.seed_group, drop.scope.key
    if not group or drop.difference.noise != ITEMS or group not in comparer.lineup.seeds:
        return True
    seeds = comparer.seeds_with_figure(group.mean, key)
    before = [[model] for seed in seeds for model in seed if model.position == drop.reference.position]
    noises = (
        [noise.between_two_seeds() for noise in comparer.mean_over_seeds(before, key)[1]] if before else []
    )
    later, earlier = (comparer.index.outcomes(model, key) for model in (drop.subject, drop.reference))
    one_sided_p = compare(later, earlier, noises).p / 2
    return one_sided_p * test_count * len(before) < SIGNIFICANCE_LEVEL


def is_widespread(comparer: Comparer, first_bad: Subject, last_good: Subject, key: MetricKey) -> bool:
    """Return whether most other categories of the task lost at least half as much at this checkpoint."""

    def change(category: str | None) -> float:
        sides = [
            comparer.index.outcomes(checkpoint, key._replace(category=category))
            for checkpoint in (first_bad, last_good)
        ]
        return mean_over_items(sides[0]).value - mean_over_items(sides[1]).value if all(sides) else 0

    others = [other for other in comparer.index.judged_categories.get(key.name, ()) if other != key.category]
    if not (key.category and (category_change := change(key.category))):
        return False
    return 2 * sum(change(category) / category_change >= 0.5 for category in others) > len(others)


def as_break(comparer: Comparer, curve: RunFigure, drop: Drop, pair: Change | None) -> Break:
    """Return the break that a drop is. If its first `pair` is worse by itself, it has that one's figures."""
    checkpoints = comparer.curves.comparable_checkpoints(*curve)
    first_bad = checkpoints[drop.start]
    sign = -comparer.index.outcomes(checkpoints[0], curve.key)[0].sign_of_gain
    difference = drop.size._replace(value=sign * drop.size.value).estimate()
    if pair:
        difference = Estimate(
            pair.difference.difference, pair.difference.low, pair.difference.high, difference.n
        )
    return Break(
        first_bad,
        checkpoints[drop.start - 1],
        None if drop.end is None else checkpoints[drop.end],
        comparer.index.scope(first_bad, curve.key),
        shared_metric(comparer.index.outcomes(first_bad, curve.key)),
        difference,
        sign * drop.remaining,
        CHECKPOINTS if comparer.curves.curve(*curve) else ITEMS,
        drop.is_spike,
        is_widespread(comparer, first_bad, checkpoints[drop.start - 1], curve.key),
        drop.is_gradual,
    )


def breaks_in(
    comparer: Comparer, curve: RunFigure, worse_changes: Iterable[Change], error_rate: float
) -> Iterator[Break]:
    """Yield the breaks and spikes of one curve."""
    checkpoints, margins = comparer.curves.comparable_checkpoints(*curve), comparer.manifest.margins
    places = {checkpoint: place for place, checkpoint in enumerate(checkpoints)}
    worse_neighbours = {
        places[change.subject]: change
        for change in worse_changes
        if change.subject in places
        and places.get(change.reference) == places[change.subject] - 1
        and exceeds_seed_noise(comparer, change, len(checkpoints) - 1)
    }
    outcomes = [comparer.index.outcomes(checkpoint, curve.key) for checkpoint in checkpoints]
    first = outcomes[0][0]
    finder = DropFinder(outcomes, comparer.curves.curve(*curve), margins.of(first.metric, first.direction))
    for drop in finder.drops(error_rate, worse_neighbours):
        yield as_break(comparer, curve, drop, worse_neighbours.get(drop.start))


def find_breaks(comparer: Comparer, changes: Sequence[Change]) -> list[Break]:
    """Return the breaks and the spikes of every run. `changes` has those of the tasks and the categories."""
    index, lineup = comparer.index, comparer.lineup
    keys = [key for key in index.keys_with_categories() if not index.repeats_a_task(key)]
    curves = [
        RunFigure(run, key)
        for run in lineup.runs
        for key in keys
        if len(comparer.curves.comparable_checkpoints(run, key)) > 1
    ]

    def family(curve: RunFigure) -> tuple[str, bool]:
        """Return what the curves have in common that are corrected together. A group's seeds are one run."""
        return lineup.runs[curve.run][0].run_or_group_name, curve.key.kind == "category"

    family_sizes = Counter(map(family, curves))
    worse_changes = group_by(
        (change for change in changes if change.is_within_run and change.difference.verdict == WORSE),
        lambda change: (change.subject.run, change.scope.key),
    )
    return [
        run_break
        for curve in curves
        for run_break in breaks_in(
            comparer, curve, worse_changes.get(curve, ()), FALSE_BREAKS / family_sizes[family(curve)]
        )
    ]
