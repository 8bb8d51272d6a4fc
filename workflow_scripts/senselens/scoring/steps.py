"""Steps that make scores files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.errors import UserError
from senselens.files import read_csv, read_provenance, sha256, write_csv, write_provenance
from senselens.items import Item, read_items
from senselens.models.card import Card, read_card
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.scored import Scorer, scores_table
from senselens.scoring.shots import draw_shots


def open_scorer(card: Card, precision: Precision = "float32") -> Scorer:
    if card.place == "server":
        from senselens.scoring.served import ServedScorer

        return ServedScorer(card)
    from senselens.models.load import load
    from senselens.scoring.local import LocalScorer

    return LocalScorer(load(card, precision))


def write_scores(
    out: Path, table: pd.DataFrame, scorer: Scorer, shots: Sequence[Item], **facts: Any
) -> dict[str, int]:
    """Returns the counts that the provenance records."""
    items = table.drop_duplicates("row")
    counts = {
        "items": len(items),
        "truncated": int(items["truncated"].sum()),
        "lost_shots": int((items["shots"] < len(shots)).sum()),
    }
    write_provenance(
        out, model=scorer.provenance, shot_rows=[shot.row for shot in shots], counts=counts, **facts
    )
    write_csv(out, table)
    return counts


def score_items(
    out: Path,
    model: Path,
    items: Path,
    precision: Precision,
    choices_alone: bool,
    training: Path | None = None,
    shots: int = 0,
    seed: int = 0,
    shard: tuple[int, int] = (0, 1),
) -> None:
    """`shard` is (i, n): every n-th item from the i-th."""
    chosen = read_items(items)[shard[0] :: shard[1]]
    if not chosen:
        raise UserError(f"{items} leaves this job no items. Raise `limit` or `sample`, or lower `shards`.")
    examples = draw_shots(read_items(training) if training else [], shots, seed)
    card = read_card(model)
    refuse_trained(card, chosen)
    scorer = open_scorer(card, precision)
    write_scores(
        out,
        scores_table(scorer, chosen, examples, choices_alone),
        scorer,
        examples,
        settings={"shots": shots, "seed": seed, "choices_alone": choices_alone, "shards": shard[1]},
        items=str(items),
        items_sha256=sha256(items),
    )


def merge_shards(out: Path, shards: list[Path], items: Path) -> None:
    records = [read_provenance(shard) for shard in shards]
    counts = {name: sum(record["counts"][name] for record in records) for name in records[0]["counts"]}
    place = {item.row: index for index, item in enumerate(read_items(items))}
    table = pd.concat(map(read_csv, shards))
    origins = {(record["items_sha256"], record["model"]["revision"]) for record in records}
    if len(origins) > 1 or sorted(table.loc[table["choice"] == 0, "row"]) != sorted(place):
        raise UserError(
            f"The shards of {out} are not one model's scores for {items}. Delete them and run again."
        )
    table = table.sort_values("row", key=lambda rows: rows.map(place), kind="stable")
    devices = ", ".join(sorted({record["model"]["device"] for record in records}))
    write_provenance(
        out, **{**records[0], "counts": counts, "model": {**records[0]["model"], "device": devices}}
    )
    write_csv(out, table)
