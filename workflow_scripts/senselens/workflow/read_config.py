"""From the layers of YAML to one checked config, with every stage's keys."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import ValidationError, create_model
from snakemake.utils import update_config

from senselens.errors import UserError
from senselens.stages import STAGES
from senselens.study.config import Config, Many
from senselens.study.config_errors import config_error, describe
from senselens.workflow.short_forms import with_full_entries

LISTS = ("models", "tasks", "finetune", "pairs")  # the keys whose entries can be mappings
NAMES = tuple(stage.name for stage in STAGES)
SECTIONS: dict[str, Any] = {x.name: (x.settings, x.settings()) for x in STAGES if x.settings}
WholeConfig = create_model(
    "WholeConfig",
    __base__=Config,
    stages=(Many[Literal[NAMES]], []),  # type: ignore[valid-type]
    **SECTIONS,
)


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
        empty: dict[str, Any] = {
            key: {} for key in ("accuracy", "recipes", *SECTIONS) if layer.get(key, {}) is None
        }
        update_config(merged, with_lists({**layer, **empty}))
    with_a_section = [name for name in NAMES if merged.get(name) not in (None, [])]
    merged.setdefault("stages", list(dict.fromkeys(["accuracy", *with_a_section])))
    try:
        return WholeConfig.model_validate(with_full_entries(merged))
    except ValidationError as error:
        raise config_error(describe(error, WholeConfig)) from None
