"""A model's number of parameters before it is loaded, for asking a cluster for resources."""

from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from senselens.errors import UserError
from senselens.files import HUB_TIMEOUT_SECONDS, digest, read_json, write_json
from senselens.files.hub import hub_retries
from senselens.models.catalogue import BY_ID
from senselens.models.fetch import base_of
from senselens.models.folders import is_adapter, read_config_file, stored_numbers, weight_files
from senselens.models.quantised import bytes_of, floats_in, planned_parameters, quantisation_in
from senselens.models.spec import ModelSpec

REMEMBERED_SIZES = Path(".snakemake/senselens/parameters")  # for compute nodes, which may have no network
UNKNOWN_BILLIONS = 1.0
GGUF_BYTES = 0.55  # for each parameter, at the usual four bits


def stored_parameters(folder: Path) -> int:
    """Return the number of parameters in a model's folder, from the files' headers."""
    quantisation = {}
    with suppress(UserError):  # fetching the model reports a damaged config
        quantisation = quantisation_in(read_config_file(folder))
    return planned_parameters(stored_numbers(folder), quantisation)


def stated_parameters(info: Any, sizes: dict[str, int]) -> int:
    """Return the parameters of a model on the hub. `sizes` has the bytes of each of its files.

    The hub counts packed weights in several ways, so they are measured by the files.
    """
    if not info.safetensors:
        return sum(size for name, size in sizes.items() if name.startswith("pytorch_model")) // 2
    if not (quantisation := quantisation_in(info.config or {})):
        return info.safetensors.total
    floats = floats_in(info.safetensors.parameters)
    stored_bytes = sum(size for name, size in sizes.items() if fnmatch(name, "model*.safetensors"))
    return planned_parameters(floats | {"U8": max(0, stored_bytes - bytes_of(floats))}, quantisation)


def ask_hub(hub_id: str) -> int:
    """Return the parameters of a copy that is here already, or else those that the hub states; or 0."""
    import huggingface_hub as hub

    config = hub.try_to_load_from_cache(hub_id, "config.json")
    if isinstance(config, str) and (parameters := stored_parameters(Path(config).parent)):
        return parameters
    with suppress(Exception):  # whatever is wrong, fetching the model reports it
        with hub_retries():
            info = hub.model_info(hub_id, files_metadata=True, timeout=HUB_TIMEOUT_SECONDS)
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
        if "adapter_config.json" in sizes and info.card_data:
            return ask_hub(info.card_data["base_model"])
        return stated_parameters(info, sizes)
    return 0


def hub_billions(hub_id: str) -> float:
    """Return the billions of parameters of a model on the hub, which is asked only once."""
    remembered = REMEMBERED_SIZES / digest([hub_id])
    if remembered.exists():
        return read_json(remembered) / 1e9
    if (parameters := ask_hub(hub_id)) and Path(".snakemake").is_dir():
        write_json(remembered, parameters)
    return parameters / 1e9 or UNKNOWN_BILLIONS


@cache
def estimate_billions(spec: ModelSpec) -> float:
    """Return the billions of parameters that a job must load. It is 0 for a served model."""
    if spec.loader:  # Two bytes for each parameter give the largest number.
        return sum(path.stat().st_size for path in weight_files(Path(spec.source))) / 2e9
    with suppress(UserError):
        if spec.base or (spec.place == "folder" and is_adapter(Path(spec.source))):
            return estimate_billions(base_of(spec, Path(spec.source)))
    if spec.place == "folder":
        return stored_parameters(Path(spec.source)) / 1e9
    if spec.place == "file":
        return Path(spec.source).stat().st_size / GGUF_BYTES / 1e9
    if spec.place == "hub":
        entry = BY_ID.get(spec.source.lower())
        return entry.billions if entry else hub_billions(spec.source)
    return 0.0
