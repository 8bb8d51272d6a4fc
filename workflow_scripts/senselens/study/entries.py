"""From the config's entries under `models` to the models and checkpoints that they name."""

import glob
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import HttpUrl, ValidationError

from senselens.errors import UserError
from senselens.files import user_path
from senselens.models import loader_layouts
from senselens.models.catalogue import find_model, from_folder
from senselens.models.folders import is_model, step_in, weight_files
from senselens.models.layouts import UNFINISHED, ListedFolder, candidates
from senselens.models.ownership import Histories
from senselens.models.spec import ModelSpec, loader_parts
from senselens.models.training_run import TrainingFolder, survey
from senselens.results.positions import checkpoints_of
from senselens.results.stored import StoredModel, StoredResults
from senselens.results.subjects import Checkpoint, Run
from senselens.study.config import ModelEntry
from senselens.study.result_entries import KEYS_FOR_RESULTS, refuse_keys_for_weights, stored_entries
from senselens.study.result_folders import results_in
from senselens.study.seeds import runs_of

LONGEST_NAME = 70  # in bytes: a fine-tuned model's file name holds three names


def checked_name(name: str) -> str:
    """Return the name, or refuse one that cannot be part of a path, which Snakemake reads as a pattern."""
    if not name or name != name.strip() or name[0] == "." or re.search(r"[/\\{}\x00-\x1f]", name):
        raise UserError(
            f"{name!r} cannot name a file. Give a `name` with no slash, brace, leading dot or outer space."
        )
    if variable := re.search(r"<[a-z][a-z0-9_]*>", name):
        raise UserError(
            f"Snakemake takes {variable[0]} in {name!r} for a variable. Give a `name` without it."
        )
    if len(name.encode()) > LONGEST_NAME:
        raise UserError(f"{name!r} is too long for a name. Give a `name` of at most {LONGEST_NAME} bytes.")
    return name


def served_spec(entry: ModelEntry) -> ModelSpec:
    try:
        url = HttpUrl(entry.url or "")
    except ValidationError:
        raise UserError("`url` must be the server's address, such as http://localhost:8000/v1.") from None
    if url.username or url.password or url.query:
        raise UserError("`url` is written to results. Put the key in the variable that `key_variable` names.")
    if entry.key_variable and not re.fullmatch(r"[A-Za-z_]\w*", entry.key_variable):
        raise UserError("`key_variable` is the name of an environment variable, not the key. Correct it.")
    if entry.id is None or entry.heads_off or entry.precision:
        raise UserError(
            "A served model needs `id`, its name on the server. Remove `path`, `heads_off` and `precision`."
        )
    name = entry.id.rpartition("/")[2].lower()
    return ModelSpec(name, "server", entry.id, url=entry.url, key_variable=entry.key_variable)


def loader_spec(entry: ModelEntry) -> ModelSpec:
    if not (path := user_path(entry.path or entry.id or "")).exists():
        raise UserError(f"There is no file or folder {path} for `loader` to read. Correct `path`.")
    return ModelSpec((path.stem if path.is_file() else path.absolute().name).lower(), "folder", str(path))


def as_entry(model: str | ModelEntry) -> ModelEntry:
    return ModelEntry(id=model) if isinstance(model, str) else model


def model_spec(model: str | ModelEntry) -> ModelSpec:
    """Return the one model that a name or an entry of `models` stands for."""
    entry = as_entry(model)
    if (entry.id is None) == (entry.path is None):
        raise UserError("Give either `id` (a catalogue name or hub id) or `path` (a folder).")
    if entry.heads_off and not entry.name:
        raise UserError("A model with `heads_off` is another model. Give it a `name` of its own.")
    if entry.loader:
        spec = loader_spec(entry)
    elif entry.url:
        spec = served_spec(entry)
    elif entry.key_variable:
        raise UserError("`key_variable` is for a served model. Add `url`, or remove it.")
    else:
        spec = find_model(entry.id) if entry.id is not None else from_folder(entry.path or "")
    if entry.url and entry.chat and not entry.tokenizer:
        raise UserError("A served model with `chat` needs `tokenizer`, which has its chat template.")
    if entry.base and spec.place not in ("hub", "folder"):
        raise UserError(f"{spec.source} is no adapter. Remove `base`.")
    if entry.revision and spec.place in ("folder", "file", "built-in"):
        raise UserError(f"{spec.source} is not on the hub, so it has no `revision`. Remove that key.")
    return with_settings(spec, entry)


