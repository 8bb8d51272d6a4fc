"""What is recorded of a checkpoint while it exists, and which checkpoints of one folder are one training run.

Two checkpoints are from different runs if Trainer's logs in them differ, if a step was saved again with
other weights, if the lower step was saved later (unless all were copied at once), or if they were never in
the folder together and the signs of their weights are unrelated.
"""

import math
from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Annotated

from pydantic import Field

from senselens.errors import UserError
from senselens.files import digest
from senselens.models import folders
from senselens.models.folders import TrainingStep
from senselens.models.layouts import CheckpointFolder
from senselens.models.trainer_progress import trainer_progress

SPOTS, SPOT_BYTES = 16, 1024  # of a weights file, at which the signs are read
UNRELATED = 0.58  # the share of equal signs below which two models did not start from the same weights
COPYING_SPEED = 50e6  # bytes a second. Checkpoints that follow each other faster than this were copied.
FEWEST_LOSSES = 8  # that a record keeps of Trainer's log, if that has so many

Log = dict[str, str]  # hashes of some entries of Trainer's log: of the "first", and of losses by their step
LogEntry = tuple[str, str]
by_step = attrgetter("step")


@dataclass(frozen=True)
class CheckpointRecord:
    """What is still known of a checkpoint when it has been deleted. It is stored as checkpoint.json."""

    step: Annotated[TrainingStep, Field(alias="place")]
    weights: str  # their hash
    path: str  # at which it was first seen
    saved_at: float
    # Checkpoints that were written with no pause between them were copied, so their times say nothing about
    # their order. They all have the time of the first of them here.
    written_from: float
    # It rises whenever none of the known checkpoints is left. Two of different eras were never seen together.
    era: int = 0
    log: Log = field(default_factory=dict)
    size: int = 0  # of the weights, in bytes. Release 2 did not record it.
    signs: str = ""  # of a few thousand weights, as a hexadecimal number
    # From Trainer's state, if it has them. Releases 2 and 3 did not record these two.
    tokens: int | None = None
    planned_steps: int | None = None

    @property
    def label(self) -> str:
        unit, number, stage = self.step
        name = {"step": str(number), "epoch": f"epoch{number}", "final": "final"}[unit]
        return f"stage{stage}-{name}" if stage else name

    @property
    def key(self) -> str:
        return f"{self.label}-{self.weights}"

    @cached_property
    def last_loss(self) -> LogEntry | None:
        losses = (entry for entry in self.log.items() if entry[0] != "first")
        return max(losses, key=lambda entry: int(entry[0]), default=None)


def trainer_log(checkpoint: Path, recorded_losses: Container[LogEntry | None] = ()) -> Log:
    """Return the first entry of Trainer's log, and the last loss before each save. A run agrees on these.

    It goes back only as far as one of `recorded_losses`, so that records do not grow with the run's length.
    """
    try:
        state = folders.read_settings(checkpoint / folders.TRAINER_STATE)
        entries, interval = state["log_history"], state.get("save_steps") or 1
        last_before_save = {
            math.ceil(entry["step"] / interval): entry for entry in entries if "loss" in entry
        }
        losses, meets_a_record = Log(), False
        for entry in reversed(last_before_save.values()):
            step, loss = str(entry["step"]), digest([repr(entry["loss"]), repr(entry.get("grad_norm"))])
            losses[step] = loss
            meets_a_record |= (step, loss) in recorded_losses
            if meets_a_record and len(losses) >= FEWEST_LOSSES:
                break
        return {"first": digest([repr(entries[0])]), **losses}
    except (OSError, LookupError, TypeError, UserError):
        return {}


