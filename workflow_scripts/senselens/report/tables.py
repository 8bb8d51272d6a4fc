"""What the tables under results/tables share: fixed columns, paired tests and Holm's correction."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import write_csv, write_provenance
from senselens.stats import holm, paired_difference

DIFFERENCE = ["difference", "low", "high", "p", "n"]


def paired(first: pd.Series, second: pd.Series, groups: pd.Series | None = None) -> dict[str, Any]:
    """The first's accuracy less the second's, on the rows that both have."""
    rows = first.index.intersection(second.index)
    found, p = paired_difference(first[rows], second[rows], None if groups is None else groups[rows])
    return dict(zip(DIFFERENCE, (found.value, found.low, found.high, p, found.n), strict=True))


def with_holm(table: pd.DataFrame, family: list[str]) -> pd.DataFrame:
    """Adds `p_holm`: each p, corrected for the other tests that share its values in `family`."""
    corrected = table.groupby(family)["p"].transform(holm)
    return table.assign(p_holm=corrected)


def frame(lines: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """`columns` come first, and are there even if no line is."""
    table = pd.DataFrame(list(lines))
    return table.reindex(columns=list(dict.fromkeys([*columns, *table.columns])))


def write_tables(tables: Mapping[Path, pd.DataFrame]) -> None:
    for out, table in tables.items():
        write_provenance(out)
        write_csv(out, table)
