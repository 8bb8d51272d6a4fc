"""Noise beyond the sample of items: how far a figure moves between seeds, and between checkpoints.

On 128 published curves of Pythia, the median wobble is 0.98 times the scatter around a line through the late
checkpoints, and 1.14 times if 30% of them are dropped (`make test-verdicts`).
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from senselens.statistics.intervals import Mean, clustered_mean, satterthwaite
from senselens.statistics.outcomes import Tasks, mean_of, over_tasks, weighted_sum

ITEMS, CHECKPOINTS, SEEDS = "items", "checkpoints", "seeds"
FEWEST_CHECKPOINTS = 8
TERMS = 12, 48  # the fewest and the most that estimate the wobble. Between these, it is half of the run.
OUTLIER_FACTOR = 100  # times the usual square. Such a term comes from a break, and is no wobble.
SPIKE_FACTOR = 25  # the same for the test of breaks, whose medians are not moved by a spike
# As shares of the loss on held-out text. The 16 runs of Ai2's OLMo ladder wobble by at most 0.3% in their
# second half, and their largest rise from one checkpoint to the next is 3.8%.
LARGE_CHANGE, MOST_WOBBLE = 0.15, 0.02
STEADY_GAINS = 4, 5  # the fewest and the most gains in a row that are asked of a curve that only improves


class Noise(NamedTuple):
    """The variance that a mean over items would show if the training were done again."""

    kind: str
    variance: float
    from_items: float  # the part of it that is there only because the items are few
    degrees: float  # of freedom
    seeds: int = 0

    def times(self, factor: float) -> "Noise":
        return self._replace(variance=factor * self.variance, from_items=factor * self.from_items)

    def against_one_more(self) -> "Noise":
        """Return the noise in a mean over seeds less one seed of something else.

        That seed's noise is unknown, so it is taken to be that of one of these seeds.
        """
        return self.times(1 + self.seeds)

    def between_two_seeds(self) -> "Noise":
        """Return the noise in the difference of two single seeds, from that of a mean over seeds."""
        return self.times(2 * self.seeds)._replace(seeds=1)


def pooled(noises: Sequence[Noise]) -> Noise:
    """Return one estimate from several of the same noise. Each counts by its degrees of freedom."""
    degrees = [noise.degrees for noise in noises]
    variance, from_items = np.average([(noise.variance, noise.from_items) for noise in noises], 0, degrees)
    return noises[0]._replace(variance=variance, from_items=from_items, degrees=sum(degrees))


def with_noise(mean: Mean, noises: Sequence[Noise]) -> Mean:
    """Add noise to a mean whose variance is that of the items. The part that both have is counted once."""
    if not noises:
        return mean
    item_variance = max(0.0, mean.variance - sum(noise.from_items for noise in noises))
    variances, degrees = zip(
        *((noise.variance, noise.degrees) for noise in noises), (item_variance, mean.degrees), strict=True
    )
    return mean._replace(
        variance=max(mean.variance, sum(variances)), degrees=satterthwaite(variances, degrees)
    )


def mean_over_items(tasks: Tasks) -> Mean:
    """Return the average over tasks, with only the noise of the items."""
    return over_tasks([clustered_mean(task.weighted, task.groups) for task in tasks], tasks)


def over_seeds(seeds: Sequence[Tasks]) -> tuple[Tasks, list[Noise]]:
    """Return the mean over seeds, and its noise. One seed alone shows none."""
    mean, count = mean_of(seeds), len(seeds)
    if count == 1:
        return mean, []
    deviations = [mean_over_items(weighted_sum([seed, mean], [1, -1])) for seed in seeds]
    variance, from_items = np.sum(
        [(deviation.value**2, deviation.variance) for deviation in deviations], 0
    ) / (count * (count - 1))
    return mean, [Noise(SEEDS, variance, from_items, count - 1, count)]


def bends(positions: NDArray) -> NDArray:
    """Return, as [term, 3], the weights that give each inner checkpoint's distance from its neighbours' line.

    They are scaled so that a term varies as much as one checkpoint does. With even steps they are
    (1, -2, 1) / sqrt(6).
    """
    before, here, after = positions[:-2], positions[1:-1], positions[2:]
    weights = np.stack([after - here, before - after, here - before], axis=1)
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


class Curve:
    """One measure over a run's checkpoints, which tells how much the run wobbles.

    A term is one checkpoint's distance from the line between its two neighbours. The wobble is the mean
    square of the terms nearby.
    """

    def __init__(
        self, positions: Sequence[float], checkpoints: Sequence[Tasks], is_text: bool = False
    ) -> None:
        self.positions, self.is_text = np.array(positions, float), is_text
        self.values = np.array([mean_over_items(tasks).value for tasks in checkpoints])
        self.sign_of_gain = checkpoints[0][0].sign_of_gain
        # A bend counts as wobble. Early in training, a curve is straighter over the logarithm of the steps.
        triples = sliding_window_view(self.values, 3)
        axes = bends(self.positions), bends(np.log1p(self.positions))
        self.weights = min(axes, key=lambda weights: np.abs((weights * triples).sum(1)).sum())
        terms = [
            mean_over_items(weighted_sum(checkpoints[at : at + 3], weights))
            for at, weights in enumerate(self.weights)
        ]
        self.squares, self.from_items = np.array([(term.value**2, term.variance) for term in terms]).T

    def degrees_of_freedom(self, terms: NDArray) -> float:
        """Return the degrees of freedom of these terms.

        Those that share checkpoints are correlated, so 12 give about 6.
        """
        squared_correlations = float(len(terms))  # each with itself
        for gap in (1, 2):  # terms that are further apart share no checkpoint
            first = terms[np.isin(terms + gap, terms)]
            correlations = (self.weights[first, gap:] * self.weights[first + gap, :-gap]).sum(1)
            squared_correlations += 2 * np.square(correlations).sum()
        return len(terms) ** 2 / squared_correlations

    def touching(self, positions: Collection[float]) -> NDArray:
        """Return which terms use a checkpoint at one of these positions."""
        is_named = (self.positions[:, None] == list(positions)).any(1)
        return is_named[:-2] | is_named[1:-1] | is_named[2:]

    def spanning(self, gaps: Collection[int]) -> NDArray:
        """Return which terms have checkpoints on both sides of one of these gaps. Gap 5 follows place 4."""
        return np.isin(np.arange(len(self.weights)), [gap - back for gap in gaps for back in (1, 2)])

    def usual_terms(self, near: int, is_usable: NDArray, most: int, outlier: float) -> NDArray:
        """Return the usable terms that are nearest to a checkpoint, without the outliers among them."""
        terms = np.flatnonzero(is_usable & np.isfinite(self.from_items))
        if not terms.size:
            return terms
        terms = terms[np.argsort(np.abs(terms + 1 - near), kind="stable")][:most]
        usual = np.median([self.squares[terms], self.from_items[terms]], axis=1).max()
        return np.sort(terms[self.squares[terms] <= outlier * (usual or math.inf)])

    def noise_of(self, terms: NDArray) -> list[Noise]:
        """Return the wobble that these terms show, or no noise if there are none."""
        if not terms.size:
            return []
        variance, from_items = self.squares[terms].mean(), self.from_items[terms].mean()
        return [Noise(CHECKPOINTS, variance, from_items, self.degrees_of_freedom(terms))]

    def wobble(
        self,
        near: float,
        without: Collection[float] = (),
        using: Collection[float] = (),
        jumps: Collection[float] = (),
    ) -> list[Noise]:
        """Return the wobble of one checkpoint near this position.

        Test a checkpoint `without` itself, or a broken one hides itself. Test a mean of checkpoints `using`
        them all, or a spike among them looks like a trend. The `jumps` are the checkpoints at which the run
        is known to have broken or recovered, which is no wobble.
        """
        is_smooth = ~self.spanning(np.searchsorted(self.positions, list(jumps)))
        place, most = np.abs(self.positions - near).argmin(), np.clip(len(self.positions) // 2, *TERMS)
        terms = self.usual_terms(int(place), is_smooth & ~self.touching(without), most, OUTLIER_FACTOR)
        forced = np.flatnonzero(is_smooth & np.isfinite(self.from_items) & self.touching(using))
        return self.noise_of(np.union1d(terms, forced) if terms.size else terms)

    def wobble_beside_gap(self, gap: int) -> list[Noise]:
        """Return the wobble for the test of a break at this gap, without the gap and without spikes."""
        return self.noise_of(self.usual_terms(gap, ~self.spanning([gap]), TERMS[1], SPIKE_FACTOR))

    def has_only_improved(self, position: float) -> bool:
        """Return whether each of the last few checkpoints up to this one was better than the one before."""
        end = int(np.searchsorted(self.positions, position, "right"))
        gains = self.sign_of_gain * np.diff(self.values[max(0, end - STEADY_GAINS[1] - 1) : end])
        return len(gains) >= STEADY_GAINS[0] and bool((gains > 0).all())

    def value_at(self, position: float) -> float:
        """Return the value of the checkpoint at this position, or NaN if it is not on the curve."""
        place = int(np.searchsorted(self.positions, position))
        return self.values[place] if position in self.positions[place : place + 1] else math.nan

    def for_change(self, wobble: list[Noise], start: float, old: float, new: float) -> list[Noise]:
        """Return the wobble to test a change against, from `old` at the position `start` to `new`.

        A few checkpoints on a steep or broken curve show much wobble, with few degrees of freedom. Then even
        a doubled loss would pass for noise, so there are two limits.
        """
        # A large change on held-out text is tested against the most that a healthy run wobbles.
        if self.is_text and abs(new - old) > LARGE_CHANGE * min(old, new):
            most = (MOST_WOBBLE * min(old, new)) ** 2
            return [
                Noise(noise.kind, min(noise.variance, most), min(noise.from_items, most), math.inf)
                for noise in wobble
            ]
        # Where a curve has only improved, the estimate is mostly its bend. It is then hardly ever too low.
        if self.sign_of_gain * (new - old) < 0 and self.has_only_improved(start):
            return [noise._replace(degrees=math.inf) for noise in wobble]
        return wobble
