"""Errors in a config, each with its key and its mend, and all reported together."""

from collections.abc import Iterable
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from senselens.errors import UserError, suggest
from senselens.study.config import Grid, LmEvalEntry, ModelEntry, OwnEntry, TextEntry

SHAPES: dict[str, type[BaseModel]] = {
    "<grid>": Grid,
    "<own>": OwnEntry,
    "<lm-eval>": LmEvalEntry,
    "<text>": TextEntry,
    "<entry>": ModelEntry,
}


def section_in(annotation: Any) -> type[BaseModel] | None:
    """Return the section of the config that a type annotation has in it, as list[ModelEntry] has."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def keys_at(section: type[BaseModel], place: Iterable[str | int]) -> list[str]:
    """Return the keys that are allowed at a place in the config, such as ("models", 0, "<entry>")."""
    for key in place:
        if key in SHAPES:
            section = SHAPES[str(key)]
        elif key in section.model_fields:
            section = section_in(section.model_fields[str(key)].annotation) or section
    return list(section.model_fields)


def describe(error: ValidationError, section: type[BaseModel], within: str = "") -> list[str]:
    """Return a line for each of pydantic's errors, with the key and its mend.

    `within` goes before the key.
    """
    faults = []
    for fault in error.errors():
        place = fault["loc"]
        key = "".join(
            f"[{part}]" if isinstance(part, int) else f".{part}"
            for part in place
            if not str(part).startswith("<")
        )
        if fault["type"] == "extra_forbidden":
            text = f"there is no such key. {suggest(str(place[-1]), keys_at(section, place[:-1]))}"
        elif fault["type"] == "literal_error":
            allowed = fault["ctx"]["expected"].split("'")[1::2]
            text = f"there is no '{fault['input']}'. {suggest(str(fault['input']), allowed)}"
        elif fault["type"] == "missing":
            text = "this key is needed. Add it."
        elif fault["type"] == "value_error":
            text = str(fault["ctx"]["error"])
        else:
            text = f"{fault['msg']}, not {fault['input']!r}."
        faults.append(f"{(within + key).lstrip('.')}: {text}")
    return faults


def config_error(errors: Iterable[str]) -> UserError:
    """Return one error that lists all of these."""
    distinct = list(dict.fromkeys(errors))
    count = "1 error" if len(distinct) == 1 else f"{len(distinct)} errors"
    return UserError(f"The config has {count}:" + "".join(f"\n  {error}" for error in distinct))
