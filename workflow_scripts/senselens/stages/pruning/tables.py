"""All pruning curves, with the random order's seeds as a mean and a range."""

from pathlib import Path

from senselens.files import read_csv
from senselens.paths import wildcards_of
from senselens.report.tables import frame, write_tables
from senselens.stats import rate

from .plan import CURVES

COLUMNS = [
    *("task", "model", "order", "fraction", "accuracy", "low", "high", "n", "cross_entropy", "heads_off"),
    *("seeds", "accuracy_min", "accuracy_max", "cross_entropy_min", "cross_entropy_max"),
]


def build(pruning: Path, curves: list[Path]) -> None:
    lines = []
    for path in curves:
        for point, seeds in read_csv(path).groupby(["order", "fraction"], sort=False):
            accuracy, loss = seeds["accuracy"], seeds["cross_entropy"]
            # The seeds share their items, so together they have no more than one seed's n.
            estimate = rate([accuracy.mean()] * seeds["n"].iloc[0])
            values = (accuracy.mean(), *estimate[1:], loss.mean(), seeds["heads_off"].iloc[0], len(seeds))
            ranges = (accuracy.min(), accuracy.max(), loss.min(), loss.max())
            lines.append(
                dict(
                    zip(
                        COLUMNS, (*wildcards_of(CURVES, path).values(), *point, *values, *ranges), strict=True
                    )
                )
            )
    write_tables({pruning: frame(lines, COLUMNS)})
