"""The evaluations that the accuracy tables select from, and which of them may be compared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product, starmap
from typing import NamedTuple

import numpy as np

from senselens.errors import warn
from senselens.scoring.evaluation import Evaluation
from senselens.statistics.outcomes import AVERAGE, BITS, Outcomes
from senselens.tasks.suites.means import BEST, suite_means

from .plan import TaskRole


class View(NamedTuple):
    """Which of a model's figures is meant."""

    shots: int  # the study's. A task that sets its own stands under 0.
    measure: str | None  # None for each task's headline metric
    task: str  # or `average`, or a suite


def agreeing_methods(evaluations: Sequence[Evaluation]) -> dict[tuple[str, str], str]:
    """By task and scoring method, one name for all the methods that have given the same scores."""
    families = {(x.task, x.record["method"]): x.record["method"] for x in evaluations}
    for x in evaluations:
        for method in x.record.get("agrees_with", ()):
            joined, into = families.setdefault((x.task, method), method), families[x.task, x.record["method"]]
            families |= {key: into for key, name in families.items() if key[0] == x.task and name == joined}
    return families


def repeated_weights(evaluations: Sequence[Evaluation]) -> Iterator[tuple[str, str]]:
    """Each checkpoint that has the scores of an earlier one in its series, with that one."""
    earlier: dict[object, list[Evaluation]] = {}
    for x in (x for x in evaluations if "step" not in x.scores):  # a fine-tune's last steps hardly move
        others = earlier.setdefault((x.task, x.entry, x.shots, x.graded.scores.shape), [])
        for other in others:
            ours, theirs = x.graded.scores, other.graded.scores
            if abs(ours[0, 0] - theirs[0, 0]) <= 1e-4 and not (np.abs(ours - theirs) > 1e-4).any():
                yield x.model, other.model
                break
        others.append(x)


