"""The manifest of a study: all that the tables, figures and verdicts need to know of its config."""

from dataclasses import dataclass, field
from typing import NamedTuple

from senselens.results.stored import NOT_STORED, StoredScores
from senselens.results.subjects import Label, Subject
from senselens.statistics.metrics import Direction, is_rate

DEFAULT_MARGIN = 0.01  # one point of accuracy, and about 1% of a small model's bits per byte
Setting = bool | int | float | str  # a label of an entry, such as its learning rate


class Margins(NamedTuple):
    """The largest differences that do not matter, in accuracy and in bits per byte."""

    accuracy: float = 0
    bits: float = 0  # per byte

    def of(self, metric: str, direction: Direction | None) -> float:
        """Return a metric's margin. One with a scale of its own has none, as no size is known to be small."""
        return 0 if direction else self.accuracy if is_rate(metric, direction) else self.bits


@dataclass(frozen=True)
class TaskRole:
    """How the tables treat a task."""

    headline_metric: str = "acc"
    answer_metric: str = "acc"  # which picks the answers. It differs where the headline is bits per byte.
    in_average: bool = True
    suite: str = ""  # the suite in whose own mean it counts. It is then not in the average.
    questions: str = ""  # the first task that has the same questions, perhaps in another format
    is_lettered: bool = False
    is_benchmark: bool = False  # whether it is a published benchmark, and no task of the user's
    # Its number of shots, if it sets one whatever the study's numbers are. If each model was given one number
    # outside the study, it has them all, and the models are compared even so.
    own_shots: tuple[int, ...] = ()


@dataclass(frozen=True)
class Suite:
    """Tasks that have a published mean of their own, such as CORE."""

    name: str
    published_name: str
    formats: tuple[tuple[str, ...], ...]  # for each part of the mean, the tasks of which the best one counts
    baselines: dict[str, float] = field(default_factory=dict)  # by task, the accuracy that counts as 0

    @property
    def tasks(self) -> list[str]:
        return [task for tasks in zip(*self.formats, strict=True) for task in tasks]

    @property
    def picks_best_format(self) -> bool:
        return len(self.formats[0]) > 1


@dataclass(frozen=True)
class StoredCase:
    """One model on one task, whose scores the study reads from a folder of results."""

    model: str
    scores: StoredScores
    study_items: str  # the path of the study's items file, whose rows the scores get


@dataclass(frozen=True)
class Manifest:
    """The subjects, tasks and settings of a study, as the steps that gather results get them."""

    subjects: dict[str, Subject]  # by name
    tasks: dict[str, TaskRole]  # in the config's order
    # The evaluations that get verdicts: by subject and task, the numbers of shots. The first subject's entry
    # is the reference, unless `reference` names another.
    planned: dict[str, dict[str, list[int]]]
    suites: tuple[Suite, ...] = ()
    reference: Subject | None = None
    margins: Margins = Margins()  # noqa: RUF009 (a named tuple cannot change)
    # The labels of each entry, by the name of its model, run or seed group.
    settings: dict[str, dict[str, Setting]] = field(default_factory=dict)
    stored: tuple[StoredCase, ...] = ()
    # What the user says of other tools' metrics: those that tasks go by, and which way each is better.
    named_metrics: tuple[str, ...] = ()
    directions: dict[str, Direction] = field(default_factory=dict)

    def subject(self, name: str) -> Subject:
        """Return the model of this name.

        Any other name, such as a skipped folder's, gives a plain subject.
        """
        return self.subjects.get(name) or Subject(name)

    def label(self, task: str, model: str, shots: int = 0) -> Label:
        """Return the name for readers of the model that a table or a path names. See `Subject.label`."""
        return self.subject(model).label(task, shots)

    @property
    def bases(self) -> dict[str, str]:
        """Return the name of each fine-tuned model's base."""
        return {name: subject.fine_tune.base for name, subject in self.subjects.items() if subject.fine_tune}

    @property
    def attempted(self) -> set[tuple[str, str]]:
        """Return each model and task whose evaluation was tried. Stored results may have skipped a task."""
        planned = {(model, task) for model, tasks in self.planned.items() for task in tasks}
        return planned - {
            (case.model, case.scores.task)
            for case in self.stored
            if case.scores.missing_because == NOT_STORED
        }

    def study_shots(self, task: str, shots: int) -> int:
        """Return the number in the config's `shots` under which an evaluation stands.

        A task that sets its own number stands under 0.
        """
        return 0 if shots in self.tasks[task].own_shots else shots
