"""A resolved model: where its weights lie on this machine, and exactly which they are."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, read_json, sha256, write_json
from senselens.models.spec import ModelSpec

TRAINED_FILE = "trained_items.sha256"
HEAD_FILE = "choice_head.safetensors"
TRAINING_FILE = "training.json"
MODEL_SUFFIXES = (".json", ".safetensors", ".txt", ".model", ".py", ".tiktoken")


@dataclass(frozen=True, kw_only=True)
class ResolvedModel(ModelSpec):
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


def write_resolved(path: Path, resolved: ResolvedModel) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, **asdict(resolved)})


def read_resolved(path: Path) -> ResolvedModel:
    resolved = TypeAdapter(ResolvedModel).validate_python(read_json(path))
    if resolved.place == "folder" and folder_revision(Path(resolved.source)) != resolved.revision:
        raise UserError(f"{resolved.source} has changed since {path} was made. Run the workflow again.")
    return resolved
