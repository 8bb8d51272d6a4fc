"""The pruning stage's section of the report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import RATES, Finding, Note, Section, name_cells, text_table
from senselens.report.wording import (
    SIGNIFICANCE_LEVEL,
    corrected_p,
    direction,
    hundredths,
    interval,
    listed,
    number,
    p_value,
    percent,
    series_name,
)

from .plan import CURVES


def halfway(points: pd.DataFrame) -> pd.DataFrame:
    """Each order's point at the fraction nearest to one half."""
    fraction = min(points["fraction"], key=lambda fraction: (fraction == 0, abs(fraction - 0.5)))
    return points[points["fraction"] == fraction]


def verdict(line: Any) -> str:
    if pd.isna(line.p_holm):
        return "needs two random orders"
    return {1: "keeps more", -1: "loses more", 0: "may be luck"}[direction(line)]


def findings(results: Results) -> Iterator[Finding]:
    tests = results.notable(results.tables["pruning_tests"])
    for line in (
        tests[tests["p_holm"] < SIGNIFICANCE_LEVEL].sort_values("difference", key=abs).tail(1).itertuples()
    ):
        yield Finding(
            f"{series_name(line.task, line.model)} on {line.task}",
            f"With attention heads switched off in the {line.order} order, it gets {percent(line.accuracy)} "
            f"on average, against {percent(line.random)} in random orders ({corrected_p(line)}).",
        )


def tables(results: Results) -> Iterator[Table]:
    yield from text_table(
        "pruning_tests",
        "Does the order of heads matter?",
        f"{RATES} Attention heads are switched off (ablated) in an order, and accuracy is averaged over all "
        "points of its curve. The test asks whether a random order could do the same. It is paired by item, "
        "and has Holm's correction. With few random orders it finds only large differences: raise "
        "pruning.random_seeds to find more.",
        (
            name_cells(line)
            | {
                "Order": line.order,
                "Accuracy": hundredths(line.accuracy),
                "Random orders": f"{hundredths(line.random)} (of {line.seeds})",
                "Difference": interval(line.difference, line.low, line.high, "+.1f"),
                "p": p_value(line.p_holm),
                "Verdict": verdict(line),
            }
            for line in results.tables["pruning_tests"].itertuples()
        ),
        range(3, 7),
    )
    yield from text_table(
        "pruning",
        "Accuracy with heads switched off",
        f"{RATES} Each order is shown at the point nearest to half of the heads. The random order is a mean "
        "over its seeds, whose spread is in its interval. Orders are chosen on other items than those that "
        "measure them.",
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
    p_values = results.tables["pruning_tests"]["p_holm"].dropna()
    is_unclear = len(p_values) and p_values.min() >= SIGNIFICANCE_LEVEL
    return Section(
        "Pruning",
        list(findings(results)),
        list(tables(results)),
        results.find(CURVES),
        notes(results),
        remark="No order of switching heads off differs clearly from the random ones." if is_unclear else "",
    )
