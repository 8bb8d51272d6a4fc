"""Downloads from the Hugging Face hub, with its errors in plain words."""

from collections.abc import Sequence
from pathlib import Path

from senselens.errors import UserError, cause_of
from senselens.files import HUB_TIMEOUT_SECONDS
from senselens.files.hub import hub_retries
from senselens.models.folders import MODEL_SUFFIXES, PICKLES, TRAINED_FILE
from senselens.models.spec import ModelSpec

NOT_NEEDED = ["*/*", "consolidated*"]  # other formats of the same weights


def hub_fault(spec: ModelSpec, error: BaseException) -> UserError:
    """Return an error of the hub as one that tells the user what to do."""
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
    return UserError(
        f"Could not get {spec.source} from the hub ({cause_of(error)}). Check its id and the network, "
        "or give a folder. To use a copy downloaded earlier, set HF_HUB_OFFLINE=1."
    )


def look_up(spec: ModelSpec) -> tuple[str | None, list[str]]:
    """Return the model's commit on the hub, and the names of its files. Offline, there are none."""
    import huggingface_hub

    if huggingface_hub.is_offline_mode():
        return None, []
    try:
        with hub_retries():
            info = huggingface_hub.model_info(
                spec.source, revision=spec.revision, timeout=HUB_TIMEOUT_SECONDS
            )
    except Exception as error:  # the hub's and its HTTP client's errors share no base class
        raise hub_fault(spec, error) from None
    return info.sha, [sibling.rfilename for sibling in info.siblings or []]


def download(spec: ModelSpec, only: Sequence[str] = ()) -> Path:
    """Download the model's files, or those that match `only`, and return their folder.

    The folder is named after the commit.
    """
    import huggingface_hub

    commit, names = look_up(spec)
    patterns = list(only) or [TRAINED_FILE, "*.jinja", *(f"*{suffix}" for suffix in MODEL_SUFFIXES)]
    if spec.allow_pickle and names and not only and not any(name.endswith(".safetensors") for name in names):
        patterns += PICKLES
    try:
        with hub_retries():
            # Asked for by its branch, a download records which commit that is, and offline runs need that.
            folder = huggingface_hub.snapshot_download(
                spec.source, revision=spec.revision, allow_patterns=patterns, ignore_patterns=NOT_NEEDED
            )
    except Exception as error:
        raise hub_fault(spec, error) from None
    if commit and Path(folder).name != commit:  # a download that fails gives an old copy, if there is one
        raise hub_fault(spec, OSError(f"its commit {commit} was not downloaded"))
    return Path(folder)
