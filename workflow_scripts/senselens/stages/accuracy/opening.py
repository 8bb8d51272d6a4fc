"""What the report opens with: the ranking, and how each run and each seed group stands."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from senselens.grouping import group_by
from senselens.report.cells import Cell, Number, estimate_cell, whole
from senselens.report.exports import Table
from senselens.report.findings.breaks import events_in, when_and_where
from senselens.report.findings.ranking import ranking_tables
from senselens.report.findings.runs import RunPart, run_parts, trend_in_words
from senselens.report.findings.summing_up import (
    MEASURES,
    Judged,
    against_the_whole,
    group_by_part,
    in_measure,
    overall,
)
from senselens.report.section import report_table
from senselens.report.wording import (
    column_title,
    difference_cell,
    listed,
    steps_text,
    verdict_text,
    where_text,
)
from senselens.results.subjects import Label, Subject
from senselens.statistics.noise import ITEMS
from senselens.verdicts.changes import Change
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

from .shown import CAUTION, marks


def overall_headlines(headlines: Iterable[Headline]) -> Iterator[Headline]:
    """Yield each subject's one figure for each part of the study and each number of shots."""
    return filter(None, map(overall, group_by_part(headlines, lambda headline: headline.subject)))


def in_part_of(lines: Iterable[Judged], headline: Headline) -> list[Judged]:
    """Return the lines with the headline's shots, and on its suite or its average."""
    wanted = headline.scope.study_shots, headline.scope.part
    return [line for line in lines if (line.scope.study_shots, line.scope.part) == wanted]


def row_label(headline: Headline) -> Label:
    """Return a row's name. A figure on one task names the task, so that it is not taken for the mean."""
    scope = headline.scope
    part = scope.part or ("" if scope.kind == "average" else scope.task)
    return headline.subject.label(shots=scope.study_shots).followed_by(f" on {part}" if part else "")


def figure_cells(headline: Headline) -> dict[str, Cell]:
    accuracy = estimate_cell(headline.estimate, note=marks(headline, with_caution=True))
    return {
        "Accuracy": "" if headline.is_in_units else accuracy,
        "Bits per byte": estimate_cell(headline.bits, in_units=True) if headline.bits else "",
    } | (
        {column_title(headline.scope): estimate_cell(headline.estimate, True)}
        if headline.scope.own_metric
        else {}
    )


def what_broke(run: RunPart, verdicts: Verdicts) -> str:
    """Return, for example, "at step 300 on piqa (not recovered)". The largest break comes first."""
    by_state = {"not recovered": run.open_breaks, "recovered": run.recovered_breaks, "a spike": run.spikes}
    return listed(
        f"{when_and_where(event)} ({state})"
        for state, breaks in by_state.items()
        for event in events_in(breaks, verdicts)
    )


def run_rows(verdicts: Verdicts) -> Iterator[dict[str, Cell]]:
    """Yield a row for each run.

    A group's seeds, its means and a fine-tune's steps are no runs of their own.
    """
    ends = [checkpoints[-1] for checkpoints in verdicts.checkpoints.values() if len(checkpoints) > 1]
    lasts = {last for last in ends if not (last.seed_group or last.is_seed_mean or last.fine_tune)}
    parts = run_parts(verdicts)
    for headline in overall_headlines(x for x in verdicts.headlines if x.subject in lasts):
        last, names = headline.subject, (headline.scope.part, headline.scope.study_shots)
        run = parts.get((last.run, *names), RunPart(last, *names))
        has_gaps = any(gap.subject.run == gap.reference.run == last.run for gap in verdicts.not_compared)
        yield {
            "Run": row_label(headline),
            **figure_cells(headline),
            "Trend": trend_in_words(run),
            "Breaks": what_broke(run, verdicts)
            or ("none found, but some pairs are not compared" if has_gaps else "none found"),
        }


def is_listed_group(subject: Subject) -> bool:
    """Return whether it is the final mean of an entry with `runs`."""
    return subject.is_seed_mean and not (subject.checkpoint or subject.fine_tune)


