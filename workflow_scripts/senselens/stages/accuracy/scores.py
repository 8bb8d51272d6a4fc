"""Scores files, made in one job or merged from shards."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.errors import UserError
from senselens.files import read_csv, read_provenance, sha256, write_csv, write_provenance
from senselens.files.history import add_to_history, way_of_asking
from senselens.files.roles import Input, Output
from senselens.items import read_items
from senselens.models.resolved import ChangedWeights, read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import refuse_trained
from senselens.scoring.lm_eval_marks import with_marks
from senselens.scoring.lost_text import warn_if_no_bits
from senselens.scoring.reused_scorer import reused_or_new_scorer
from senselens.scoring.scores_file import (
    counts_of,
    merged_scores,
    scores_table,
    what_to_ask,
    write_scores,
)

from .history import check_against_history, restore


def score_items(
    out: Output,
    model: Input,
    items: Input,
    precision: Precision,
    choices_alone: bool,
    shots: int = 0,
    generate: bool = True,
    bits_only: bool = False,
    headline: str = "",
    shard: tuple[int, int] = (0, 1),
    merge: list[Input] = [],  # noqa: B006
    last_words: bool = True,
) -> None:
    """Score each choice of each item. The shard [i, n] is every n-th item from the i-th.

    The items bring their shots. --shots is the number that was asked for. --bits-only scores each
    item's right answer alone. Without --generate the model writes nothing. Without --last-words it
    does not write LAMBADA's last word, which no metric uses. --headline is the task's usual metric, which the
    file then names for `senselens.compare`.

    A checkpoint of a training run also keeps them in its history, and takes them from there once it is
    deleted. If other jobs have scored the shards, give their files as --merge, and no model is run.
    """
    if merge:
        merge_shards(out, merge, items)
        return
    chosen = read_items(items)[shard[0] :: shard[1]]
    if not chosen:
        raise UserError(f"{items} leaves this job no items. Raise `limit` or `sample`, or lower `shards`.")
    resolved = read_resolved(model, items)
    asked = what_to_ask(chosen, generate and (last_words or bool(chosen[0].writing)), bits_only)
    shots = 0 if chosen[0].document else shots
    named_metric = {"headline": headline} if headline else {}
    asking = way_of_asking(asdict(resolved), precision, shots)
    record: dict[str, Any] = {"task": items.parent.name, "asking": asking, "precision": precision}
    record |= {"items": str(items), "items_sha256": sha256(items)}
    record["settings"] = {
        "shots": shots,
        "choices_alone": choices_alone,
        "last_words": last_words,
        "shards": shard[1],
    }
    try:
        scorer = reused_or_new_scorer(resolved, precision)
    except ChangedWeights:
        if not resolved.history:
            raise
        table, earlier = restore(Path(resolved.history), record, chosen, asked)
        record["model"] = earlier["model"] | {"name": resolved.name}  # its entry may have been renamed
        write_provenance(out, **earlier | record | {"counts": counts_of(table, shots)})
        write_csv(out, with_marks(table, chosen).assign(**named_metric))
        return
    refuse_trained(resolved, chosen)
    computed_before = scorer.computed
    table = scores_table(scorer, chosen, choices_alone, "scoring", (), asked, is_shard=shard[1] > 1)
    table = with_marks(table, chosen).assign(**named_metric)
    warn_if_no_bits(table, resolved.name, record["task"])
    computed = scorer.computed - computed_before
    print(f"Computed {computed} requests. Any others were in the cache, or were repeats.")
    record["prompt"] = scorer.whole_prompt(chosen[0])
    if resolved.history:
        with_model = record | {"model": scorer.provenance}
        record["version_checks"] = check_against_history(table, chosen, Path(resolved.history), with_model)
    write_scores(out, table, scorer, shots, **record)
    if resolved.history:
        add_to_history(out, Path(resolved.history), read_provenance(out))


def merge_shards(out: Path, shards: list[Path], items: Path) -> None:
    records = [read_provenance(shard) for shard in shards]
    counts = {name: sum(record["counts"][name] for record in records) for name in records[0]["counts"]}
    every = read_items(items)
    table = pd.concat(map(read_csv, shards))
    origins = {(record["items_sha256"], record["model"]["revision"]) for record in records}
    if (
        len(origins) > 1
        or set(table["row"]) != {item.row for item in every}
        or table.duplicated(["row", "choice"]).any()
    ):
        raise UserError(
            f"The shards of {out} are not one model's scores for {items}. Delete them and run again."
        )
    table = merged_scores([table], every)
    warn_if_no_bits(table, records[0]["model"]["name"], records[0]["task"])
    devices = ", ".join(sorted({record["model"]["device"] for record in records}))
    merged = records[0] | {"counts": counts, "model": records[0]["model"] | {"device": devices}}
    if checks := {tuple(check) for record in records for check in record.get("version_checks", ())}:
        merged["version_checks"] = sorted(checks)
    write_provenance(out, **merged)
    write_csv(out, table)
