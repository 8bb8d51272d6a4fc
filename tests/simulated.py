"""Simulated checkpoints and seeds, as the real verdicts take them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest, Margins, TaskRole
from senselens.results.positions import checkpoints_of
from senselens.results.subjects import Checkpoint, Run, SeedGroup, Subject
from senselens.stages.accuracy.section import on_comparisons
from senselens.statistics.metrics import BITS
from senselens.statistics.outcomes import Outcomes
from senselens.verdicts.changes import judge_changes
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.study import judge_study
from senselens.verdicts.tables import changes_table, trends_table

MARGINS = Margins(0.01, 0.01)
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
        verdicts = self.verdicts(margins)
        return changes_table(verdicts.changes), trends_table(verdicts.trends, verdicts.best_checkpoints)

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
    return called(changes).any() or called(trends).any()


DOMAINS = ("books", "code", "math", "news", "web")


class TextWorld:
    """Bits per byte on five domains. A loss is the document's own, plus the level, the wobble and luck."""

    def __init__(self, draw, wobble=0.02, by_item=0.05, documents=40, domains=DOMAINS):
        self.draw, self.wobble, self.by_item, self.evaluations = draw, wobble, by_item, []
        self.rows = {
            name: pd.RangeIndex(at * documents, (at + 1) * documents) for at, name in enumerate(domains)
        }
        count = documents * len(domains)
        self.own_loss, self.sizes = (
            3 + 0.3 * draw.normal(size=count),
            pd.Series(draw.integers(500, 2000, count)),
        )
        # What one domain's figure varies by from one checkpoint to the next, if nothing changes.
        self.deviation = (wobble**2 + by_item**2 * 1.12 / documents) ** 0.5

    def model(self, name, level=lambda domain: 0, checkpoint=None, group=None):
        losses = self.own_loss + self.by_item * self.draw.normal(size=len(self.own_loss))
        for domain, rows in self.rows.items():
            # A change hits some documents more than others.
            reach = 1 + 0.3 * np.sin(rows)
            losses[rows] += level(domain) * reach + self.wobble * self.draw.normal()
        measures = {BITS: Outcomes(BITS, pd.Series(losses), weights=self.sizes)}
        subject = Subject(name, checkpoint, seed_group=group and SeedGroup(group))
        self.evaluations.append(
            Evaluation(subject, "text", BITS, measures, is_text=True, categories=self.rows)
        )

    def series(self, run, steps, level=lambda step, domain: 0, group=None, tokens_per_step=None):
        run = Run(run) if isinstance(run, str) else run
        for checkpoint in checkpoints_of(run, list(map(str, steps)), steps, tokens_per_step=tokens_per_step):
            self.model(checkpoint.name, partial(level, checkpoint.step), checkpoint, group)

    manifest, verdicts = World.manifest, World.verdicts


def findings(verdicts):
    return list(map(str, on_comparisons(verdicts)))


def fails_gate(verdicts):
    return any(vars(verdicts.failures).values())


def lasting_breaks(verdicts):
    return [run_break for run_break in verdicts.breaks if not run_break.is_spike]
