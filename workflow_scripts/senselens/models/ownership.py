"""Which of the folders that a config lists each history belongs to. The first rule that fits decides.

1. It is the same folder on disk, wherever it has been moved.
2. It is at the same path, and is not known to be another folder.
3. It has no history yet, goes on from the history's newest checkpoint, and lacks nothing that the old folder
   still holds. That is a move to another disk, or a whole copy, and not a branch from an earlier checkpoint.
   Where nothing shows such a move, the entry's `moved_from` can state it.

The entry's name never gives a folder a history. It decides between two folders that fit equally. And a single
model, such as a copy of the last checkpoint, takes a run's place by rule 3 only under that run's name.

Where a file system gives no time of birth, as on many network disks, every move counts as one to another disk
(rule 3).
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import cached_property
from itertools import count
from pathlib import Path

from senselens.errors import UserError
from senselens.files import digest, user_path
from senselens.files.disk_id import disk_id
from senselens.files.paths import HISTORY
from senselens.models.evidence import (
    CheckpointRecord,
    comes_before,
    log_continues,
    may_be_one_run,
    rank,
    trainer_log,
)
from senselens.models.history import RECORD, History, read_histories
from senselens.models.layouts import ListedFolder, Location

Recorded = dict[History, dict[str, CheckpointRecord]]  # a folder's records, by the history that has them


def goes_on_from(folder: ListedFolder, history: History) -> bool:
    """Return whether a folder holds a history's newest checkpoint, or a later one whose log continues it."""
    with suppress(UserError, OSError):  # a fault of the folder is named when its own entry is read
        is_single_model = all(checkpoint.path == folder.root for checkpoint in folder.checkpoints)
        if is_single_model and folder.name != history.last_seen.name:
            return False
        if not history.remaining_checkpoints <= folder.checkpoint_names or not history.newest_run:
            return False
        newest = history.newest_run[-1]
        copies = folder.holding(newest.weights)
        if any(copy.step == newest.step or copy.step.unit == "final" for copy in copies):
            return True
        ready = folder.weights_hashes
        later = next((checkpoint for checkpoint in ready if comes_before(newest.step, checkpoint.step)), None)
        return bool(later and newest.last_loss and log_continues(newest, trainer_log(later.path)))
    return False


def was_moved_from(folder: ListedFolder, history: History, current_history: History | None) -> bool:
    """Return whether the entry's `moved_from` names this history.

    A history that went on after the folder's own one had begun is that of a later run at the old path.
    """
    if not folder.moved_from or not history.records:
        return False
    current_records = current_history.records if current_history else {}
    if any(
        record.saved_at < history.last_saved_at
        for key, record in current_records.items()
        if key not in history.records
    ):
        return False
    stated, old_path = user_path(folder.moved_from).resolve(), history.location.path
    return stated in (old_path, history.location.root) or fnmatch(str(old_path), str(stated))


def training_progress(history: History) -> tuple[tuple, float]:
    """Return how far the training had come in a history, and when, as a key for sorting."""
    return rank(history.newest_run[-1]) if history.newest_run else (), history.last_saved_at


def best_fit(history: History, folders: Sequence[ListedFolder]) -> ListedFolder | None:
    """Return the folder that is most like the history's own, or None if two different ones are equally so."""
    old, name = history.location, history.last_seen.name

    def likeness(folder: ListedFolder) -> tuple[bool, ...]:
        root, pattern = folder.location
        return root == old.root, folder.name == name, root.name == old.root.name, pattern == old.pattern

    highest = max(map(likeness, folders), default=None)
    best = [folder for folder in folders if likeness(folder) == highest]
    return best[0] if len({folder.location.root for folder in best}) == 1 else None


