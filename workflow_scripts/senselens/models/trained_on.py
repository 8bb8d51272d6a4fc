"""What a checkpoint was trained on, so that it is never measured on the same items."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.folders import TRAINED_FILE
from senselens.models.resolved import ResolvedModel


def item_hash(item: Item) -> str:
    """Return a hash of an item's content.

    It leaves out a template that is mere wording, so that another template does not hide the item.
    """
    if not item.statements:
        item = replace(item, template=" ".join(f"{{{slot}}}" for slot in sorted(item.fields)))
    return hashlib.sha256("\0".join(item.content).encode(errors="surrogatepass")).hexdigest()[:16]


def trained_hashes(resolved: ResolvedModel) -> set[str]:
    """Return the hashes of the items that a model was fine-tuned on. An adapter has seen its base's too."""
    paths = (Path(part.folder, TRAINED_FILE) for part in (resolved, resolved.adapted) if part and part.folder)
    return {line for path in paths if path.exists() for line in path.read_text(encoding="utf-8").split()}


def record_training(folder: Path, base: ResolvedModel, items: Iterable[Item]) -> None:
    """Write into a new checkpoint the hashes of these items and of all that its base was trained on."""
    hashes = trained_hashes(base).union(map(item_hash, items))
    (folder / TRAINED_FILE).write_text("".join(f"{line}\n" for line in sorted(hashes)), encoding="utf-8")


def refuse_trained(resolved: ResolvedModel, items: Sequence[Item]) -> None:
    """Refuse to score a model on items that it was fine-tuned on."""
    hashes = trained_hashes(resolved)
    if seen := [item.row for item in items if hashes and item_hash(item) in hashes]:
        raise UserError(
            f"{resolved.name} was trained on {len(seen)} of these {len(items)} items (the first is row "
            f"{seen[0]}, counting from 0), so its accuracy would be too high. Give it only unseen items."
        )
