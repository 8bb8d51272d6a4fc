"""Probe scores over the grid, by layer, and how they go with accuracy in the noise test."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from senselens.files import read_csv
from senselens.files.paths import wildcards_of
from senselens.files.roles import Input, Output
from senselens.report.tables import frame, write_tables

from .plan import NOISE_SUBSETS, PROBES

COLUMNS = ["task", "model", "s_p1", "s_p2", "shots", "family", "k", "depth", "size", "layer"]
NOISE_COLUMNS = ["task", "model", "shots", "score", "against", "correlation", "subsets", "subset_items"]


def place_in_grid(task: str) -> dict[str, Any]:
    """Return a task's family and parameters. For example, kth-k2-s4 has the family "kth", k 2 and size 4."""
    family, letter, first, size = re.findall(r"(.+)-([kd])(\d+)-s(\d+)", task)[0]
    return {"family": family, "k" if letter == "k" else "depth": int(first), "size": int(size)}


def correlations(path: Path) -> Iterator[dict[str, Any]]:
    """Yield how each probe score goes with accuracy over the random subsets.

    The subsets overlap, so a correlation over them has no honest interval or p-value, and gets none.
    """
    for (shots, size, metric), subsets in read_csv(path).groupby(["shots", "n", "metric"]):
        for score, against in product(("s_p1", "s_p2"), ("accuracy", "accuracy_lost")):
            both = subsets[[score, against]].dropna()
            correlation = both[score].corr(both[against]) if both.nunique().min() > 1 else None
            line = {"shots": shots, "score": score, "against": against, "correlation": correlation}
            line |= {"subsets": len(both), "subset_items": size, "metric": metric}
            yield wildcards_of(NOISE_SUBSETS, path) | line


def probing_tables(out: list[Output], probes: list[Input], subsets: list[Input]) -> None:
    """Gather the probe scores at the last layer and by layer, and the noise test."""
    lines = [
        wildcards_of(PROBES, path) | place_in_grid(path.parent.name) | line
        for path in probes
        for line in read_csv(path).to_dict("records")
    ]
    by_layer = frame(lines, COLUMNS).astype({"k": "Int64", "depth": "Int64"})
    write_tables(
        out,
        probing=by_layer.drop_duplicates(["task", "model", "shots"], keep="last"),
        probing_layers=by_layer,
        noise=frame((line for path in subsets for line in correlations(path)), [*NOISE_COLUMNS, "metric"]),
    )
