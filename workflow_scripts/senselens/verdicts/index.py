"""Finds the evaluations and the outcomes behind a figure: a subject's on a task, a suite or the average."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.results.subjects import Subject
from senselens.statistics.metrics import BITS, Direction, sign_of_gain
from senselens.statistics.outcomes import AVERAGE, Outcomes
from senselens.verdicts.suites import suite_outcomes

Kind = Literal["task", "category", "suite", "average"]
FEWEST_IN_A_CATEGORY = 30  # questions, for it to get verdicts. A domain of text always gets them.


class MetricKey(NamedTuple):
    """Says which of a subject's figures is meant."""

    study_shots: int  # a task that sets its own number of shots stands under 0
    in_units: bool  # whether bits per byte are meant, or a metric with a scale of its own, and no accuracy
    name: str  # of the task or the suite, or "average"
    kind: Kind = "task"
    category: str | None = None  # of the task's questions, or a domain of its text

    @property
    def corrected_with(self) -> Hashable:
        """What the keys have in common whose tests are corrected together.

        Means are apart from tasks. A task's categories are apart too, so they do not weaken its own test.
        """
        if self.kind == "category":
            return self.study_shots, self.name
        return self.study_shots, self.in_units, self.kind == "task"

    @property
    def title(self) -> str:
        """Its name for readers, such as "piqa" or "held-out: math"."""
        return f"{self.name}: {self.category}" if self.category else self.name

    @property
    def whole_task(self) -> "MetricKey":
        """The key of the task that a category is a part of."""
        return self._replace(kind="task", category=None)


@dataclass(frozen=True)
class Scope:
    """What a figure was measured on."""

    task: str  # or a suite, or "average"
    kind: Kind = "task"
    category: str | None = None
    in_units: bool = False  # whether it is in bits per byte or on a metric's own scale, and so is no rate
    shots: int | None = 0  # None for a mean over tasks with different numbers
    study_shots: int = 0
    shot_draw: str | None = None
    suite: str = ""  # the suite that it is, or in whose mean it counts
    by_itself: bool = False  # whether it is a task outside every mean, as held-out text is
    is_text: bool = False  # whether its items are documents, and its categories domains
    own_metric: str = ""  # if the figure is in a metric with a scale of its own
    direction: Direction | None = None  # of that metric
    left_out: tuple[str, ...] = ()  # for the average, the tasks with accuracy that it does not include
    most_items: int | None = None  # that its tasks have without `sample` and `limit`, if that is known

    @property
    def measure(self) -> str:
        """What the figure is in, for readers."""
        return self.own_metric or ("bits per byte" if self.in_units else "accuracy")

    @property
    def sign_of_gain(self) -> int:
        return sign_of_gain(BITS if self.in_units else "acc", self.direction)

    @property
    def key(self) -> MetricKey:
        return MetricKey(self.study_shots, self.in_units, self.task, self.kind, self.category)

    @property
    def is_mean(self) -> bool:
        return self.kind in ("suite", "average")

    @property
    def part(self) -> str:
        """The part of the study that it is summed up in: a suite, a task by itself, or "" for the average."""
        return self.suite or (self.task if self.by_itself else "")


def most_items(evaluations: Iterable[Evaluation]) -> int | None:
    """Return how many items these evaluations would have on their whole tasks, or None if one cannot tell."""
    total = 0
    for evaluation in evaluations:
        if not evaluation.asking.scored_share:
            return None
        total += round(len(evaluation.items) / evaluation.asking.scored_share)
    return total


