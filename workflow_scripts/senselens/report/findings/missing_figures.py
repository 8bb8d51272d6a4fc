"""The findings on runs whose newest checkpoints lack figures, as after a run has diverged.

All other findings are about the figures that exist, and would mislead if they came first.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low

from senselens.grouping import group_by
from senselens.report.findings.order import Order, Ranked
from senselens.report.section import Finding
from senselens.report.wording import step_text, where_text
from senselens.results.subjects import Subject
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

CAUSES = (
    "It may have diverged, or its evaluation may have failed. Other findings use only the figures that exist."
)


def early_end(
    curve: Sequence[Headline], checkpoints: Sequence[Subject], verdicts: Verdicts
) -> Headline | None:
    """Return the last figure of a curve that ends before its run does.

    A task that is scored at every fourth checkpoint has not ended until its next figure is overdue, or
    until an evaluation has failed.
    """
    places = {checkpoint: place for place, checkpoint in enumerate(checkpoints)}
    figures = {places[headline.subject]: headline for headline in curve}
    last = figures[max(figures)]
    later_checkpoints = checkpoints[max(figures) + 1 :]
    if any(last.scope.task in verdicts.failed_tasks.get(later.name, ()) for later in later_checkpoints):
        return last
    # The wait for the first figure counts as an interval too.
    intervals = [later - earlier for earlier, later in pairwise([-1, *sorted(figures)])]
    usual_interval = max(median_low(intervals), intervals[-1])  # A task may be scored less often by now.
    return last if max(figures) + usual_interval < len(checkpoints) else None


def what_is_missing(headlines: Sequence[Headline], verdicts: Verdicts) -> str:
    """Return words such as "has no figure after step 1,400" on one run, or "" if it lacks nothing."""
    run = headlines[0].subject.run
    assert run
    checkpoints = verdicts.checkpoints[run]
    curves = group_by(headlines, lambda headline: headline.scope.key)
    ends = [end for curve in curves.values() if (end := early_end(curve, checkpoints, verdicts))]
    tasks = {end.scope.task for end in ends if not end.scope.category}
    ends = [end for end in ends if not (end.scope.category and end.scope.task in tasks)]
    clauses = [
        f"has no figure on {where_text(end.scope for end in alike)} after {step_text(last)}"
        for last, alike in group_by(ends, lambda end: end.subject).items()
    ]
    if verdicts.newest(checkpoints[-1]) != checkpoints[-1]:
        clauses.append(f"has no figure after {step_text(checkpoints[-1])}")
    return ", and ".join(clauses)


def finding_on(checkpoint: Subject, missing: str) -> Ranked:
    name = f"The seed {checkpoint.entry_name}" if checkpoint.seed_group else checkpoint.whole_run.label()
    return Ranked(Order.MISSING_FIGURES, 0, Finding(f"{name} {missing}", CAUSES))


def on_missing_figures(verdicts: Verdicts) -> Iterator[Ranked]:
    """Yield a finding on each run or seed whose figures end early, on all tasks or on some."""
    of_runs = (
        headline
        for headline in (*verdicts.headlines, *verdicts.category_headlines)
        if headline.subject.run and not headline.scope.is_mean
        if not (headline.subject.fine_tune or headline.subject.is_seed_mean)
    )
    for headlines in group_by(of_runs, lambda headline: headline.subject.run).values():
        if missing := what_is_missing(headlines, verdicts):
            yield finding_on(headlines[0].subject, missing)
    for run, (first, *_) in group_by(verdicts.without_figure, lambda checkpoint: checkpoint.run).items():
        if run not in verdicts.checkpoints and not first.fine_tune:
            yield finding_on(first, "has no figure at any checkpoint")
