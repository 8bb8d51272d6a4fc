"""A figure over the checkpoints of each run, and the wobble from one checkpoint to the next."""

from functools import cache

import pandas as pd

from senselens.results.subjects import Run, Subject
from senselens.statistics.noise import FEWEST_CHECKPOINTS, Curve, Noise
from senselens.statistics.outcomes import Tasks, weighted_sum
from senselens.verdicts.comparable import why_not_comparable
from senselens.verdicts.index import EvaluationIndex, MetricKey
from senselens.verdicts.lineup import Lineup


def curve_through(by_position: dict[float, Tasks], is_text: bool = False) -> Curve | None:
    """Return the curve through these checkpoints, or None if they are too few to show a wobble."""
    if len(by_position) < FEWEST_CHECKPOINTS:
        return None
    return Curve(list(by_position), list(by_position.values()), is_text)


class Curves:
    """Each of its results is computed once, because a long run asks for it at every checkpoint."""

    def __init__(self, index: EvaluationIndex, lineup: Lineup) -> None:
        self.index, self.lineup = index, lineup
        self.comparable_checkpoints = cache(self.find_comparable_checkpoints)
        self.curve, self.difference_curve = cache(self.make_curve), cache(self.make_difference_curve)

    def outcomes_by_position(self, run: Run, key: MetricKey) -> dict[float, Tasks]:
        """Return the points of a curve. A jump to scores that cannot be compared would pass for wobble."""
        return {
            checkpoint.position: self.index.outcomes(checkpoint, key)
            for checkpoint in self.comparable_checkpoints(run, key)
        }

    def find_comparable_checkpoints(self, run: Run, key: MetricKey) -> list[Subject]:
        """Return the checkpoints that can be compared with the last one, and that all share some items."""
        kept: list[Subject] = []  # from the last one backwards
        shared_rows: list[pd.Index] = []  # for each task
        for checkpoint in reversed(self.lineup.runs[run]):
            rows = [outcomes.values.index for outcomes in self.index.outcomes(checkpoint, key)]
            if rows and kept:
                rows = list(map(pd.Index.intersection, shared_rows, rows))
                if why_not_comparable(self.index, checkpoint, kept[0], key):
                    continue
            if rows and all(map(len, rows)):
                kept.append(checkpoint)
                shared_rows = rows
        return kept[::-1]

    def make_curve(self, run: Run, key: MetricKey) -> Curve | None:
        checkpoints = self.comparable_checkpoints(run, key)
        is_text = bool(checkpoints) and self.index.scope(checkpoints[-1], key).is_text
        return curve_through(self.outcomes_by_position(run, key), is_text)

    def make_difference_curve(self, run: Run, other: Run, key: MetricKey) -> Curve | None:
        """Return the curve of one run less another, at the steps that both have."""
        ours, theirs = self.outcomes_by_position(run, key), self.outcomes_by_position(other, key)
        return curve_through(
            {at: weighted_sum([ours[at], theirs[at]], [1, -1]) for at in ours if at in theirs}
        )

    def wobble_of_difference(self, model: Subject, other: Subject, key: MetricKey) -> list[Noise]:
        """Return the noise in the difference of two models, if they are checkpoints of long enough runs."""
        if model.run and model.run == other.run:
            if not (curve := self.curve(model.run, key)):
                return []
            start, end = sorted([model.position, other.position])
            wobble = curve.wobble(model.position, without=[start, end])
            noises = curve.for_change(wobble, start, curve.value_at(start), curve.value_at(end))
            return [noise.times(2) for noise in noises]
        # Two runs on the same batches wobble together, and two precisions of one run wobble alike.
        if model.run and other.run and (model.position, model.run.unit) == (other.position, other.run.unit):
            curve = self.difference_curve(model.run, other.run, key)
            if curve:
                return curve.wobble(model.position, without=[model.position])
        curves = [(side.position, self.curve(side.run, key)) for side in (model, other) if side.run]
        noises = [noise for at, curve in curves if curve for noise in curve.wobble(at, without=[at])]
        if len(noises) == 1 and len(curves) == 2:  # the run that is too short to show it wobbles too
            return [noises[0].times(2)]
        return noises
