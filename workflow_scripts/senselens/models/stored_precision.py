"""Whether a model's weights are stored in bfloat16, found out before they are downloaded."""

import tempfile
from fnmatch import fnmatch
from pathlib import Path

from senselens.errors import UserError
from senselens.files import HUB_TIMEOUT_SECONDS, digest, read_json, write_json
from senselens.models.fetch import base_of, takes_base
from senselens.models.folders import ADAPTER_CONFIG, WHOLE_PICKLES, stores_bfloat16
from senselens.models.hub import hub_fault, look_up
from senselens.models.spec import ModelSpec

REMEMBERED = Path(".snakemake/senselens/stores-bfloat16")  # so that the hub is asked only once


def is_stored_in_bfloat16(spec: ModelSpec) -> bool:
    """Return whether the model's config says bfloat16. An adapter goes by its base.

    It raises a UserError if that config cannot be read.
    """
    whole = base_of(spec, Path(spec.source)) if spec.base else spec
    return says_bfloat16(whole, may_be_adapter=not spec.base)


def says_bfloat16(spec: ModelSpec, may_be_adapter: bool) -> bool:
    """Return whether the config of this model, or of its base, says bfloat16."""

    def read(folder: Path) -> bool:
        if not takes_base(spec, folder):
            return stores_bfloat16(folder)
        if not may_be_adapter:
            raise UserError(f"{spec.source} is the base of an adapter, and no whole model. Correct `base`.")
        return says_bfloat16(base_of(spec, folder), may_be_adapter=False)

    if spec.place != "hub":
        return spec.place == "folder" and read(Path(spec.source))
    remembered = REMEMBERED / digest([spec.source, spec.revision or ""])
    if remembered.exists():
        return read_json(remembered)
    with tempfile.TemporaryDirectory() as scratch:
        answer = read(downloaded_copy(spec) or download_config(spec, scratch))
    if Path(".snakemake").is_dir():
        write_json(remembered, answer)
    return answer


def downloaded_copy(spec: ModelSpec) -> Path | None:
    """Return the model's folder in the hub's cache, if it is there."""
    import huggingface_hub

    for name in ("config.json", ADAPTER_CONFIG):
        path = huggingface_hub.try_to_load_from_cache(spec.source, name, revision=spec.revision)
        if isinstance(path, str):
            return Path(path).parent
    return None


def download_config(spec: ModelSpec, scratch: str) -> Path:
    """Return a folder in `scratch` that holds only the model's config, or the adapter's.

    It stays out of the hub's cache, where an offline run would take it for a downloaded model.
    """
    import huggingface_hub

    _, names = look_up(spec)
    is_whole = any(fnmatch(name, kind) for name in names for kind in ("model*.safetensors", *WHOLE_PICKLES))
    name = ADAPTER_CONFIG if ADAPTER_CONFIG in names and not is_whole else "config.json"
    try:
        path = huggingface_hub.hf_hub_download(
            spec.source, name, revision=spec.revision, cache_dir=scratch, etag_timeout=HUB_TIMEOUT_SECONDS
        )
    except Exception as error:  # the hub's and its HTTP client's errors share no base class
        raise hub_fault(spec, error) from None
    return Path(path).parent
