"""`senselens run --watch`: the workflow runs again whenever a trainer has finished a checkpoint."""

import os
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from senselens.errors import UserError
from senselens.files import atomic_folder, matching_paths, read_json, user_path, write_json
from senselens.models import folders
from senselens.models.fetch import local_files
from senselens.models.history import HELD
from senselens.models.ownership import Histories
from senselens.models.spec import ModelSpec
from senselens.models.training_run import TrainingFolder, survey
from senselens.study.build import build_study
from senselens.study.config import Config, ModelEntry
from senselens.study.entries import NoCheckpointYet, listed_folders
from senselens.study.stage import Stage
from senselens.study.study import Study

WATCHED_VARIABLE = "SENSELENS_WATCHED"  # a file, into which the planner writes the folders to watch
WAITING = 75  # the planner's exit status while a folder has no checkpoint
IS_WORSE = 3  # the exit status of `--fail-if-worse`, which also ends the watching
ATTEMPTS = 5
Version = tuple[Path, Path, str]  # a checkpoint's history, the folder of its weights, and its files' sizes


def study_or_wait(config: Config, stages: Sequence[Stage]) -> Study:
    """Under `--watch`, the planner says which folders the config names, and ends if one is still empty."""
    if WATCHED_VARIABLE not in os.environ:
        return build_study(config, stages)
    try:
        study = build_study(config, stages, waits=True)
    except NoCheckpointYet as reason:
        print(str(reason).removesuffix(" Run again later, or add --watch."), flush=True)
        study = None
    entries = [ModelEntry(id=x) if isinstance(x, str) else x for x in config.models]
    local = [x.model_dump(include={"name", "id", "path", "runs", "moved_from"}) for x in entries if not x.url]
    planned = [spec.history or spec.source for spec in study.models.values()] if study else []
    write_json(Path(os.environ[WATCHED_VARIABLE]), {"entries": local, "planned": planned})
    return study or sys.exit(WAITING)


def listing(place: str) -> list[tuple[str, int, int]]:
    """What changes when a trainer writes or deletes anything. It is cheap, as it opens no file."""
    found = []
    for top in matching_paths(user_path(place)) or [user_path(place)]:
        for folder, inner, names in os.walk(top):
            inner[:] = [
                name for name in inner if name not in ("results", "logs", "runs", "wandb", ".snakemake")
            ]
            for name in names:
                with suppress(FileNotFoundError):
                    status = Path(folder, name).stat()
                    found.append((f"{folder}/{name}", status.st_size, status.st_mtime_ns))
    return found


def hold(weights: Path, history: Path) -> None:
    """Link a checkpoint's files, so that they last until it is scored, even if the trainer deletes it.

    A link takes no space while the trainer has its own. None is made on another disk, or on a crowded one.
    """
    with suppress(OSError, UserError):
        files = [*local_files(ModelSpec("", "folder", str(weights), chat=True)), *weights.glob("adapter_*")]
        own = {x.name: x for x in files if x.parent in (weights, weights.parent)}
        if shutil.disk_usage(weights).free > 10 * sum(path.stat().st_size for path in own.values()):
            with atomic_folder(history / HELD / weights.name) as folder:
                for name, path in own.items():
                    (folder / name).hardlink_to(path)


class Watcher:
    def __init__(self, watched: Path) -> None:
        self.watched, self.lock = watched, threading.Lock()
        self.listings: dict[str, object] = {}
        self.versions: dict[str, set[Version]] = {}  # by entry, those that can be scored now
        self.first: dict[str, Version] = {}  # as first seen, by its history or a single model's folder
        self.failures: Counter[Path] = Counter()  # by history, the failed runs since it was seen
        self.scored: set[Path] = set()  # the histories of the checkpoints that need no hold any more

    def look(self) -> set[Version]:
        """Note and hold each new checkpoint. A pattern in `runs` may find new folders."""
        with self.lock:
            entries = read_json(self.watched)["entries"] if self.watched.exists() else ()
            histories = Histories(listed_folders(ModelEntry(**entry) for entry in entries))
            # All are listed before any is read, so that a checkpoint that comes meanwhile is a change.
            listings = {listed: listing(listed.path) for listed in histories.listed}
            changed = []
            with suppress(OSError, UserError):  # if it is a fault, the workflow names it
                changed = [survey(x, histories) for x in listings if self.listings.get(x.name) != listings[x]]
            for folder in changed:
                with suppress(OSError, UserError):
                    self.versions[folder.name] = self.look_at(folder)
                    self.listings[folder.name] = listings[folder.listed]
        return self.seen()

    def seen(self) -> set[Version]:
        return set().union(*list(self.versions.values()))

    def look_at(self, folder: TrainingFolder) -> set[Version]:
        versions: set[Version] = set()
        is_single = not folder.is_series  # such a model has no history, and no trainer deletes it
        if not is_single:
            folder.remember()
        for history, weights in folder.weights_in.items():
            sizes = str([(path.name, path.stat().st_size) for path in folders.model_files(weights)])
            versions.add(version := (history, weights, sizes))
            self.first.setdefault(str(weights if is_single else history), version)
            is_new = version not in self.versions.get(folder.name, ())
            if is_new and not is_single and history not in self.scored and history not in weights.parents:
                hold(weights, history)
        return versions

    def planned(self) -> set[Version]:
        """The planner may have seen checkpoints before this watcher did."""
        self.look()
        return {self.first[key] for key in read_json(self.watched)["planned"] if key in self.first}

    def release(self, versions: set[Version], has_failed: bool) -> None:
        """A failure may pass, as when memory ran out. So the weights are then held for a few more runs."""
        with self.lock:
            self.failures.update(history for history, _, _ in versions if has_failed)
            for history, _, _ in versions:
                if not has_failed or self.failures[history] >= ATTEMPTS:
                    self.scored.add(history)
                    shutil.rmtree(history / HELD, ignore_errors=True)


def watch(run: Callable[[], int], stopped: threading.Event) -> int:
    """`run` runs the workflow once, and returns its exit status."""
    watcher = Watcher(Path(f".snakemake/senselens/watched-{os.getpid()}.json").absolute())
    os.environ[WATCHED_VARIABLE] = str(watcher.watched)

    def keep_looking() -> None:
        """The looks take at most a hundredth of the time."""
        pause = 1.0
        while not stopped.wait(pause):
            started = time.process_time()
            watcher.look()
            pause = min(60, max(1, 100 * (time.process_time() - started)))

    threading.Thread(target=keep_looking, daemon=True).start()
    try:
        while not stopped.is_set():
            before = watcher.look()
            status = run()
            if stopped.is_set() or status == IS_WORSE or not watcher.watched.exists():  # or a bad config
                return status
            if status != WAITING:
                before |= watcher.planned()
                watcher.release(before & watcher.look(), has_failed=status != 0)
            if watcher.look() <= before:
                print("Waiting for the next checkpoint. Press Ctrl-C to stop.", flush=True)
            while watcher.seen() <= before and not stopped.wait(0.5):
                pass
        print("Stopped watching.")
        return 0
    finally:
        watcher.watched.unlink(missing_ok=True)
