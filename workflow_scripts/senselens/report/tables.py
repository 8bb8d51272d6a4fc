"""Reading and writing the tables under results/tables."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import read_csv, write_csv
from senselens.results.manifest import Manifest


def frame(lines: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """Return the lines as a table. `columns` come first, and are there even if no line is."""
    table = pd.DataFrame(list(lines))
    return table.reindex(columns=list(dict.fromkeys([*columns, *table.columns])))


def write_tables(out: Iterable[Path], **tables: pd.DataFrame) -> None:
    """Write to each path the table that has its name."""
    for path in out:
        write_csv(path, tables[path.stem])


def read_tables(paths: Iterable[Path]) -> dict[str, pd.DataFrame]:
    return {path.stem: read_csv(path) for path in paths}


def with_labels(table: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """Return the table with a column `label`, which has each line's model as readers see it."""
    return table.assign(
        label=[
            manifest.label(line.task, line.model, getattr(line, "shots", 0)) for line in table.itertuples()
        ]
    )
