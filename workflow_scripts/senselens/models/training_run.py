"""A training run and its history: which checkpoints belong to it, and in what order.

results/history/{name}/ has a folder for each checkpoint that was ever seen under that name. It holds what was
noted of the checkpoint, and every score that was measured on it. No run changes or removes these files.
"""

import glob
import os
import statistics
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatch
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, digest, read_json, user_path, write_json, write_text
from senselens.files.history import keep_scores
from senselens.files.migrations import release_2_scores, with_release_2_shots
from senselens.files.paths import HISTORY
from senselens.models import folders, layouts
from senselens.models.evidence import Checkpoint, observe, part_into_runs
from senselens.models.folders import Place
from senselens.models.spec import Precision

RECORD, HELD = "checkpoint.json", "held"  # in a checkpoint's history. `--watch` keeps weights in the second.
MIGRATED = ".migrated"  # marks that release 2 left nothing that the history lacks
PRECISION = ".precision"  # what `precision: auto` stands for in this run
MOVES = ".moves"  # has a file for each checkpoint that was found again in another folder
COPYING_SPEED = 50e6  # bytes a second. Checkpoints that follow each other faster than this were copied.
READ_RECORD = TypeAdapter(Checkpoint).validate_python


class Member(NamedTuple):
    """A checkpoint as the tables and curves see it."""

    series: str
    step: int | None  # None if its name gives none, as for a final model
    position: float  # on the axis of steps. It is the step, unless that is missing or has started again.
    origin: str = ""  # the config's entry. Two series with one origin are separate runs in one folder.
    unit: str = "step"  # or "epoch", if that is what the series' steps and positions count


class Move(NamedTuple):
    """The path at which a checkpoint was first seen, and a later one."""

    old: str
    new: str


def members(series: str, steps: Sequence[int | None], origin: str = "", unit: str = "step") -> list[Member]:
    """`steps` are in the order of training."""
    gaps = [b - a for a, b in pairwise(step for step in steps if step is not None) if b > a]
    found: list[Member] = []
    start, usual_gap = 0.0, statistics.median(gaps or [1])
    for at, step in enumerate(steps):
        last = found[-1].position if found else 0
        if step is None:  # it goes between its neighbours
            following = next((start + later for later in steps[at:] if later is not None), last)
            position = (last + following) / 2 if following > last else last + usual_gap
        else:
            start = last if found and start + step <= last else start
            position = max(start + step, last + 1) if found else step
        found.append(Member(series, step, position, origin, unit))
    return found


def in_order(run: list[Checkpoint]) -> list[Checkpoint]:
    """An epoch goes after the last step that was saved before it."""

    def key(x: Checkpoint) -> tuple[bool, int, int, int]:
        unit, number, stage = x.place
        before = [y.place.number for y in run if y.place.unit == "step" and y.saved_at <= x.saved_at]
        step = number if unit == "step" else max(before, default=-1)
        return unit == "final", stage, step, number + 1 if unit == "epoch" else 0

    return sorted(run, key=key)


@dataclass(frozen=True)
class TrainingFolder:
    """All that is known of the checkpoints that an entry of the config names."""

    name: str
    checkpoints: list[Checkpoint]
    weights_in: dict[str, Path]  # by a checkpoint's key, if its weights are still there
    unready: dict[str, str]  # the folders that cannot be scored, and why
    moves: Collection[Move]

    def history_of(self, checkpoint: Checkpoint) -> Path:
        return Path(HISTORY, self.name, checkpoint.key)

    def named(self, is_one_run: bool = False) -> Iterator[tuple[str, Checkpoint, Member, str]]:
        """Each checkpoint with its model's name, and why its run is not the newest, if it is not."""
        runs = part_into_runs(self.checkpoints)
        if is_one_run:
            newest = {x.place: x for x in sorted(self.checkpoints, key=lambda x: x.saved_at)}
            runs = [(list(newest.values()), "")]
        for age, (run, reason) in enumerate(runs):
            series, ordered = f"{self.name}-old{len(runs) - age}" if age else self.name, in_order(run)
            counted = "step" if any(x.place.unit == "step" for x in run) else "epoch"
            steps = [x.place.number if x.place.unit == counted else None for x in ordered]
            for x, member in zip(ordered, members(series, steps, self.name, counted), strict=True):
                label = x.label.replace("epoch", "") if counted == "epoch" else x.label
                yield f"{series}@{label}", x, member, reason

    def remembered_precision(self) -> Precision | None:
        """Return what `precision: auto` has stood for in this run, or None if nothing was scored yet."""
        if (chosen := Path(HISTORY, self.name, PRECISION)).exists():
            return "bfloat16" if chosen.read_text(encoding="utf-8") == "bfloat16" else "float32"
        return "float32" if any(release_2_scores(self.name)) else None

    def remember_precision(self, precision: Precision) -> None:
        write_text(Path(HISTORY, self.name, PRECISION), precision)

    def remember(self) -> None:
        """Write down the checkpoints that are new, and copy release 2's scores of them into the history."""
        if not Path(HISTORY, self.name, MIGRATED).exists():
            for old, scores, provenance in scored_by_release_2(self.name):
                keep_scores(scores, self.history_of(old), with_release_2_shots(provenance))
        for checkpoint in self.checkpoints:
            if not (record := self.history_of(checkpoint) / RECORD).exists():
                write_json(record, {"format_version": FORMAT_VERSION, **asdict(checkpoint)})
        for move in self.moves:
            write_json(Path(HISTORY, self.name, MOVES, f"{digest(move)}.json"), move._asdict())
        write_text(Path(HISTORY, self.name, MIGRATED), "")


