"""What the planner tells `senselens run`. They are two processes, so the notes travel in a file."""

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from senselens.files import read_json, write_json
from senselens.models.layouts import ListedFolder
from senselens.study.config import ModelEntry
from senselens.study.entries import listed_folders

NOTES_VARIABLE = "SENSELENS_NOTES"  # the file's path. It is not set under plain Snakemake.
WATCH_VARIABLE = "SENSELENS_WATCHES"  # set by `--watch`
WAITING = 75  # the planner's exit status under `--watch`, while a folder has no checkpoint
Entry = dict[str, Any]  # the keys of an entry of `models` that say where it is


@dataclass(frozen=True)
class RunNotes:
    """What the gate and the watch need to know about the last run of the workflow."""

    # These are written as soon as the config has been read.
    entries: list[Entry] = field(default_factory=list)  # those of `models` that may be folders
    config_files: list[str] = field(default_factory=list)
    planned: list[str] = field(default_factory=list)  # each checkpoint's history, and each model's folder
    scorable: list[str] = field(default_factory=list)  # the folders of the checkpoints that were complete
    ignored: list[str] = field(default_factory=list)  # the names of the folders that get no scores
    scored: list[str] = field(default_factory=list)  # the histories of the checkpoints that have all scores
    # These are written when the jobs have ended.
    failures: list[str] = field(default_factory=list)  # a sentence for each error of a job
    has_current_report: bool = False


def folders_of(entries: list[Entry]) -> list[ListedFolder]:
    """Return the folders and patterns that the entries name, with one for each seed."""
    return listed_folders(ModelEntry(**entry) for entry in entries)


def read_notes(path: Path) -> RunNotes:
    return RunNotes(**read_json(path)) if path.exists() else RunNotes()


def write_notes(path: Path, **changes: Any) -> None:
    """Change some fields of the notes in a file, and keep the others."""
    write_json(path, asdict(replace(read_notes(path), **changes)))


def note(**changes: Any) -> None:
    """Add to the notes from within the planner. Under plain Snakemake nobody reads them."""
    if NOTES_VARIABLE in os.environ:
        write_notes(Path(os.environ[NOTES_VARIABLE]), **changes)
