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

ENTRY_LISTS = ("models", "tasks", "finetune", "pairs")  # the keys whose entries can be mappings
STAGE_NAMES = tuple(stage.name for stage in STAGES)
SECTIONS: dict[str, Any] = {
    stage.name: (stage.settings, stage.settings()) for stage in STAGES if stage.settings
}
WholeConfig = create_model(
    "WholeConfig",
    __base__=Config,
    stages=(Many[Literal[STAGE_NAMES]], []),  # type: ignore[valid-type]
    **SECTIONS,
)


class Loader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(
                    None, None, f"`{key.value}` is set twice; keep one", key.start_mark
                )
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the keys and values of a config file."""
    try:
        content = yaml.load(path.read_bytes(), Loader) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML. Mend it here:\n{error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` lines. `senselens init` writes an example.")
    return content


def with_nulls(value: Any) -> Any:
    """Return the value with None for each "null", which `--config` passes on as a word."""
    if isinstance(value, Mapping):
        return {key: with_nulls(part) for key, part in value.items()}
    return None if value == "null" else value


def with_lists(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Return a layer in which a single entry, as in `tasks: {name: mine}`, is a list of that entry.

    A later layer then replaces the entry whole, and does not merge its keys.
    """
    changed = dict(layer)
    for key, value in layer.items():
        if isinstance(value, Mapping) and key != "recipes":
            changed[key] = [value] if key in ENTRY_LISTS else with_lists(value)
    return changed


def read_config(files: Iterable[Path], overrides: Mapping[str, Any]) -> Config:
    """Return the checked config that the files and `overrides` give together.

    Each file that exists goes over the one before, and `overrides` over all. Lists are replaced.
    """
    merged: dict[str, Any] = {}
    for layer in (*(read_yaml(path) for path in files if path.is_file()), with_nulls(overrides)):
        # A section whose keys are all commented out is read as null.
        empty_sections: dict[str, Any] = {
            key: {} for key in ("accuracy", "recipes", *SECTIONS) if layer.get(key, {}) is None
        }
        update_config(merged, with_lists({**layer, **empty_sections}))
    with_a_section = [name for name in STAGE_NAMES if merged.get(name) not in (None, [])]
    merged.setdefault("stages", list(dict.fromkeys(["accuracy", *with_a_section])))
    try:
        return WholeConfig.model_validate(with_full_entries(merged))
    except ValidationError as error:
        raise config_error(describe(error, WholeConfig)) from None
