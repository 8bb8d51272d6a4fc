"""The types that name a task and its items, and what a task's reader must offer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from senselens.items import Item, sample_places

SplitName = Literal["train", "eval", "shots"]  # only a `Benchmark` is asked for the last
ShotDraw = Literal["per-item", "fixed"]
TaskKind = Literal["written", "text"] | None  # for planning. The items of an lm-eval task tell only later.


@dataclass(frozen=True)
class TaskSpec:
    """All that is needed to read a task's items. It travels to the jobs as JSON."""

    name: str
    reader: str  # a key of READERS in catalogue.py
    settings: dict[str, Any] = field(default_factory=dict)  # all that the reader needs, as JSON values
    has_train: bool = True  # if not, a seeded part of the evaluation items is set aside for training
    statements: Literal["numbers", "sentences"] | None = None  # what its reasoning trees are made of
    lettered: bool = False  # whether it is asked with lettered options, and not as cloze
    shots: tuple[int, ...] = ()  # its own numbers of shots, which replace the study's
    kind: TaskKind = None
    window: int | None = None  # for text: the tokens that every model reads at once
    repeat_bos: bool = False  # for text: whether every window starts with the BOS token
    sample: int | None = None  # for a user's own text, which the study's `sample` leaves whole
    has_whole_documents: bool = False  # if so, none is cut into blocks, because a log has only their sums
    # If so, the sample of `eval` includes that of `heldout`, because scores on the two are compared.
    samples_held_out_half: bool = False

    @property
    def source(self) -> tuple[str, object]:
        """Return a key that two formats of one task share, as `arc-easy` and `arc-easy-letters` do."""
        return self.reader, self.settings["questions"] if self.reader == "stored" else self.settings


@dataclass(frozen=True)
class Split:
    """The items of one split, with what a user should know about how they were read."""

    items: list[Item]
    source: str  # where they came from, for people
    left_out: dict[str, int] = field(default_factory=dict)  # how many rows gave no item, by reason
    warnings: tuple[str, ...] = ()  # sentences about rows that did give an item
    departures: tuple[str, ...] = ()  # why a figure on these items cannot be set beside a published one
    shot_draw: ShotDraw | None = None  # also "fixed" where a publisher chose the shots
    usual_shots: tuple[int, ...] = ()  # the numbers of shots that the file of an lm-eval task asks for
    unchosen: int = 0  # how many more items the source has, which `sample` or `limit` left out
    scored_share: float | None = None  # of the source's items, after `sample` and `limit`


class Selection(NamedTuple):
    """Which items of a task are scored: a seeded sample in their own order, and of that the first ones."""

    sample: int | None = None
    limit: int | None = None
    seed: int = 0

    def places(self, count: int) -> Sequence[int]:
        """Return the places of the chosen items among `count`."""
        return sample_places(count, self.sample, self.seed)[: self.limit]


@dataclass(frozen=True)
class Draw:
    """The number of shots, and how they are drawn."""

    count: int
    shot_draw: ShotDraw = "per-item"
    seed: int = 0
    limit: int | None = None  # of the evaluation items, which in CORE also give the shots


class Size(NamedTuple):
    """A rough size, from which jobs estimate their memory and time."""

    eval_items: int
    train_items: int
    tokens: int  # of one item with its choices


class Reader(Protocol):
    """A `Benchmark`, or a module with these three functions."""

    def files(self, spec: TaskSpec, split: SplitName) -> list[Path]:
        """Return the files that the split is read from. A change in them makes its items stale."""

    def read(self, spec: TaskSpec, split: SplitName) -> Split:
        """Return the split's items, in the source's order."""

    def size(self, spec: TaskSpec) -> Size: ...
