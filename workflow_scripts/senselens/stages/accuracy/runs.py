"""Training runs and ways of training: what stands for each in a comparison, and the noise that it shows."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

import pandas as pd

from senselens.errors import warn
from senselens.statistics.compare import compare
from senselens.statistics.noise import FEWEST_CHECKPOINTS, Curve, Noise, over_seeds
from senselens.statistics.outcomes import Tasks, mean_of, weighted_sum
from senselens.study.ways import Way

from .board import Board, View
from .protocols import asking

LAST_FEW, LAST_PART = 5, 2 / 3  # a run counts by at most five checkpoints, from its last third


def last_few(positions: Iterable[float], end: float) -> list[float]:
    return sorted(x for x in positions if LAST_PART * end < x <= end or x == end)[-LAST_FEW:]


class Runs:
    def __init__(self, board: Board, ways: Mapping[str, Way]) -> None:
        self.board = board
        self.curve, self.comparable = cache(self.make_curve), cache(self.find_comparable)
        self.series: dict[str, dict[float, str]] = {}  # each one's checkpoints, by their position
        for model, member in sorted(board.members.items(), key=lambda found: found[1].position):
            self.series.setdefault(member.series, {})[member.position] = model
        self.singles = {x.model for x in board.evaluations} - board.members.keys()
        self.ways = {
            name: way._replace(runs=runs)
            for name, way in ways.items()
            if name not in self.singles and (runs := self.distinct(way.runs))
        }
        self.way_of = {run: name for name, way in ways.items() if not way.base for run in way.runs}
        lasts = {name: self.last(name) for name in self.series if name not in self.singles}
        if not self.are_on_one_axis(lasts.values()):
            names = ", ".join(name for name, last in lasts.items() if board.members[last].unit == "epoch")
            warn(
                f"These runs count epochs, and the others count steps: {names}. Where the two kinds meet, "
                "each run counts by its last checkpoint, so check that they were trained equally long."
            )

    def last(self, series: str) -> str:
        return next(reversed(self.series[series].values()))

    def is_earlier_run(self, series: str) -> bool:
        """Whether training has started again in its folder."""
        return self.board.members[self.last(series)].origin not in ("", series)

    def distinct(self, runs: Sequence[str]) -> list[str]:
        """The runs that were scored. A copy of a listed run would hide the noise between seeds."""
        found: dict[bytes, str] = {}
        for run in (run for run in runs if run in self.singles or run in self.series):
            last = run if run in self.singles else self.last(run)
            own = (x.graded.scores.round(4).tobytes() for x in self.board.evaluations if x.model == last)
            if (first := found.setdefault(b"".join(own), run)) != run:
                warn(f"{run} scores exactly as {first} does, so the two count as one seed.")
        return list(found.values())

    def checkpoints(self, series: str, view: View) -> dict[float, Tasks]:
        found = {at: self.board.outcomes(model, view) for at, model in self.series[series].items()}
        return {at: tasks for at, tasks in found.items() if tasks}

    def find_comparable(self, series: str, view: View) -> dict[float, Tasks]:
        """The checkpoints that may be compared with the last one, and that all have some items in common."""
        found, names = self.checkpoints(series, view), self.series[series]
        kept: dict[float, Tasks] = {}
        shared: list[pd.Index] = []
        for at in reversed(found):
            rows = [x.values.index for x in found[at]]
            rows = list(map(pd.Index.intersection, shared, rows)) if shared else rows
            if all(map(len, rows)) and self.board.are_comparable(names[at], names[max(found)], view):
                kept[at], shared = found[at], rows
        return dict(reversed(kept.items()))

    def make_curve(self, series: str, view: View, less: str = "") -> Curve | None:
        """Of a series or, with `less`, of its difference from another at the steps that both have."""
        found = self.checkpoints(series, view)
        if less:
            others = self.checkpoints(less, view)
            found = {at: weighted_sum([x, others[at]], [1, -1]) for at, x in found.items() if at in others}
        return Curve(list(found), list(found.values())) if len(found) >= FEWEST_CHECKPOINTS else None

    def wobble(self, model: str, other: str, view: View) -> list[Noise]:
        """Of the difference between two models, if they are checkpoints of runs that are long enough."""
        a, b = self.board.members.get(model), self.board.members.get(other)
        if a and b and a.series == b.series:
            curve = self.curve(a.series, view)
            return [x.times(2) for x in curve.wobble(a.position, [a.position, b.position])] if curve else []
        # Two runs on the same batches wobble together, and two precisions of one run wobble alike.
        if (
            a
            and b
            and (a.position, a.unit) == (b.position, b.unit)
            and (curve := self.curve(a.series, view, b.series))
        ):
            return curve.wobble(a.position, [a.position])
        curves = [(x.position, self.curve(x.series, view)) for x in (a, b) if x]
        found = [noise for at, curve in curves if curve for noise in curve.wobble(at, [at])]
        return [found[0].times(2)] if len(found) == 1 < len(curves) else found  # a short run wobbles too

    def position(self, model: str) -> float | None:
        """None for a model that stands by itself, also if it is the final one of a run with no checkpoint."""
        member = self.board.members.get(model)
        if not member or (member.step is None and len(self.series[member.series]) == 1):
            return None
        return member.position

    def models_of(self, series: str, view: View) -> dict[float | None, str]:
        models = (self.series[series][at] for at in self.comparable(series, view))
        return {self.position(model): model for model in models}

    def seeds(self, name: str, view: View) -> list[dict[float | None, str]]:
        """For each run of a way, its models that have this figure. Any other model is one run by itself."""
        if name not in self.ways:
            return [{self.position(name): name}] if self.board.outcomes(name, view) else []
        found: list[dict[float | None, str]] = []
        for run in self.ways[name].runs:
            if run in self.singles:
                found += self.seeds(run, view)
            elif models := self.models_of(run, view):
                found.append(models)
        return found

    def are_on_one_axis(self, models: Iterable[str]) -> bool:
        """Whether their positions can be matched. Epoch 3 is not step 3."""
        return len({self.board.members[x].unit for x in models if self.position(x) is not None}) < 2

    def at_like_steps(self, runs: Sequence[Mapping[Any, str]]) -> list[list[str]]:
        """The last few checkpoints that all the series have, or else each one's nearest to the first end."""
        if not self.are_on_one_axis(lasts := [run[max(run)] for run in runs]):
            return [[last] for last in lasts]
        series = [run for run in runs if None not in run]
        end = min(map(max, series), default=0)
        shared = last_few(set.intersection(*map(set, series)), end) if series else []
        if len(series) < len(runs):  # on a rising curve, a mean of checkpoints would lose to a final model
            shared = shared[-1:]
        return [
            [run[None]]
            if None in run
            else [run[at] for at in shared or [min(run, key=lambda at: abs(at - end))]]
            for run in runs
        ]

    def over_seeds(self, runs: Sequence[Sequence[str]], view: View) -> tuple[Tasks, list[Noise]]:
        found = [[self.board.outcomes(model, view) for model in run] for run in runs]
        return over_seeds(list(map(mean_of, found))) if all(map(all, found)) else ([], [])

    def steps(self, runs: Sequence[Sequence[str]]) -> str:
        """For example, "700 to 1000", "700 to final" or "epoch2 to epoch3"."""
        found = sorted(
            (at, model) for run in runs for model in run if (at := self.position(model)) is not None
        )
        return " to ".join(dict.fromkeys(self.step_name(model) for _, model in found[:1] + found[-1:]))

    def step_name(self, model: str) -> str:
        name = model.rpartition("@")[2]
        return f"epoch{name}" if name.isdecimal() and self.board.members[model].unit == "epoch" else name

    def precision(self, runs: Sequence[Sequence[str]], view: View) -> str:
        """A server does not tell its own."""
        found = (x.record["model"].get("dtype") for run in runs for x in self.board.behind(run[-1], view))
        return " and ".join(sorted(set(filter(None, found))))

    def compare(self, model: str, other: str, view: View) -> dict[str, Any] | None:
        """Two models or ways of training, with the widest noise that they show, if they are comparable."""
        ours, theirs = self.seeds(model, view), self.seeds(other, view)
        if not ours or not theirs:
            return None
        chosen = self.at_like_steps([*ours, *theirs])
        if len(chosen) == 2:  # one run against one, so only the wobble is known
            chosen = [run[-1:] for run in chosen]
        a, b = chosen[: len(ours)], chosen[len(ours) :]
        if not all(self.board.are_comparable(x[-1], y[-1], view) for x, y in product(a, b)):
            return None
        (first, our_noise), (second, their_noise) = self.over_seeds(a, view), self.over_seeds(b, view)
        noises = our_noise + their_noise
        is_base = any(x in self.ways and self.ways[x].base == y for x, y in ((model, other), (other, model)))
        if len(noises) == 1 and not is_base:  # a base model is what it is, but another model is a seed too
            noises = [noises[0].against_one_more()]
        found = compare(first, second, noises or self.wobble(a[0][0], b[0][0], view))._asdict()
        if not found["n"]:
            return None
        steps = {"steps": self.steps(a), "reference_steps": self.steps(b)}
        precisions = {"precision": self.precision(a, view), "reference_precision": self.precision(b, view)}
        return found | asking(self.board, a[0][-1], view) | steps | precisions
