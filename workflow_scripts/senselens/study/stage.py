"""What a stage tells the planner. docs/development.md shows how to write a stage."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from senselens.study.config import StageSettings

if TYPE_CHECKING:
    from senselens.study.study import Case, Study


@dataclass(frozen=True)
class Stage:
    """Its functions only read the study."""

    name: str  # also of its folder, its rule file, its target rule and its section of the config
    settings: type[StageSettings] | None = None  # its section, unless `Config` has that already
    follows: str | None = None  # a stage whose section it uses, and with which it always runs
    takes_deleted: bool = False  # whether it can work from the scores of a deleted checkpoint
    needs_choices: bool = True  # if so, it skips held-out text and written answers
    # Why it cannot analyse a model on a task, or None if it can.
    unsupported_reason: Callable[["Study", "Case"], str | None] = lambda study, case: None
    # What is wrong with its settings, in sentences that each start with their key.
    errors: Callable[["Study"], Iterable[str]] = lambda study: ()
    # The cases that it takes only in part or not at all for another reason, and that reason.
    remarks: Callable[["Study"], Iterable[tuple["Case", str]]] = lambda study: ()
    # The cases that it takes, if they are not those that its section selects.
    select: Callable[["Study"], list["Case"]] | None = None
