"""Finds where a curve over checkpoints gets worse, and whether it comes back.

A checkpoint goes by its place in the curve here. Gap 5 lies between the checkpoints 4 and 5.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from senselens.statistics.compare import difference_over_items
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL, Mean
from senselens.statistics.noise import Curve, Noise, mean_over_items, with_noise
from senselens.statistics.outcomes import Tasks, mean_of, on_shared_rows

WINDOW = 5  # the most checkpoints on each side of a gap
LASTING_CHECKPOINTS = 3  # A drop that recovers sooner is a spike.
MEDIAN_FACTOR = 1.4  # the median of three to five values varies about this much more than their mean
CLEAR_DEVIATIONS = 3  # standard deviations of the wobble


class Drop(NamedTuple):
    """A stretch of checkpoints that are worse than those before them."""

    start: int  # the first bad checkpoint
    end: int | None  # the first one that is as good as before, or None if the curve has not recovered
    size: Mean  # how much worse the first bad checkpoint is than the last good one
    remaining: float  # and how much worse the run's last checkpoint is
    is_gradual: bool  # whether that came in many small steps, as in overfitting

    @property
    def is_spike(self) -> bool:
        return self.end is not None and self.end - self.start < LASTING_CHECKPOINTS


class Suspect(NamedTuple):
    """A gap at which the curve is significantly worse, with the checkpoint at which that began."""

    start: int
    gap: int
    size: float


def variance_factor(count: int) -> float:
    """Return the variance of the median of so many checkpoints, in units of the wobble."""
    return (MEDIAN_FACTOR if count > 2 else 1) / count


class Rise(NamedTuple):
    """The losses from the last good checkpoint of a drop to the next drop, with their positions."""

    losses: Sequence[float]
    positions: Sequence[float]

    @property
    def total(self) -> float:
        return self.losses[-1] - self.losses[0]

    def stands_out(self, number: int) -> bool:
        """Return whether one gap rises over three times as much as the others, also for its width."""
        rises, widths = np.diff(self.losses), np.diff(self.positions)
        usual_rise, usual_width = (np.delete(sizes, number).mean() for sizes in (rises, widths))
        return bool(rises[number] > 3 * usual_rise * max(1, widths[number] / usual_width))

    @property
    def is_gradual(self) -> bool:
        """Whether its first gap has under a third of it, and does not stand out."""
        if len(self.losses) <= 3:  # Two gaps are too few to tell.
            return False
        return 3 * max(0, self.losses[1] - self.losses[0]) < self.total and not self.stands_out(0)


class DropFinder:
    """A search for the drops in one measure over a run's checkpoints."""

    def __init__(self, checkpoints: Sequence[Tasks], curve: Curve | None, margin: float) -> None:
        """Take the outcomes in the order of training. A run that is too short to wobble has no `curve`."""
        self.checkpoints, self.curve, self.margin = on_shared_rows(checkpoints), curve, margin
        self.sign_of_loss = -checkpoints[0][0].sign_of_gain  # so that a higher loss is always worse
        self.losses = [self.sign_of_loss * mean_over_items(tasks).value for tasks in self.checkpoints]

    def sides(self, gap: int, most: int = WINDOW) -> tuple[range, range]:
        """Return the checkpoints before a gap, and those after it."""
        return range(max(0, gap - most), gap), range(gap, min(len(self.losses), gap + most))

    def median_loss(self, places: range) -> float:
        return median(self.losses[places.start : places.stop])

    def wobble(self, gap: int) -> list[Noise]:
        return self.curve.wobble_beside_gap(gap) if self.curve else []

    def shift(self, before: range, after: range) -> Mean:
        """Return how much worse the median of `after` is, with the noise of the items and of the wobble."""
        means = (mean_of(self.checkpoints[side.start : side.stop]) for side in (after, before))
        old, new = self.median_loss(before), self.median_loss(after)
        wobble = self.wobble(before.stop)
        if self.curve:
            wobble = self.curve.for_change(
                wobble, self.curve.positions[before[-1]], self.sign_of_loss * old, self.sign_of_loss * new
            )
        noises = [
            noise._replace(
                variance=noise.variance * (variance_factor(len(before)) + variance_factor(len(after))),
                from_items=noise.from_items * (1 / len(before) + 1 / len(after)),
            )
            for noise in wobble
        ]
        return with_noise(difference_over_items(*means), noises)._replace(value=new - old)

    def exceeds_margin(self, shift: Mean, error_rate: float) -> bool:
        """Return whether a one-sided test at this error rate shows the shift to exceed the margin."""
        excess = shift.value - self.margin
        return excess > 0 and (
            not shift.variance or stdtr(shift.degrees, -excess / shift.variance**0.5) < error_rate
        )

    def loss_before(self, place: int, wobble: Noise) -> float:
        """Return the loss to expect at a checkpoint. On a falling curve, the median before it is too high."""
        return min(self.median_loss(self.sides(place)[0]), self.losses[place - 1] + wobble.variance**0.5)

    def first_bad_checkpoint(self, gap: int, wobble: Noise) -> int:
        """Return where a drop near this gap began.

        That is the split which fits the levels on both sides best. A slow slide began earlier, at the first
        of the checkpoints that are each clearly worse than those before them.
        """
        before, after = self.sides(gap)
        good, bad, places = self.median_loss(before), self.median_loss(after), range(before.start, after.stop)

        def misfit(split: int) -> float:
            return sum(abs(self.losses[at] - (good if at < split else bad)) for at in places)

        start = min(places[1:], key=misfit)
        clear_size = max(self.margin, CLEAR_DEVIATIONS * wobble.variance**0.5)
        while start > 1 and self.losses[start - 1] - self.loss_before(start - 1, wobble) > clear_size:
            start -= 1
        return start

    def suspects(self, error_rate: float) -> Iterator[Suspect]:
        """Yield the gaps after which the median is worse. The `error_rate` holds for all gaps together."""
        gaps = range(1, len(self.losses) - LASTING_CHECKPOINTS + 1)
        for gap in gaps:
            before, after = self.sides(gap)
            size = self.median_loss(after) - self.median_loss(before)
            for wobble in self.wobble(gap) if size > self.margin else ():
                if self.exceeds_margin(self.shift(before, after), error_rate / len(gaps)):
                    yield Suspect(self.first_bad_checkpoint(gap, wobble), gap, size)

    def is_back(self, before: range, place: int, size: float) -> bool:
        """Return whether a checkpoint and the next two are as good as before a drop of this size.

        They must be within the margin. Or else over half of the drop is gone, and the rest may be noise.
        """
        after = self.sides(place, LASTING_CHECKPOINTS)[1]
        remaining = max(self.losses[place], self.median_loss(after)) - self.median_loss(before)
        if remaining <= self.margin:
            return True
        return remaining < size / 2 and self.shift(before, after).p >= SIGNIFICANCE_LEVEL

    def rise(self, start: int, next_start: int) -> Rise:
        positions = list(self.curve.positions if self.curve else range(len(self.losses)))
        return Rise(self.losses[start - 1 : next_start], positions[start - 1 : next_start])

    def drop_at(self, start: int, window: int, next_start: int) -> Drop:
        """Return the drop that starts at a checkpoint, judged by up to `window` checkpoints on each side."""
        before, after = self.sides(start, window)
        size = self.shift(before, after)
        later = range(start + 1, len(self.losses))
        end = next((place for place in later if self.is_back(before, place, size.value)), None)
        remaining = self.losses[-1] - self.losses[start - 1]
        is_gradual = end is None and self.rise(start, next_start).is_gradual
        return Drop(start, end, self.shift(*self.sides(start, 1)), remaining, is_gradual)

    def jumps_in_slide(self, start: int, next_start: int) -> Iterator[int]:
        """Yield the checkpoints within a slide at which a third of its loss came at once, and stayed."""
        if (rise := self.rise(start, next_start)).is_gradual:
            for place in range(start + 1, next_start):
                lasting = min(self.losses[place:]) - self.losses[place - 1]
                if 3 * lasting > rise.total and rise.stands_out(place - start):
                    yield place

    def drops(self, error_rate: float, worse_neighbours: Collection[int]) -> list[Drop]:
        """Return the breaks and the spikes, in order.

        `worse_neighbours` are the checkpoints that are shown to be worse than the one just before. Such a
        drop must come back to that one, because on a steep curve the median before it is much worse.
        """
        suspects = [*self.suspects(error_rate), *(Suspect(gap, gap, 0) for gap in worse_neighbours)]
        stretches: list[list[Suspect]] = []  # those that touch each other are one drop
        for suspect in sorted(suspects):
            if not stretches or suspect.start > 1 + max(
                max(other.start, other.gap) for other in stretches[-1]
            ):
                stretches.append([])
            stretches[-1].append(suspect)
        starts = [max(stretch, key=lambda suspect: suspect.size).start for stretch in stretches]
        for number, start in enumerate(starts):  # a drop in several steps began with the first
            while start - 1 in worse_neighbours:
                starts[number] = start = start - 1
        jumps = [
            jump
            for stretch in pairwise([*starts, len(self.losses)])
            for jump in self.jumps_in_slide(*stretch)
        ]
        return [
            self.drop_at(start, 1 if start in (*worse_neighbours, *jumps) else WINDOW, next_start)
            for start, next_start in pairwise([*sorted(starts + jumps), len(self.losses)])
        ]
