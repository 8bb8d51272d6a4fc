"""What the report opens with: the ranking, and how each run and each seed group stands."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from senselens.grouping import group_by
from senselens.report.cautions import CAUTION, caution_sentences, overall_cell
from senselens.report.cells import Cell, Number, estimate_cell, whole
from senselens.report.findings.breaks import events_in, when_and_where
from senselens.report.findings.ranking import ranking_tables
from senselens.report.findings.run_parts import RunPart, run_parts
from senselens.report.findings.runs import trend_decision
from senselens.report.findings.summing_up import (
    MEASURES,
    Judged,
    categories_unlike_their_task,
    group_by_part,
    in_measure,
    overall,
)
from senselens.report.section import report_table
from senselens.report.table import Table
from senselens.report.wording import (
    column_title,
    counting_steps_text,
    difference_cell,
    listed,
    sentences_text,
    verdict_text,
    where_text,
)
from senselens.results.subjects import Label, Subject
from senselens.statistics.noise import ITEMS
from senselens.verdicts.changes import Change
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

from .shown import last_on_each_task, without_empty_columns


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
    bits = estimate_cell(headline.bits, in_units=True) if headline.bits else ""
    return {"Accuracy": "", "Bits per byte": bits} | {column_title(headline.scope): overall_cell(headline)}


def what_broke(run: RunPart, verdicts: Verdicts) -> str:
    """Return, for example, "at step 300 on piqa (not recovered)". The largest break comes first."""
    by_state = {"not recovered": run.open_breaks, "recovered": run.recovered_breaks, "a spike": run.spikes}
    return listed(
        f"{when_and_where(event)} ({state})"
        for state, breaks in by_state.items()
        for event in events_in(breaks, verdicts)
    )


def run_rows(verdicts: Verdicts) -> Iterator[dict[str, Cell]]:
    """Yield a row for each run. A group's seeds, its means and a fine-tune's steps get none."""
    ends = [checkpoints[-1] for checkpoints in verdicts.checkpoints.values() if len(checkpoints) > 1]
    lasts = {last for last in ends if not (last.seed_group or last.is_seed_mean or last.fine_tune)}
    parts = run_parts(verdicts)
    for headline in overall_headlines(
        headline for headline in verdicts.headlines if headline.subject in lasts
    ):
        last, names = headline.subject, (headline.scope.part, headline.scope.study_shots)
        run = parts.get((last.run, *names), RunPart(last, last, *names))
        has_gaps = any(pair.subject.run == pair.reference.run == last.run for pair in verdicts.not_compared)
        yield {
            "Run": row_label(headline),
            **figure_cells(headline),
            "Trend": f"It {trend_decision(run)}.",
            "Breaks": what_broke(run, verdicts)
            or ("none found, but some pairs are not compared" if has_gaps else "none found"),
        }


def is_listed_group(subject: Subject) -> bool:
    """Return whether it is the final mean of an entry with `runs`."""
    return subject.is_seed_mean and not (subject.checkpoint or subject.fine_tune)


def change_cells(lines: Sequence[Change]) -> dict[str, Cell]:
    """Return the cells on one subject against its reference."""
    counting = (line.second.steps for line in lines if not line.reference.checkpoint)
    steps = next((f" ({counting_steps_text(step_range)})" for step_range in counting if step_range), "")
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
    categories = [
        line
        for line in verdicts.category_changes
        if (line.subject, line.reference, line.scope.key.whole_task) in pairs
    ]
    by_verdict = group_by(
        categories_unlike_their_task(lines, categories), lambda line: line.difference.verdict
    )
    return "; ".join(
        f"{verdict} on {where_text(line.scope for line in alike)}" for verdict, alike in by_verdict.items()
    )


def group_rows(verdicts: Verdicts) -> Iterator[dict[str, Cell]]:
    """Yield a row for each entry with `runs`, and for each other model that one is compared with."""
    changes = [
        change
        for change in verdicts.changes
        if change.is_current and (is_listed_group(change.subject) or is_listed_group(change.reference))
    ]
    compared = {subject for change in changes for subject in (change.subject, change.reference)}
    for headline in overall_headlines(
        headline
        for headline in verdicts.headlines
        if is_listed_group(headline.subject) or headline.subject in compared
    ):
        lines = in_part_of((change for change in changes if change.subject == headline.subject), headline)
        yield {
            "Model": row_label(headline),
            "Runs": whole(headline.seed_count or 1),
            "Checkpoints": counting_steps_text(headline.steps) if headline.steps else "",
            **figure_cells(headline),
            **change_cells(lines),
            "Exceptions": exceptions_cell(lines, verdicts),
        }


def with_bands(table: Table) -> Table:
    """Return the table with each column's intervals drawn on one scale, to be compared at a glance."""
    rows = [list(row) for row in table.rows]
    for at in (at for at, title in enumerate(table.header) if title in ("Accuracy", "Bits per byte")):
        cells = [(row, cell) for row in rows if isinstance(cell := row[at], Number) and cell.low < cell.high]
        ends = [end for _, cell in cells for end in (cell.low, cell.high)]
        for row, cell in cells:
            row[at] = replace(cell, axis=(min(ends), max(ends)))
    return replace(table, rows=rows)


def opening_table(
    name: str, title: str, reading: str, rows: Iterable[dict[str, Cell]], verdicts: Verdicts
) -> Iterator[Table]:
    """Yield a table of overall figures, with their units and their cautions."""
    rows = without_empty_columns(rows)
    titles = {title for row in rows for title in row}
    has_caution = any(isinstance(cell, Number) and "†" in cell.note for row in rows for cell in row.values())
    reading = sentences_text(
        "Accuracy is in percent." if "Accuracy" in titles else "",
        "Fewer bits per byte are better." if "Bits per byte" in titles else "",
        reading,
        CAUTION if has_caution else "",
    )
    cautions = (
        caution_sentences(headline for headline, _ in last_on_each_task(verdicts)) if has_caution else []
    )
    return (replace(table, definitions=cautions) for table in report_table(name, title, reading, rows))


def opening_tables(verdicts: Verdicts) -> Iterator[Table]:
    yield from ranking_tables(verdicts)
    groups = opening_table(
        "ways",
        "Ways of training, each with several seeds",
        "A change is measured on the same items, so it can be real although two intervals overlap.",
        group_rows(verdicts),
        verdicts,
    )
    yield from map(with_bands, groups)
    yield from opening_table(
        "runs",
        "Where each run stands, at its last scored checkpoint",
        "A break is a drop that lasts for three checkpoints, or up to the newest. A spike is shorter.",
        run_rows(verdicts),
        verdicts,
    )


def names_to_open_with(tables: Sequence[Table], verdicts: Verdicts) -> list[str]:
    """Return the tables that the report opens with. Beside a ranking, the others mostly repeat it."""
    names = [table.name for table in tables]
    if "ranking" not in names:
        return names
    has_news = verdicts.breaks or any(trend.difference.noise != ITEMS for trend in verdicts.trends)
    return [name for name in names if name != "ways" and (name != "runs" or has_news)]
