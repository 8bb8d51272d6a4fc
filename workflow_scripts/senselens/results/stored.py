"""Stored results: what is in a folder of results, whichever program wrote it. `readers/` makes these."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from senselens.results.subjects import Unit

Format = Literal["evaluator", "lm-eval", "inspect", "table"]
# As the value of a condition: there was no such thing, or there was one whose text is not known.
ABSENT, UNKNOWN = "none", "unknown"
NOT_STORED = "its stored results have no scores on this task"


@dataclass(frozen=True)
class StoredScores:
    """Where one model's results on one task lie, and how the task was asked."""

    task: str
    shots: int = 0
    format: Format = "evaluator"
    path: str = ""
    content_hash: str = ""  # of the file at `path`
    items_path: str = ""  # of an Evaluator: the file that has its items. A log has its own.
    items_hash: str = ""  # of a log: equal for two that have the same items
    metric: str = "acc"  # that the task goes by
    is_text: bool = False  # whether its items are documents
    is_lettered: bool = False
    questions: str = ""  # equal for two tasks that ask the same questions, perhaps in another format
    missing_because: str = ""  # if the model was to be scored on the task, and was not
    # Of a group: whether its members count equally or by size. It is empty if the log's figures fit both.
    weighting: Literal["", "equal", "by size"] = ""
    # Which part of a log it is, by the log's own names.
    logged_task: str = ""
    logged_model: str = ""
    logged_step: int | None = None

    @property
    def is_log(self) -> bool:
        return self.format != "evaluator"


@dataclass(frozen=True)
class StoredModel:
    """A model, or a checkpoint if it has a label."""

    scores: tuple[StoredScores, ...]
    label: str = ""  # such as "500" or "final"
    step: int | None = None
    tokens: int | None = None


@dataclass(frozen=True)
class StoredRun:
    """A training run in a folder of results, or a single model."""

    models: list[StoredModel]  # in the order of training
    name_ending: str = ""  # after the entry's name, such as "-old1", if the folder has several runs or models
    unit: Unit = "step"
    planned_steps: int | None = None
    parted_because: str = ""  # why it is not the newest run in its folder


@dataclass(frozen=True)
class StoredResults:
    """All that is in one folder of results."""

    runs: list[StoredRun]
    files: list[Path]  # A new or changed one means that there are new results.
    notices: list[str] = field(default_factory=list)  # a sentence on each thing that was left out
