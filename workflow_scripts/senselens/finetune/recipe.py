"""A recipe: every setting of one fine-tuning run. The named ones are in recipes.yaml."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    objective: Literal["head", "choices", "lm"]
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
