"""GGUF files, which transformers unpacks into an ordinary network."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import transformers

from senselens.errors import UserError
from senselens.models.overrides import overridden


def file_option(source: str) -> dict[str, Any]:
    if not find_spec("gguf"):
        raise UserError(f"Reading {source} needs the package gguf: pip install 'senselens[gguf]'")
    return {"gguf_file": Path(source).name}


def unpack(family: Any, folder: Path, **options: Any) -> tuple[Any, Any]:
    """Load a GGUF file as plain weights. Otherwise transformers may download kernels, and run them."""
    if not hasattr(transformers, "GgufConfig"):
        return family.from_pretrained(folder, **options)
    from transformers.integrations.gguf import kernels

    unpacked = transformers.GgufConfig(dequantize=True)
    with overridden([(kernels, "is_kernels_available", lambda: False)]):
        network, report = family.from_pretrained(folder, quantization_config=unpacked, **options)
    # What is left of the file's format would stop the network from being trained and saved.
    for name in ("quantization_config", "hf_quantizer", "is_quantized", "_weight_conversions"):
        for owner in (network, network.config):
            vars(owner).pop(name, None)
    return network, report
