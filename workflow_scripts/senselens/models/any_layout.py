"""Finds the checkpoints that a user's `loader` reads. They are files or folders, in any format."""

import re
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from senselens.errors import UserError
from senselens.files import matching_paths, user_path
from senselens.models import folders
from senselens.models.folders import TrainingStep

QUIET_SECONDS = 2  # No format says when a checkpoint is finished, so nothing may be written for this long.
NUMBERED = re.compile(r"(?i)(?:model|weights|params|state|snapshot)[-_]?(\d+)")


def step_of(path: Path) -> TrainingStep | None:
    """Return the step in a checkpoint's name. That of model_000500.pt or of step-500/ is 500."""
    name = path.name if path.is_dir() else path.stem
    numbered = NUMBERED.fullmatch(name)
    return TrainingStep("step", int(numbered[1])) if numbered else folders.step_in(name)


def contents(text: str) -> list[Path]:
    """Return what may be a checkpoint in a folder, or among the paths that a pattern matches."""
    where = user_path(text)
    is_one_checkpoint = where.is_file() or (where.is_dir() and step_of(where) and not where.name.isdecimal())
    paths = sorted(where.iterdir()) if where.is_dir() else matching_paths(where)
    visible = (path for path in paths if not path.name.startswith((".", "tmp")))
    return [
        path for path in visible if path.is_dir() or not (is_one_checkpoint or folders.is_side_file(path))
    ]


def steps_and_paths(text: str) -> list[tuple[TrainingStep, Path]]:
    by_step: dict[TrainingStep, Path] = {}
    for path in contents(text):
        if (step := step_of(path)) and by_step.setdefault(step, path) != path:
            raise UserError(
                f"{by_step[step]} and {path} are at the same point of training. Choose the checkpoints with "
                "a pattern, such as out/model_*.pt."
            )
    return sorted(by_step.items())


def without_a_step(text: str) -> Iterator[Path]:
    """Yield the files that may be checkpoints, and whose names have no step, such as best.pt."""
    return (path for path in contents(text) if path.is_file() and not step_of(path))


def companions(file: Path) -> list[Path]:
    """Return the side files that have a checkpoint's number, such as meta_000500.json."""
    numbers = re.findall(r"\d+", file.stem)
    side_files = (x for x in file.parent.iterdir() if x.is_file() and x.suffix in folders.TEXT_SUFFIXES)
    return [path for path in side_files if re.findall(r"\d+", path.stem) == numbers]


def is_whole_file(path: Path) -> bool:
    """Return False if a file's format shows that it was cut short. torch writes a zip file, index last."""
    if path.suffix == ".safetensors":
        return folders.stored_shapes(path) is not None
    if path.suffix == ".distcp":
        return (path.parent / ".metadata").exists()
    with path.open("rb") as stream:
        start = stream.read(4)
    return bool(start) and (start != b"PK\x03\x04" or zipfile.is_zipfile(path))


def file_names(checkpoint: Path) -> set[str]:
    """Return the names of a folder's files of weights, without their numbers."""
    return {re.sub(r"\d+", "", path.name) for path in folders.any_weights(checkpoint)}


def stamps_of(checkpoint: Path) -> list[tuple[float, int]]:
    files = [checkpoint] if checkpoint.is_file() else [checkpoint, *checkpoint.rglob("*")]
    return [(status.st_mtime, status.st_size) for status in map(Path.stat, files)]


def is_finished(checkpoint: Path, earlier: Path | None) -> bool:
    """Return whether a checkpoint is whole, as far as its files and the checkpoint before it can show."""
    with suppress(FileNotFoundError):  # the trainer is renaming or deleting it
        before = stamps_of(checkpoint)
        time.sleep(min(QUIET_SECONDS, max(0, QUIET_SECONDS - (time.time() - max(before)[0]))))
        files = folders.any_weights(checkpoint)
        lacks_files = earlier and checkpoint.is_dir() and file_names(checkpoint) < file_names(earlier)
        return (
            bool(files)
            and not lacks_files
            and all(map(is_whole_file, files))
            and stamps_of(checkpoint) == before
        )
    return False
