"""Fits the chunks of a recurrent layer to the rows of a pass. That changes no result beyond rounding.

transformers pads each row to whole chunks of 64 or 256 tokens, and a chunk's work grows with the square of
its size. After a copied cache, many rows have only a few tokens.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from senselens.models.model import Model
from senselens.models.overrides import Override

# transformers' functions that take a `chunk_size`, and the package whose GPU kernel may stand in for each.
CHUNKED_FUNCTIONS = {
    "torch_chunk_gated_delta_rule": "fla",
    "chunk_kimi_delta_attention": "fla",
    "mamba2_chunk_scan": "mamba_ssm",
}
# Each has the most tokens of a row, and its chunk size. On a GPU, more chunks would cost more than they save.
CPU_CHUNKS = ((8, 8), (256, 16), (1024, 32))
GPU_CHUNKS = ((16, 16), (32, 32), (64, 64))


@cache
def is_installed(package: str) -> bool:
    return find_spec(package) is not None


def with_chunk_size(function: Callable[..., Any], size: int, *args: Any, **options: Any) -> Any:
    return function(*args, **options | {"chunk_size": size})


def fitting_chunks(model: Model, length: int) -> Iterator[Override]:
    """Yield the overrides for rows of this length. A package's own kernel is left as it is."""
    on_cpu = model.device.type == "cpu"
    size = next((size for most, size in (CPU_CHUNKS if on_cpu else GPU_CHUNKS) if length <= most), None)
    if size is None or length == 1:  # a single token takes a step of the recurrence
        return
    for source in {sys.modules.get(type(part).__module__) for part in (model.body, *model.body.children())}:
        for name, package in CHUNKED_FUNCTIONS.items():
            if name in getattr(source, "__dict__", ()) and (on_cpu or not is_installed(package)):
                yield source, name, partial(with_chunk_size, getattr(source, name), size)
