"""What names a model before its weights are at hand."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["float32", "bfloat16"]


@dataclass(frozen=True)
class ModelSpec:
    name: str
    place: Literal["hub", "folder", "built-in", "server"]
    source: str  # the hub id, the folder, or the model's name on the server
    revision: str | None = None
    url: str | None = None
    key_variable: str | None = None  # the environment variable that holds the server's key
    heads_off: tuple[tuple[int, int], ...] = ()
    trust_remote_code: bool = False
    allow_pickle: bool = False
    note: str = ""