class EvaluationIndex:
    """The evaluations of a study whose items have answers."""

    def __init__(self, evaluations: Iterable[Evaluation], manifest: Manifest) -> None:
        self.evaluations, self.manifest = (
            [evaluation for evaluation in evaluations if evaluation.measures],
            manifest,
        )
        self.by_subject: dict[tuple[str, int], dict[str, Evaluation]] = {}  # by name and study shots
        for evaluation in self.evaluations:
            shots = manifest.study_shots(evaluation.task, evaluation.shots)
            self.by_subject.setdefault((evaluation.subject.name, shots), {})[evaluation.task] = evaluation
        self.tasks = list(dict.fromkeys(evaluation.task for evaluation in self.evaluations))
        self.tasks_with_accuracy = {
            evaluation.task for evaluation in self.evaluations if evaluation.has_accuracy
        }
        self.averaged_tasks = self.find_averaged_tasks()
        self.tasks_outside_average = tuple(
            task
            for task in self.tasks
            if task in self.tasks_with_accuracy
            and not (task in self.averaged_tasks or manifest.tasks[task].suite)
        )
        self.suites = {suite.name: suite for suite in manifest.suites}
        self.suite_parts = self.find_suite_parts()
        self.judged_categories, self.small_categories = self.find_categories()
        self.outcomes = cache(self.find_outcomes)

    def find_categories(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """Return by task the categories that get verdicts, and those that have too few questions for that."""
        judged, small = dict[str, list[str]](), dict[str, list[str]]()
        for task in self.tasks:
            evaluations = [evaluation for evaluation in self.evaluations if evaluation.task == task]
            sizes = Counter[str]()  # the most items that any model has in each category
            for evaluation in evaluations:
                sizes |= Counter({name: len(rows) for name, rows in evaluation.categories.items()})
            for name, size in sizes.items() if len(sizes) > 1 else ():
                has_enough = evaluations[0].is_text or size >= FEWEST_IN_A_CATEGORY
                (judged if has_enough else small).setdefault(task, []).append(name)
        return judged, small

    def find_averaged_tasks(self) -> list[str]:
        """Return the tasks of the average.

        It is of accuracies if there are any. Held-out text and metrics with their own scale stay out.
        """
        apart = {
            evaluation.task
            for evaluation in self.evaluations
            if evaluation.is_text or evaluation.outcomes.has_own_scale
        }
        tasks = [task for task in self.tasks if self.manifest.tasks[task].in_average and task not in apart]
        if AVERAGE in self.tasks:  # a user's task has taken the name
            return []
        return [task for task in tasks if task in self.tasks_with_accuracy] or tasks

    def find_suite_parts(self) -> dict[tuple[str, int, str], dict[str, Outcomes]]:
        """Return, by subject's name, study shots and suite, the outcomes that the suite averages.

        A subject that lacks a task which another one has gets no mean.
        """
        parts: dict[tuple[str, int, str], dict[str, Outcomes]] = {}
        for (name, shots), evaluations in self.by_subject.items() if self.suites else ():
            by_task = {
                task: outcomes
                for task, evaluation in evaluations.items()
                if (outcomes := self.measure(evaluation, evaluation.metric))
            }
            parts |= {
                (name, shots, suite.name): suite_outcomes(suite, by_task) for suite in self.suites.values()
            }
        # By suite and task, the first of the task's formats. It names the part, whichever format counts.
        part_of = {
            (suite.name, task): formats[0]
            for suite in self.suites.values()
            for formats in suite.formats
            for task in formats
        }
        having = {key: {part_of[key[2], task] for task in tasks} for key, tasks in parts.items()}
        wanted = {suite: set[str]() for suite in self.suites}
        for (_, _, suite), names in having.items():
            wanted[suite] |= names
        return {key: tasks for key, tasks in parts.items() if tasks and having[key] == wanted[key[2]]}

    def measure(self, evaluation: Evaluation, metric: str, category: str | None = None) -> Outcomes | None:
        """Return each item's outcome by a metric. It says which other tasks ask the same questions."""
        outcomes = evaluation.in_category(category, metric) if category else evaluation.measures.get(metric)
        return outcomes and replace(outcomes, questions=self.manifest.tasks[evaluation.task].questions)

    def all_keys(self) -> list[MetricKey]:
        """Return a key for every figure that some subject may have, in accuracy and in bits per byte."""
        names: list[tuple[str, Kind]] = [(task, "task") for task in self.tasks]
        names += [(suite, "suite") for suite in dict.fromkeys(suite for _, _, suite in self.suite_parts)]
        names += [(AVERAGE, "average")] if self.averaged_tasks else []
        return [
            MetricKey(shots, in_units, name, kind)
            for shots in sorted({shots for _, shots in self.by_subject})
            for in_units in (False, True)
            for name, kind in names
        ]

    def category_keys(self) -> list[MetricKey]:
        """Return a key for every figure on a category that gets verdicts."""
        return [
            key._replace(kind="category", category=category)
            for key in self.all_keys()
            if key.kind == "task" and (key.in_units or key.name in self.tasks_with_accuracy)
            for category in self.judged_categories.get(key.name, ())
        ]

    def keys_with_categories(self) -> list[MetricKey]:
        return [*self.all_keys(), *self.category_keys()]

    def repeats_a_task(self, key: MetricKey) -> bool:
        """Return whether it is the average of only one task."""
        return key.kind == "average" and len(self.averaged_tasks) == 1

    def families_like(self, key: MetricKey) -> int:
        """Return the number of tasks that have categories, if the key is a category's, and else 1."""
        return len(self.judged_categories) if key.kind == "category" else 1

    def headline_keys(self) -> list[MetricKey]:
        """Return one key for each task and each mean: for its accuracy, or else for its bits per byte."""

        def has_accuracy(key: MetricKey) -> bool:
            if key.kind == "suite":
                return not self.tasks_with_accuracy.isdisjoint(self.suites[key.name].tasks)
            return not self.tasks_with_accuracy.isdisjoint(
                self.averaged_tasks if key.kind == "average" else [key.name]
            )

        return [key for key in self.all_keys() if key.in_units != has_accuracy(key)]

    @property
    def family_count(self) -> int:
        """The number of families in a verdict on a run: both measures, on the tasks and on their mean."""
        return 4 if len(self.tasks) > 1 else 2

    def evaluations_for(self, subject: Subject, key: MetricKey) -> list[Evaluation]:
        """Return the evaluations that a figure is made of, or none if the subject lacks one of them."""
        by_task, tasks = self.by_subject.get((subject.name, key.study_shots), {}), [key.name]
        if key.kind == "suite":
            tasks = list(self.suite_parts.get((subject.name, key.study_shots, key.name), ()))
        elif key.kind == "average":
            tasks = [] if by_task.keys().isdisjoint(self.averaged_tasks) else self.averaged_tasks
            # A task that sets its own shots counts in the average under each of the study's numbers.
            under_zero = self.by_subject.get((subject.name, 0), {}).values()
            by_task = {
                evaluation.task: evaluation
                for evaluation in under_zero
                if evaluation.shots in self.manifest.tasks[evaluation.task].own_shots
            } | by_task
        return [by_task[task] for task in tasks] if by_task.keys() >= set(tasks) else []

    def find_outcomes(self, subject: Subject, key: MetricKey) -> list[Outcomes]:
        """Return the outcomes on each task of a figure, or none if the subject does not have that figure."""
        if key.kind == "suite" and not key.in_units:
            parts = list(self.suite_parts.get((subject.name, key.study_shots, key.name), {}).values())
            return parts if all(part.is_rate for part in parts) else []
        if key.kind == "suite" and self.suites[key.name].picks_best_format:  # it has no bits per byte
            return []
        evaluations = self.evaluations_for(subject, key)
        measured = [
            outcomes
            for evaluation in evaluations
            if (key.in_units or evaluation.has_accuracy)
            and (
                outcomes := self.measure(
                    evaluation,
                    BITS if key.in_units and evaluation.has_accuracy else evaluation.metric,
                    key.category,
                )
            )
        ]
        return measured if len(measured) == len(evaluations) else []

    def scope(self, subject: Subject, key: MetricKey) -> Scope:
        evaluations = self.evaluations_for(subject, key)
        askings = [evaluation.asking for evaluation in evaluations]
        shots, draws = {asking.shots for asking in askings}, {asking.shot_draw for asking in askings}
        is_task = key.kind in ("task", "category")
        own_scale = next(
            (evaluation.outcomes for evaluation in evaluations if evaluation.outcomes.has_own_scale), None
        )
        return Scope(
            key.name,
            key.kind,
            key.category,
            key.in_units,
            shots=shots.pop() if len(shots) == 1 else None,
            study_shots=key.study_shots,
            shot_draw=next((draw for draw in ("fixed", "per-item") if draw in draws), None),
            suite=self.manifest.tasks[key.name].suite if is_task else key.name if key.kind == "suite" else "",
            by_itself=is_task
            and key.name not in self.tasks_with_accuracy
            and key.name not in self.averaged_tasks,
            is_text=all(evaluation.is_text for evaluation in evaluations),
            own_metric=own_scale.metric if own_scale else "",
            direction=own_scale.direction if own_scale else None,
            left_out=self.tasks_outside_average if key.kind == "average" else (),
            most_items=None if key.category else most_items(evaluations),
        )
