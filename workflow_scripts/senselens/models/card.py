"""A model's card: the small file that says where its weights lie, and exactly which they are."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from senselens.files import read_json, sha256
from senselens.models.spec import ModelSpec

TRAINED_FILE = "trained_items.sha256"
HEAD_FILE = "choice_head.safetensors"
TRAINING_FILE = "training.json"
MODEL_SUFFIXES = (".json", ".safetensors", ".txt", ".model", ".py", ".tiktoken")


@dataclass(frozen=True, kw_only=True)
class Card(ModelSpec):
    folder: str | None = None


def model_files(folder: Path) -> list[Path]:
    """The files that decide what a model computes; not a README, say, or an optimiser's state."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.name not in (TRAINING_FILE, "trainer_state.json")
        and (path.suffix in MODEL_SUFFIXES or path.match("pytorch_model*.bin"))
    )


def folder_revision(folder: Path) -> str:
    listing = "".join(f"{path.name} {sha256(path)}\n" for path in model_files(folder))
    return f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"


def read_card(path: Path) -> Card:
    """From a card's file, or from one of the workflow's checkpoints, which describes itself."""
    if path.is_dir():
        record = read_json(path / TRAINING_FILE)
        trusted = record.get("trust_remote_code", False)  # as its base model was
        return Card(
            path.name, "folder", str(path), record["revision"], trust_remote_code=trusted, folder=str(path)
        )
    return TypeAdapter(Card).validate_python(read_json(path))