class Board:
    """The evaluations that have answers, by model and task."""

    def __init__(self, evaluations: Sequence[Evaluation], roles: Mapping[str, TaskRole]) -> None:
        self.evaluations, self.roles = evaluations, roles
        self.by_model: dict[tuple[str, int], dict[str, Evaluation]] = {}  # by model and shots, then by task
        for x in evaluations:
            self.by_model.setdefault((x.model, 0 if self.has_own_shots(x) else x.shots), {})[x.task] = x
        self.suites = self.whole_suites()
        self.with_accuracy = {x.task for x in evaluations if x.graded.metric != BITS}
        tasks = [x.task for x in evaluations if roles[x.task].in_average and not x.items[0].document]
        tasks = list(dict.fromkeys([task for task in tasks if task in self.with_accuracy] or tasks))
        self.averaged = [] if AVERAGE in tasks else tasks  # a user's task may have that name
        # A verdict on a run is corrected for both measures, and for the average beside several tasks.
        self.families = 4 if len({x.task for x in evaluations}) > 1 else 2
        self.members = {x.model: x.member for x in evaluations if x.member}
        self.methods = agreeing_methods(evaluations)
        self.current = {x.task: self.method(x) for x in evaluations if not x.is_deleted}
        self.windows: dict[str, dict[int, bool]] = {}  # by task, each window and whether a text exceeds it
        for x in (x for x in evaluations if "window" in x.scores):
            self.windows.setdefault(x.task, {})[x.scores["window"].iloc[0]] = x.scores["exceeds_window"].any()
        self.copies = dict(repeated_weights(evaluations))
        if self.copies:
            pairs = "; ".join(f"{copy} as {first}" for copy, first in self.copies.items())
            warn(f"These checkpoints score exactly the same, so their weights may be the same: {pairs}.")

    def has_own_shots(self, x: Evaluation) -> bool:
        return x.shots == self.roles[x.task].shots

    def measure(self, x: Evaluation, name: str | None = None) -> Outcomes | None:
        """Without a name, its accuracy, if it has one."""
        own = x.graded.measures.get(name or x.graded.metric) if name or x.graded.metric != BITS else None
        return own and replace(own, questions=self.roles[x.task].questions)

    def whole_suites(self) -> dict[tuple[str, int, str], dict[str, Outcomes]]:
        """By model, shots and suite. A model that lacks a task which another has gets no mean."""
        names = {role.suite for role in self.roles.values()}
        found: dict[tuple[str, int, str], dict[str, Outcomes]] = {}
        for (model, shots), own in self.by_model.items():
            outcomes = {
                task: measured for task, x in own.items() if (measured := self.measure(x, x.graded.metric))
            }
            found |= {(model, shots, suite): tasks for suite, tasks in suite_means(outcomes, names).items()}
        sizes = dict(sorted((suite, len(tasks)) for (_, _, suite), tasks in found.items()))
        return {key: tasks for key, tasks in found.items() if len(tasks) == sizes[key[2]]}

    def method(self, x: Evaluation) -> str:
        return self.methods[x.task, x.record["method"]]

    def may_compare(self, a: Evaluation, b: Evaluation) -> bool:
        """Not two runs in one folder, and not scores that were made in ways that may differ."""
        if a.member and b.member and a.member.origin == b.member.origin != "" and a.entry != b.entry:
            return False
        return self.method(a) == self.method(b) and a.graded.answers.index.isin(b.graded.answers.index).any()

    def history_cautions(self, x: Evaluation) -> Iterator[str]:
        if x.model in self.copies:
            yield f"has the same scores as {self.copies[x.model]}, so it may have the same weights"
        if x.is_deleted and len(x.graded.answers) < len(x.items):
            yield f"is deleted, and was scored on only {len(x.graded.answers)} of the {len(x.items)} items"
        if self.method(x) != self.current.get(x.task, self.method(x)):
            yield "was scored by an earlier version of senselens or torch, which may score otherwise"

    def window_cautions(self, x: Evaluation) -> Iterator[str]:
        """With a longer window, a model predicts the same text from more context."""
        if "window" in x.scores and len(windows := self.windows[x.task]) > 1 and any(windows.values()):
            own, sizes = x.scores["window"].iloc[0], " and ".join(map(str, sorted(windows)))
            yield f"reads {own} tokens at once, and the windows differ ({sizes}), so set the task's `window`"

    def headline_views(self) -> Iterator[View]:
        """One for each figure: its accuracy or, if it has none, its bits per byte."""
        for view in self.views():
            tasks = self.averaged if view.task == AVERAGE else []
            tasks = tasks or [t for key, own in self.suites.items() if key[2] == view.task for t in own]
            if (view.measure == BITS) == self.with_accuracy.isdisjoint(tasks or [view.task]):
                yield view

    def views(self) -> Iterator[View]:
        means = [*dict.fromkeys(suite for _, _, suite in self.suites), *([AVERAGE] if self.averaged else [])]
        tasks = [*dict.fromkeys(x.task for x in self.evaluations), *means]
        return starmap(View, product(sorted({shots for _, shots in self.by_model}), (None, BITS), tasks))

    def is_mean(self, view: View) -> bool:
        return view.task not in self.roles

    def family(self, subject: object, view: View) -> str:
        """One name for all the tests on a subject that Holm's correction runs over."""
        return repr((subject, view.shots, view.measure, self.is_mean(view)))

    def behind(self, model: str, view: View) -> list[Evaluation]:
        """The evaluations that a figure is made of. A model that lacks a task has no average."""
        own = self.by_model.get((model, view.shots), {})
        tasks = list(self.suites.get((model, view.shots, view.task), [view.task]))
        if view.task == AVERAGE and not own.keys().isdisjoint(self.averaged):
            everywhere = {
                task: x for task, x in self.by_model.get((model, 0), {}).items() if self.has_own_shots(x)
            }
            own, tasks = everywhere | own, self.averaged
        return [own[task] for task in tasks] if own.keys() >= set(tasks) else []

    def outcomes(self, model: str, view: View) -> list[Outcomes]:
        if (suite := self.suites.get((model, view.shots, view.task))) and (
            not view.measure or view.task == BEST
        ):
            # The formats' bits per byte do not mix.
            return [] if view.measure or not all(x.is_rate for x in suite.values()) else list(suite.values())
        found = [self.measure(x, view.measure) for x in self.behind(model, view)]
        return [own for own in found if own] if all(found) else []

    def are_comparable(self, model: str, other: str, view: View) -> bool:
        ours, theirs = self.behind(model, view), self.behind(other, view)
        is_alike = bool(ours) and [x.shots for x in ours] == [x.shots for x in theirs]
        return is_alike and all(map(self.may_compare, ours, theirs))
