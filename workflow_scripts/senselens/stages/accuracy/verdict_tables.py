"""The report's tables of verdicts: changes, breaks, trends, signal and formats."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from senselens.report.cells import Cell, Number, estimate_cell, plain, whole
from senselens.report.findings.run_parts import RunPart, overall_bests, run_parts
from senselens.report.findings.summing_up import (
    Judged,
    group_by_part,
    in_measure,
    on_part,
    overall,
    overall_lines,
    real_changes,
)
from senselens.report.section import CORRECTED, report_table
from senselens.report.table import Table
from senselens.report.wording import (
    column_title,
    comparison_cells,
    difference_cell,
    measure_name,
    sample_needed,
    step_text,
    verdict_text,
)
from senselens.results.subjects import Subject
from senselens.verdicts.breaks import Break
from senselens.verdicts.changes import Change
from senselens.verdicts.signal import Signal
from senselens.verdicts.study import Verdicts
from senselens.verdicts.tables import steps_cell
from senselens.verdicts.trends import Trend

from .shown import without_empty_columns

CHANGES = "Each change is measured on the same items, and has its 95% interval. Accuracy is in points."
TRENDS = (
    "Each change is the mean of a run's last few checkpoints, minus that of as many from before its last "
    f"third. After a break, only the checkpoints since then count. Accuracy is in points. {CORRECTED}"
)


def verdict_cells(lines: Sequence[Judged]) -> dict[str, Cell]:
    accuracy, bits = overall(in_measure(lines, in_units=False)), overall(in_measure(lines, in_units=True))
    no_accuracy, own_scale = "" if bits else "no average", dict[str, Cell]()
    if bits and bits.scope.own_metric:
        verdict = verdict_text(bits.difference, bits.scope)
        own_scale = {column_title(bits.scope): difference_cell(bits.difference).noted(f" ({verdict})")}
        bits = None
    return {
        "Accuracy": difference_cell(accuracy.difference) if accuracy else "",
        "Bits per byte": difference_cell(bits.difference) if bits else "",
        **own_scale,
        "Verdict on accuracy": verdict_text(accuracy.difference, accuracy.scope) if accuracy else no_accuracy,
        "Verdict on bits per byte": verdict_text(bits.difference, bits.scope) if bits else "",
        "Accuracy by task": real_changes(in_measure(lines, in_units=False)),
        "Allows for noise between": lines[0].difference.noise,
    }


def change_row(lines: Sequence[Change]) -> dict[str, Cell]:
    pair, accuracy = lines[0], overall(in_measure(lines, in_units=False))
    precision = next((f" (in {line.second.precision})" for line in lines if line.differs_in_precision), "")
    return {
        "Model": pair.subject.label(pair.scope.task, pair.scope.study_shots),
        "Against": pair.reference.label(pair.scope.task) + precision + on_part(lines),
        **verdict_cells(lines),
        "Answers fixed": whole(accuracy.difference.fixed) if accuracy else "",
        "Answers broken": whole(accuracy.difference.broken) if accuracy else "",
        "To settle accuracy": sample_needed(accuracy.difference, accuracy.scope) if accuracy else "",
    }


def trend_row(run: RunPart) -> dict[str, Cell]:
    trend, (accuracy, bits) = run.trends[0], overall_bests(run)
    return {
        "Run": trend.last.whole_run.label(shots=run.study_shots).followed_by(on_part(run.trends)),
        **window_cells(overall_lines(run.trends) or [trend]),
        **verdict_cells(run.trends),
        "Best by accuracy": accuracy.best.name if accuracy else "",
        f"Best by {bits.scope.measure if bits else 'bits per byte'}": bits.best.name if bits else "",
    }


def window_cells(trends: Sequence[Trend]) -> dict[str, Cell]:
    """Return the steps that these trends compare. They differ only if one measure had a break."""
    return {
        "Steps": "; ".join(dict.fromkeys(steps_cell(trend.steps) or "" for trend in trends)),
        "Against": "; ".join(dict.fromkeys(steps_cell(trend.earlier_steps) or "" for trend in trends)),
    }


def category_cells(lines: Sequence[Judged]) -> dict[str, Cell]:
    cells = {"Task": lines[0].scope.task, "Category": lines[0].scope.category or ""} | verdict_cells(lines)
    return {title: cell for title, cell in cells.items() if title != "Accuracy by task"}


def category_change_rows(verdicts: Verdicts) -> Iterator[dict[str, Cell]]:
    current = (change for change in verdicts.category_changes if change.is_current)
    for lines in group_by_part(
        current, lambda line: (line.subject, line.reference, line.scope.task, line.scope.category)
    ):
        names = lines[0].subject.label(shots=lines[0].scope.study_shots), lines[0].reference.label()
        yield {"Model": names[0], "Against": names[1], **category_cells(lines)}


def category_trend_rows(verdicts: Verdicts) -> Iterator[dict[str, Cell]]:
    for lines in group_by_part(
        verdicts.category_trends, lambda trend: (trend.last, trend.scope.task, trend.scope.category)
    ):
        run = lines[0].last.whole_run.label(shots=lines[0].scope.study_shots)
        yield {"Run": run, **window_cells(lines), **category_cells(lines)}


def break_row(run_break: Break) -> dict[str, Cell]:
    recovery = run_break.recovered_at
    return {
        "Run": run_break.first_bad.whole_run.label(shots=run_break.scope.study_shots),
        "At": step_text(run_break.first_bad),
        "Kind": "spike" if run_break.is_spike else "break",
        "On": run_break.scope.key.title,
        "Measure": measure_name(run_break.metric, run_break.is_in_units),
        "Change": replace(estimate_cell(run_break.difference, run_break.is_in_units), sign="+"),
        "Recovered": f"by {step_text(recovery)}" if recovery else "no",
        "Allows for noise between": run_break.noise,
    }


def signal_row(signal: Signal) -> dict[str, Cell]:
    def size(value: float) -> Number:
        return plain(value, 4) if signal.scope.in_units else Number(value, digits=2)

    return {
        "Task": signal.scope.task,
        "Shots": whole(signal.scope.shots),
        "Metric": signal.metric,
        "Noise from": signal.noise,
        "Signal": size(signal.signal),
        "Noise": size(signal.noise_sd),
        "Ratio": Number(signal.ratio, signal.ratio_low, signal.ratio_high, scale=1),
    }


def verdict_tables(verdicts: Verdicts, hidden: Container[Subject]) -> Iterator[Table]:
    changes = (change for change in verdicts.changes if change.subject not in hidden)
    yield from report_table(
        "changes",
        "Changes between checkpoints and between models",
        f"{CHANGES} Better and worse mean that the change is larger than the margin, with p < 0.05. The same "
        f"means that the interval lies within the margin. {CORRECTED}",
        without_empty_columns(
            map(change_row, group_by_part(changes, lambda line: (line.subject, line.reference)))
        ),
    )
    yield from report_table(
        "category_changes",
        "Changes by domain and category",
        f"{CHANGES} Of a training run, only the newest checkpoint is shown. {CORRECTED}",
        without_empty_columns(category_change_rows(verdicts)),
    )
    yield from report_table(
        "breaks",
        "Breaks and spikes",
        "Where a run got worse than it was just before, with the 95% interval of the change. Accuracy is in "
        "points. A spike recovers within two checkpoints.",
        map(
            break_row,
            sorted(
                verdicts.breaks,
                key=lambda run_break: (run_break.is_spike, run_break.recovered_at is not None),
            ),
        ),
    )
    yield from report_table(
        "trends",
        "Does each run still improve?",
        TRENDS,
        without_empty_columns(trend_row(run) for run in run_parts(verdicts).values() if run.trends),
    )
    yield from report_table(
        "category_trends",
        "Does each run still improve, by domain and category?",
        TRENDS,
        without_empty_columns(category_trend_rows(verdicts)),
    )
    yield from report_table(
        "signal",
        "Which tasks tell the runs apart?",
        "The signal is the standard deviation of the final values, and the noise is that between seeds, "
        "between checkpoints or over items. At a ratio near 1, the task orders these runs by chance. With "
        "few runs the ratio is very uncertain, so go by its 95% interval.",
        map(signal_row, verdicts.signals),
    )
    yield from report_table(
        "formats",
        "Lettered options against cloze",
        "Accuracy with the options under letters, minus accuracy when each option's text is scored. It "
        f"is in points, with its 95% interval. {CORRECTED}",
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
