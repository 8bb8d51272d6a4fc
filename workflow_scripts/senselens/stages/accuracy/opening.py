"""What the report opens with: how each run and each way of training stands, and which model is the best."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from senselens.files.paths import FINE_TUNED_NAME
from senselens.report.cells import BEST, TIED, Cell, Number
from senselens.report.chart import breaks_in
from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import report_table
from senselens.report.wording import difference, listed, model_label, steps_text, verdict_text
from senselens.statistics.noise import FEWEST_CHECKPOINTS, ITEMS
from senselens.statistics.outcomes import AVERAGE, BITS
from senselens.statistics.verdicts import BETTER, WORSE

from .findings import apart, by_measure, is_mean, on_suite, overall, overall_lines, part_of, trend_in_words
from .headline import latest, marks

CAUTION = "A † marks a result with a caution; see “Accuracy against chance”."


def ranks(results: Results) -> dict[tuple[str, str, int], str]:
    """By task, model and shots: the best of the compared entries, and those that it is not shown to beat."""
    summary, compared = results.tables["summary"], results.tables["comparisons"]
    found: dict[tuple[str, str, int], str] = {}
    for (task, shots), pairs in compared.groupby(["task", "study_shots"]) if len(compared) else ():
        own = summary[(summary["task"] == task) & (summary["study_shots"] == shots)]
        own = own[own["model"].isin({*pairs["model_a"], *pairs["model_b"]}) & own["way"].isna()]
        values = own.set_index("model")["value"].round(9) * (-1 if (own["metric"] == BITS).all() else 1)
        if values.count() < 2:
            continue
        best = values.idxmax()
        tied = {
            *pairs.loc[(pairs["model_a"] == best) & (pairs["verdict"] != BETTER), "model_b"],
            *pairs.loc[(pairs["model_b"] == best) & (pairs["verdict"] != WORSE), "model_a"],
        }
        found |= {(task, model, shots): TIED for model in tied}
        found |= {(task, model, shots): BEST for model in values.index[values == values[best]]}
    return found


def alike(table: pd.DataFrame, lines: pd.DataFrame) -> pd.DataFrame:
    """The table's lines with the same shots as these, and on the same suite or the same average."""
    shots, part = lines["study_shots"].iloc[0], part_of(lines).fillna("").iloc[0]
    return table[(table["study_shots"] == shots) & (part_of(table).fillna("") == part)]


def row_name(line: Any, lines: pd.DataFrame) -> str:
    """A figure for one task names it, so that it is not taken for the mean when another task is missing."""
    part = on_suite(lines) or ("" if line.task == AVERAGE else f" on {line.task}")
    return model_label("", line.model, line.study_shots) + part


def figure_cells(line: Any) -> dict[str, Cell]:
    note = marks(line, with_caution=True)
    bits = Number(line.bits_per_byte, line.bits_per_byte_low, line.bits_per_byte_high, digits=3, scale=1)
    return {
        "Accuracy": "" if line.metric == BITS else Number(line.value, line.low, line.high, note=note),
        "Bits per byte": "" if pd.isna(bits.value) else bits,
    }


def what_broke(breaks: pd.DataFrame) -> str:
    """For example, "run@300 (piqa and boolq)". The newest comes first."""
    tasks = breaks[~is_mean(breaks)].groupby("model")["task"].unique()
    names = reversed(breaks["model"].unique())
    return listed(f"{x} ({listed(tasks[x], 3)})" if x in tasks else x for x in names)


def run_rows(results: Results) -> Iterator[dict[str, Cell]]:
    """The seeds of a way of training, and the steps of a fine-tune, are no runs of their own."""
    summary, trends = results.tables["summary"], results.tables["trends"]
    steps = summary[summary["way"].isna() & ~summary["series"].isin(summary["model"])].dropna(subset="series")
    steps = steps[steps.groupby("series")["position"].transform("nunique") > 1]
    breaks = breaks_in(summary, results.tables["changes"])
    for (series, _), lines in apart(latest(steps), ["series"]):
        if not (line := overall(lines)):
            continue
        trend = overall_lines(alike(trends[trends["series"] == series], lines))
        own = breaks[breaks["model"].isin(steps.loc[steps["series"] == series, "model"])]
        too_few = f"It takes {FEWEST_CHECKPOINTS} checkpoints to tell."
        yield {
            "Run": row_name(line, lines),
            **figure_cells(line),
            "Trend": f"It {trend_in_words(trend)}." if trend and trend[0].noise != ITEMS else too_few,
            "Sudden drops": what_broke(alike(own, lines)) or "none",
        }


def way_rows(results: Results) -> Iterator[dict[str, Cell]]:
    """Each entry with `runs`, and any single model that it is compared with."""
    summary, changes = results.tables["summary"], results.tables["changes"]
    ways = summary.loc[summary["runs"].notna() & summary["series"].isna(), "model"]
    ways = {name for name in ways if not FINE_TUNED_NAME.fullmatch(name)}
    changes = changes[(changes["latest"] == 1) & changes["verdict"].notna()]
    changes = changes[changes["model"].isin(ways) | changes["reference"].isin(ways)]
    shown = summary[summary["model"].isin({*ways, *changes["model"], *changes["reference"]})]
    for (model, _), lines in apart(shown[shown["way"].isna()], ["model"]):
        if not (line := overall(lines)):
            continue
        compared = alike(changes[changes["model"] == model], lines)
        compared = compared[compared["reference"].isin(compared["reference"].tail(1))]
        verdicts = {
            f"Change in {measure}": difference(x).noted(f" ({verdict_text(x)})")
            if (x := overall(own))
            else ""
            for measure, own in by_measure(compared).items()
        }
        steps = compared["steps"].dropna().head(1)
        yield {
            "Model": row_name(line, lines),
            "Runs": Number(1 if pd.isna(line.runs) else line.runs, digits=0, scale=1),
            **figure_cells(line),
            "Against": "".join(compared["reference"].head(1))
            + "".join(f", at {steps_text(x)}" for x in steps),
            **verdicts,
        }


def with_bands(table: Table) -> Table:
    """The intervals of a column are drawn on one scale, so that they can be compared at a glance."""
    rows = [list(row) for row in table.rows]
    for at in map(table.header.index, ("Accuracy", "Bits per byte")):
        cells = [(row, x) for row in rows if isinstance(x := row[at], Number) and x.low < x.high]
        for row, cell in cells:
            row[at] = replace(cell, axis=(min(x.low for _, x in cells), max(x.high for _, x in cells)))
    return replace(table, rows=rows)


def explained_table(name: str, title: str, reading: str, rows: Iterable[dict[str, Cell]]) -> Iterator[Table]:
    found = list(rows)
    has_caution = any("†" in str(row["Accuracy"]) for row in found)
    return report_table(name, title, f"{reading} {CAUTION}" if has_caution else reading, found)


def opening_tables(results: Results) -> Iterator[Table]:
    ways = explained_table(
        "ways",
        "Ways of training",
        "A way of training is one setup, such as a data mix, and its runs differ only in their seed. Each "
        "figure is the mean over tasks and runs, with a 95% interval that allows for the seeds and the "
        "items. Accuracy is in percent, and fewer bits per byte are better. The change is paired by item, so "
        "it can be real though the intervals overlap.",
        way_rows(results),
    )
    yield from map(with_bands, ways)
    yield from explained_table(
        "runs",
        "Where each run stands",
        "The newest checkpoint's mean over tasks, with its 95% interval. Accuracy is in percent, and fewer "
        "bits per byte are better. A sudden drop is a checkpoint that is worse than the one before it.",
        run_rows(results),
    )
