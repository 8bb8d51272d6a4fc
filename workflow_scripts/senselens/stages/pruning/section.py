"""The pruning stage's section of the report. Its table has no paired tests, so it compares intervals."""

from collections.abc import Iterator

import pandas as pd

from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import RATES, Finding, Note, Section, name_cells, text_table
from senselens.report.wording import hundredths, interval, listed, number, percent, series_name, with_series

from .plan import CURVES


def halfway(points: pd.DataFrame) -> pd.DataFrame:
    """Each order's point at the fraction nearest to one half."""
    fraction = min(points["fraction"], key=lambda fraction: (fraction == 0, abs(fraction - 0.5)))
    return points[points["fraction"] == fraction]


def findings(results: Results) -> Iterator[Finding]:
    for (task, model), points in with_series(results.tables["pruning"]).groupby(
        ["task", "series"], sort=False
    ):
        ranked = list(halfway(points).sort_values("accuracy", kind="stable").itertuples())
        worst, best, whole = ranked[0], ranked[-1], points.loc[points["fraction"] == 0, "accuracy"]
        low, high = (interval(line.accuracy, line.low, line.high, unit="%") for line in (worst, best))
        text = f"With {worst.fraction:.0%} of heads off, {model} gets {low}"
        if worst.accuracy == best.accuracy:
            text += " in every order." if len(ranked) > 1 else f" in the {worst.order} order."
        else:
            verdict = "do not overlap" if worst.high < best.low else "overlap, so the gap may be noise"
            if worst.high < best.low and worst.accuracy_max >= best.accuracy_min:
                verdict += ", but a random draw reaches the other order, so the gap may be luck"
            text += f" at worst ({worst.order}) and {high} at best ({best.order}); the intervals {verdict}."
        yield Finding(
            task, text + (f" With all heads it gets {percent(whole.iloc[0])}." if len(whole) else "")
        )


def tables(results: Results) -> Iterator[Table]:
    yield from text_table(
        "pruning",
        "Accuracy with heads switched off",
        f"{RATES} Each order is shown at the point nearest to half of the heads. The random order is a mean "
        "over its seeds. Orders are chosen on other items than those that measure them.",
        (
            name_cells(line)
            | {
                "Order": line.order,
                "n": results.n_cell(CURVES, line),
                "All heads": hundredths(points.loc[points["fraction"] == 0, "accuracy"].mean()),
                "Heads off": f"{line.fraction:.0%}",
                "Accuracy": interval(line.accuracy, line.low, line.high),
                "Cross-entropy": number(line.cross_entropy),
            }
            for _, points in results.tables["pruning"].groupby(["task", "model"], sort=False)
            for line in halfway(points).itertuples()
        ),
        range(3, 8),
    )


def notes(results: Results) -> Iterator[Note]:
    for curve in results.find(CURVES):
        if orders := curve.record.get("unsuited_orders"):
            text = f"Orders that do not apply: {listed(orders, len(orders))}."
            yield Note("pruning", curve.task, text, series_name(curve.task, curve.model))


def build_section(results: Results) -> Section:
    return Section("Pruning", findings(results), list(tables(results)), results.find(CURVES), notes(results))
