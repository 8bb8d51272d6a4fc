"""What earlier releases stored, brought into today's form as it is read. The files stay as they are.

Results that a run can make again need no migration: their lineage does not match, so they are rebuilt.
"""

import glob
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from senselens.files import provenance_if_any, read_json, sha256
from senselens.files.floats import without_float_spelling
from senselens.files.history import copy_once, history_items_path, way_of_asking
from senselens.files.paths import MODEL, SCORES
from senselens.items import VERSION_MARK, GenerationSettings, Item, read_items, write_items

if TYPE_CHECKING:
    import pandas as pd

# What release 1 did not write into a checkpoint's training.json, with the values that it used.
RELEASE_1_TRAINING = {
    "method_version": 1,
    "base_weights": "",
    "base_additions": "",
    "chat": False,
    "system": None,
    "trust_remote_code": False,
    "best_step": None,
}
RELEASE_1_RECIPE = {"validations_per_epoch": 1, "validate_start": False, "patience": None, "keep_every": None}


def migrate_training(record: dict[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's training.json with the keys that release 1 did not write."""
    return RELEASE_1_TRAINING | record | {"settings": RELEASE_1_RECIPE | record["settings"]}


def migrate_scores(scores: "pd.DataFrame") -> "pd.DataFrame":
    """Return a table of scores with the column `kind`.

    Releases 1 and 2 wrote no column `kind`. Only their last-word items had one choice, the right one.
    """
    if "kind" in scores:
        return scores
    is_last_word = "greedy" in scores and ((scores["choice"] == 0) & (scores["gold"] == 1)).all()
    return scores.assign(kind="greedy" if is_last_word else "choice")


def as_in_every_release(item: Item) -> Item:
    """Return a user's open question without what release 3 wrote differently, so that its scores are found.

    Release 3 had other stop strings, kept the answer 42.0 that is now 42, and marked no version numbers.
    """
    if item.matching != "open":
        return item
    accepted = (without_float_spelling(answer.removeprefix(VERSION_MARK)) for answer in item.accepted)
    return replace(
        item,
        options=tuple(map(without_float_spelling, item.options)),
        accepted=tuple(dict.fromkeys(accepted)),
        shots=tuple(shot._replace(answer=without_float_spelling(shot.answer)) for shot in item.shots),
        writing=GenerationSettings(),
    )


def release_2_scores(series: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield release 2's scores files of a series, each with its provenance in today's form.

    That release had no history, so they lie only in results/scores.
    """
    for path in sorted(Path().glob(SCORES.format(task="*", model=f"{glob.escape(series)}@*", shots="*"))):
        record, model = provenance_if_any(path), Path(MODEL.format(model=path.parent.name))
        lineage = record.get("lineage") or {}
        is_of_release_2 = "arguments" in lineage and record.get("saved_at")
        if is_of_release_2 and lineage.get("outputs", {}).get(str(path)) == sha256(path):
            settings, entry = lineage["arguments"], read_json(model) if model.exists() else record["model"]
            if entry.get("place") != "hub":
                asking = way_of_asking(entry, settings["precision"], settings["shots"])
                added = {"task": path.parts[-3], "asking": asking, "method": "release 2", "measured_at": 0}
                yield path, record | added


def with_release_2_shots(record: dict[str, Any]) -> dict[str, Any]:
    """Write release 2's items with their shots into the history, and return the provenance that names them.

    Release 2 wrote one set of shots apart from the items. Today each item holds it, as with `fixed`.
    """
    hashes = {Path(name): file_hash for name, file_hash in record["lineage"]["inputs"].items()}
    paths = [Path(record["items"]), Path(record["items"]).with_name("train.jsonl")]
    if not record["shot_rows"] or any(
        not input_path.exists() or sha256(input_path) != hashes.get(input_path) for input_path in paths
    ):
        return record
    items, training = read_items(paths[0]), {item.row: item for item in read_items(paths[1])}
    examples = [training[row] for row in record["shot_rows"]]

    def with_shots(item: Item) -> Item:
        shots = (example.as_shot() for example in examples if example.description == item.description)
        return replace(item, shots=tuple(shots))

    with tempfile.TemporaryDirectory() as folder:
        write_items(path := Path(folder, "items.jsonl"), map(with_shots, items))
        copy_once(path, history_items_path(sha256(path)))
        return record | {"items_sha256": sha256(path)}
