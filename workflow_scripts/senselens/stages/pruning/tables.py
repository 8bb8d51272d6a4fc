"""All pruning curves, each order's test against the random ones, and the heads' importance."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.files import read_csv
from senselens.files.paths import wildcards_of
from senselens.files.roles import Input, Output
from senselens.report.tables import frame, write_tables
from senselens.statistics.compare import compare
from senselens.statistics.estimate import estimate
from senselens.statistics.noise import Noise, over_seeds
from senselens.statistics.outcomes import Tasks, outcomes_in
from senselens.statistics.verdicts import Margins, judged

from .plan import HEAD_ORDERS, OUTCOMES

COLUMNS = [
    *("task", "model", "order", "fraction", "accuracy", "low", "high", "n", "cross_entropy", "heads_off"),
    *("seeds", "accuracy_min", "accuracy_max", "cross_entropy_min", "cross_entropy_max", "metric"),
]
TEST_COLUMNS = [
    *("task", "model", "order", "accuracy", "random"),
    *("difference", "low", "high", "p", "n", "seeds"),
]


def mean_outcomes(lines: pd.DataFrame) -> tuple[Tasks, list[Noise]]:
    """Each item's mean over these points of one order. The random order is a mean over its seeds too."""
    metric = lines["metric"].iloc[0]
    return over_seeds([[outcomes_in(own, "correct", metric)] for _, own in lines.groupby("seed")])


def points(lines: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for (order, fraction), own in lines.groupby(["order", "fraction"], sort=False):
        seeds = pd.DataFrame(
            {
                "accuracy": outcomes_in(x, "correct").mean,
                "cross_entropy": outcomes_in(x, "cross_entropy").mean,
            }
            for _, x in own.groupby("seed")
        )
        outcomes, noises = mean_outcomes(own)
        _, low, high, n = estimate(*outcomes, noises=noises)
        line = {"order": order, "fraction": fraction, "low": low, "high": high, "n": n, "seeds": len(seeds)}
        for name, values in seeds.items():
            line |= {name: values.mean(), f"{name}_min": values.min(), f"{name}_max": values.max()}
        yield line | own[["heads_off", "metric"]].iloc[0].to_dict()


def order_tests(lines: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """One test for each order, of its mean accuracy over all points with heads off."""
    by_order = lines[lines["heads_off"] > 0].groupby("order", sort=False)
    orders = {order: mean_outcomes(own) for order, own in by_order}
    if "random" not in orders:
        return
    (random,), noises = orders.pop("random")
    seeds = lines.loc[lines["order"] == "random", "seed"].nunique()
    for order, ((own,), _) in orders.items():
        line = compare(own, random, [x.against_one_more() for x in noises])._asdict()
        if not noises:  # one random order cannot show how far random orders differ
            line |= dict.fromkeys(("low", "high", "p", "detectable"), math.nan)
        yield line | {"order": order, "accuracy": own.mean, "random": random.mean, "seeds": seeds}


def pruning_table(
    out: list[Output], outcomes: list[Input], head_orders: list[Input], margins: Margins
) -> None:
    """Gather the curves from their items' outcomes, and test each order against the random ones."""
    found = [(wildcards_of(OUTCOMES, path), read_csv(path)) for path in outcomes]
    tested = (names | line for names, lines in found for line in order_tests(lines))
    heads = (
        wildcards_of(HEAD_ORDERS, x) | line for x in head_orders for line in read_csv(x).to_dict("records")
    )
    write_tables(
        out,
        pruning=frame((names | line for names, lines in found for line in points(lines)), COLUMNS),
        pruning_tests=judged(tested, [*TEST_COLUMNS, "p_holm"], ["task", "model"], margins),
        importance=frame(heads, ["task", "model", "order", "place", "layer", "head", "value"]),
    )
