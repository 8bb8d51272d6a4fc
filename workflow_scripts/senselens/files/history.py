"""The history of checkpoints' scores. Once a checkpoint's weights are gone, they cannot be made again."""

import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from senselens.files import atomic, digest, read_provenance, sha256, write_provenance
from senselens.files.paths import HISTORY

ASKING = ("chat", "system", "chat_options", "heads_off", "tokenizer", "base")


def way_of_asking(model: Mapping[str, Any], precision: str, shots: int) -> str:
    """Return a hash of all that decides a score, besides the weights, the scorer, the item and its shots."""
    settings = [model.get(key) or None for key in ASKING if key != "heads_off"]
    heads = sorted(map(tuple, model.get("heads_off") or ()))
    loader = [model["loader"]] if model.get("loader") else []
    return digest(map(repr, [*settings, heads, precision, shots or None, *loader]))


def history_items_path(items_sha256: str) -> Path:
    """Return the path at which the history has the items file with this hash."""
    return Path(HISTORY, ".items", f"{items_sha256}.jsonl")


def copy_once(source: Path, target: Path) -> None:
    if not target.exists():
        with atomic(target) as partial:
            shutil.copyfile(source, partial)


def add_to_history(scores: Path, folder: Path, provenance: Mapping[str, Any]) -> None:
    """Copy a scores file into a checkpoint's folder, and its items beside all checkpoints."""
    items = Path(provenance["items"])
    if items.exists() and sha256(items) == provenance["items_sha256"]:
        copy_once(items, history_items_path(provenance["items_sha256"]))
    scorer = repr([provenance.get("scoring_protocol"), sorted(provenance["libraries"].items())])
    scorer += provenance["model"].get("loader_code", "")
    name = digest([sha256(scores), provenance["items_sha256"], scorer])
    target = folder / provenance["task"] / f"{provenance['asking']}-{name}.csv"
    write_provenance(target, **{"measured_at": time.time(), **provenance, "lineage": None})
    copy_once(scores, target)


def scores_in_history(folder: Path, asking: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield a checkpoint's scores files for one task and `way_of_asking`, with provenance, oldest first."""
    files = [(path, read_provenance(path)) for path in folder.glob(f"{asking}-*.csv")]
    for path, provenance in sorted(files, key=lambda pair: pair[1]["measured_at"]):
        if history_items_path(provenance["items_sha256"]).exists():
            yield path, provenance
