"""What all of the accuracy stage's tables for readers share: their cells, and which checkpoints they show."""

from senselens.grouping import group_by
from senselens.report.cells import Cell, Number, whole
from senselens.report.exports import UNLIKE
from senselens.report.findings.breaks import size_of
from senselens.results.subjects import Subject
from senselens.verdicts.estimates import TaskEstimates
from senselens.verdicts.headlines import Headline
from senselens.verdicts.judging import WORSE
from senselens.verdicts.study import Verdicts

LAST_SHOWN = 12  # checkpoints of a long run
CAUTION = "A † marks a result with a caution; see “Accuracy against chance”."
LAST_ONLY = "Of a series, only the last checkpoint is shown."
OnTask = tuple[Headline, TaskEstimates]  # one model on one task


def hidden_checkpoints(verdicts: Verdicts) -> set[Subject]:
    """Return the middle of each long run, which detailed tables leave out.

    Where it got worse is still shown.
    """
    losses = [change for change in verdicts.changes if change.difference.verdict == WORSE]
    largest = sorted(losses, key=lambda change: -abs(change.difference.difference))[:1]
    newest = [changes[0] for changes in group_by(losses, lambda change: change.subject).values()][
        -LAST_SHOWN:
    ]
    middle = {checkpoint for run in verdicts.checkpoints.values() for checkpoint in run[1:-LAST_SHOWN]}
    middle -= {subject for change in (*largest, *newest) for subject in (change.subject, change.reference)}
    breaks = sorted((x for x in verdicts.breaks if not x.is_spike), key=size_of, reverse=True)
    pairs = list(dict.fromkeys((x.last_good, x.first_bad) for x in breaks))[:LAST_SHOWN]
    return middle.difference(*pairs)


def last_on_each_task(verdicts: Verdicts) -> list[OnTask]:
    """Return each model on each task, without the checkpoints that a later one follows."""
    return [
        (headline, estimates)
        for headline, estimates in verdicts.by_task
        if verdicts.is_last(headline.subject)
    ]


def marks(headline: Headline, with_caution: bool = False) -> str:
    """Return what follows a figure that has a caution, or that cannot be set beside a published one."""
    return ("†" if with_caution and headline.caution else "") + (UNLIKE if headline.departures else "")


def name_cells(subject: Subject, task: str, shots: int) -> dict[str, Cell]:
    return {"Task": task, "Model": subject.label(task), "Shots": whole(shots)}


def count_cell(headline: Headline, estimates: TaskEstimates) -> Number:
    return whole(headline.estimate.n).noted("*" if estimates.is_on_held_out_half else "")
