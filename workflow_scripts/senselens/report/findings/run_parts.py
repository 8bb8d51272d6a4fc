"""Gathers the verdicts on each run, and picks those that sum it up. runs.py puts them into words."""

from dataclasses import dataclass, field

from senselens.report.findings.breaks import (
    place_of,
)
from senselens.report.findings.summing_up import (
    MEASURES,
    has_verdict,
    overall,
    overall_lines,
)
from senselens.results.subjects import Run, Subject
from senselens.statistics.noise import ITEMS
from senselens.verdicts.best_checkpoints import BestCheckpoint
from senselens.verdicts.breaks import Break
from senselens.verdicts.index import Scope
from senselens.verdicts.judging import BETTER, WORSE
from senselens.verdicts.study import Verdicts
from senselens.verdicts.trends import Trend


@dataclass
class RunPart:
    """All verdicts on one run in one part of the study, with one number of shots."""

    last: Subject  # the last checkpoint that has a figure
    newest: Subject  # the newest checkpoint, with or without a figure
    part: str
    study_shots: int
    checkpoint_count: int = 0
    breaks: list[Break] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    category_trends: list[Trend] = field(default_factory=list)
    bests: list[BestCheckpoint] = field(default_factory=list)

    @property
    def open_breaks(self) -> list[Break]:
        return [run_break for run_break in self.breaks if not run_break.recovered_at]

    @property
    def past_drops(self) -> list[Break]:
        """The drops that it has recovered from.

        A whole task's drop is left out if it began together with an open break in that task, as in a domain.
        """
        open_starts = {(run_break.first_bad, run_break.scope.task) for run_break in self.open_breaks}
        return [
            drop
            for drop in self.breaks
            if drop.recovered_at
            and (drop.scope.category or (drop.first_bad, drop.scope.task) not in open_starts)
        ]

    @property
    def recovered_breaks(self) -> list[Break]:
        return [drop for drop in self.past_drops if not drop.is_spike]

    @property
    def spikes(self) -> list[Break]:
        return [drop for drop in self.past_drops if drop.is_spike]

    @property
    def long_trends(self) -> list[Trend]:
        """The trends that have enough checkpoints to allow for the noise between them."""
        return [trend for trend in self.trends if trend.difference.noise != ITEMS]

    @property
    def is_long(self) -> bool:
        return bool(self.long_trends)

    @property
    def is_getting_worse(self) -> bool:
        return has_verdict(overall_lines(self.long_trends), WORSE)

    @property
    def task_count(self) -> int:
        scopes = [best.scope for best in self.bests] + [run_break.scope for run_break in self.breaks]
        return len({scope.task for scope in scopes if not scope.is_mean})


def run_parts(verdicts: Verdicts) -> dict[tuple[Run | None, str, int], RunPart]:
    """Return the verdicts on the runs, by run, part and study shots."""
    parts: dict[tuple[Run | None, str, int], RunPart] = {}

    def part_of(checkpoint: Subject, scope: Scope) -> RunPart:
        checkpoints = verdicts.checkpoints[checkpoint.run] if checkpoint.run else [checkpoint]
        names = scope.part, scope.study_shots
        part = RunPart(checkpoints[-1], verdicts.newest(checkpoints[-1]), *names, len(checkpoints))
        return parts.setdefault((checkpoint.run, *names), part)

    for best in verdicts.best_checkpoints:
        part_of(best.last, best.scope).bests.append(best)
    for run_break in verdicts.breaks:
        part_of(run_break.first_bad, run_break.scope).breaks.append(run_break)
    for trend in verdicts.trends:
        part_of(trend.last, trend.scope).trends.append(trend)
    for trend in verdicts.category_trends:
        part_of(trend.last, trend.scope).category_trends.append(trend)
    return parts


def overall_bests(run: RunPart) -> list[BestCheckpoint | None]:
    """Return the run's best checkpoint on the whole part by accuracy, and that by bits per byte."""
    of_tasks = [best for best in run.bests if not best.scope.category]
    return [overall([best for best in of_tasks if best.scope.in_units == in_units]) for in_units in MEASURES]


def overall_best(run: RunPart) -> BestCheckpoint | None:
    """Return the line that says which checkpoint to keep.

    It is one on which the last checkpoint is worse, if there is any. Bits per byte are the finer measure.
    """
    return max(
        filter(None, overall_bests(run)),
        key=lambda best: (best.is_last_worse, best.scope.in_units),
        default=None,
    )


def hidden_loss(run: RunPart) -> BestCheckpoint | None:
    """Return the task or category that has lost the most since its best, if no other point tells that."""
    told_places = set(map(place_of, run.open_breaks))
    told_places |= {(line.scope.task, None) for line in (*run.open_breaks, overall_best(run)) if line}
    losses = [
        (bool(best.is_unusual), abs(best.last_against_best.difference), best)
        for best in run.bests
        if best.last_against_best and best.is_last_worse and not best.scope.is_mean
        if (best.scope.task, best.scope.category) not in told_places
    ]
    return max(losses, key=lambda loss: loss[:2])[-1] if losses else None


def has_stayed_worse(run: RunPart, best: BestCheckpoint) -> bool:
    """Return whether the last checkpoint is worse than the best, and that is no dip on a rising curve."""
    trend = next((trend for trend in (*run.trends, *run.category_trends) if trend.scope == best.scope), None)
    if trend and trend.steps and trend.difference.verdict == BETTER:
        return best.is_last_worse and best.best.position < trend.steps.first.position
    return best.is_last_worse
