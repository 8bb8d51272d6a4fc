"""Finds the results in a listed folder, and sorts other tools' logs into models and checkpoints."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from senselens.errors import UserError, without_steps
from senselens.files import matching_paths, user_path
from senselens.files.sheets.tables import SUFFIXES
from senselens.grouping import group_by
from senselens.models.folders import TrainingStep, is_model, step_in
from senselens.models.layouts import ListedFolder
from senselens.models.training_run import TrainingFolder
from senselens.results.logs import LogEntry, usable_name
from senselens.results.readers import inspect_logs, lm_eval_header, plain_table
from senselens.results.readers.evaluator_folder import is_evaluator_folder, read_evaluator_folder
from senselens.results.stored import StoredModel, StoredResults, StoredRun
from senselens.tasks.logged import with_built_in_name
from senselens.tasks.text_files.listing import first_few

MOST_NAMED = 3  # files in one notice
DATE = re.compile(r"20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\d*")  # as a folder's name, which is no step


class PlacedLog(NamedTuple):
    """A log's entry, with the model or run that it belongs to."""

    entry: LogEntry
    owner: str  # the model's name without its step. It is empty if the user's folders make the series.
    step: TrainingStep | None


def files_under(listed: ListedFolder) -> list[Path]:
    """Return all files at a listed path or pattern, but no hidden ones. A loop of links is not followed."""
    where, files = user_path(listed.path), []
    for top in [where] if where.exists() else matching_paths(where):
        files += [top] if top.is_file() else []
        for folder, inner, names in os.walk(top, followlinks=True):
            real_folder = Path(folder).resolve()
            visible = (name for name in inner if not name.startswith("."))
            inner[:] = [
                name for name in visible if not real_folder.is_relative_to(Path(folder, name).resolve())
            ]
            files += (Path(folder, name) for name in names if not name.startswith((".", "~$")))
    return sorted(filter(Path.is_file, files))


def log_entries(files: Sequence[Path], is_one_file: bool) -> tuple[list[LogEntry], list[Path]]:
    """Return the entries of the logs among these files, and the files that look like logs and are not."""
    entries = [*lm_eval_header.describe(files), *inspect_logs.describe(files)]
    known = {path for entry in entries for path in entry.files}
    others = [path for path in files if path not in known and path.suffix.lower() in SUFFIXES]
    tables = others if is_one_file else list(filter(plain_table.may_be_table, others))
    return [*entries, *plain_table.describe(tables)], [path for path in others if path not in tables]


def place_log(entry: LogEntry, root: Path, can_be_final: bool) -> PlacedLog:
    """Return where an entry belongs. Its step is in its table, a folder of the user's or the model's name."""
    if entry.step is not None:
        return PlacedLog(entry, entry.model, TrainingStep("step", entry.step))
    file = entry.files[0]
    names = [name for name in file.relative_to(root).parts[:-1] if name != entry.tool_folder]
    names += [file.stem] if entry.scores.format == "table" and file != root else []
    steps = (step_in(name) for name in reversed(names) if not DATE.fullmatch(name))
    if step := next((step for step in steps if step and (step.unit != "final" or can_be_final)), None):
        return PlacedLog(entry, entry.model if entry.scores.format == "table" else "", step)
    step = None if entry.model.isdecimal() else step_in(entry.model)
    step = None if step and step.unit == "final" and not can_be_final else step
    return PlacedLog(entry, without_steps(entry.model) if step else entry.model, step)


def by_owner(placed: Sequence[PlacedLog]) -> dict[tuple[str, bool], list[PlacedLog]]:
    """Return the entries of each model or run. Different tools have their own names for one model."""
    owners = group_by(placed, lambda log: (log.owner, log.step is not None))
    names_by_format = group_by({(log.entry.scores.format, log.owner) for log in placed}, lambda pair: pair[0])
    is_one_kind = len({has_step for _, has_step in owners}) == 1  # all are checkpoints, or none is
    is_one_model = is_one_kind and all(len(names) == 1 for names in names_by_format.values())
    return {next(iter(owners)): list(placed)} if is_one_model else owners


