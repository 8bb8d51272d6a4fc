"""What names a task, and what a task's module must offer.

A task's module has two functions:

    files(spec, split) -> list[Path]   the files that the split is read from, whose content makes it stale
    read(spec, split) -> Split         its items, in the source's order
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from senselens.items import Item

SplitName = Literal["train", "eval"]


@dataclass(frozen=True)
class TaskSpec:
    name: str
    module: str  # under senselens.tasks
    settings: dict[str, Any] = field(default_factory=dict)  # all that the module needs, as JSON values
    has_train: bool = True  # if not, a seeded part of the evaluation items is set aside for training
    statements: Literal["numbers", "sentences"] | None = None  # what its reasoning trees are made of


@dataclass(frozen=True)
class Split:
    items: list[Item]
    source: str  # where they came from, for people
    left_out: dict[str, int] = field(default_factory=dict)  # how many rows gave no item, by reason
