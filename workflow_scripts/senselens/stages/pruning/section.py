"""The pruning stage's section of the report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from senselens.report.cells import Number, percent, plain, whole
from senselens.report.results import FEWEST_FOR_A_FINDING, Results
from senselens.report.section import RATES, Finding, Note, Section, report_table
from senselens.report.table import Table
from senselens.report.wording import comparison_cells, difference_cell, listed
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL

from .plan import CURVES
from .tables import OrderTest, PruningVerdicts


def halfway(points: pd.DataFrame) -> pd.DataFrame:
    """Return each order's point at the fraction that is nearest to one half."""
    fraction = min(points["fraction"], key=lambda fraction: (fraction == 0, abs(fraction - 0.5)))
    return points[points["fraction"] == fraction]


def findings(results: Results, tests: Sequence[OrderTest]) -> Iterator[Finding]:
    """Yield a finding on the order that differs the most from the random ones, if any clearly does."""
    clear = [
        test
        for test in tests
        if test.difference.p_holm < SIGNIFICANCE_LEVEL
        and test.difference.n >= FEWEST_FOR_A_FINDING
        and test.model not in results.untrained
    ]
    if test := max(clear, key=lambda test: abs(test.difference.difference), default=None):
        yield Finding(
            f"It matters which attention heads of {results.label(test.task, test.model)} are pruned",
            f"With heads switched off (ablated) in the order “{test.order}”, its mean accuracy on "
            f"{test.task} is {percent(test.accuracy)}. In random orders it is {percent(test.random)}, so the "
            f"difference is {replace(difference_cell(test.difference), unit=' points')}.",
        )


def tables(results: Results, tests: Sequence[OrderTest]) -> Iterator[Table]:
    yield from report_table(
        "pruning_tests",
        "Does the order of heads matter?",
        f"{RATES} More and more attention heads are switched off (ablated) in an order, and Accuracy is the "
        "mean over that curve. The verdict says whether the order does better or worse than a random order. "
        "p is corrected for the number of a model's orders (Holm), and the interval is not.",
        (
            results.name_cells(line)
            | {
                "Order": line.order,
                "n": whole(line.difference.n),
                "Accuracy": Number(line.accuracy),
                "Random orders": Number(line.random, note=f" (of {line.seeds})"),
            }
            | comparison_cells(line.difference)
            | ({"Verdict": "needs two random orders"} if line.seeds < 2 else {})
            for line in tests
        ),
    )
    yield from report_table(
        "pruning",
        "Accuracy with heads switched off",
        f"{RATES} Each order is shown with about half of the heads switched off. The random order is a mean "
        "over several seeds, and its interval includes their spread. The orders are chosen on training "
        "items, and measured on other items.",
        (
            results.name_cells(line)
            | {
                "Order": line.order,
                "n": results.n_cell(CURVES, line),
                "All heads": Number(points.loc[points["fraction"] == 0, "accuracy"].mean()),
                "Heads off": Number(line.fraction, digits=0, unit="%"),
                "Accuracy": Number(line.accuracy, line.low, line.high),
                "Cross-entropy": plain(line.cross_entropy),
            }
            for _, points in results.table("pruning").groupby(["task", "model"], sort=False)
            for line in halfway(points).itertuples()
        ),
    )


def notes(results: Results) -> Iterator[Note]:
    for curve in results.find(CURVES):
        if orders := curve.record.get("unsuited_orders"):
            text = f"Orders that do not apply: {listed(orders, len(orders))}."
            yield Note("pruning", curve.task, text, results.label(curve.task, curve.model))


def build_section(results: Results) -> Section:
    tests = results.verdicts("pruning", PruningVerdicts).tests
    p_values = [test.difference.p_holm for test in tests if test.seeds > 1]
    is_unclear = p_values and min(p_values) >= SIGNIFICANCE_LEVEL
    return Section(
        "Pruning",
        list(findings(results, tests)),
        list(tables(results, tests)),
        results.find(CURVES),
        notes(results),
        remark="No order of pruning heads differs clearly from a random order." if is_unclear else "",
    )