class LogPicker:
    """A choice of the logs that count, with a notice on each that is left out.

    With `waits`, a log that is still being written is left for later.
    """

    def __init__(self, waits: bool) -> None:
        self.waits, self.notices = waits, list[str]()

    def newest(self, entries: Sequence[LogEntry]) -> Iterator[LogEntry]:
        """Yield the newest of one model's entries on one task, if it is finished."""
        *older, newest = sorted(entries, key=lambda entry: entry.date)
        task = newest.scores.task
        if older and not older[0].date:
            raise UserError(
                f"{older[0].files[0]} and {newest.files[0]} both have results on {task}, and no date "
                "shows which is newer. List each as a model of its own, or put their rows into one table if "
                "they are samples."
            )
        if newest.failure and self.waits and newest.may_be_running:
            self.notices.append(f"{newest.files[0]} is left out until it is finished.")
            yield from self.newest(older) if older else ()
            return
        if newest.failure:
            raise UserError(newest.failure)
        if older:
            self.notices.append(
                f"There are {len(entries)} logs of {task}. Only the newest is used: {newest.files[0]}. "
                f"Left out: {first_few((entry.files[0] for entry in older), len(older), MOST_NAMED)}."
            )
        yield newest

    def model(self, entries: Sequence[LogEntry], step: TrainingStep | None) -> StoredModel:
        """Return one model or checkpoint, with the newest log of each of its tasks."""
        for of_one_tool in group_by(entries, lambda entry: entry.scores.format).values():
            if other := next((entry for entry in of_one_tool if entry.model != of_one_tool[0].model), None):
                raise UserError(
                    f"{of_one_tool[0].files[0]} and {other.files[0]} are at the same step, but are of "
                    f"different models ({of_one_tool[0].model} and {other.model}). List each run by itself, "
                    "or under `runs`."
                )
        by_task = group_by(entries, lambda entry: with_built_in_name(entry.scores).task)
        counting = [entry for on_task in by_task.values() for entry in self.newest(on_task)]
        scores = tuple(with_built_in_name(entry.scores) for entry in counting)
        tokens = next(filter(None, (entry.tokens for entry in counting)), None)
        if step is None:
            return StoredModel(scores)
        if step.unit == "final":
            return StoredModel(scores, "final", None, tokens)
        label = f"stage{step.stage}-{step.number}" if step.stage else str(step.number)
        return StoredModel(scores, label, step.number, tokens)

    def run(self, placed: Sequence[PlacedLog], name_ending: str) -> StoredRun:
        """Return one model, or a training run with a checkpoint for each step that has logs."""
        by_step = group_by(placed, lambda log: log.step)
        units = {step.unit for step in by_step if step} - {"final"}
        if len(units) > 1:
            raise UserError(
                f"The logs beside {placed[0].entry.files[0]} count both steps and epochs. Choose one kind "
                "with a pattern, such as logs/step*."
            )
        # One model whose name has a step, such as pythia-70m step1000, is no series.
        is_single_model = len(by_step) == 1 and step_in(placed[0].entry.model) and placed[0].owner
        steps = sorted(
            by_step, key=lambda step: (step.unit == "final", step.stage, step.number) if step else ()
        )
        models = (
            self.model([log.entry for log in by_step[step]], None if is_single_model else step)
            for step in steps
        )
        return StoredRun(
            [model for model in models if model.scores],
            name_ending,
            unit="epoch" if "epoch" in units else "step",
        )


def name_endings(owners: Sequence[tuple[str, bool]]) -> list[str]:
    """Return what follows the entry's name for each model of a folder, such as ".gpt2", if it has several."""
    if len(owners) == 1:
        return [""]
    names = [usable_name(name or "series") for name, _ in owners]
    if len(set(names)) < len(names):
        names = [
            usable_name((name or "series").replace("/", "-") + ("-series" if has_step else ""))
            for name, has_step in owners
        ]
    return [f".{name}" for name in names]


def read_logs(listed: ListedFolder, waits: bool) -> StoredResults | None:
    """Return the results in other tools' logs at a listed path, or None if there are no logs."""
    where, picker = user_path(listed.path), LogPicker(waits)
    files = files_under(listed)
    entries, others = log_entries(files, is_one_file=where.is_file())
    if not entries:
        return None
    root = where if where.is_file() else listed.root
    has_steps = any(place_log(entry, root, can_be_final=False).step for entry in entries)
    owners = by_owner([place_log(entry, root, can_be_final=has_steps) for entry in entries])
    runs = list(map(picker.run, owners.values(), name_endings(list(owners))))
    if others:
        picker.notices.append(
            f"In {listed.path}, these files are left out, because they are no logs and lack the columns "
            f"task, item and value: {first_few((path.name for path in others), len(others), MOST_NAMED)}."
        )
    log_files = list(dict.fromkeys(path for entry in entries for path in entry.files))
    return StoredResults([run for run in runs if run.models], log_files, picker.notices)


def results_in(folder: TrainingFolder, is_one_run: bool = False, waits: bool = False) -> StoredResults | None:
    """Return the results at a listed path, or None if it has none.

    Logs that lie among checkpoints do not count, because such a folder stands for its weights.
    """
    listed, path = folder.listed, user_path(folder.listed.path)
    if listed.has_loader:
        return None
    if is_evaluator_folder(path):
        return read_evaluator_folder(path, is_one_run)
    has_weights = (
        folder.recorded
        or folder.predecessors
        or is_model(path)
        or any(is_model(checkpoint.folder) for checkpoint in listed.checkpoints)
    )
    return None if has_weights else read_logs(listed, waits)
