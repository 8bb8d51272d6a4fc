"""`senselens run --watch`: the workflow runs again whenever a trainer has finished a checkpoint."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from senselens.errors import UserError, warn
from senselens.files import matching_paths, user_path
from senselens.models import folders
from senselens.models.history import held_folders
from senselens.models.layouts import PATIENCE_SECONDS, CheckpointFolder, newest_checkpoint
from senselens.models.ownership import Histories
from senselens.models.training_run import TrainingFolder, survey
from senselens.results.stored import StoredResults
from senselens.study.result_folders import results_in
from senselens.workflow.gate import IS_WORSE, NOT_JUDGED, Judgement, judge, say, why_not_judged
from senselens.workflow.holding import HIDDEN, hold, release
from senselens.workflow.run_notes import WAITING, Entry, RunNotes, folders_of, read_notes

UNWATCHED = ("results", "logs", "runs", "wandb", ".snakemake", HIDDEN)


class Version(NamedTuple):
    """A checkpoint as it lies on disk now."""

    history: Path
    weights: Path  # their folder, which changes when only the held ones are left
    file_sizes: str


def file_stamps(place: str) -> list[tuple[str, int, int]]:
    """Return what changes when a trainer writes or deletes anything. It is cheap, as it opens no file."""
    stamps = []
    for top in matching_paths(user_path(place)) or [user_path(place)]:
        for folder, inner, names in os.walk(top):
            inner[:] = [name for name in inner if name not in UNWATCHED]
            stamps.append((folder, 0, 0))
            for name in names:
                with suppress(OSError):  # If a checkpoint's own file cannot be read, the survey says so.
                    status = Path(folder, name).stat()
                    stamps.append((f"{folder}/{name}", status.st_size, status.st_mtime_ns))
    return stamps


def reason_of(error: OSError | UserError) -> str:
    """Return an error as a sentence for a warning."""
    if isinstance(error, UserError):
        return str(error)
    return f"{error.filename or Path('results').resolve()}: {error.strerror or error}."


def names_a_folder(entry: Entry) -> bool:
    """Return whether the path or pattern of an entry finds anything."""
    paths = (user_path(folder.path) for folder in folders_of([entry]))
    return any(path.exists() or matching_paths(path) for path in paths)


def entries_to_follow(entries: list[Entry], earlier: list[Entry]) -> list[Entry]:
    """Return the config's entries. While a changed one names no folder, the earlier ones stand in for it.

    Its path may have a typo, and the trainer goes on deleting checkpoints from the folder that was meant.
    """
    dropped = [entry for entry in earlier if entry not in entries]
    changed = (
        entry for entry in entries if entry not in earlier and (entry.get("path") or entry.get("runs"))
    )
    if not dropped or not (mistyped := [entry for entry in changed if not names_a_folder(entry)]):
        return entries
    usable = [entry for entry in entries if entry not in mistyped]
    names = {folder.name for folder in folders_of(usable)}
    return usable + [
        entry for entry in dropped if names.isdisjoint(folder.name for folder in folders_of([entry]))
    ]


class Watcher:
    """The part of a watch that follows the study's folders, and holds each new checkpoint."""

    def __init__(self, notes_file: Path) -> None:
        self.notes_file, self.lock = notes_file, threading.Lock()
        self.listings: dict[str, object] = {}
        self.versions: dict[str, set[Version]] = {}  # by entry, those that can be scored now
        self.first: dict[str, Version] = {}  # as first seen, by its history or a single model's folder
        self.newest: dict[str, CheckpointFolder | None] = {}  # by entry, whether or not it can be scored
        self.entries: list[Entry] = []  # that are followed
        self.unfollowed: set[str] = set()  # the entries whose last look failed
        self.not_held: set[Version] = set()  # those of which a warning has said so

    def look(self) -> set[Version]:
        """Note and hold each new checkpoint, and return all that can be scored now.

        A pattern in `runs` may find new folders.
        """
        with self.lock:
            notes = read_notes(self.notes_file)
            self.entries = entries_to_follow(notes.entries, self.entries)
            histories = Histories(folders_of(self.entries))
            # All are listed before any is read, so that a checkpoint that comes meanwhile is a change.
            listings = {
                listed: (file_stamps(listed.path), listed.name in notes.ignored)
                for listed in histories.listed
            }
            changed = []
            for listed, listing in listings.items():
                if self.listings.get(listed.name) == listing:
                    continue
                try:
                    if results := results_in(folder := survey(listed, histories), waits=True):
                        self.look_at_results(listed.name, results)
                        self.listings[listed.name] = listing
                    else:
                        changed.append(folder)
                except (OSError, UserError) as error:
                    self.warn_of_failed_look(listed.name, error)
            for folder in changed:
                try:
                    self.look_at(folder, notes)
                    self.listings[folder.name] = listings[folder.listed]
                    self.unfollowed.discard(folder.name)
                except (OSError, UserError) as error:
                    self.warn_of_failed_look(folder.name, error)
            wanted = {listed.name for listed in listings} - set(notes.ignored)
            self.newest = {name: newest for name, newest in self.newest.items() if name in wanted}
        return self.seen()

    def warn_of_failed_look(self, name: str, error: OSError | UserError) -> None:
        is_being_deleted = isinstance(error, FileNotFoundError)  # so the next look will succeed
        if not is_being_deleted and name not in self.unfollowed:
            self.unfollowed.add(name)
            warn(
                f"new checkpoints of {name} can be neither held nor scored. {reason_of(error)} "
                "The watch goes on when you have fixed this. A checkpoint that the trainer deletes before "
                "then is lost."
            )

    def seen(self) -> set[Version]:
        """Return the checkpoints that could be scored at the last look."""
        return set().union(*list(self.versions.values()))

    def look_at_results(self, name: str, results: StoredResults) -> None:
        """Note the files of a folder of results. They need no holding, because no trainer deletes them."""
        stamps = {file: str(file.stat().st_mtime_ns) for file in results.files}
        versions = {Version(file / stamp, file, stamp) for file, stamp in stamps.items()}
        for version in versions:
            self.first.setdefault(str(version.weights), version)
        self.versions[name] = versions
        self.unfollowed.discard(name)

    def look_at(self, folder: TrainingFolder, notes: RunNotes) -> None:
        """Note a training folder's checkpoints, and hold those that still need scores."""
        versions: set[Version] = set()
        is_single = not folder.is_series  # such a model has no history, and no trainer deletes it
        if not is_single:
            folder.remember()
        for history, weights in folder.weights_in.items():
            sizes = str([(path.name, path.stat().st_size) for path in folders.model_files(weights)])
            versions.add(version := Version(history, weights, sizes))
            self.first.setdefault(str(weights if is_single else history), version)
            is_at_risk = not is_single and weights in folder.records_and_weights[1].values()
            if is_at_risk and folder.name not in notes.ignored and str(history) not in notes.scored:
                self.hold(version, folder)
        self.versions[folder.name] = versions
        self.newest[folder.name] = newest_checkpoint(folder.listed.checkpoints)

    def hold(self, version: Version, folder: TrainingFolder) -> None:
        """Hold a checkpoint unless its present files are held already. If that fails, say so once."""
        history, weights, _ = version
        if version in self.versions.get(folder.name, ()) and held_folders(history):
            return
        try:
            hold(weights, history, folder.listed.root, folder.listed.has_loader)
        except (OSError, UserError) as error:
            if version not in self.not_held:
                self.not_held.add(version)
                warn(
                    f"{weights} cannot be held, so it is lost if the trainer deletes it before it "
                    f"is scored. {reason_of(error)}"
                )

    def planned(self) -> set[Version]:
        """Return the checkpoints that the planner saw, which may have been before this watcher did."""
        self.look()
        return {self.first[key] for key in read_notes(self.notes_file).planned if key in self.first}

    def release_scored(self) -> None:
        """Release what this watcher has held after the planner found it scored."""
        with self.lock:
            for history in read_notes(self.notes_file).scored:
                release(Path(history))

    def unready(self) -> list[CheckpointFolder]:
        """Return each run's newest checkpoint, if it cannot be scored."""
        return [newest for newest in list(self.newest.values()) if newest and newest.unready_because]

    def abandoned(self) -> list[CheckpointFolder]:
        """Return the newest checkpoints that cannot be scored, and that nothing has written to for long."""
        return [checkpoint for checkpoint in self.unready() if checkpoint.quiet_seconds() >= PATIENCE_SECONDS]

    def keep_looking(self, is_ended: threading.Event) -> None:
        """Look again and again, which takes at most a hundredth of the time."""
        pause = 1.0
        while not is_ended.wait(pause):
            started = time.process_time()
            self.look()
            pause = min(60, max(1, 100 * (time.process_time() - started)))


