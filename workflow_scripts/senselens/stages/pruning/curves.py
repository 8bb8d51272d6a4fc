"""Accuracy and cross-entropy as more and more heads are switched off."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax
from tqdm import tqdm

from senselens.errors import NotApplicable, UserError
from senselens.files import write_csv, write_provenance
from senselens.items import Item, read_items, require_choices, sample_items
from senselens.models.heads import head_grid
from senselens.models.load import load
from senselens.models.resolved import read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.local import LocalScorer
from senselens.scoring.scored import with_groups
from senselens.stats import rate

from .names import Order
from .orders import by_attention, by_gradient

POINT = ["order", "seed", "fraction", "heads_off"]
COLUMNS = [*POINT, "accuracy", "low", "high", "n", "cross_entropy"]
Ranking = list[tuple[int, int]]  # (layer, head), the first to go first


def rank(priority: NDArray) -> Ranking:
    return [divmod(int(index), priority.shape[1]) for index in np.argsort(priority, axis=None, kind="stable")]


def outcomes_of(
    scorer: LocalScorer,
    items: Sequence[Item],
    rankings: dict[tuple[str, int], Ranking],
    fractions: list[float],
) -> pd.DataFrame:
    """One line for each item at each point of each curve."""
    encoded = [scorer.encoder.encode(item) for item in items]

    @cache
    def measure(off: frozenset[tuple[int, int]]) -> list[tuple[int, int, float]]:
        answers = zip(scorer.score_encoded(items, encoded, off), items, strict=True)
        return [
            (item.row, int(x.scores.argmax() == item.gold), -log_softmax(x.scores)[item.gold])
            for x, item in answers
        ]

    points = [
        (*order, fraction, frozenset(heads[: round(fraction * len(heads))]))
        for order, heads in rankings.items()
        for fraction in dict.fromkeys(fractions)
    ]
    lines = [
        (*point, len(off), *outcome)
        for *point, off in tqdm(points, desc="pruning", unit="point")
        for outcome in measure(off)
    ]
    return with_groups(pd.DataFrame(lines, columns=[*POINT, "row", "correct", "cross_entropy"]), items)


def curves_of(outcomes: pd.DataFrame) -> pd.DataFrame:
    points = outcomes.groupby(POINT, sort=False)
    lines = [(*point, *rate(x["correct"], x.get("group")), x["cross_entropy"].mean()) for point, x in points]
    return pd.DataFrame(lines, columns=COLUMNS)


def orders_of(priorities: dict[str, NDArray], orders: Sequence[str]) -> pd.DataFrame:
    """One line for each head in each order: what the order goes by, and the head's place in it."""
    lines = [
        (order, place, *head, abs(priorities[order][head]))
        for order in dict.fromkeys(orders)
        if order in priorities
        for place, head in enumerate(rank(priorities[order]))
    ]
    return pd.DataFrame(lines, columns=["order", "place", "layer", "head", "value"])


def prune(
    out: Path,
    outcomes: Path,
    head_orders: Path,
    model: Path,
    items: Path,
    training: Path,
    orders: list[Order],
    fractions: list[float],
    random_seeds: int,
    measured_items: int,
    order_items: int,
    precision: Precision,
    seed: int,
) -> None:
    """Orders are chosen on `training`, which shares no item with `items`."""
    measured = sample_items(read_items(items), measured_items, seed)
    choosing = sample_items(read_items(training), order_items, seed)
    if not measured or not choosing or measured[0].gold is None:
        raise NotApplicable("it has no answered items to choose orders on, or none to measure")
    require_choices(measured)
    if both := {item.content for item in measured} & {item.content for item in choosing}:
        raise UserError(
            f"{training} and {items} share {len(both)} items, which would both choose the orders and "
            "measure them. Give items that are held out."
        )
    resolved = read_resolved(model)
    refuse_trained(resolved, measured)
    loaded = load(resolved, precision, eager=True)
    grid = head_grid(loaded.network)
    priorities = by_attention(loaded, choosing, orders, seed)
    scorer = LocalScorer(loaded, cached=True)
    priorities |= by_gradient(scorer, choosing, orders)
    rankings = {(str(order), seed): rank(priorities[order]) for order in orders if order in priorities}
    for draw in range(seed, seed + random_seeds) if "random" in orders else ():
        rankings["random", draw] = rank(np.random.default_rng(draw).random(grid))
    if not rankings:
        raise NotApplicable(f"no order applies to it: {', '.join(orders)}")
    by_item = outcomes_of(scorer, measured, rankings, fractions)
    table = curves_of(by_item)
    write_provenance(
        out,
        model=scorer.provenance,
        settings={"orders": orders, "fractions": fractions, "random_seeds": random_seeds, "seed": seed},
        items=str(items),
        measured_rows=[item.row for item in measured],
        order_rows=[item.row for item in choosing],
        rankings={
            f"{order} {draw}": " ".join(f"{a}.{b}" for a, b in heads)
            for (order, draw), heads in rankings.items()
        },
        unsuited_orders=sorted(set(orders) - set(table["order"])),
        counts={"truncated": sum(scorer.encoder.encode(item).truncated for item in measured)},
    )
    write_csv(out, table)
    write_csv(outcomes, by_item)
    write_csv(head_orders, orders_of(priorities, orders))
