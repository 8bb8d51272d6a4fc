"""GGUF files, which transformers unpacks into an ordinary network.

The scores include the converter's faults. For example, llama.cpp's build 6191 leaves out `rope_theta` under
transformers 5.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import transformers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence

from senselens.errors import UserError
from senselens.models.overrides import overridden

ROPE_FACTORS = "rope_freqs.weight"
# Keys of a GGUF file, and what the families' configs call them.
SETTINGS = {
    "context_length": ("max_position_embeddings",),
    "feed_forward_length": ("n_inner",),
    "attention.layer_norm_epsilon": ("layer_norm_epsilon", "layer_norm_eps", "norm_epsilon", "norm_eps"),
    "attention.layer_norm_rms_epsilon": ("rms_norm_eps",),
    "attn_logit_softcapping": ("attn_logit_softcapping",),
    "final_logit_softcapping": ("final_logit_softcapping",),
}
# llama.cpp's names for GPT-2's way of splitting a text into words, and for that after splitting off digits.
AS_GPT2 = ("default", "gpt-2", "phi-2", "mpt", "olmo", "jais")
DIGITS_FIRST = ("smollm", "starcoder", "refact", "command-r", "codeshell", "exaone")
MEND = "Serve it with a server that reads GGUF files, or score the model that it was made from."


def file_option(source: str) -> dict[str, Any]:
    """Return the argument of from_pretrained that names the GGUF file."""
    if not find_spec("gguf"):
        raise UserError(f"Reading {source} needs the package gguf: pip install gguf")
    return {"gguf_file": Path(source).name}


@contextmanager
def folder_with_only(source: str) -> Iterator[Path]:
    """Yield a folder with only this file.

    transformers would also read an adapter or a tokenizer beside it.
    """
    with tempfile.TemporaryDirectory() as view:
        Path(view, Path(source).name).symlink_to(Path(source).resolve())
        yield Path(view)


def scale_positions(source: str, reader: Any, config: transformers.PretrainedConfig) -> None:
    """Put the file's RoPE scaling into the config, or refuse a kind that transformers cannot apply.

    transformers reads the scaling of rotary positions for few families, and ignores the others'.
    """
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = {part.get("rope_type") for part in (rope, *rope.values()) if isinstance(part, dict)}
    settings = {
        key.rpartition(".")[2]: field.contents()
        for key, field in reader.fields.items()
        if ".rope.scaling." in key
    }
    factors = next((tensor.data.tolist() for tensor in reader.tensors if tensor.name == ROPE_FACTORS), None)
    is_scaled = settings.get("type") != "none" and settings.get("factor", 1) not in (0, 1)
    if kinds - {None, "default"} or not (is_scaled or factors):
        return
    if "rope_type" not in rope or (is_scaled and (factors or settings.get("type", "linear") != "linear")):
        raise UserError(f"{source} scales its positions in a way that transformers would ignore. {MEND}")
    if factors:  # as in Llama 3.1. LongRoPE is transformers' way to divide each frequency by its own factor.
        rope |= {"rope_type": "longrope", "short_factor": factors, "long_factor": factors, "factor": 1.0}
        rope |= {"attention_factor": 1.0, "original_max_position_embeddings": config.max_position_embeddings}
    else:
        rope |= {"rope_type": "linear", "factor": settings["factor"]}


def apply_metadata(reader: Any, config: transformers.PretrainedConfig) -> None:
    """Copy the file's `SETTINGS` into the config.

    For some families transformers leaves these at its defaults, such as GPT-2's context of 1024.
    """
    family, rope = reader.fields["general.architecture"].contents(), getattr(config, "rope_parameters", None)
    for key, settings in SETTINGS.items():
        field = reader.fields.get(f"{family}.{key}")
        if field and isinstance(value := field.contents(), int | float):
            for setting in filter(partial(hasattr, config), settings):
                setattr(config, setting, value)
    if rope and "rope_theta" in rope and (field := reader.fields.get(f"{family}.rope.freq_base")):
        rope["rope_theta"] = field.contents()


def apply_splitting(source: str, tokenizer: Any) -> None:
    """Give the tokenizer the pre-tokenizer that the file names, or refuse an unknown one.

    For one that it does not know, transformers takes GPT-2's without a warning.
    """
    from gguf import GGUFReader

    backend, field = tokenizer.backend_tokenizer, GGUFReader(source).fields.get("tokenizer.ggml.pre")
    if not field or field.contents() in AS_GPT2 or not isinstance(backend.pre_tokenizer, ByteLevel):
        return
    if field.contents() not in DIGITS_FIRST:
        raise UserError(
            f"{source} splits its text as '{field.contents()}', which transformers cannot rebuild. Name the "
            "model that it was made from in `tokenizer` (--tokenizer)."
        )
    backend.pre_tokenizer = Sequence([Digits(individual_digits=True), backend.pre_tokenizer])


def refuse_unused(source: str, reader: Any, network: Any) -> None:
    """Refuse a file that has more weights than the network.

    transformers does not report the tensors that it ignores, so the weights are counted.
    """
    counts = {tensor.name: int(tensor.n_elements) for tensor in reader.tensors if tensor.name != ROPE_FACTORS}
    if network.get_output_embeddings().weight is network.get_input_embeddings().weight:
        counts.pop("output.weight", None)
    weights = {weight.data_ptr(): weight.numel() for weight in network.state_dict().values()}
    if (unused := sum(counts.values()) - sum(weights.values())) > 0:
        raise UserError(f"{source} stores {unused:,} weights that transformers has no place for. {MEND}")


def read_network(family: Any, source: str, **options: Any) -> tuple[Any, Any]:
    """Return the network of a GGUF file, and transformers' report on loading it."""
    from gguf import GGUFReader

    reader = GGUFReader(source)
    apply_metadata(reader, options["config"])
    scale_positions(source, reader, options["config"])
    with folder_with_only(source) as folder:
        network, report = unpack(family, folder, **options)
    refuse_unused(source, reader, network)
    return network, report


def unpack(family: Any, folder: Path, **options: Any) -> tuple[Any, Any]:
    """Load a GGUF file as plain weights. Otherwise transformers may download kernels, and run them."""
    if not hasattr(transformers, "GgufConfig"):  # earlier versions always unpack, and have no such kernels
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
