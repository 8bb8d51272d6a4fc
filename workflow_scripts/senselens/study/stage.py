"""What a stage offers to the rest of the workflow. docs/development.md shows how to write one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from senselens.step import Step

if TYPE_CHECKING:  # planning should not wait for pandas
    from senselens.report.results import Results
    from senselens.report.section import Section
    from senselens.study.study import Cell, Study


@dataclass(frozen=True)
class Stage:
    name: str  # also of its rule file, its target rule and its section of the config
    config_keys: Mapping[str, tuple[Any, Any]]  # each key's type and default
    steps: Sequence[Step]
    report_section: Callable[["Results"], "Section"]
    # Why it cannot analyse a model on a task, or None if it can.
    unsupported_reason: Callable[["Study", "Cell"], str | None] = lambda study, cell: None
    # Runs once, when the models and tasks are known. It may check the stage's settings, or add to the study.
    prepare: Callable[["Study"], None] = lambda study: None
    # The models and tasks that it takes, if they are not those that its config section selects.
    select: Callable[["Study"], list["Cell"]] | None = None
    is_default: bool = True  # whether a config that lists no `stages` runs it