def with_settings(spec: ModelSpec, entry: ModelEntry) -> ModelSpec:
    """Return the model with its entry's settings, such as `chat` and `precision`."""
    for key in ("system", "chat_options"):
        if getattr(entry, key) not in (None, {}) and not entry.chat:
            raise UserError(f"`{key}` is for a chat. Add `chat: true`, or remove it.")
    if entry.loader:
        loader_parts(entry.loader)
        set_keys = entry.model_dump(exclude_defaults=True).keys()
        if unfit := sorted(set_keys - {*KEYS_FOR_RESULTS, "loader", "moved_from"}):
            raise UserError(
                f"With `loader`, your function decides how the model is loaded. Remove `{unfit[0]}`."
            )
    chat_options = json.dumps(entry.chat_options, sort_keys=True, default=str) if entry.chat_options else ""
    return replace(
        spec,
        loader=entry.loader,
        base=entry.base,
        tokenizer=entry.tokenizer,
        chat=entry.chat,
        system=entry.system,
        chat_options=chat_options,
        name=checked_name(entry.name or spec.name),
        revision=entry.revision,
        precision=entry.precision,
        heads_off=tuple(sorted(set(entry.heads_off))),
        trust_remote_code=entry.trust_remote_code,
        allow_pickle=entry.allow_pickle or spec.allow_pickle,
    )


class Models(NamedTuple):
    """What one entry of `models` stands for."""

    specs: list[ModelSpec]
    checkpoints: Sequence[Checkpoint] = ()  # of the models that belong to a training run
    folder: TrainingFolder | None = None
    notices: tuple[str, ...] = ()
    stored: Mapping[str, StoredModel] = {}  # by name, the scores of the models in a folder of results
    result_files: Sequence[Path] = ()


class NoCheckpointYet(UserError):
    """A folder has no checkpoint or scores yet. `--watch` waits for one."""


def revision_series(entry: ModelEntry, revisions: list[str]) -> Models:
    """Return a model's revisions on the hub as a training run, in the order that they are listed.

    A revision is named by its step, unless the steps start again.
    """
    if entry.revision or len(set(revisions)) < len(revisions):
        raise UserError("`revisions` replaces `revision`, and lists each revision once.")
    name, named_steps = model_spec(entry).name, list(map(step_in, revisions))
    steps = [step.number if step and step.unit != "final" else None for step in named_steps]
    unit_and_stage = {(step.unit, step.stage) for step in named_steps if step}
    is_plain = len(unit_and_stage) == 1 and len(set(steps)) == len(steps)
    labels = [
        str(step) if is_plain and step is not None else revision.replace("/", "-")
        for step, revision in zip(steps, revisions, strict=True)
    ]
    counts_epochs = {step.unit for step in named_steps if step} - {"final"} == {"epoch"}
    # A last revision without a step, such as main, is the final model.
    run = Run(name, "epoch" if counts_epochs else "step", is_finished=entry.finished or steps[-1] is None)
    checkpoints = checkpoints_of(run, labels, steps, tokens_per_step=entry.tokens_per_step)
    specs = [
        replace(
            model_spec(entry.model_copy(update={"revision": revision})),
            name=checked_name(checkpoint.name),
            series=name,
        )
        for checkpoint, revision in zip(checkpoints, revisions, strict=True)
    ]
    return Models(specs, checkpoints)


def earlier_run_notice(path: str, reason: str, earlier_name: str, name: str) -> str:
    return (
        f"{path} holds an earlier training run too, because {reason}. It is shown as {earlier_name}, and is "
        f"not compared with {name}. If they are one run, set `one_run: true`."
    )


def result_models(entry: ModelEntry, listed: ListedFolder, results: StoredResults) -> Models:
    """Return the models of a folder of results."""
    name, path = checked_name(listed.name), listed.path
    refuse_keys_for_weights(entry, path)
    if not results.runs:
        raise NoCheckpointYet(f"{path} has no scores yet. Run again later, or add --watch.")
    notices = [
        earlier_run_notice(path, run.parted_because, name + run.name_ending, name)
        for run in results.runs
        if run.parted_because
    ]
    if checkpoint := next((folder for _, folder in candidates(path) if is_model(folder)), None):
        notices.append(
            f"{name} shows the scores that are stored in {path}. Its checkpoints, such as {checkpoint.name}, "
            f"are not scored again. For that, name them with a pattern, such as {Path(path, 'checkpoint-*')}."
        )
    stored = list(stored_entries(entry, name, path, results))
    return Models(
        [replace(stored_entry.spec, name=checked_name(stored_entry.spec.name)) for stored_entry in stored],
        [stored_entry.checkpoint for stored_entry in stored if stored_entry.checkpoint],
        notices=(*notices, *results.notices),
        stored={stored_entry.spec.name: stored_entry.model for stored_entry in stored},
        result_files=results.files,
    )


