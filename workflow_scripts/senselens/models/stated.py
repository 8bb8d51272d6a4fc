"""Makes sure that a network is built with the values that its config.json states."""

from collections.abc import Iterator, Mapping
from typing import Any

import transformers

from senselens.errors import UserError

ROPE_BASICS = ("rope_theta", "partial_rotary_factor")


def restore_rope(config: transformers.PretrainedConfig, stated: Mapping[str, Any]) -> None:
    """Put back the RoPE settings of config.json that transformers has dropped.

    transformers lets a `rope_scaling` replace all of `rope_parameters`, and fills the gaps by default.
    """
    for name, part in vars(config).items():
        if isinstance(part, transformers.PretrainedConfig) and isinstance(stated.get(name), dict):
            restore_rope(part, stated[name])
    parameters, scaling = stated.get("rope_parameters") or {}, stated.get("rope_scaling")
    for key in ROPE_BASICS:
        if scaling and key in parameters and key not in scaling:
            config.rope_parameters[key] = parameters[key]
        # Older versions also keep a family's default as an attribute, which later replaces the stated value.
        if key in (meant := parameters | (scaling or {})) and key in vars(config) and key not in stated:
            vars(config)[key] = config.rope_parameters[key] = meant[key]


def numbers(settings: Mapping[Any, Any]) -> Iterator[tuple[str, float]]:
    """Yield each number at any depth, with its key. transformers moves some keys to another depth."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from numbers(value)
        elif type(value) in (int, float):
            yield key, value


def apply_stated(source: str, config: transformers.PretrainedConfig, stated: Mapping[str, Any]) -> None:
    """Make the config agree with `stated`, the content of config.json, or refuse it.

    transformers may set a value to 0 or None if its feature is off.
    """
    restore_rope(config, stated)
    used = list(numbers(config.to_dict()))
    for key, value in numbers(stated):
        others = [number for name, number in used if name == key and number]
        if others and (key, value) not in used:
            raise UserError(
                f"The config.json of {source} has {key} {value:g}, but transformers would use {others[0]:g}. "
                f"Give {key} once, in the place where save_pretrained writes it."
            )
