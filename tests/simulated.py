"""Simulated checkpoints and seeds, as the real verdicts take them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest, Margins, TaskRole
from senselens.results.subjects import Checkpoint, Run, SeedGroup, Subject
from senselens.statistics.outcomes import BITS, Outcomes
from senselens.verdicts.changes import KnownVerdicts, judge_changes
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.study import judge_study
from senselens.verdicts.tables import changes_table, trends_table
from senselens.verdicts.trends import judge_trends

NO_MARGIN = Margins(0, 0)  # so that only the tests themselves can prevent a false verdict


@dataclass
class World:
    """A model's ability on an item is the item's ease, plus the noises below. It is right above 0."""

    draw: np.random.Generator
    own: float = 0.1  # the standard deviation of a model's luck on all items at once
    by_item: float = 0.5  # and of its luck on each item, or group of items
    sizes: tuple = (300,)  # of the tasks
    group: int = 1
    calming: float = 1  # `own` shrinks by this factor with each evaluation, as when the learning rate falls

    def __post_init__(self):
        self.ease, self.evaluations = self.per_item(1), []

    def per_item(self, size):
        return [size * self.draw.normal(size=n)[np.arange(n) // self.group] for n in self.sizes]

    def model(self, name, level=0, checkpoint=None, group=None, taste=None):
        subject = Subject(name, checkpoint, seed_group=group and SeedGroup(group))
        level += self.own * self.draw.normal() * self.calming ** len(self.evaluations)
        for at, parts in enumerate(
            zip(self.ease, self.per_item(self.by_item), taste or self.per_item(0), strict=True)
        ):
            ability = pd.Series(level + sum(parts))
            groups = pd.Series(ability.index // self.group) if self.group > 1 else None
            values = {"acc": ability > 0, BITS: 3 - ability / 3}
            measures = {metric: Outcomes(metric, own, groups) for metric, own in values.items()}
            scores = ability.to_numpy()[:, None]
            self.evaluations.append(Evaluation(subject, f"t{at}", "acc", measures, raw_scores=scores))

    def series(self, name, steps, level=lambda step: 0, group=None):
        for step in steps:
            self.model(f"{name}@{step}", level(step), Checkpoint(Run(name), str(step), step, step), group)

    def group_of_seeds(self, name, seeds, level=0, taste=0.2):
        """`taste` is how much this way of training suits single items, with every seed."""
        liked = self.per_item(taste)
        for seed in range(seeds):
            self.model(f"{name}.{seed}", level, group=name, taste=liked)

    def manifest(self, margins=NO_MARGIN, reference=None):
        subjects, tasks = (
            {x.subject.name: x.subject for x in self.evaluations},
            {x.task: [0] for x in self.evaluations},
        )
        roles = dict.fromkeys(tasks, TaskRole())
        return Manifest(subjects, roles, dict.fromkeys(subjects, tasks), reference=reference, margins=margins)

    def verdicts(self, margins=NO_MARGIN):
        return judge_study(self.evaluations, self.manifest(margins))[0]

    def changes(self, margins=NO_MARGIN, reference=None):
        return changes_table(judge_changes(Comparer(self.evaluations, self.manifest(margins, reference)))[0])

    def changes_and_trends(self, margins=NO_MARGIN):
        comparer = Comparer(self.evaluations, self.manifest(margins))
        changes, _ = judge_changes(comparer)
        return changes_table(changes), trends_table(judge_trends(comparer, KnownVerdicts(changes)))

    def trends(self, margins=NO_MARGIN):
        return self.changes_and_trends(margins)[1]


def called(table):
    return table["verdict"].isin(["better", "worse"])


def seed_trials(trials, seeds, gain=0, **world):
    """The share of comparisons that get a verdict, by metric and task."""
    draw, found = np.random.default_rng(seeds), []
    for _ in range(trials):
        trial = World(draw, **world)
        trial.group_of_seeds("a", seeds[0])
        trial.group_of_seeds("b", seeds[1], gain)
        found.append(trial.changes().assign(called=called))
    return pd.concat(found).groupby(["metric", "task"])["called"].mean()


def series_trials(trials, steps, level=lambda step: 0, **world):
    """The changes and the trends of each simulated run."""
    draw = np.random.default_rng(len(steps))
    for _ in range(trials):
        trial = World(draw, **world)
        trial.series("run", steps, level)
        yield trial.changes_and_trends()


def any_verdict(changes, trends):
    return called(changes).any() or called(trends).any() or (trends["last_against_best"] == "worse").any()
