"""A folder of checkpoints as a series of models, in the order of their steps."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from senselens.errors import UserError
from senselens.files import digest, matching_paths, user_path
from senselens.models import folders

INNER_FOLDERS = ("", "huggingface", "actor/huggingface", "hf", "hf_model")  # where trainers put the model


class Checkpoint(NamedTuple):
    step: int
    folder: Path
    unready_because: str | None


def candidates(text: str) -> list[Path]:
    """The folders named after a step that lie in this folder, or that this pattern matches."""
    place = user_path(text)
    found = place.iterdir() if place.is_dir() else matching_paths(place)
    named = (path for path in found if not path.name.startswith((".", "tmp")))
    return [path for path in named if path.is_dir() and folders.step_in(path.name) is not None]


def is_series(text: str) -> bool:
    """A folder that holds a whole model is that model, whatever else it holds."""
    place = user_path(text)
    return not (place.is_dir() and folders.whole_weights(place)) and bool(candidates(text))


def unready_reason(folder: Path, needs_state: bool) -> str | None:
    if not folders.is_model(folder):
        return "it is still being written, or is not in transformers' format"
    try:
        names = (
            ["adapter_model.safetensors"] if folders.is_adapter(folder) else folders.indexed_weights(folder)
        )
        is_whole = all(folders.stored_shapes(folder / name) is not None for name in names)
    except (FileNotFoundError, UserError):
        is_whole = bool(folders.matching(folder, folders.PICKLES))
    if not is_whole or (needs_state and not (folder / folders.TRAINER_STATE).exists()):
        return "it is still being written"
    return None


def checkpoints(text: str) -> Iterator[Checkpoint]:
    by_step: dict[int, Path] = {}
    for path in sorted(candidates(text)):
        step = folders.step_in(path.name) or 0
        if by_step.setdefault(step, path) != path:
            raise UserError(
                f"{by_step[step]} and {path} are both step {step}. Choose with a pattern, such as out/step*."
            )
    # Trainer writes its state last.
    has_states = any((path / folders.TRAINER_STATE).exists() for path in by_step.values())
    for step, path in sorted(by_step.items()):
        folder = next(filter(folders.is_model, (path / inner for inner in INNER_FOLDERS)), path)
        yield Checkpoint(step, folder, unready_reason(folder, has_states and step == max(by_step)))


def run_mark(folder: Path) -> str:
    """All checkpoints of one Trainer run start their log with the same entry."""
    try:
        return digest([repr(folders.read_settings(folder / folders.TRAINER_STATE)["log_history"][0])])
    except (OSError, LookupError, UserError):
        return ""
