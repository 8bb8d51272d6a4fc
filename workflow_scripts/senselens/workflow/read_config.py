"""From the layers of YAML to one checked config, with all its faults reported together."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from snakemake.utils import update_config

from senselens.errors import UserError, suggest
from senselens.workflow.config import STAGES, Config, Grid, ModelEntry, OwnTask

SHAPES: dict[str, type[BaseModel]] = {"<grid>": Grid, "<own>": OwnTask, "<entry>": ModelEntry}

LISTS = ("models", "tasks", "finetune", "pairs")  # the keys whose entries can be mappings


class Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would keep the last without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(
                    None, None, f"`{key.value}` is set twice; keep one", key.start_mark
                )
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), Loader) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML. Mend it here:\n{error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` lines. `senselens init` writes an example.")
    return content


def section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def keys_at(section: type[BaseModel], place: Iterable[str | int]) -> list[str]:
    for key in place:
        if key in SHAPES:
            section = SHAPES[str(key)]
        elif key in section.model_fields:
            section = section_in(section.model_fields[str(key)].annotation) or section
    return list(section.model_fields)


def describe(error: ValidationError, section: type[BaseModel], within: str = "") -> list[str]:
    faults = []
    for fault in error.errors():
        place = fault["loc"]
        key = "".join(
            f"[{p}]" if isinstance(p, int) else f".{p}" for p in place if not str(p).startswith("<")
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


def refuse(faults: Iterable[str], source: str = "The config") -> UserError:
    return UserError(f"{source} needs mending:" + "".join(f"\n  {fault}" for fault in dict.fromkeys(faults)))


def with_nulls(value: Any) -> Any:
    """`--config` passes null on as a word."""
    if isinstance(value, Mapping):
        return {key: with_nulls(part) for key, part in value.items()}
    return None if value == "null" else value


def with_lists(layer: Mapping[str, Any]) -> dict[str, Any]:
    """One entry in place of a list becomes a list, so that it is replaced whole and never merged."""
    nested = {key: value for key, value in layer.items() if isinstance(value, Mapping) and key != "recipes"}
    return {**layer, **{key: [value] if key in LISTS else with_lists(value) for key, value in nested.items()}}


def read_config(files: Iterable[Path], overrides: Mapping[str, Any]) -> Config:
    """Each file that exists goes over the one before, and `overrides` over all. Lists are replaced."""
    merged: dict[str, Any] = {}
    for layer in (*(read_yaml(path) for path in files if path.is_file()), with_nulls(overrides)):
        # A section whose keys are all commented out is read as null.
        sections = {key for key in (*STAGES, "recipes") if key != "finetune"}
        given = {key: value for key, value in layer.items() if not (value is None and key in sections)}
        update_config(merged, with_lists(given))
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        raise refuse(describe(error, Config)) from None
