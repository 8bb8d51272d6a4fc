"""Opening the scorer for a model, and writing a scores file with its provenance."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import write_csv, write_provenance
from senselens.items import Item
from senselens.models.resolved import ResolvedModel
from senselens.models.spec import Precision
from senselens.scoring.prompts import most_shots
from senselens.scoring.scored import Scorer


def open_scorer(resolved: ResolvedModel, precision: Precision = "float32", eager: bool = False) -> Scorer:
    if resolved.place == "server":
        from senselens.scoring.served import ServedScorer

        return ServedScorer(resolved)
    from senselens.models.load import load
    from senselens.scoring.local import LocalScorer

    return LocalScorer(load(resolved, precision, eager=eager), cached=True)


def write_scores(
    out: Path, table: pd.DataFrame, scorer: Scorer, shots: Sequence[Item], **facts: Any
) -> dict[str, int]:
    """Returns the counts that the provenance records."""
    items = table.drop_duplicates("row")
    counts = {
        "items": len(items),
        "truncated": int(items["truncated"].sum()),
        "lost_shots": int((items["shots"] < most_shots(shots)).sum()),
    }
    write_provenance(
        out, model=scorer.provenance, shot_rows=[shot.row for shot in shots], counts=counts, **facts
    )
    write_csv(out, table)
    return counts
