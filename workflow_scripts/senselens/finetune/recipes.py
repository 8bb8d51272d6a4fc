"""The named recipes: the built-in ones, and those that a config adds."""

from pathlib import Path
from typing import Any

import yaml

from senselens.errors import UserError, suggest

BUILT_IN: dict[str, dict[str, Any]] = yaml.safe_load(
    Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
)


def recipe_settings(
    name: str, added: dict[str, dict[str, Any]], seen: tuple[str, ...] = ()
) -> dict[str, Any]:
    """A recipe's own settings, over those of its `base`."""
    known = {**added, **BUILT_IN}
    if name not in known:
        raise UserError(f"There is no recipe '{name}'. {suggest(name, known)}")
    if name in seen:
        raise UserError(f"Recipe '{name}' is its own base. Base it on a built-in recipe.")
    settings = dict(known[name])
    if name == "quick":
        return settings
    return {**recipe_settings(str(settings.pop("base", "quick")), added, (*seen, name)), **settings}
