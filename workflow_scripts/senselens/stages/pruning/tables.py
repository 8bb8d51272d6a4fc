"""All pruning curves, each order's test against the random ones, and the heads' importance."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from senselens.files import read_csv
from senselens.paths import wildcards_of
from senselens.report.tables import frame, with_holm, write_tables
from senselens.stats import Mean, clustered_mean, rate

from .plan import HEAD_ORDERS, OUTCOMES

COLUMNS = [
    *("task", "model", "order", "fraction", "accuracy", "low", "high", "n", "cross_entropy", "heads_off"),
    *("seeds", "accuracy_min", "accuracy_max", "cross_entropy_min", "cross_entropy_max"),
]
TEST_COLUMNS = [
    "task",
    "model",
    "order",
    "accuracy",
    "random",
    "difference",
    "low",
    "high",
    "p",
    "n",
    "seeds",
]
IMPORTANCE_COLUMNS = ["task", "model", "order", "place", "layer", "head", "value"]


def by_item_and_seed(outcomes: pd.DataFrame) -> pd.DataFrame:
    return outcomes.pivot_table("correct", index="row", columns="seed")


def groups_of(outcomes: pd.DataFrame) -> pd.Series | None:
    return outcomes.groupby("row")["group"].first() if "group" in outcomes else None


def points(outcomes: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """The random order is a mean over its seeds, and its interval adds their spread to that of the items."""
    for (order, fraction), own in outcomes.groupby(["order", "fraction"], sort=False):
        seeds = own.groupby("seed")[["correct", "cross_entropy"]].mean()
        accuracy, low, high, n = rate(by_item_and_seed(own).mean(axis=1), groups_of(own))
        spread = stats.t.ppf(0.975, len(seeds) - 1) * seeds["correct"].sem() if len(seeds) > 1 else 0
        low, high = (
            accuracy - math.hypot(accuracy - low, spread),
            accuracy + math.hypot(high - accuracy, spread),
        )
        values = (
            order,
            fraction,
            accuracy,
            max(0, low),
            min(1, high),
            n,
            seeds["cross_entropy"].mean(),
            own["heads_off"].iloc[0],
            len(seeds),
        )
        ranges = (function(seeds[column]) for column in seeds for function in (min, max))
        yield dict(zip(COLUMNS[2:], (*values, *ranges), strict=True))


def against_random(own: pd.Series, random: pd.DataFrame, groups: pd.Series | None) -> Mean:
    """An order's accuracy less the random ones', paired by item. `random` is [item, seed].

    An order that means nothing is one more random order. So the variance has, beside that of the items, the
    variance of one order around the mean of a few. The degrees of freedom are Satterthwaite's.
    """
    items, (n, seeds) = clustered_mean(own - random.mean(axis=1), groups), random.shape
    if seeds < 2 or n < 2:
        return items._replace(variance=np.nan, degrees=np.nan)
    # The seeds' means also vary because the items are few. The first part has that already.
    residuals = random.sub(random.mean(axis=1), axis=0)
    between, noise = residuals.mean().var(), residuals.var().sum() / (seeds - 1) / n
    of_orders = (1 + 1 / seeds) * max(0, between - noise)
    if not of_orders:
        return items
    variance = items.variance + of_orders
    degrees = variance**2 / (
        items.variance**2 / items.degrees + ((1 + 1 / seeds) * between) ** 2 / (seeds - 1)
    )
    return Mean(items.value, variance, max(seeds - 1, degrees), n)


def tests(outcomes: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """One test for each order, of its mean accuracy over all points with heads off."""
    orders = {
        str(order): by_item_and_seed(x)
        for order, x in outcomes[outcomes["heads_off"] > 0].groupby("order", sort=False)
    }
    if (random := orders.pop("random", None)) is None:
        return
    for order, own in orders.items():
        found = against_random(own.iloc[:, 0], random, groups_of(outcomes))
        _, low, high, n = found.estimate()
        values = (
            order,
            own.mean(axis=None),
            random.mean(axis=None),
            found.value,
            np.maximum(-1, low),
            np.minimum(1, high),
            found.p,
            n,
            random.shape[1],
        )
        yield dict(zip(TEST_COLUMNS[2:], values, strict=True))


def build(
    pruning: Path, pruning_tests: Path, importance: Path, outcomes: list[Path], head_orders: list[Path]
) -> None:
    runs = [(wildcards_of(OUTCOMES, path), read_csv(path)) for path in outcomes]
    tested = frame((names | line for names, run in runs for line in tests(run)), TEST_COLUMNS)
    heads = (
        wildcards_of(HEAD_ORDERS, path) | line
        for path in head_orders
        for line in read_csv(path).to_dict("records")
    )
    write_tables(
        {
            pruning: frame((names | line for names, run in runs for line in points(run)), COLUMNS),
            pruning_tests: with_holm(tested, ["task", "model"]),
            importance: frame(heads, IMPORTANCE_COLUMNS),
        }
    )