def sign_bits(weights: Path) -> str:
    """Return the signs of a few thousand weights of a safetensors file.

    The tensors fill the file up to its end. In 16 or 32 bits, every fourth byte there starts with a sign.
    """
    size, bits = weights.stat().st_size, ""
    with weights.open("rb") as stream:
        for spot in range(SPOTS):
            stream.seek(max(0, size - SPOT_BYTES - 4 * (spot * size // 5 // SPOTS)))
            bits += "".join(str(byte >> 7) for byte in stream.read(SPOT_BYTES)[3::4])
    return f"{int(bits, 2):x}"


def newest_file_time(folder: Path) -> float:
    return max((path.stat().st_mtime for path in folder.iterdir() if path.is_file()), default=math.inf)


def new_record(
    checkpoint: CheckpointFolder,
    weights: str,
    era: int,
    last_losses: Mapping[LogEntry | None, Container[TrainingStep]],
) -> CheckpointRecord:
    """Return the record of a new checkpoint. `last_losses` has the steps of the known ones, by last loss."""
    step, path, folder = checkpoint.step, checkpoint.path, checkpoint.folder
    files = folders.whole_weights(folder) or folders.matching(folder, folders.ADAPTER_WEIGHTS)
    files = files or folders.weight_files(folder)
    # A checkpoint may be converted long after it was saved, so the time of the original counts.
    originals = [*checkpoint.beside, *({path} - {folder})]
    saved_at = min([files[0].stat().st_mtime, *map(newest_file_time, originals)])
    log = {} if step.unit == "final" else trainer_log(path, last_losses)
    signs = sign_bits(files[0]) if files[0].suffix == ".safetensors" else ""
    size = sum(file.stat().st_size for file in files)
    record = CheckpointRecord(step, weights, str(path), saved_at, saved_at, era, log, size, signs)
    # When Trainer saves over a checkpoint of an earlier run, that run's log lies there until the save ends.
    has_known_log = log and step in last_losses.get(record.last_loss, ())
    if has_known_log and (path / folders.TRAINER_STATE).stat().st_mtime < saved_at:
        return replace(record, log={})
    return replace(record, **trainer_progress(path)._asdict())


def with_copies_marked(records: Iterable[CheckpointRecord]) -> list[CheckpointRecord]:
    """Return the records, with one `written_from` for those that were written without a pause."""
    marked: list[CheckpointRecord] = []
    for record in sorted(records, key=lambda record: record.saved_at):
        is_copied = marked and record.saved_at - marked[-1].saved_at <= 0.005 + record.size / COPYING_SPEED
        marked.append(replace(record, written_from=marked[-1].written_from) if is_copied else record)
    return marked


def record_checkpoints(
    on_disk: Mapping[CheckpointFolder, str], known: Collection[CheckpointRecord]
) -> tuple[list[CheckpointRecord], dict[str, Path]]:
    """Return the known records with those of new checkpoints, and by key the folder of each one's weights.

    `on_disk` has the hash of the weights of each checkpoint that is there now.
    """
    present = {(checkpoint.step, weights) for checkpoint, weights in on_disk.items()}
    is_any_left = any((record.step, record.weights) in present for record in known)
    era = max((record.era for record in known), default=0) + (not is_any_left)
    by_weights = defaultdict[str, list[CheckpointRecord]](list)
    last_losses = defaultdict[LogEntry | None, set[TrainingStep]](set)

    def index(record: CheckpointRecord) -> None:
        by_weights[record.weights].append(record)
        if record.size and record.log:
            last_losses[record.last_loss].add(record.step)

    for known_record in known:
        index(known_record)
    new: dict[str, CheckpointRecord] = {}
    weights_in: dict[str, Path] = {}
    for checkpoint in sorted(on_disk, key=lambda checkpoint: checkpoint.step.unit != "step"):
        step, weights = checkpoint.step, on_disk[checkpoint]
        # A final model or an epoch is often a copy of a step, and is then that step.
        same_checkpoint = [
            other
            for other in by_weights[weights]
            if other.step == step or step.unit not in ("step", other.step.unit)
        ]
        record = max(
            same_checkpoint, key=lambda other: (other.step.unit == "step", other.saved_at), default=None
        )
        with suppress(FileNotFoundError, IndexError):  # the trainer is deleting it
            if not record or not record.size:
                index(record := new_record(checkpoint, weights, era, last_losses))
                new[record.key] = record
            weights_in.setdefault(record.key, checkpoint.folder)
    unchanged = [record for record in known if record.key not in new]
    return [*unchanged, *with_copies_marked(new.values())], weights_in


def comes_before(a: TrainingStep, b: TrainingStep) -> bool:
    """Return whether `a` is earlier in training than `b`. A step and an epoch have no order."""
    if "final" in (a.unit, b.unit):
        return a.unit != "final"
    return a.stage < b.stage or (a.stage == b.stage and a.unit == b.unit and a.number < b.number)


def log_continues(earlier: CheckpointRecord, later: Log) -> bool | None:
    """Return whether a later log goes on from this checkpoint's, or None if the logs cannot tell."""
    if any(later.get(step, entry) != entry for step, entry in earlier.log.items()):
        return False
    return True if earlier.last_loss and earlier.last_loss[0] in later else None


def logs_agree(a: CheckpointRecord, b: CheckpointRecord) -> bool | None:
    """Return whether two checkpoints' logs are from one run, or None if the logs cannot tell."""
    earlier, later = sorted((a, b), key=by_step)
    return log_continues(earlier, later.log)


def why_not_one_run(earlier: CheckpointRecord, later: CheckpointRecord) -> str | None:
    """Return why these two cannot be from one run, or None. `earlier` was not saved after `later`."""
    if earlier.step == later.step:
        return f"{later.path} was saved again with other weights"
    if (agree := logs_agree(earlier, later)) is not None:
        return None if agree else f"Trainer's logs in {earlier.path} and {later.path} differ"
    if comes_before(later.step, earlier.step) and earlier.written_from < later.written_from:
        return f"{later.path} was saved after {earlier.path}"
    # Over a long run the signs drift apart too, so they count only between checkpoints that are near.
    is_near = later.step.number <= 10 * earlier.step.number
    if earlier.era != later.era and is_near and earlier.signs and later.signs and earlier.size == later.size:
        unequal = (int(earlier.signs, 16) ^ int(later.signs, 16)).bit_count() / (SPOTS * SPOT_BYTES / 4)
        if 1 - unequal < UNRELATED:
            return f"the weights of {earlier.path} and {later.path} are unrelated"
    return None


class RecordedRun:
    """The checkpoints of one training run. A further one is compared only with its neighbours among them."""

    def __init__(self, parted_because: str = "") -> None:
        self.parted_because = parted_because  # why it is not the run that was saved after it
        # In the order of their steps. Those without a log are apart, so that they hide no neighbour with one.
        self.by_kind = defaultdict[tuple[str, bool], list[CheckpointRecord]](list)

    def add(self, record: CheckpointRecord) -> None:
        insort(self.by_kind[record.step.unit, bool(record.last_loss)], record, key=rank)

    def neighbours(self, record: CheckpointRecord) -> list[CheckpointRecord]:
        """Return the checkpoints of each kind that come just before and just after this one."""
        cuts = ((records, bisect(records, rank(record), key=rank)) for records in self.by_kind.values())
        return [neighbour for records, cut in cuts for neighbour in records[max(0, cut - 1) : cut + 1]]

    def objection_to(self, record: CheckpointRecord) -> str:
        """Return why the checkpoint cannot belong to this run, or "" if it can."""
        return next(filter(None, (why_not_one_run(record, other) for other in self.neighbours(record))), "")

    def has_log_of(self, record: CheckpointRecord) -> bool:
        """Return whether Trainer's logs show that the checkpoint belongs to this run."""
        return any(logs_agree(record, other) for other in self.neighbours(record))

    def in_order(self) -> list[CheckpointRecord]:
        """Return the checkpoints in the order of training. An epoch follows the last step saved before it."""
        records = sorted((record for part in self.by_kind.values() for record in part), key=time_of_saving)
        positions, last_step = {}, -1
        for record in records:
            unit, number, stage = record.step
            last_step = max(last_step, number) if unit == "step" else last_step
            position = (number, 0) if unit == "step" else (last_step, number + 1)
            positions[record.step] = (unit == "final", stage, *position)
        return sorted(records, key=lambda record: positions[record.step])


def rank(record: CheckpointRecord) -> tuple[bool, int, int]:
    """Return how far the training had come, as a key for sorting."""
    return record.step.unit == "final", record.step.stage, record.step.number


def time_of_saving(record: CheckpointRecord) -> tuple[float, bool]:
    """Return a key that sorts by time. A step comes before an epoch or a final model of the same time."""
    return record.saved_at, record.step.unit != "step"


def part_into_runs(records: Iterable[CheckpointRecord]) -> list[RecordedRun]:
    """Return the training runs among the checkpoints of one folder, from the newest to the oldest.

    A checkpoint joins the newest run whose log continues its own, or else the run of the next one saved.
    """
    runs: list[RecordedRun] = []
    run_of_next: list[RecordedRun] = []  # it is empty only for the newest checkpoint

    def order_of_writing(record: CheckpointRecord) -> tuple:
        return record.written_from, rank(record), record.step.unit

    for record in sorted(records, key=order_of_writing, reverse=True):
        with_its_log = [run for run in runs if run.has_log_of(record)] if record.last_loss else []
        run = next((run for run in [*with_its_log, *run_of_next] if not run.objection_to(record)), None)
        if run is None:
            runs.append(run := RecordedRun(run_of_next[0].objection_to(record) if run_of_next else ""))
        run.add(record)
        run_of_next = [run]
    return runs


def as_one_run(records: Iterable[CheckpointRecord]) -> RecordedRun:
    """Return one run, whatever the evidence says. Of a step that was saved twice, it has the later."""
    run = RecordedRun()
    for record in {record.step: record for record in sorted(records, key=time_of_saving)}.values():
        run.add(record)
    return run


def may_be_one_run(earlier: Iterable[CheckpointRecord], later: Iterable[CheckpointRecord]) -> bool:
    """Return whether the checkpoints of two folders may be from one run, as far as the evidence shows."""
    of_another_era = (replace(record, era=-1) for record in later)
    return len(part_into_runs({record.key: record for record in (*of_another_era, *earlier)}.values())) == 1
