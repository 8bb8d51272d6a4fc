"""What a stage tells the planner. docs/development.md shows how to write a stage."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from senselens.items import NO_CHOICES
from senselens.models.spec import ONLY_RESULTS
from senselens.study.config import StageSettings
from senselens.study.study import Case, Study
from senselens.tasks.stored import is_from_a_log

ONLY_IN_A_LOG = "only a log has this task. To score a model on it, list it under `tasks`"


@dataclass(frozen=True)
class Stage:
    """One analysis, such as accuracy or pruning, with its rules for which models and tasks it works on.

    Its functions only read the study.
    """

    name: str  # also of its folder, its rule file, its target rule and its section of the config
    settings: type[StageSettings] | None = None  # its section, unless `Config` has that already
    follows: str | None = None  # a stage whose section it uses, and with which it always runs
    takes_deleted: bool = False  # whether it can work from the scores of a deleted checkpoint
    needs_choices: bool = True  # if so, it skips held-out text and written answers
    # Why it cannot analyse a model on a task, or None if it can.
    unsupported_reason: Callable[[Study, Case], str | None] = lambda study, case: None
    # What is wrong with its settings, in sentences that each start with their key.
    errors: Callable[[Study], Iterable[str]] = lambda study: ()
    # The cases that it takes only in part or not at all for another reason, and that reason.
    remarks: Callable[[Study], Iterable[tuple[Case, str]]] = lambda study: ()
    # The cases that it takes, if they are not those that its section selects.
    select: Callable[[Study], list[Case]] | None = None

    def is_chosen(self, study: Study) -> bool:
        """Return whether a run without a target builds this stage."""
        return self.name in study.config.stages or self.follows in study.config.stages

    def selected(self, study: Study) -> list[Case]:
        """Return the cases that its section of the config selects, also those that it must skip."""
        if self.select:
            return self.select(study)
        section, task_order = study.sections[self.follows or self.name], list(study.tasks)

        def is_selected(case: Case) -> bool:
            if study.base(case.model).place == "deleted" and not self.takes_deleted:
                return False
            has_model = section.models is None or not study.model_names(case.model).isdisjoint(section.models)
            has_task = section.tasks is None or not study.task_names(case.task).isdisjoint(section.tasks)
            return has_model and has_task

        cases = filter(is_selected, dict.fromkeys([*study.grid, *study.fine_tuned_cases()]))
        return sorted(cases, key=lambda case: task_order.index(case.task))

    def reason_to_skip(self, study: Study, case: Case) -> str | None:
        """Return why it cannot work on a model and a task, or None if it can."""
        if case.model in study.stored and self.name != "accuracy":
            return ONLY_RESULTS
        if case.model not in study.stored and is_from_a_log(study.task(case.task)):
            return ONLY_IN_A_LOG
        lacks_choices = self.needs_choices and study.task(case.task).kind
        return NO_CHOICES if lacks_choices else self.unsupported_reason(study, case)

    def cases(self, study: Study) -> list[Case]:
        """Return the cases that it works on."""
        return [case for case in self.selected(study) if not self.reason_to_skip(study, case)]

    def skipped(self, study: Study) -> Iterator[tuple[Case, str]]:
        """Yield each case that it skips or takes only in part, with the reason."""
        reasons = [(case, self.reason_to_skip(study, case)) for case in self.selected(study)]
        yield from ((case, reason) for case, reason in [*reasons, *self.remarks(study)] if reason)
