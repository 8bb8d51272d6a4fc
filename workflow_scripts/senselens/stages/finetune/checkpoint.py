"""A fine-tuned checkpoint's folder: its training record, and whether it is the one that a study asks for."""

import shutil
from pathlib import Path
from typing import Any

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, read_json
from senselens.files.migrations import migrate_training
from senselens.models.fetch import fetch
from senselens.models.folders import (
    ADAPTER_CONFIG,
    HASHED_PICKLES,
    TOKENIZER_FILES,
    TRAINING_FILE,
    files_revision,
    folder_revision,
    matching,
    stores_bfloat16,
)
from senselens.models.resolved import ResolvedModel
from senselens.models.spec import ModelSpec
from senselens.study.recipes import Recipe

# Raise this when a change to the code makes the same recipe give other weights. It retrains all checkpoints,
# except those that `has_current_method` knows to be untouched.
METHOD_VERSION = 2
STEPS_FOLDER = "steps"  # inside a checkpoint: the series that `keep_every` saves


def damaged(folder: Path) -> UserError:
    return UserError(f"{folder} is not as training left it. Restore it, or delete it to train it again.")


def training_record(folder: Path) -> dict[str, Any]:
    """Return a checkpoint's training.json, in today's format."""
    try:
        record = read_json(folder / TRAINING_FILE)
    except (FileNotFoundError, ValueError):
        raise damaged(folder) from None
    if record["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} was written by a newer senselens. Upgrade senselens to read it.")
    return migrate_training(record)


def weights_revision(base: ResolvedModel) -> str | None:
    """Return a hash of a model's weights and tokenizer.

    Unlike its revision, this stays the same when a README or a file of notes beside the weights changes.
    """
    if base.place not in ("hub", "folder"):
        return base.revision
    patterns = ["*.safetensors*", "config.json", ADAPTER_CONFIG, *HASHED_PICKLES, *TOKENIZER_FILES]
    return files_revision(matching(Path(str(base.folder)), patterns + ["*.py"] * base.trust_remote_code))


def has_same_weights(base: ResolvedModel, record: dict[str, Any]) -> bool:
    """Return whether `base` has the weights from which the recorded training started."""
    revision = record["base"]["revision"]
    if base.revision == revision or record["base_weights"] == weights_revision(base):
        return True
    # A record may have only a hub model's commit. The hub's cache may still hold that commit's files.
    old_snapshot = Path(str(base.folder)).with_name(str(revision)) if base.place == "hub" else None
    return bool(
        old_snapshot
        and old_snapshot.is_dir()
        and folder_revision(old_snapshot) == folder_revision(Path(str(base.folder)))
    )


def has_current_method(folder: Path, record: dict[str, Any]) -> bool:
    """Return whether today's code would give these weights. Version 1 merged LoRA in bfloat16 on a GPU."""
    version = record["method_version"]
    if version == 1 and not (record["settings"]["tune"] == "lora" and stores_bfloat16(folder)):
        version = 2
    return version == METHOD_VERSION


def is_trained(folder: Path, base: ResolvedModel, items_sha256: str, recipe: Recipe, seed: int) -> bool:
    """Return whether `folder` holds a checkpoint of this base, these items, this recipe and this seed."""
    if not any(folder.glob("[!.]*")):
        return False
    record = training_record(folder)
    settings = {key: value for key, value in record["settings"].items() if key in Recipe.model_fields}
    return (
        has_current_method(folder, record)
        and (Recipe.model_validate(settings), record["settings"]["seed"]) == (recipe, seed)
        and record["items_sha256"] == items_sha256
        and record["base_additions"] == base.additions
        and has_same_weights(base, record)
    )


def resolve_checkpoint(folder: Path) -> ResolvedModel:
    """Return a checkpoint as a model to load. Refuse one whose files have changed since its training."""
    record = training_record(folder)
    if folder_revision(folder) != record["revision"]:
        raise damaged(folder)
    trusted = record["trust_remote_code"]  # as its base model was
    return fetch(ModelSpec(folder.name, "folder", str(folder), trust_remote_code=trusted))


def replace_checkpoint(folder: Path, finished: Path) -> None:
    """Put a finished checkpoint in its place.

    The old one is moved beside `finished`, and is deleted only with the states of the run.
    """
    if folder.exists():
        shutil.rmtree(finished.with_name("replaced"), ignore_errors=True)
        folder.rename(finished.with_name("replaced"))
    finished.rename(folder)
