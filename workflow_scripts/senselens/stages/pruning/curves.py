"""Accuracy and cross-entropy as more and more heads are switched off.

It costs one pass over the items for each order, random seed and fraction. Many random seeds are still worth
it: among five orders, one must lie about three standard deviations from 20 random ones to get a verdict, but
eleven from three.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from senselens.errors import NotApplicable, UserError
from senselens.files import write_csv, write_provenance
from senselens.files.progress import Progress
from senselens.files.roles import Input, Output
from senselens.items import Item, read_items, require_choices, sample_items
from senselens.models.heads import head_grid
from senselens.models.load import load
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.graders import answer_items
from senselens.scoring.scorer import LocalScorer, local_scorer
from senselens.scoring.scores_file import with_groups
from senselens.statistics.estimate import estimate
from senselens.statistics.outcomes import outcomes_in

from .names import Order
from .orders import by_attention, by_gradient

POINT = ["order", "seed", "fraction", "heads_off"]
HeadOrder = list[tuple[int, int]]  # (layer, head), the first to go first


def rank(priority: NDArray) -> HeadOrder:
    """Return the heads in the order of a [layer, head] priority, the lowest first."""
    return [divmod(int(index), priority.shape[1]) for index in np.argsort(priority, axis=None, kind="stable")]


def outcomes_of(
    scorer: LocalScorer,
    items: Sequence[Item],
    rankings: dict[tuple[str, int], HeadOrder],
    fractions: list[float],
    metric: str,
) -> pd.DataFrame:
    """Return a line for each item at each point of each curve."""

    @cache
    def measure(off: frozenset[tuple[int, int]]) -> pd.DataFrame:
        graded = answer_items(scorer, items, metric, heads_off=off)
        losses = graded.measures["cross_entropy"].values
        return graded.answers[["correct"]].assign(cross_entropy=losses, metric=graded.metric).reset_index()

    points = [
        (*order, fraction, frozenset(heads[: round(fraction * len(heads))]))
        for order, heads in rankings.items()
        for fraction in dict.fromkeys(fractions)
    ]
    table = pd.concat(
        measure(off).assign(order=order, seed=seed, fraction=fraction, heads_off=len(off))
        for order, seed, fraction, off in Progress(points, desc="pruning", unit="point")
    )
    return with_groups(table[[*POINT, "row", "correct", "cross_entropy", "metric"]], items)


def curves_of(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Return a line for each point of each curve, with its accuracy and cross-entropy."""
    lines = []
    for point, at_point in outcomes.groupby(POINT, sort=False):
        accuracy, loss = estimate(outcomes_in(at_point, "correct")), outcomes_in(at_point, "cross_entropy")
        lines.append((*point, *accuracy, loss.mean, at_point["metric"].iloc[0]))
    return pd.DataFrame(lines, columns=[*POINT, "accuracy", "low", "high", "n", "cross_entropy", "metric"])


def orders_of(priorities: dict[str, NDArray], orders: Sequence[str]) -> pd.DataFrame:
    """Return a line for each head in each order: its place, and the value that the order goes by."""
    lines = [
        (order, place, *head, abs(priorities[order][head]))
        for order in dict.fromkeys(orders)
        if order in priorities
        for place, head in enumerate(rank(priorities[order]))
    ]
    return pd.DataFrame(lines, columns=["order", "place", "layer", "head", "value"])


def prune_heads(
    out: Output,
    outcomes: Output,
    head_orders: Output,
    model: Input,
    items: Input,
    training: Input,
    orders: list[Order],
    fractions: list[float],
    random_seeds: int,
    measured_items: int,
    order_items: int,
    metric: str,
    precision: Precision,
    seed: int,
) -> None:
    """Measure accuracy on --items as heads are switched off, in orders that are chosen on --training."""
    measured = sample_items(read_items(items), measured_items, seed)
    ordering_items = sample_items(read_items(training), order_items, seed)
    if not measured or not ordering_items or measured[0].gold is None:
        raise NotApplicable("it has no labelled items to choose the orders on, or none to measure")
    require_choices(measured)
    if shared := {item.content for item in measured} & {item.content for item in ordering_items}:
        raise UserError(
            f"{training} and {items} share {len(shared)} items, which would both choose the orders and "
            "measure them. Give items that are held out."
        )
    resolved = read_resolved(model, items)
    refuse_trained(resolved, measured)
    loaded = load(resolved, precision, eager=True)
    grid = head_grid(loaded.network)
    priorities = by_attention(loaded, ordering_items, orders, seed)
    scorer = local_scorer(loaded, cached=True)
    priorities |= by_gradient(scorer, ordering_items, orders)
    rankings = {(str(order), seed): rank(priorities[order]) for order in orders if order in priorities}
    for draw in range(seed, seed + random_seeds) if "random" in orders else ():
        rankings["random", draw] = rank(np.random.default_rng(draw).random(grid))
    if not rankings:
        raise NotApplicable(f"no order applies to it: {', '.join(orders)}")
    by_item = outcomes_of(scorer, measured, rankings, fractions, metric)
    table = curves_of(by_item)
    write_provenance(
        out,
        model=scorer.provenance,
        settings={"orders": orders, "fractions": fractions, "random_seeds": random_seeds, "seed": seed},
        items=str(items),
        measured_rows=[item.row for item in measured],
        order_rows=[item.row for item in ordering_items],
        rankings={
            f"{order} {draw}": " ".join(f"{layer}.{head}" for layer, head in heads)
            for (order, draw), heads in rankings.items()
        },
        unsuited_orders=sorted(set(orders) - set(table["order"])),
        counts={"truncated": sum(scorer.encoder.encode(item).truncated for item in measured)},
    )
    write_csv(out, table)
    write_csv(outcomes, by_item)
    write_csv(head_orders, orders_of(priorities, orders))
