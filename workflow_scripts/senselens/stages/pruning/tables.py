"""All pruning curves, each order's test against the random ones, and the heads' importance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from senselens.files import read_csv
from senselens.files.paths import wildcards_of
from senselens.files.roles import Input, Output
from senselens.files.typed import write_typed
from senselens.report.tables import frame, write_tables
from senselens.results.manifest import Margins
from senselens.statistics.compare import Comparison, compare
from senselens.statistics.estimate import estimate
from senselens.statistics.noise import Noise, over_seeds
from senselens.statistics.outcomes import Tasks, outcomes_in
from senselens.verdicts.judging import Difference, PairedTest, judge
from senselens.verdicts.tables import table_of

from .plan import HEAD_ORDERS, OUTCOMES

COLUMNS = [
    *("task", "model", "order", "fraction", "accuracy", "low", "high", "n", "cross_entropy", "heads_off"),
    *("seeds", "accuracy_min", "accuracy_max", "cross_entropy_min", "cross_entropy_max", "metric"),
]
TEST_COLUMNS = (
    "task model order accuracy random difference low high p n seeds p_holm metric detectable noise fixed "
    "broken margin verdict items_needed seeds_needed"
)


@dataclass(frozen=True)
class OrderTest:
    """One order of switching heads off against the random ones. It is a line of pruning_tests.csv."""

    task: str
    model: str
    order: str
    accuracy: float  # the mean over all points with heads off
    random: float
    seeds: int  # of the random orders. With one, the difference has no interval and no p.
    difference: Difference


@dataclass(frozen=True)
class PruningVerdicts:
    tests: list[OrderTest]


def mean_outcomes(lines: pd.DataFrame) -> tuple[Tasks, list[Noise]]:
    """Return each item's mean over these points of one order.

    The random order is a mean over its seeds too.
    """
    metric = lines["metric"].iloc[0]
    return over_seeds([[outcomes_in(of_seed, "correct", metric)] for _, of_seed in lines.groupby("seed")])


def points(lines: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield the lines of pruning.csv for one model on one task. Each is a point of an order's curve."""
    for (order, fraction), at_point in lines.groupby(["order", "fraction"], sort=False):
        seeds = pd.DataFrame(
            {
                "accuracy": outcomes_in(of_seed, "correct").mean,
                "cross_entropy": outcomes_in(of_seed, "cross_entropy").mean,
            }
            for _, of_seed in at_point.groupby("seed")
        )
        outcomes, noises = mean_outcomes(at_point)
        _, low, high, n = estimate(*outcomes, noises=noises)
        line = {"order": order, "fraction": fraction, "low": low, "high": high, "n": n, "seeds": len(seeds)}
        for name, values in seeds.items():
            line |= {name: values.mean(), f"{name}_min": values.min(), f"{name}_max": values.max()}
        yield line | at_point[["heads_off", "metric"]].iloc[0].to_dict()


def against_random_orders(lines: pd.DataFrame) -> Iterator[tuple[str, float, float, Comparison]]:
    """Yield each order, its mean accuracy with heads off, that of the random orders, and their test."""
    by_order = lines[lines["heads_off"] > 0].groupby("order", sort=False)
    orders = {order: mean_outcomes(points) for order, points in by_order}
    if "random" not in orders:
        return
    (random,), noises = orders.pop("random")
    for order, ((outcomes,), _) in orders.items():
        comparison = compare(outcomes, random, [noise.against_one_more() for noise in noises])
        if not noises:  # one random order cannot show how far random orders differ
            comparison = comparison._replace(low=math.nan, high=math.nan, p=math.nan, detectable=math.nan)
        yield order, outcomes.mean, random.mean, comparison


def judge_orders(task: str, model: str, lines: pd.DataFrame, margins: Margins) -> Iterator[OrderTest]:
    """Yield the verdict on each order of one model on one task. Holm's correction runs over these."""
    orders = list(against_random_orders(lines))
    seeds = lines.loc[lines["order"] == "random", "seed"].nunique()
    differences = judge([PairedTest(comparison, family=model) for *_, comparison in orders], margins)
    for (order, accuracy, random, _), difference in zip(orders, differences, strict=True):
        yield OrderTest(task, model, order, accuracy, random, seeds, difference)


def pruning_table(
    out: list[Output], typed: Output, outcomes: list[Input], head_orders: list[Input], margins: Margins
) -> None:
    """Gather the curves, and test each order against the random ones. The report reads the file --typed."""
    curves = [(wildcards_of(OUTCOMES, path), read_csv(path)) for path in outcomes]
    tests = [
        test
        for names, lines in curves
        for test in judge_orders(names["task"], names["model"], lines, margins)
    ]
    heads = (
        wildcards_of(HEAD_ORDERS, path) | line
        for path in head_orders
        for line in read_csv(path).to_dict("records")
    )
    write_typed(typed, PruningVerdicts(tests))
    write_tables(
        out,
        pruning=frame((names | line for names, lines in curves for line in points(lines)), COLUMNS),
        pruning_tests=table_of((vars(test) | vars(test.difference) for test in tests), TEST_COLUMNS),
        importance=frame(heads, ["task", "model", "order", "place", "layer", "head", "value"]),
    )
