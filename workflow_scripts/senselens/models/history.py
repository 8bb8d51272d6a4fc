"""The history of a training folder: what was recorded and measured on its checkpoints, and where it lay.

    results/history/run/                 named after the entry that first listed the folder; any name will do
        .folder.json                     where the training folder was last seen
        .precision                       what `precision: auto` stands for in it
        500-{hash}/checkpoint.json       the record of a checkpoint
        500-{hash}/{task}/               every score that was measured on it

Records and scores are only ever added. Releases 2 and 3 went by the entry's name, so what they wrote under
one name is read as one history for each training folder in it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, digest, portable, read_json, write_json
from senselens.files.disk_id import disk_id
from senselens.files.history import add_to_history, copy_once
from senselens.files.migrations import release_2_scores, with_release_2_shots
from senselens.files.paths import HISTORY, MODEL
from senselens.models import folders
from senselens.models.evidence import CheckpointRecord, part_into_runs
from senselens.models.folders import TrainingStep
from senselens.models.layouts import Location, candidates

LAST_SEEN, PRECISION = ".folder.json", ".precision"
# In a checkpoint's history. `--watch` holds weights in folders inside the second. A file in it is the scores
# of a task that has the same name.
RECORD, HELD = "checkpoint.json", "held"
RELEASE_3_MOVES, RELEASE_3_MIGRATED = ".moves", ".migrated"
Content = TypeVar("Content")


def held_folders(history: Path) -> list[Path]:
    """Return the folders in which `--watch` holds the weights of the checkpoint with this history."""
    return sorted(path for path in (history / HELD).glob("[!.]*") if not path.is_file())


@dataclass(frozen=True)
class LastSeen:
    """Where a training folder was when a run last looked at it. It is stored as .folder.json."""

    name: str  # of the entry that listed it
    root: str  # relative to the study, if it lies in it or the config named it so
    pattern: str = ""
    disk_id: str = ""
    # That of the history's own directory. If it has changed, the study was copied, perhaps with the folder.
    history_disk_id: str = ""
    is_replaced: bool = False  # whether another folder has since been seen at its path
    took_over: tuple[str, ...] = ()  # the `signature` of each history of release 2 or 3 that was copied here
    # The disk ids that the folder had before, each with the time of the last checkpoint that was seen there.
    former_folders: dict[str, float] = field(default_factory=dict)


@dataclass(eq=False)
class History:
    """The history of one training folder. Its records are read only when they are needed."""

    directory: Path
    last_seen: LastSeen
    # If it has only some of the directory's records, as release 2 or 3 left them: those, and the keys of all.
    old_records: dict[str, CheckpointRecord] = field(default_factory=dict)
    old_keys_in_directory: frozenset[str] = frozenset()
    is_excerpt: bool = False  # whether it is only the beginning of the directory's history; see `as_left_by`

    @cached_property
    def records(self) -> dict[str, CheckpointRecord]:
        return self.old_records or read_records(self.directory)

    @cached_property
    def newest_run(self) -> list[CheckpointRecord]:
        """The checkpoints of the last run that was trained in the folder, in the order of training."""
        return part_into_runs(self.records.values())[0].in_order() if self.records else []

    @cached_property
    def last_saved_at(self) -> float:
        return max((record.saved_at for record in self.records.values()), default=0)

    @property
    def folder(self) -> tuple[Path, str]:
        """What identifies the training folder. Release 3 made two histories for two names of one folder."""
        return self.location.root, self.last_seen.disk_id

    @cached_property
    def location(self) -> Location:
        return Location(Path(self.last_seen.root).resolve(), self.last_seen.pattern)

    @cached_property
    def is_replaced(self) -> bool:
        """Whether the folder at its path is known to be another one."""
        seen, id_now = self.last_seen, disk_id(self.location.root)
        if id_now and id_now == seen.disk_id:
            return False
        is_study_copied = seen.history_disk_id != disk_id(self.directory)
        return seen.is_replaced or bool(id_now and seen.disk_id and not is_study_copied)

    @cached_property
    def remaining_checkpoints(self) -> set[str]:
        """The names of the checkpoints that the folder holds now, at the path where it was last seen."""
        if not self.is_replaced:
            with suppress(OSError):
                # The checkpoints of a loader may be files.
                files = (self.location.root / Path(record.path).name for record in self.records.values())
                folders_there = (path for _, path in candidates(str(self.location.path)))
                return {path.name for path in (*filter(Path.is_file, files), *folders_there)}
        return set()

    @property
    def signature(self) -> str:
        """A hash that identifies an old history, so that it is copied only once."""
        return digest([self.last_seen.root, self.last_seen.name, *sorted(self.records)])

    def before_move_to(self, root: Path) -> LastSeen:
        """Return what was last seen, with that folder among the former ones if `root` is another."""
        seen = self.last_seen
        if not seen.disk_id or disk_id(root) in ("", seen.disk_id):
            return seen
        return replace(seen, former_folders=seen.former_folders | {seen.disk_id: self.last_saved_at})

    def as_left_by(self, old_id: str) -> "History":
        """Return the history as it was when one of its former folders was last seen."""
        until = self.last_seen.former_folders[old_id]
        records = {key: record for key, record in self.records.items() if record.saved_at <= until}
        return History(self.directory, replace(self.last_seen, disk_id=old_id), records, is_excerpt=True)

    def records_in(self, wanted: Location, now_at: Location) -> dict[str, CheckpointRecord]:
        """Return the records that a folder or pattern covers, given where this history's folder is now."""
        if wanted.path == now_at.path:
            return self.records
        if not wanted.may_overlap(now_at):
            return {}
        depth = now_at.pattern.count("/") + 1
        return {
            key: record
            for key, record in self.records.items()
            if wanted.holds(now_at.root.joinpath(*Path(record.path).parts[-depth:]))
        }

    def held_weights(self, record: CheckpointRecord) -> Path | None:
        """Return the folder in which `--watch` holds a checkpoint's weights, if it does."""
        # A checkpoint that is one file is held in a folder of the same name.
        for folder in held_folders(self.directory / record.key):
            weights = folder / folder.name if (folder / folder.name).is_file() else folder
            if folders.weights_hash(weights) == record.weights:
                return weights
        return None

    def copy_scores(self, keys: Iterable[str], directory: Path) -> None:
        """Give another history the scores of these checkpoints. A hard link takes no space."""
        for key in keys if directory != self.directory else ():
            # Backwards, so that no scores file exists without its provenance.
            for source in sorted((self.directory / key).glob("*/[!.]*"), reverse=True):
                target = directory / source.relative_to(self.directory)
                if source.is_file() and not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    try:
                        target.hardlink_to(source)
                    except OSError:
                        copy_once(source, target)


