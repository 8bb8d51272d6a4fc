"""Quantised formats: which of them are unpacked, and how many parameters they hold. It imports no torch."""

import re
from collections.abc import Mapping
from typing import Any

Numbers = Mapping[str, int]  # how many are stored of each safetensors type, such as "BF16" or "U8"
# Unless transformers unpacks these, it downloads kernels for them from the hub, and runs that code.
NEED_HUB_KERNELS = ("mxfp4", "fp8", "mxfp8", "metal")
UNPACKED_ON_FIRST_USE = "compressed-tensors"
USUAL_BITS = 4


def quantisation_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the quantisation that a config states. They are empty if it states none."""
    parts = (config, config.get("text_config") or {})
    return next(filter(None, (part.get("quantization_config") for part in parts)), {})


def bytes_of(numbers: Numbers) -> int:
    """Return the bytes that the numbers take in a file. A type's name has its bits, except for BOOL."""
    bits = {kind: int(stated[0]) if (stated := re.search(r"\d+", kind)) else 8 for kind in numbers}
    return sum(count * bits[kind] for kind, count in numbers.items()) // 8


def floats_in(numbers: Numbers) -> dict[str, int]:
    """Return only the counts of floating-point numbers."""
    return {kind: count for kind, count in numbers.items() if kind.startswith(("F", "BF"))}


def packed_size(numbers: Numbers) -> tuple[int, int]:
    """Return the number of ordinary weights in a model that stays packed, and the bytes of all the others."""
    ordinary = {kind: count for kind, count in numbers.items() if kind in ("F16", "BF16", "F32", "F64")}
    return sum(ordinary.values()), bytes_of(numbers) - bytes_of(ordinary)


def bits_per_weight(quantisation: Mapping[str, Any]) -> int:
    """Return the fewest bits that a quantisation gives any weight."""
    groups = (quantisation.get("config_groups") or {}).values()
    stated = [quantisation.get("bits"), *((group.get("weights") or {}).get("num_bits") for group in groups)]
    return min(filter(None, stated), default=USUAL_BITS)


def planned_parameters(numbers: Numbers, quantisation: Mapping[str, Any]) -> int:
    """Return the number of parameters that a job needs memory for.

    In a format that gets unpacked, each stored integer holds several. In one that stays packed, two bytes
    count as one parameter, as in bfloat16.
    """
    if not quantisation:
        return sum(numbers.values())
    if quantisation.get("quant_method") not in (*NEED_HUB_KERNELS, UNPACKED_ON_FIRST_USE):
        ordinary, packed_bytes = packed_size(numbers)
        return ordinary + packed_bytes // 2
    floats = floats_in(numbers)
    return sum(floats.values()) + 8 * (bytes_of(numbers) - bytes_of(floats)) // bits_per_weight(quantisation)
