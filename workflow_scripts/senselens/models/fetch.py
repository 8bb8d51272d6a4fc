"""Finds all of a model's parts on this machine, and records their revisions."""

import sys
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from senselens.errors import UserError
from senselens.files import user_path
from senselens.files.roles import Output
from senselens.models import folders
from senselens.models.catalogue import find_model
from senselens.models.hub import download
from senselens.models.resolved import ResolvedModel, own_files, tokenizer_revision, write_resolved
from senselens.models.served import Client
from senselens.models.spec import ModelSpec


def base_of(spec: ModelSpec, folder: Path) -> ModelSpec:
    """Return the model that the adapter in `folder` goes on."""
    if spec.base:
        base = find_model(spec.base)
    else:
        settings = folders.read_settings(folder / folders.ADAPTER_CONFIG)
        base_name = str(settings.get("base_model_name_or_path") or "")
        try:
            base = find_model(base_name)
        except UserError:
            raise UserError(
                f"The adapter {spec.source} was trained on '{base_name}', which is not there (seen from "
                f"{Path.cwd()}). Give that model as `base`."
            ) from None
        base = replace(base, revision=settings.get("revision") if base.place == "hub" else None)
    allow_pickle = spec.allow_pickle or base.allow_pickle
    return replace(base, trust_remote_code=spec.trust_remote_code, allow_pickle=allow_pickle)


def takes_base(spec: ModelSpec, folder: Path) -> bool:
    """Return whether the folder is loaded as an adapter on a base model.

    A folder with both whole weights and an adapter counts as an adapter only if `base` is set.
    """
    return folders.is_adapter(folder) and bool(spec.base or not folders.whole_weights(folder))


def parent_tokenizer(spec: ModelSpec) -> Path | None:
    """Return the folder above a checkpoint, if it has a tokenizer and the checkpoint has none.

    Trainer saves a tokenizer with its checkpoints only if it was given one.
    """
    folder = Path(spec.source)
    if spec.place != "folder" or spec.tokenizer or folders.has_tokenizer(folder):
        return None
    is_checkpoint = (folder / folders.TRAINER_STATE).exists() or folders.step_in(folder.name)
    parent = folder.parent if folder.name not in ("", "..") else folder.resolve().parent
    return parent if is_checkpoint and folders.has_tokenizer(parent) else None


def find_tokenizer(name: str) -> Path:
    """Return the folder of the tokenizer that a path, a catalogue name or a hub id stands for."""
    folder = user_path(name)
    if not folder.is_dir():
        spec = find_model(name)
        folder = download(spec, (*folders.TOKENIZER_FILES, "config.json")) if spec.place == "hub" else folder
    if not folders.has_tokenizer(folder):
        raise UserError(f"There is no tokenizer in {name}. Correct `tokenizer`.")
    return folder


def with_tokenizer(model: ResolvedModel) -> ResolvedModel:
    """Return the model with its tokenizer's folder and hash, where those are not the weights' own."""
    folder, note = None, model.note
    if model.tokenizer:
        folder = find_tokenizer(model.tokenizer)
    elif folder := parent_tokenizer(model):
        note = f"It has no tokenizer, so it uses the one in {folder}."
    elif model.place in ("hub", "folder") and not folders.has_tokenizer(Path(str(model.folder))):
        if not model.adapted:
            raise UserError(
                f"{model.source} has no tokenizer. Name one in `tokenizer` (--tokenizer), or save one there "
                "with tokenizer.save_pretrained."
            )
        folder = Path(model.adapted.tokenizer_folder or str(model.adapted.folder))
    used = folder or (model.folder if model.chat and model.place != "file" else None)
    return replace(
        model,
        note=note,
        tokenizer_folder=str(folder) if folder else None,
        tokenizer_revision=tokenizer_revision(Path(used)) if used else None,
    )