class Histories:
    """All histories of a study, and where their folders are now. Each file is read at most once."""

    def __init__(self, listed: Iterable[ListedFolder]) -> None:
        self.listed = {folder: folder for folder in listed}  # so that an equal one finds what this has read

    @cached_property
    def all(self) -> list[History]:
        histories = read_histories(folder.name for folder in self.listed)
        # What rule 3 took for a move was a branch, if the old folder turns up at another path.
        return histories + [
            history.as_left_by(old_id)
            for history in histories
            for old_id in history.last_seen.former_folders
            if old_id in self.by_disk_id and old_id not in {other.last_seen.disk_id for other in histories}
        ]

    @cached_property
    def by_disk_id(self) -> dict[str, list[ListedFolder]]:
        folders = defaultdict(list)
        for folder in self.listed:
            if identity := disk_id(folder.location.root):
                folders[identity].append(folder)
        return dict(folders)

    @cached_property
    def listed_at(self) -> dict[History, Location]:
        """Where the config lists the folder of each history. A history that it does not list is missing."""
        owners = self.same_folders()
        locations = {
            history: Location(folders[0].location.root, history.location.pattern)
            for history, folders in owners.items()
        }
        return locations | self.successors(owners)

    def same_folders(self) -> dict[History, list[ListedFolder]]:
        """Return the entries that have each history by rule 1 or 2. Several may list one folder."""
        by_root = defaultdict(list)
        for folder in self.listed:
            by_root[folder.location.root].append(folder)
        owners = {}
        for history in self.all:
            old_root, pattern = history.location
            at_same_path = [] if history.is_replaced else by_root[old_root]
            # Two patterns in one folder, such as a-step* and b-step*, may be two runs.
            fitting = [
                folder
                for folder in self.by_disk_id.get(history.last_seen.disk_id, at_same_path)
                if folder.location.pattern == pattern
                or history.records_in(folder.location, Location(folder.location.root, pattern))
            ]
            if best := best_fit(history, fitting):
                owners[history] = [folder for folder in fitting if folder.location.root == best.location.root]
        return owners

    def successors(self, owners: dict[History, list[ListedFolder]]) -> dict[History, Location]:
        """Return where the folders of the other histories are by rule 3."""
        history_of = {folder: history for history, folders in owners.items() for folder in folders}

        def is_new(folder: ListedFolder, history: History) -> bool:
            if folder not in history_of:
                return True
            # A folder that is restored at its old path may have been seen before it was whole.
            return (
                folder.location == history.location
                and training_progress(history_of[folder])[0] < training_progress(history)[0]
            )

        continued = defaultdict[Location, list[History]](list)
        for history in (history for history in self.all if history not in owners):
            fitting = [
                folder for folder in self.listed if was_moved_from(folder, history, history_of.get(folder))
            ]
            fitting = fitting or [
                folder for folder in self.listed if is_new(folder, history) and goes_on_from(folder, history)
            ]
            if best := best_fit(history, fitting):
                continued[best.location].append(history)
        locations: dict[History, Location] = {}
        for location, histories in continued.items():
            # A branch that was moved also goes on from the run that it left. Its own history goes further.
            furthest = max(histories, key=training_progress)
            locations |= {history: location for history in histories if history.folder == furthest.folder}
        return locations

    # What this means for one listed folder.

    def recorded_for(self, folder: ListedFolder) -> Recorded:
        """Return a folder's records. It may have several histories, and then its entry's own is the first."""
        recorded = {}
        for history in self.all:
            location = self.listed_at.get(history) or (None if history.is_replaced else history.location)
            if location and (records := history.records_in(folder.location, location)):
                recorded[history] = records
        in_order = sorted(
            recorded, key=lambda history: (history.last_seen.name != folder.name, -len(recorded[history]))
        )
        return {history: recorded[history] for history in in_order}

    def predecessors(self, folder: ListedFolder, recorded: Recorded) -> list[History]:
        """Return the histories of the folders that this one replaced at its path, from the newest on."""
        former_paths = {history.location.path for history in recorded if not self.is_copy(history)}
        paths = {folder.location.path} | (former_paths - {other.location.path for other in self.listed})
        replaced = (
            history
            for history in self.all
            if history not in self.listed_at and history.is_replaced and history.location.path in paths
        )
        return sorted(replaced, key=lambda history: history.last_saved_at, reverse=True)

    def is_copy(self, history: History) -> bool:
        """Return whether a history was found at a copy of its folder. The original then keeps it too."""
        root = self.listed_at.get(history, history.location).root
        return history.is_excerpt or (root != history.location.root and bool(history.remaining_checkpoints))

    def wholly_owned(self, folder: ListedFolder, recorded: Recorded) -> list[History]:
        """Return those of a folder's histories that no other folder or pattern has a right to."""
        return [
            history
            for history, records in recorded.items()
            if len(records) == len(history.records) and not self.is_copy(history)
            # Releases 2 and 3 did not record a pattern.
            if history.old_records
            or self.listed_at.get(history, history.location).path == folder.location.path
        ]

    def directory_for(self, folder: ListedFolder, recorded: Recorded) -> Path:
        """Return the directory in which a folder's history goes on. If it has none, that is a free one."""
        keys = {key for records in recorded.values() for key in records}
        shared_with_others = {
            history.directory
            for history in self.listed_at
            if history not in recorded and not history.is_excerpt
        }
        for history in self.wholly_owned(folder, recorded):
            if history.old_keys_in_directory <= keys and history.directory not in shared_with_others:
                return history.directory
        name = next((other.name for other in self.listed if other.location == folder.location), folder.name)
        endings = (f"-{digest([folder.location.path.name, name, str(n)])[:6]}" if n else "" for n in count())
        directories = (Path(HISTORY, name + ending) for ending in endings)
        taken = {history.directory for history in self.all}
        return next(path for path in directories if path not in taken and not any(path.glob(f"*/{RECORD}")))

    def possibly_related(
        self, name: str, run: list[CheckpointRecord], keys: Collection[str]
    ) -> Iterator[History]:
        """Yield the unlisted histories that may be part of this run, though nothing shows it.

        Such a one had the entry's name, or its folder is gone and it shares a checkpoint or ends before
        this run begins. `keys` are those of the checkpoints that the entry shows already.
        """
        for history in (history for history in self.all if history not in self.listed_at):
            has_name = history.last_seen.name == name
            if history.remaining_checkpoints and not has_name:
                continue
            if all(key in keys for key in history.records):
                continue
            last, first = history.newest_run[-1], run[0]
            ends_before = comes_before(last.step, first.step) and last.saved_at < first.saved_at
            is_related = (ends_before and last.size == first.size) or first.key in history.records
            if (has_name or is_related) and may_be_one_run(history.newest_run, run):
                yield history

    def gone_from(self, patterns: Collection[str]) -> Iterator[History]:
        """Yield the unlisted histories whose folder these patterns would find if it had not been removed."""
        wanted = [str(user_path(pattern).resolve()) for pattern in patterns]
        for history in (history for history in self.all if history not in self.listed_at):
            root = history.location.root
            if history.records and not root.exists() and any(root.match(pattern) for pattern in wanted):
                yield history