def folder_series(entry: ModelEntry, folder: TrainingFolder) -> Models:
    """Return the checkpoints of a training folder, the deleted ones too."""
    name, path = checked_name(folder.name), folder.listed.path
    specs, checkpoints, notices = [], [], []
    for spec, checkpoint, parted_because in folder.models(
        entry.one_run, entry.finished, entry.tokens_per_step
    ):
        specs.append(replace(with_settings(spec, entry), name=checked_name(spec.name)))
        checkpoints.append(checkpoint)
        if parted_because:
            notices.append(earlier_run_notice(path, parted_because, str(spec.series), name))
    stepless = [file.name for file in loader_layouts.without_a_step(path)] if entry.loader else []
    if stepless:
        notices.append(
            f"{name} leaves out {', '.join(stepless)}, because no step is in the name. To score one, "
            "give it an entry of its own."
        )
    if not specs:
        unready, reason = next(iter(folder.unready.items()), (path, UNFINISHED))
        if not reason.startswith(UNFINISHED):
            raise NoCheckpointYet(f"{unready} cannot be scored: {reason}.")
        raise NoCheckpointYet(f"{path} has no finished checkpoint yet. Run again later, or add --watch.")
    for history in folder.left_out():
        old_path = Path(history.last_seen.root, history.last_seen.pattern)
        notices.append(
            f"{name} leaves out the checkpoints that were seen in {old_path}, because nothing shows that "
            f"{path} is the same training run. If it is, set `moved_from: {old_path}` and run once. If not, "
            f"an entry with `path: {old_path}` shows them, even if that folder is gone."
        )
    if entry.moved_from and all(record.location == folder.listed.location for record in folder.recorded):
        notices.append(
            f"`moved_from: {entry.moved_from}` finds no history that {name} lacks. Correct it or, if "
            f"{name} has its earlier checkpoints, remove it."
        )
    return Models(specs, checkpoints, folder, tuple(dict.fromkeys(notices)))


def listed_folder(entry: ModelEntry) -> ListedFolder:
    """Return the folder or pattern that an entry names. Without a `name`, it is named after the folder."""
    path = entry.path or entry.id or ""
    folder = user_path(path).absolute()
    named = folder.parent if glob.has_magic(folder.name) else folder
    name = entry.name or (named.stem if named.is_file() else named.name).lower()
    return ListedFolder(name, path, entry.moved_from, has_loader=bool(entry.loader))


def listed_folders(models: Iterable[str | ModelEntry]) -> list[ListedFolder]:
    """Return all that the entries of `models` name and that may be a folder, with one for each seed."""
    runs = []
    for entry in map(as_entry, models):
        with suppress(UserError):  # it is reported when the entry itself is read
            runs += runs_of(entry)
    return [listed_folder(run) for run in runs if (run.path or run.id) and not (run.url or run.revisions)]


def models_of(model: str | ModelEntry, waits: bool = False, histories: Histories | None = None) -> Models:
    """Return one model or, for a series, all its checkpoints. With `waits`, a folder may still be empty.

    `histories` are those of the whole study. Without them, the entry is taken to be its only one.
    """
    entry = as_entry(model)
    if entry.revisions:
        return revision_series(entry, entry.revisions)
    if not entry.url:
        listed = listed_folder(entry)
        path = user_path(listed.path)
        folder = survey(listed, histories or Histories([listed]))
        if results := results_in(folder, entry.one_run, waits):
            return result_models(entry, listed, results)
        is_single = path.is_file() or is_model(path) or bool(entry.loader and weight_files(path))
        if folder.is_series or (waits and entry.path and not is_single):
            if entry.revision or (entry.id and entry.path):
                raise UserError(
                    f"{path} is a folder of checkpoints. Give only its `path`, and no `revision`."
                )
            return folder_series(entry, folder)
    return Models([model_spec(entry)])