def scored_by_release_2(name: str) -> Iterator[tuple[Checkpoint, Path, dict]]:
    for path, provenance in release_2_scores(name):
        model, saved_at = provenance["model"], provenance["saved_at"]
        folder, weights = Path(model["source"]), model["revision"][-16:]
        if folders.folder_revision(folder) == model["revision"]:
            weights = folders.weights_hash(folder)
        outer = next(x for x in (folder, *folder.parents) if folders.place_in(x.name))
        place = folders.place_in(outer.name) or Place("step", model["step"])
        log = {"first": model["run_mark"]} if model["run_mark"] else {}
        yield Checkpoint(place, weights, str(outer), saved_at, saved_at, log=log), path, provenance


def recorded(name: str) -> dict[str, Checkpoint]:
    is_migrated = Path(HISTORY, name, MIGRATED).exists()
    found = {} if is_migrated else {old.key: old for old, _, _ in scored_by_release_2(name)}
    for path in sorted(Path(HISTORY, name).glob(f"*/{RECORD}")):
        try:
            found[path.parent.name] = READ_RECORD(read_json(path))
        except ValueError:
            raise UserError(f"{path} is damaged. Restore it, or move its folder away.") from None
    return found


def lies_in(checkpoint: str, text: str) -> bool:
    where = os.path.abspath(user_path(text))  # noqa: PTH100 (a link must not be followed)
    patterns = (where, f"{glob.escape(where)}/*") if not Path(where).is_dir() else ()
    path = Path(os.path.abspath(checkpoint))  # noqa: PTH100
    return Path(where) in (path, path.parent) or any(fnmatch(str(path), pattern) for pattern in patterns)


def places_of(name: str, text: str, new_moves: Collection[Move] = ()) -> set[str]:
    """A folder may have been moved or renamed, so its earlier places count too."""
    moves = [*new_moves, *(Move(**read_json(path)) for path in Path(HISTORY, name, MOVES).glob("*.json"))]
    places, added = set[str](), {text}
    while added:
        places |= added
        added = {str(Path(x.old).parent) for x in moves if any(lies_in(x.new, y) for y in added)} - places
    return places


def with_copies_marked(new: list[Checkpoint]) -> list[Checkpoint]:
    marked: list[Checkpoint] = []
    for x in sorted(new, key=lambda x: x.saved_at):
        is_copied = marked and x.saved_at - marked[-1].saved_at <= 0.005 + x.size / COPYING_SPEED
        marked.append(replace(x, written_from=marked[-1].written_from) if is_copied else x)
    return marked


def survey(name: str, text: str) -> TrainingFolder:
    """Look at the folder or the pattern `text`, and at its history. Nothing is written."""
    saved, history = layouts.saved_checkpoints(text), recorded(name)
    hashes: dict[layouts.Saved, str] = {}
    for x in saved:
        with suppress(FileNotFoundError):  # the trainer is deleting it
            hashes |= {} if x.unready_because else {x: folders.weights_hash(x.folder)}
    present = {(x.place, weights): str(x.path) for x, weights in hashes.items()}
    left = [x for x in history.values() if (x.place, x.weights) in present]
    moves = [Move(x.path, present[x.place, x.weights]) for x in left if not lies_in(x.path, text)]
    places = places_of(name, text, moves)
    known = {key: x for key, x in history.items() if any(lies_in(x.path, place) for place in places)}
    era = max((x.era for x in known.values()), default=0) + (not left)
    new: list[Checkpoint] = []
    weights_in: dict[str, Path] = {}
    for x, weights in sorted(hashes.items(), key=lambda found: found[0].place.unit != "step"):
        # A final model or an epoch is often a copy of a step, and is then that step.
        same = [y for y in [*known.values(), *new] if y.weights == weights]
        same = [y for y in same if y.place == x.place or x.place.unit not in ("step", y.place.unit)]
        with suppress(FileNotFoundError, IndexError):
            checkpoint = max(same, key=lambda y: (y.place.unit == "step", y.saved_at), default=None)
            if not checkpoint or not checkpoint.size:  # release 2 noted less
                known.pop((checkpoint := observe(x, weights, era, known.values())).key, None)
                new.append(checkpoint)
            weights_in.setdefault(checkpoint.key, x.folder)
    for key, checkpoint in known.items():
        for held in Path(HISTORY, name, key).glob(f"{HELD}/*"):
            if key not in weights_in and folders.weights_hash(held) == checkpoint.weights:
                weights_in[key] = held
    unready = {str(x.path): x.unready_because for x in saved if x.unready_because}
    return TrainingFolder(name, [*known.values(), *with_copies_marked(new)], weights_in, unready, moves)


def is_series(name: str, text: str) -> bool:
    if any(layouts.candidates(text)):
        return True
    places = places_of(name, text)
    return any(lies_in(x.path, place) for x in recorded(name).values() for place in places)