def change_cells(lines: Sequence[Change]) -> dict[str, Cell]:
    """Return the cells on one subject against its reference."""
    counting = (line.second.steps for line in lines if not line.reference.checkpoint)
    steps = next((f", at {steps_text(step_range)}" for step_range in counting if step_range), "")
    cells: dict[str, Cell] = {"Against": lines[0].reference.label() + steps if lines else ""}
    for in_units, measure in MEASURES.items():
        cells[f"Change in {measure}"] = ""
        if line := overall(in_measure(lines, in_units)):
            verdict = verdict_text(line.difference, line.scope)
            cells[f"Change in {line.scope.measure}"] = difference_cell(line.difference).noted(f" ({verdict})")
    return cells


def exceptions_cell(lines: Sequence[Change], verdicts: Verdicts) -> str:
    """Return, for example, "better on the domain math of held-out", if the task has another verdict."""
    pairs = {(line.subject, line.reference, line.scope.key) for line in lines}
    categories = (
        x for x in verdicts.category_changes if (x.subject, x.reference, x.scope.key.whole_task) in pairs
    )
    by_verdict = group_by(against_the_whole(lines, list(categories)), lambda line: line.difference.verdict)
    return "; ".join(f"{word} on {where_text(x.scope for x in own)}" for word, own in by_verdict.items())


def group_rows(verdicts: Verdicts) -> Iterator[dict[str, Cell]]:
    """Yield a row for each entry with `runs`, and for each other model that one is compared with."""
    changes = [
        x for x in verdicts.changes if x.is_current and any(map(is_listed_group, (x.subject, x.reference)))
    ]
    compared = {subject for change in changes for subject in (change.subject, change.reference)}
    shown = (x for x in verdicts.headlines if is_listed_group(x.subject) or x.subject in compared)
    headlines = list(overall_headlines(shown))
    by_row = [in_part_of((x for x in changes if x.subject == row.subject), row) for row in headlines]
    exceptions = [exceptions_cell(lines, verdicts) for lines in by_row]
    for headline, lines, exception in zip(headlines, by_row, exceptions, strict=True):
        yield {
            "Model": row_label(headline),
            "Runs": whole(headline.seed_count or 1),
            **figure_cells(headline),
            **change_cells(lines),
            **({"Unlike the whole": exception} if any(exceptions) else {}),
        }


def with_bands(table: Table) -> Table:
    """Return the table with each column's intervals drawn on one scale, to be compared at a glance."""
    rows = [list(row) for row in table.rows]
    for at in map(table.header.index, ("Accuracy", "Bits per byte")):
        cells = [(row, x) for row in rows if isinstance(x := row[at], Number) and x.low < x.high]
        for row, cell in cells:
            row[at] = replace(cell, axis=(min(x.low for _, x in cells), max(x.high for _, x in cells)))
    return replace(table, rows=rows)


def explained_table(name: str, title: str, reading: str, rows: Iterable[dict[str, Cell]]) -> Iterator[Table]:
    rows = list(rows)
    has_caution = any("†" in str(row["Accuracy"]) for row in rows)
    return report_table(name, title, f"{reading} {CAUTION}" if has_caution else reading, rows)


def opening_tables(verdicts: Verdicts) -> Iterator[Table]:
    yield from ranking_tables(verdicts)
    groups = explained_table(
        "ways",
        "Ways of training",
        "A way of training is one setup, such as a data mix, and its runs differ only in their seed. Each "
        "figure is the mean over tasks and runs, with a 95% interval that allows for the seeds and the "
        "items. Accuracy is in percent, and fewer bits per byte are better. The change is paired by item, so "
        "it can be real though the intervals overlap.",
        group_rows(verdicts),
    )
    yield from map(with_bands, groups)
    yield from explained_table(
        "runs",
        "Where each run stands",
        "The newest checkpoint's mean over tasks, with its 95% interval. Accuracy is in percent, and fewer "
        "bits per byte are better. A break is a drop that lasts for three checkpoints, or up to the newest. "
        "A spike is shorter.",
        run_rows(verdicts),
    )


def names_to_open_with(tables: Sequence[Table], verdicts: Verdicts) -> list[str]:
    """Return the tables that the report opens with. Beside a ranking, the others mostly repeat it."""
    names = [table.name for table in tables]
    if "ranking" not in names:
        return names
    has_news = verdicts.breaks or any(trend.difference.noise != ITEMS for trend in verdicts.trends)
    return [name for name in names if name != "ways" and (name != "runs" or has_news)]