RECORD_FORMAT, LAST_SEEN_FORMAT = TypeAdapter(CheckpointRecord), TypeAdapter(LastSeen)


def read_history_file(path: Path, file_format: TypeAdapter[Content]) -> Content:
    """Return the content of a history's JSON file, or refuse a damaged one."""
    try:
        return file_format.validate_python(read_json(path))
    except ValueError:
        raise UserError(f"{path} is damaged. Restore it, or move its folder away.") from None


def write_history_file(path: Path, content: CheckpointRecord | LastSeen) -> None:
    file_format: TypeAdapter = RECORD_FORMAT if isinstance(content, CheckpointRecord) else LAST_SEEN_FORMAT
    write_json(path, {"format_version": FORMAT_VERSION, **file_format.dump_python(content, by_alias=True)})


def read_records(directory: Path) -> dict[str, CheckpointRecord]:
    return {
        path.parent.name: read_history_file(path, RECORD_FORMAT)
        for path in sorted(directory.glob(f"*/{RECORD}"))
    }


def read_histories(entry_names: Iterable[str]) -> list[History]:
    """Return the history of every training folder that this study has seen."""
    names = {*entry_names, *(path.name for path in Path(HISTORY).glob("[!.]*"))}
    if not Path(HISTORY).exists():  # release 2 may have known a series by another name
        names |= {path.name.rpartition("@")[0] for path in Path().glob(MODEL.format(model="*@*"))}
    histories, old_histories = [], []
    for directory in (Path(HISTORY, name) for name in sorted(names)):
        if (directory / LAST_SEEN).exists():
            histories.append(History(directory, read_history_file(directory / LAST_SEEN, LAST_SEEN_FORMAT)))
        else:
            old_histories += histories_of_release_3(directory)
    copied = {signature for history in histories for signature in history.last_seen.took_over}
    return [*histories, *(history for history in old_histories if history.signature not in copied)]


