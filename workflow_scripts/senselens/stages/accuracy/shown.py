"""What all of the accuracy stage's tables for readers share: their cells, and which checkpoints they show."""

from collections.abc import Iterable

from senselens.grouping import group_by
from senselens.report.cells import Cell, Number, whole
from senselens.report.findings.breaks import size_of
from senselens.report.wording import capitalised, counted, counting_steps_text, listed
from senselens.results.subjects import Subject
from senselens.verdicts.estimates import TaskEstimates
from senselens.verdicts.headlines import Headline
from senselens.verdicts.judging import WORSE
from senselens.verdicts.study import Verdicts

LAST_SHOWN = 12  # checkpoints of a long run
LAST_ONLY = "Of a training run, only the last checkpoint is shown."
OnTask = tuple[Headline, TaskEstimates]  # one model on one task


def hidden_checkpoints(verdicts: Verdicts) -> set[Subject]:
    """Return the middle of each long run, which detailed tables leave out.

    Where it got worse is still shown.
    """
    losses = [change for change in verdicts.changes if change.difference.verdict == WORSE]
    largest = sorted(losses, key=lambda change: -abs(change.difference.difference))[:1]
    one_for_each_subject = [
        changes[0] for changes in group_by(losses, lambda change: change.subject).values()
    ]
    shown_losses = [*largest, *one_for_each_subject[-LAST_SHOWN:]]
    middle = {checkpoint for run in verdicts.checkpoints.values() for checkpoint in run[1:-LAST_SHOWN]}
    middle -= {subject for change in shown_losses for subject in (change.subject, change.reference)}
    breaks = sorted(
        (run_break for run_break in verdicts.breaks if not run_break.is_spike), key=size_of, reverse=True
    )
    around_breaks = list(dict.fromkeys((run_break.last_good, run_break.first_bad) for run_break in breaks))
    return middle.difference(*around_breaks[:LAST_SHOWN])


def last_on_each_task(verdicts: Verdicts) -> list[OnTask]:
    """Return each model on each task, without the checkpoints that a later one follows."""
    return [
        (headline, estimates)
        for headline, estimates in verdicts.by_task
        if verdicts.is_last(headline.subject)
    ]


def scores_title(verdicts: Verdicts) -> str:
    """Return what the study's figures are, such as "Accuracy", "Loss" or "Accuracy and loss"."""
    kinds = {
        "scores" if headline.scope.own_metric else "loss" if headline.is_in_units else "accuracy"
        for headline in verdicts.headlines
    }
    return "Scores" if "scores" in kinds else capitalised(listed(sorted(kinds)) or "accuracy")


def seeds_text(headline: Headline) -> str:
    """Return what a mean over seeds is made of, such as "3 runs" or "3 runs, mean of steps 700 to 900"."""
    steps = f", {counting_steps_text(headline.steps)}" if headline.steps else ""
    return counted(headline.seed_count or 1, "run") + steps


def without_empty_columns(rows: Iterable[dict[str, Cell]]) -> list[dict[str, Cell]]:
    rows = list(rows)
    filled = {title for row in rows for title, cell in row.items() if cell != ""}
    return [{title: cell for title, cell in row.items() if title in filled} for row in rows]


def name_cells(subject: Subject, task: str, shots: int) -> dict[str, Cell]:
    return {"Task": task, "Model": subject.label(task), "Shots": whole(shots)}


def count_cell(headline: Headline, estimates: TaskEstimates) -> Number:
    return whole(headline.estimate.n).noted("*" if estimates.is_on_held_out_half else "")
