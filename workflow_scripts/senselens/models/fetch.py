"""Brings a model's files to this machine, at a recorded revision."""

import sys
from dataclasses import asdict
from pathlib import Path

from senselens.errors import UserError
from senselens.files import HUB_TIMEOUT_SECONDS
from senselens.models.resolved import (
    MODEL_SUFFIXES,
    TRAINED_FILE,
    ResolvedModel,
    folder_revision,
    model_files,
    write_resolved,
)
from senselens.models.spec import ModelSpec
from senselens.step import Output, reads


def hub_fault(spec: ModelSpec, error: BaseException) -> UserError:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

    if isinstance(error, GatedRepoError):
        return UserError(
            f"{spec.source} is gated. Accept its terms on the hub, then run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, RevisionNotFoundError):
        return UserError(
            f"{spec.source} has no revision '{spec.revision}'. Correct `revision`, or leave it out."
        )
    if isinstance(error, RepositoryNotFoundError):
        return UserError(
            f"The hub has no model {spec.source}. Check its id; if it is private, run `hf auth login`."
        )
    cause = str(error).strip().partition("\n")[0]
    return UserError(
        f"Could not get {spec.source} from the hub ({cause}). Check its id and the network, "
        "or give a folder. To use a copy downloaded earlier, set HF_HUB_OFFLINE=1."
    )


def look_up(spec: ModelSpec) -> tuple[str | None, list[str]]:
    """The commit that the hub has for this model, and its files; offline, only the revision asked for."""
    import huggingface_hub

    if huggingface_hub.is_offline_mode():
        return spec.revision, []
    try:
        info = huggingface_hub.model_info(spec.source, revision=spec.revision, timeout=HUB_TIMEOUT_SECONDS)
    except Exception as error:  # the hub's and its HTTP client's errors share no base class
        raise hub_fault(spec, error) from None
    return info.sha, [sibling.rfilename for sibling in info.siblings or []]


def download(spec: ModelSpec) -> Path:
    import huggingface_hub

    commit, names = look_up(spec)
    patterns = [TRAINED_FILE, *(f"*{suffix}" for suffix in MODEL_SUFFIXES)]
    if spec.allow_pickle and not any(name.endswith(".safetensors") for name in names):
        patterns.append("pytorch_model*.bin")
    try:
        return Path(
            huggingface_hub.snapshot_download(
                spec.source, revision=commit, allow_patterns=patterns, ignore_patterns=["*/*"]
            )
        )
    except Exception as error:
        raise hub_fault(spec, error) from None


def fetch(spec: ModelSpec) -> ResolvedModel:
    if spec.note:
        print(f"{spec.name} is {spec.source}. {spec.note}", file=sys.stderr)
    if spec.place not in ("hub", "folder"):
        return ResolvedModel(**asdict(spec))
    folder = download(spec) if spec.place == "hub" else Path(spec.source)
    if not any(folder.glob("*.safetensors")) and not spec.allow_pickle:
        raise UserError(
            f"{spec.source} has no safetensors weights, and pickled ones can run code. Save it again with "
            "save_pretrained or, if you trust it, set `allow_pickle: true` for this model in the config."
        )
    revision = folder.name if spec.place == "hub" else folder_revision(folder)
    return ResolvedModel(**{**asdict(spec), "revision": revision}, folder=str(folder))


@reads(lambda model, **_: model_files(Path(model.source)) if model.place == "folder" else [])
def fetch_model(out: Output, model: ModelSpec) -> None:
    """Download a model if it is on the hub, and record where it lies and its revision."""
    write_resolved(out, fetch(model))
