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

# No format says when a checkpoint is finished, so nothing may have been written to it for a while. The wait
# is longer if it lacks a file that the checkpoint before it has.
QUIET_SECONDS, QUIET_SECONDS_IF_LACKING = 2, 30
NO_CHECKPOINTS = ("wandb", "logs", "results", "runs")
NUMBERED_FOLDER = re.compile(r"(?i)(?:model|weights|params|state|snapshot)[-_]?(\d+)")
NUMBERED_FILE = re.compile(r"(?i)(?!.*(?:seed|run|fold|rank|shard|part|layer))(?:[a-z][a-z\d]*[-_])+(\d+)")


def step_of(path: Path) -> TrainingStep | None:
    """Return the step in a checkpoint's name. That of gpt_000500.pt or of step-500/ is 500."""
    name = path.name if path.is_dir() else path.stem
    numbered = NUMBERED_FOLDER.fullmatch(name) or (path.is_file() and NUMBERED_FILE.fullmatch(name))
    return folders.step_in(name) or (TrainingStep("step", int(numbered[1])) if numbered else None)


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
    """Return the checkpoints of a folder or a pattern in the order of their steps."""
    by_step: dict[TrainingStep, Path] = {}
    for path in contents(text):
        if (step := step_of(path)) and by_step.setdefault(step, path) != path:
            raise UserError(
                f"{by_step[step]} and {path} are at the same point of training. Choose the checkpoints with "
                "a pattern, such as out/model_*.pt."
            )
    return sorted(by_step.items())


def without_a_step(text: str) -> Iterator[Path]:
    """Yield what may be a checkpoint, and has no step in its name, such as best.pt or best/."""
    unnamed = (path for path in contents(text) if not step_of(path) and path.name not in NO_CHECKPOINTS)
    return (path for path in unnamed if folders.weight_files(path))


def companions(checkpoint: Path) -> list[Path]:
    """Return the side files that have a checkpoint's number, such as meta_000500.json."""
    numbers = re.findall(r"\d+", checkpoint.stem)[-1:]
    side_files = (
        path
        for path in checkpoint.parent.iterdir()
        if path.is_file() and path.suffix in folders.TEXT_SUFFIXES
    )
    return [path for path in side_files if numbers and re.findall(r"\d+", path.stem)[-1:] == numbers]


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
    return {re.sub(r"\d+", "", path.name) for path in folders.weight_files(checkpoint)}


def stamps_of(checkpoint: Path) -> list[tuple[float, int]]:
    """Return the time of writing and the size of each of a checkpoint's files."""
    files = [checkpoint] if checkpoint.is_file() else [checkpoint, *checkpoint.rglob("*")]
    return [(status.st_mtime, status.st_size) for status in map(Path.stat, files)]


def is_finished(checkpoint: Path, earlier: Path | None) -> bool:
    """Return whether a checkpoint is whole, as far as its files and the checkpoint before it can show."""
    with suppress(FileNotFoundError):  # the trainer is renaming or deleting it
        before, files = stamps_of(checkpoint), folders.weight_files(checkpoint)
        if not files or not all(map(is_whole_file, files)):
            return False
        lacks_files = earlier and checkpoint.is_dir() and file_names(checkpoint) < file_names(earlier)
        quiet_seconds = QUIET_SECONDS_IF_LACKING if lacks_files else QUIET_SECONDS
        time.sleep(min(quiet_seconds, max(0, quiet_seconds - (time.time() - max(before)[0]))))
        return stamps_of(checkpoint) == before
    return False