def trained_chat(folder: Path) -> tuple[bool, str | None, str]:
    """Return the `chat`, `system` and `chat_options` that this workflow trained a model with."""
    with suppress(OSError, UserError):
        record = folders.read_settings(folder / folders.TRAINING_FILE)
        if record.keys() >= {"format_version", "items_sha256", "chat"}:  # others write a training.json too
            return record["chat"], record["system"], record.get("chat_options", "")
    return False, None, ""


def with_chat(model: ResolvedModel, chat: bool, system: str | None, options: str) -> ResolvedModel:
    """Return the model with these chat settings wherever it has none of its own."""
    return replace(
        model,
        chat=model.chat or chat,
        system=model.system or system,
        chat_options=model.chat_options or options,
    )


def with_weights(spec: ModelSpec) -> ResolvedModel:
    """Return the model with the folder and revision of its weights, which are downloaded if need be."""
    if spec.place == "server":
        return ResolvedModel(**asdict(spec), fingerprint=Client(spec).fingerprint())
    if spec.place not in ("hub", "folder", "file"):
        return ResolvedModel(**asdict(spec))
    folder = download(spec) if spec.place == "hub" else Path(spec.source)
    revision = folder.name if spec.place == "hub" else folders.files_revision(own_files(spec))
    model = ResolvedModel(**{**asdict(spec), "revision": revision}, folder=str(folder))
    if spec.place == "file":
        return replace(model, folder=str(folder.parent))
    if not any(folder.glob("*.safetensors")) and not spec.allow_pickle:
        raise UserError(
            f"{spec.source} has no safetensors weights, and pickled ones can run code. Save it again with "
            "save_pretrained or, if you trust it, set `allow_pickle: true` for this model in the config."
        )
    folders.refuse_two_sets_of_weights(folder)
    return with_chat(model, *trained_chat(folder))


def fetch(spec: ModelSpec) -> ResolvedModel:
    """Return the model with all its parts on this machine: its weights, its base and its tokenizer."""
    if spec.loader:
        return replace(ResolvedModel(**asdict(spec)), revision=folders.files_revision(own_files(spec)))
    model = with_weights(spec)
    if model.folder and spec.place != "file" and takes_base(spec, Path(model.folder)):
        base = with_weights(base_of(spec, Path(model.folder)))
        if base.place not in ("hub", "folder") or not folders.whole_weights(Path(str(base.folder))):
            raise UserError(f"{base.source}, the base of {spec.source}, is no whole model. Correct `base`.")
        model = with_chat(replace(model, adapted=base), base.chat, base.system, base.chat_options)
    elif spec.base:
        raise UserError(
            f"{spec.source} is not an adapter: it has no {folders.ADAPTER_CONFIG}. Remove `base`."
        )
    model = with_tokenizer(model)
    if model.note:
        print(f"{model.name} is {model.source}. {model.note}", file=sys.stderr)
    return model


def local_files(model: ModelSpec) -> list[Path]:
    """Return the files on this machine that make up a model: its own, its base's and its tokenizer's."""
    if model.place == "deleted" or model.loader:
        return own_files(model)
    files, folder = own_files(model), Path(model.source)
    if model.base or (model.place == "folder" and takes_base(model, folder)):
        files += local_files(replace(base_of(model, folder), chat=model.chat))
    is_trained_for_chat = model.place == "folder" and trained_chat(folder)[0]
    files += [folder / folders.TRAINING_FILE] if is_trained_for_chat else []
    template_folder = folder if is_trained_for_chat or (model.place == "folder" and model.chat) else None
    tokenizer = user_path(model.tokenizer) if model.tokenizer else parent_tokenizer(model) or template_folder
    if tokenizer:
        files += folders.matching(tokenizer, folders.TOKENIZER_FILES)
    return files


def fetch_model(out: Output, model: ModelSpec) -> None:
    """Download a model if it is on the hub, and record where it lies and its revision."""
    if model.history and not model.history.endswith(folders.weights_hash(Path(model.source))):
        model = replace(model, place="deleted")  # perhaps only since this run was planned
    write_resolved(out, ResolvedModel(**asdict(model)) if model.place == "deleted" else fetch(model))
