"""Recipes: every setting of one fine-tuning run. The built-in ones are in recipes.yaml."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from senselens.errors import UserError, suggest
from senselens.study.config_errors import describe
from senselens.study.entries import checked_name

BUILT_IN: dict[str, dict[str, Any]] = yaml.safe_load(
    Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
)


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    objective: Literal["blend", "head", "choices", "lm"]
    tune: Literal["all", "layers", "attention", "mlp", "lora"]
    lora_rank: int = Field(ge=1)
    optimizer: Literal["adamw", "adafactor"]
    learning_rate: float = Field(gt=0)
    head_learning_rate: float | None = Field(gt=0)
    final_learning_rate: float = Field(ge=0)
    warmup: float = Field(ge=0, lt=1)
    weight_decay: float = Field(ge=0)
    clip: float | None = Field(gt=0)
    dropout: float | None = Field(ge=0, lt=1)
    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    accumulation: int = Field(ge=1)
    max_items: int | None = Field(ge=1)
    validation_items: int = Field(ge=1)
    mixed_precision: Literal["never", "gpu", "always"]
    gradient_checkpointing: bool
    save_every: int = Field(ge=1)
    validations_per_epoch: int = Field(ge=1)
    validate_start: bool
    patience: int | None = Field(ge=1)
    keep_every: int | None = Field(ge=1)

    @property
    def bytes_per_parameter(self) -> int:
        """Return the bytes for a weight and, if it is trained, for its gradient and the optimiser's state."""
        return 4 if self.tune == "lora" else 10 if self.optimizer == "adafactor" else 18


def recipe_settings(
    name: str, added: dict[str, dict[str, Any]], seen: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Return a recipe's own settings, with those of its `base` for the rest."""
    known = {**added, **BUILT_IN}
    if name not in known:
        raise UserError(f"There is no recipe '{name}'. {suggest(name, known)}")
    if name in seen:
        raise UserError(f"Recipe '{name}' is its own base. Base it on a built-in recipe.")
    settings = dict(known[name])
    if name == "quick":
        return settings
    return {**recipe_settings(str(settings.pop("base", "quick")), added, (*seen, name)), **settings}


def find_recipe(name: str, added: dict[str, dict[str, Any]]) -> Recipe:
    """Return the recipe of this name, which is built in or is among those that the config `added`."""
    try:
        return Recipe.model_validate(recipe_settings(checked_name(name), added))
    except ValidationError as error:
        raise UserError("\n  ".join(describe(error, Recipe, name))) from None
