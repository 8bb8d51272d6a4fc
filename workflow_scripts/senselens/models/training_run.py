"""The training runs of a listed folder: its checkpoints on disk, and the deleted ones of its history.

`survey` is the way in. It asks `layouts.py` what is on disk, `ownership.py` which of the histories of
`history.py` are this folder's, and `evidence.py` whether the folder has held more than one run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from senselens.files import portable, write_text
from senselens.files.disk_id import disk_id
from senselens.files.migrations import release_2_scores
from senselens.models.evidence import (
    CheckpointRecord,
    RecordedRun,
    as_one_run,
    part_into_runs,
    record_checkpoints,
)
from senselens.models.history import (
    LAST_SEEN,
    PRECISION,
    RECORD,
    History,
    LastSeen,
    migrate_release_2_scores,
    write_history_file,
)
from senselens.models.layouts import ListedFolder
from senselens.models.ownership import Histories, Recorded
from senselens.models.spec import ModelSpec, Precision
from senselens.models.trainer_progress import trainer_progress
from senselens.results.positions import checkpoints_of
from senselens.results.subjects import Checkpoint, Run


@dataclass(frozen=True)
class TrainingFolder:
    """All that is known of a listed folder. Only `remember` and `remember_precision` write anything."""

    listed: ListedFolder
    histories: Histories
    directory: Path  # of its history, which may not exist yet
    recorded: Recorded
    predecessors: list[History]  # of the folders that were at its path before, from the newest on

    @property
    def name(self) -> str:
        return self.listed.name

    @property
    def is_series(self) -> bool:
        """Whether it holds or has held checkpoints, and not just one model."""
        return bool(self.recorded or self.predecessors) or self.listed.has_steps

    @property
    def unready(self) -> dict[str, str]:
        """The checkpoints that cannot be scored, and why."""
        return {
            str(checkpoint.path): checkpoint.unready_because
            for checkpoint in self.listed.checkpoints
            if checkpoint.unready_because
        }

    @cached_property
    def records_and_weights(self) -> tuple[list[CheckpointRecord], dict[str, Path]]:
        """The records of all checkpoints, and by key the folder of the weights of each that is on disk."""
        known: dict[str, CheckpointRecord] = {}
        for records in reversed(self.recorded.values()):  # so that the first history has the last word
            known |= records
        return record_checkpoints(self.listed.weights_hashes, known.values())

    @property
    def records(self) -> list[CheckpointRecord]:
        return self.records_and_weights[0]

    @cached_property
    def weights_in(self) -> dict[Path, Path]:
        """By a checkpoint's history, the folder of its weights, if the trainer or `--watch` has them."""
        weights_in = {self.directory / key: folder for key, folder in self.records_and_weights[1].items()}
        for history in (*self.recorded, *self.predecessors):
            directory = self.directory if history in self.recorded else history.directory
            for key, record in self.recorded.get(history, history.records).items():
                if directory / key not in weights_in and (held_folder := history.held_weights(record)):
                    weights_in[directory / key] = held_folder
        return weights_in

    @cached_property
    def runs(self) -> list[tuple[RecordedRun, Path]]:
        """The training runs from the newest to the oldest, each with the directory of its history."""
        runs = [(run, self.directory) for run in part_into_runs(self.records)]
        for history in self.predecessors:
            earlier_runs = part_into_runs(history.records.values())
            if runs and earlier_runs:
                earlier_runs[0].parted_because = "the folder was replaced by a new one"
            runs += [(run, history.directory) for run in earlier_runs]
        return runs

    def with_progress(self, record: CheckpointRecord) -> CheckpointRecord:
        """Return the record with its tokens and planned steps, which an older release did not keep."""
        folder = self.records_and_weights[1].get(record.key)
        if record.planned_steps or not folder:
            return record
        return replace(record, **trainer_progress(folder)._asdict())

    def has_ended(self, records: Sequence[CheckpointRecord]) -> bool:
        """Return whether a run has a final model, or has reached the last step that Trainer planned."""
        finals = {
            weights
            for checkpoint, weights in self.listed.weights_hashes.items()
            if checkpoint.step.unit == "final"
        }
        # A final model that equals a checkpoint has no record of its own.
        has_final = any(record.step.unit == "final" or record.weights in finals for record in records)
        last = records[-1]
        return has_final or bool(last.planned_steps and last.step.number >= last.planned_steps)

    def models(
        self, is_one_run: bool = False, is_finished: bool = False, tokens_per_step: int | None = None
    ) -> Iterator[tuple[ModelSpec, Checkpoint, str]]:
        """Yield each checkpoint as a model, with why its run is not the newest, if it is not.

        The arguments are the entry's keys `one_run`, `finished` and `tokens_per_step`.
        """
        # By identity, as a checkpoint may be in the histories of two folders that followed each other.
        histories = {
            id(record): directory / record.key for run, directory in self.runs for record in run.in_order()
        }
        runs = [run for run, _ in self.runs]
        if is_one_run and runs:
            runs = [as_one_run(record for run in reversed(runs) for record in run.in_order())]
        for age, recorded_run in enumerate(runs):
            records = recorded_run.in_order()
            # Trainer's state grows with the run, so only that of the last step and the final model is read.
            with_progress = [*records[:-2], *map(self.with_progress, records[-2:])]
            run = Run(
                f"{self.name}-old{len(runs) - age}" if age else self.name,
                unit="step" if any(record.step.unit == "step" for record in records) else "epoch",
                replaced_by=self.name if age else None,
                is_finished=(is_finished and not age) or self.has_ended(with_progress),
                planned_steps=next(
                    filter(None, (record.planned_steps for record in reversed(with_progress))), None
                ),
            )
            steps = [record.step.number if record.step.unit == run.unit else None for record in records]
            labels = [
                record.label.replace("epoch", "") if run.unit == "epoch" else record.label
                for record in records
            ]
            tokens = [record.tokens for record in with_progress]
            checkpoints = checkpoints_of(run, labels, steps, tokens, None if age else tokens_per_step)
            for record, checkpoint in zip(records, checkpoints, strict=True):
                history = histories[id(record)]
                weights = self.weights_in.get(history)
                spec = ModelSpec(
                    checkpoint.name, "folder" if weights else "deleted", str(weights or record.path)
                )
                yield (
                    replace(spec, series=run.name, history=str(history)),
                    checkpoint,
                    recorded_run.parted_because,
                )

    def left_out(self) -> Iterator[History]:
        """Yield the histories that no entry shows, and that may belong to the newest run."""
        keys = {record.key for run, _ in self.runs for record in run.in_order()}
        return self.histories.possibly_related(self.name, self.runs[0][0].in_order(), keys)

    def remembered_precision(self) -> Precision | None:
        """Return what `precision: auto` has stood for in this run, or None if nothing was scored yet."""
        histories = [*self.recorded, *self.predecessors]
        for directory in (self.directory, *(history.directory for history in histories)):
            if (chosen := directory / PRECISION).exists():
                return "bfloat16" if chosen.read_text(encoding="utf-8") == "bfloat16" else "float32"
        has_release_2_scores = any(any(release_2_scores(history.last_seen.name)) for history in histories)
        return "float32" if has_release_2_scores else None

    def remember_precision(self, precision: Precision) -> None:
        write_text(self.directory / PRECISION, precision)

    def remember(self) -> None:
        """Write down the new checkpoints and where the folder is, and gather its scores in one history."""
        if precision := self.remembered_precision():
            self.remember_precision(precision)
        for history, records in self.recorded.items():
            history.copy_scores(records, self.directory)
            if history.old_records:
                migrate_release_2_scores(history, records, self.directory)
        for record in self.records:
            if not (path := self.directory / record.key / RECORD).exists():
                write_history_file(path, record)
        if self.records:
            self.remember_location()
        root, pattern = portable(self.listed.root), self.listed.location.pattern
        for history in self.predecessors:
            replaced = replace(history.last_seen, root=root, pattern=pattern, is_replaced=True)
            write_history_file(history.directory / LAST_SEEN, replaced)

    def remember_location(self) -> None:
        """Write into each of the folder's own histories where it is now."""
        owned = self.histories.wholly_owned(self.listed, self.recorded)
        last_seen = {
            history.directory: history.before_move_to(self.listed.root)
            for history in owned
            if not history.old_records
        }
        before = last_seen.get(self.directory, LastSeen(self.name, ""))
        took_over = {*before.took_over, *(history.signature for history in owned if history.old_records)}
        last_seen[self.directory] = replace(before, name=self.name, took_over=tuple(sorted(took_over)))
        root, pattern = self.listed.root, self.listed.location.pattern
        for directory, before in last_seen.items():
            now = replace(before, root=portable(root), pattern=pattern, is_replaced=False)
            if root.is_dir():  # or else it keeps its id, as it may turn up at another path
                now = replace(now, disk_id=disk_id(root), history_disk_id=disk_id(directory))
            write_history_file(directory / LAST_SEEN, now)


def survey(listed: ListedFolder, histories: Histories) -> TrainingFolder:
    """Return what is known of a folder or a pattern that the config lists. Nothing is written."""
    listed = histories.listed.get(listed, listed)
    recorded = histories.recorded_for(listed)
    directory = histories.directory_for(listed, recorded)
    predecessors = histories.predecessors(listed, recorded)
    return TrainingFolder(listed, histories, directory, recorded, predecessors)
