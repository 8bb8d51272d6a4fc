"""Typed values as JSON files, so that one step can hand them to the next."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from senselens.files import read_json, write_text

Value = TypeVar("Value")


def write_typed(path: Path, value: object) -> None:
    """Write a dataclass. Python's own JSON writer is used, because it keeps a missing number as NaN."""
    write_text(path, json.dumps(TypeAdapter(type(value)).dump_python(value, exclude_defaults=True)))


def read_typed(path: Path, kind: type[Value]) -> Value:
    return TypeAdapter(kind).validate_python(read_json(path))