def config_stamps(notes: RunNotes) -> list[int]:
    """Return when each config file was last changed."""
    stamps = []
    for path in notes.config_files:
        with suppress(FileNotFoundError):
            stamps.append(Path(path).stat().st_mtime_ns)
    return stamps


class WatchLoop:
    """The part of a watch that runs the workflow whenever there is something new.

    `run` runs the workflow once, and returns its exit status.
    """

    def __init__(self, run: Callable[[], int], notes_file: Path, has_gate: bool) -> None:
        self.run, self.notes_file, self.has_gate = run, notes_file, has_gate
        self.watcher = Watcher(notes_file)
        self.covered: set[Version] = set()  # the checkpoints that the last run had
        self.config_before: list[int] = []

    @property
    def notes(self) -> RunNotes:
        return read_notes(self.notes_file)

    def run_once(self) -> int:
        """Run the workflow, note which checkpoints it has covered, and return its exit status."""
        self.covered, self.config_before = self.watcher.look(), config_stamps(self.notes)
        status = self.run()
        self.config_before = self.config_before or config_stamps(self.notes)
        if status != WAITING:
            self.covered |= self.watcher.planned()
            self.watcher.release_scored()
            # A checkpoint that got its scores before the trainer deleted it needs no other run.
            histories = {version.history for version in self.covered} & set(map(Path, self.notes.scored))
            self.covered |= {
                version
                for version in self.watcher.seen()
                if version.history in histories and not version.weights.exists()
            }
        return status

    def deleted_meanwhile(self) -> list[str]:
        """Return the names of the held checkpoints that the trainer has deleted since the last run began."""
        histories = {version.history for version in self.covered}
        return sorted(
            version.weights.name
            for version in self.watcher.look() - self.covered
            if version.history in histories
        )

    def run_and_judge(self) -> int:
        """Run the workflow, and return the gate's exit status. If there is nothing to judge, the run's."""
        has_just_failed = False
        while True:
            status = self.run_once()
            if deleted := self.deleted_meanwhile():
                say(
                    f"The trainer has deleted {', '.join(deleted)} meanwhile. The held weights are used next."
                )
            if not self.has_gate or (status and not self.notes.failures):
                return status
            judgement, has_failed = judge(Path(), self.notes, is_watching=True), bool(self.notes.failures)
            may_pass_next_time = not has_just_failed if has_failed else bool(deleted)
            if judgement.status != NOT_JUDGED or not may_pass_next_time:
                return judgement.announce()
            has_just_failed = has_failed
            if has_failed:
                say("The failed jobs are tried once more, in case memory ran out only for a moment.")

    def wait_for_news(self, last_status: int) -> list[CheckpointFolder]:
        """Wait until the workflow should run again. Return the checkpoints that fail the gate before that."""
        watcher, unfollowed = self.watcher, set(self.watcher.unfollowed)
        if watcher.look() <= self.covered:
            also = ", or for a change in the config" if last_status else ""
            print(f"Waiting for the next checkpoint{also}. Press Ctrl-C to stop.", flush=True)
        while watcher.seen() <= self.covered:
            if last_status and config_stamps(self.notes) != self.config_before:
                break
            if self.has_gate and watcher.unfollowed - unfollowed:  # the run then fails, and says why
                break
            # The last look may be a minute old, so a new one must confirm it.
            if (
                self.has_gate
                and watcher.abandoned()
                and watcher.look() <= self.covered
                and watcher.abandoned()
            ):
                return watcher.abandoned()
            time.sleep(0.5)
        return []

    def status_after_stop(self, last_status: int) -> int:
        """Return the exit status of a watch that was stopped. A gate does not pass what it has not judged."""
        print("Stopped watching.", flush=True)
        if not self.has_gate:
            return 0
        if last_status not in (0, WAITING):
            say("The gate did not pass, because the last run ended with an error.")
            return last_status
        uncovered = sorted(version.weights for version in self.watcher.look() - self.covered)
        unscored = [*uncovered, *(checkpoint.path for checkpoint in self.watcher.unready())]
        reasons = [f"{path} had no scores yet when the watch was stopped." for path in unscored]
        if last_status == WAITING:
            reasons.append("The watch was stopped before every run had a finished checkpoint.")
        return Judgement(not_judged=reasons).announce() if reasons else 0

    def until_it_ends(self) -> int:
        """Run and wait in turn, and return the exit status when the watch is stopped or the gate fails."""
        while True:
            status = self.run_and_judge()
            was_config_ever_read = bool(self.notes.config_files)
            if (self.has_gate and status in (IS_WORSE, NOT_JUDGED)) or not was_config_ever_read:
                return status
            try:
                abandoned = self.wait_for_news(status)
            except KeyboardInterrupt:
                return self.status_after_stop(status)
            if abandoned:
                return Judgement(not_judged=list(map(why_not_judged, abandoned))).announce()


def watch(run: Callable[[], int], notes_file: Path, has_gate: bool = False) -> int:
    """Score each new checkpoint until the user stops it or the gate fails, and return the exit status."""
    loop, is_ended = WatchLoop(run, notes_file, has_gate), threading.Event()
    threading.Thread(target=loop.watcher.keep_looking, args=[is_ended], daemon=True).start()
    try:
        return loop.until_it_ends()
    finally:
        is_ended.set()