# What releases 2 and 3 stored.


def histories_of_release_3(directory: Path) -> list[History]:
    """Return a history for each training folder that was listed under one name."""
    records = {record.key: record for record, _, _ in unmigrated_release_2_scores(directory.name)}
    records |= read_records(directory)
    moves = [read_json(path) for path in sorted((directory / RELEASE_3_MOVES).glob("*.json"))]
    paths = [*(record.path for record in records.values()), *(move["new"] for move in moves)]
    parents = {Path(path).parent for path in paths}

    def folder_of(path: Path) -> str:
        is_final_model_in_folder = path in parents or not folders.step_in(path.name)
        return portable(path if is_final_model_in_folder else path.parent)

    by_folder = defaultdict[str, dict[str, CheckpointRecord]](dict)
    newest_at: dict[str, CheckpointRecord] = {}
    for record in sorted(records.values(), key=lambda record: record.saved_at):
        by_folder[folder_of(Path(record.path))][record.key] = newest_at[record.path] = record
    moved = defaultdict[tuple[str, str], dict[str, CheckpointRecord]](dict)
    for move in (move for move in moves if move["old"] in newest_at):
        record = newest_at[move["old"]]
        moved[folder_of(Path(move["old"])), folder_of(Path(move["new"]))][record.key] = record
    # Release 3 took a branch for a move. It was one only if the newest checkpoint went along.
    last_keys = {
        folder: part_into_runs(its_records.values())[0].in_order()[-1].key
        for folder, its_records in by_folder.items()
    }
    for _ in moved:  # a folder may have been moved several times
        for (old, new), shared in moved.items():
            by_folder[new] |= by_folder[old] if last_keys[old] in shared else shared
    all_keys = frozenset(records)
    return [
        History(directory, LastSeen(directory.name, folder), by_folder[folder], all_keys)
        for folder in by_folder
    ]


def unmigrated_release_2_scores(name: str) -> Iterator[tuple[CheckpointRecord, Path, dict[str, Any]]]:
    """Yield each scores file that release 2 left for a series, with a record and its provenance."""
    if any(Path(HISTORY, name, mark).exists() for mark in (RELEASE_3_MIGRATED, LAST_SEEN)):
        return
    for path, provenance in release_2_scores(name):
        model, saved_at = provenance["model"], provenance["saved_at"]
        folder, weights = Path(model["source"]), model["revision"][-16:]
        if folders.folder_revision(folder) == model["revision"]:
            weights = folders.weights_hash(folder)
        outer = next(part for part in (folder, *folder.parents) if folders.step_in(part.name))
        step = folders.step_in(outer.name) or TrainingStep("step", model["step"])
        log = {"first": model["run_mark"]} if model["run_mark"] else {}
        yield CheckpointRecord(step, weights, str(outer), saved_at, saved_at, log=log), path, provenance


def migrate_release_2_scores(history: History, keys: Iterable[str], directory: Path) -> None:
    """Copy release 2's scores of these checkpoints into a history, before results/scores is rebuilt."""
    wanted = set(keys)
    for record, scores, provenance in unmigrated_release_2_scores(history.directory.name):
        if record.key in wanted:
            add_to_history(scores, directory / record.key, with_release_2_shots(provenance))
