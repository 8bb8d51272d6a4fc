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
from senselens.stats import rate

from .names import Order
from .orders import by_attention, by_gradient

COLUMNS = ["order", "seed", "fraction", "heads_off", "accuracy", "low", "high", "n", "cross_entropy"]
Ranking = list[tuple[int, int]]  # (layer, head), the first to go first


def rank(priority: NDArray) -> Ranking:
    return [divmod(int(index), priority.shape[1]) for index in np.argsort(priority, axis=None, kind="stable")]


def curves(
    scorer: LocalScorer,
    items: Sequence[Item],
    rankings: dict[tuple[str, int], Ranking],
    fractions: list[float],
) -> pd.DataFrame:
    encoded = [scorer.encoder.encode(item) for item in items]

    @cache
    def measure(off: frozenset[tuple[int, int]]) -> tuple[float, ...]:
        answers = list(zip(scorer.score_encoded(items, encoded, off), items, strict=True))
        accuracy = rate([scored.scores.argmax() == item.gold for scored, item in answers])
        loss = np.mean([-log_softmax(scored.scores)[item.gold] for scored, item in answers])
        return (*accuracy, float(loss))

    points = [
        (*order, fraction, frozenset(heads[: round(fraction * len(heads))]))
        for order, heads in rankings.items()
        for fraction in fractions
    ]
    lines = [(*point, len(off), *measure(off)) for *point, off in tqdm(points, desc="pruning", unit="point")]
    return pd.DataFrame(lines, columns=COLUMNS)


def prune(
    out: Path,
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
    table = curves(scorer, measured, rankings, fractions)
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
