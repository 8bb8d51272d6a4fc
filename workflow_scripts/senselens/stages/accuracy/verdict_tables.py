"""The report's tables of verdicts: changes, trends, signal and formats."""

from collections.abc import Container, Iterator, Sequence

from senselens.report.cells import Cell, Number, plain, whole
from senselens.report.exports import Table
from senselens.report.findings.summing_up import (
    Judged,
    group_by_part,
    in_measure,
    on_part,
    overall,
    real_changes,
)
from senselens.report.section import report_table
from senselens.report.wording import comparison_cells, difference_cell, sample_needed, verdict_text
from senselens.results.subjects import Subject
from senselens.statistics.outcomes import BITS
from senselens.verdicts.changes import Change
from senselens.verdicts.signal import Signal
from senselens.verdicts.study import Verdicts
from senselens.verdicts.tables import steps_cell
from senselens.verdicts.trends import Trend


def verdict_cells(lines: Sequence[Judged]) -> dict[str, Cell]:
    accuracy, bits = overall(in_measure(lines, in_bits=False)), overall(in_measure(lines, in_bits=True))
    no_accuracy = "" if bits else "no average"
    return {
        "Accuracy": difference_cell(accuracy.difference) if accuracy else "",
        "Bits per byte": difference_cell(bits.difference) if bits else "",
        "Verdict on accuracy": verdict_text(accuracy.difference, accuracy.scope) if accuracy else no_accuracy,
        "On bits": verdict_text(bits.difference, bits.scope) if bits else "",
        "Accuracy by task": real_changes(in_measure(lines, in_bits=False)),
        "Allows for": lines[0].difference.noise,
    }


def change_row(lines: Sequence[Change]) -> dict[str, Cell]:
    pair, accuracy = lines[0], overall(in_measure(lines, in_bits=False))
    precision = next((f" (in {line.second.precision})" for line in lines if line.differs_in_precision), "")
    return {
        "Model": pair.subject.label(pair.scope.task, pair.scope.study_shots),
        "Against": pair.reference.label(pair.scope.task) + precision + on_part(lines),
        **verdict_cells(lines),
        "Fixed": whole(accuracy.difference.fixed) if accuracy else "",
        "Broken": whole(accuracy.difference.broken) if accuracy else "",
        "To settle accuracy": sample_needed(accuracy.difference) if accuracy else "",
    }


def trend_row(lines: Sequence[Trend]) -> dict[str, Cell]:
    trend = lines[0]
    accuracy, bits = overall(in_measure(lines, in_bits=False)), overall(in_measure(lines, in_bits=True))
    return {
        "Run": trend.last.whole_run.label(shots=trend.scope.study_shots).followed_by(on_part(lines)),
        "Steps": steps_cell(trend.steps) or "",
        "Against": steps_cell(trend.earlier_steps) or "",
        **verdict_cells(lines),
        "Best by accuracy": accuracy.best.name if accuracy else "",
        "Best by bits": bits.best.name if bits else "",
    }


def signal_row(signal: Signal) -> dict[str, Cell]:
    def size(value: float) -> Number:
        return plain(value, 4) if signal.metric == BITS else Number(value, digits=2)

    return {
        "Task": signal.scope.task,
        "Shots": whole(signal.scope.shots),
        "Metric": signal.metric,
        "Noise from": signal.noise,
        "Signal": size(signal.signal),
        "Noise": size(signal.noise_sd),
        "Ratio": plain(signal.ratio, 1),
    }


def verdict_tables(verdicts: Verdicts, hidden: Container[Subject]) -> Iterator[Table]:
    changes = (change for change in verdicts.changes if change.subject not in hidden)
    yield from report_table(
        "changes",
        "Changes between checkpoints and between models",
        "The change in the average, paired by item, with its 95% interval. Accuracy is in points, and fewer "
        "bits per byte are better. Better and worse mean that the change is larger than the margin, and has "
        "p < 0.05 after Holm's correction. The same means that the interval lies within the margin. "
        "A verdict that allows only for the items is about those weights, and not about the training.",
        map(change_row, group_by_part(changes, lambda change: (change.subject, change.reference))),
    )
    yield from report_table(
        "trends",
        "Does each run still improve?",
        "The mean of a run's last few checkpoints, less that of as many from before its last third.",
        map(trend_row, group_by_part(verdicts.trends, lambda trend: trend.last.run)),
    )
    yield from report_table(
        "signal",
        "Which tasks tell the runs apart?",
        "The signal is the standard deviation of the final values, and the noise is that between seeds, "
        "between checkpoints or over items. At a ratio near 1, the task orders these runs by chance.",
        map(signal_row, verdicts.signals),
    )
    yield from report_table(
        "formats",
        "Lettered options against cloze",
        "Accuracy with the options listed under letters, less accuracy when each option's text is scored. It "
        "is in points, paired by item, with its 95% interval.",
        (
            {
                "Task": line.cloze,
                "Model": line.subject.label(line.cloze, line.shots),
                "n": whole(line.difference.n),
            }
            | comparison_cells(line.difference)
            for line in verdicts.formats
        ),
    )
