"""The figures that papers print: each subject on each task, on each suite and on the average."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import Literal

from senselens.results.evaluation import Evaluation
from senselens.results.manifest import Manifest
from senselens.results.subjects import Run, SeedGroup, Subject
from senselens.statistics.compare import shared_metric
from senselens.statistics.estimate import estimate
from senselens.statistics.intervals import Estimate
from senselens.verdicts.asking import prompt_parts_in
from senselens.verdicts.baselines import Standing
from senselens.verdicts.comparing import Comparer, Seed
from senselens.verdicts.copies import repeated_checkpoints
from senselens.verdicts.index import EvaluationIndex, MetricKey, Scope
from senselens.verdicts.lineup import StepRange
from senselens.verdicts.progress import by_progress
from senselens.verdicts.suites import suite_departure

Rank = Literal["best", "tied", ""]


@dataclass(frozen=True)
class Headline:
    """A subject's figure by the headline metric. It is a line of summary.csv."""

    subject: Subject
    scope: Scope
    metric: str  # "headline" for a mean over different metrics
    estimate: Estimate
    bits: Estimate | None = None  # per byte, of the right answers or of the text
    chance: float | None = None
    standing: Standing = field(default_factory=Standing)
    caution: str = ""  # what would make the figure mislead
    published_protocol: str = ""
    departures: str = ""  # why the figure cannot be set beside a published one
    seed_count: int | None = None  # of a mean over seeds
    steps: StepRange | None = None  # the checkpoints that count in it
    unfinished: dict[str, int] = field(default_factory=dict)  # counts of unfinished written answers
    prompt_parts: tuple[str, ...] = ()  # "chat template" and "system prompt", if the model had them
    has_unknown_prompts: bool = False  # as for a plain table of results, which does not tell its shots
    mean_of: tuple[str, ...] = ()  # the tasks of an average
    is_deleted: bool = False
    rank: Rank = ""  # among the study's entries. "tied" means that the best one is not shown to beat it.

    @property
    def is_in_units(self) -> bool:
        return self.scope.in_units


def beside_published(index: EvaluationIndex, models: Sequence[Subject], key: MetricKey) -> tuple[str, str]:
    """Return the published protocol that a figure of these models follows, and how it departs from that."""
    keys = [key]
    if key.kind == "suite":  # the better format is chosen from both, so all of its tasks count
        keys = [key._replace(name=task, kind="task") for task in index.suites[key.name].tasks]
    evaluations = [
        evaluation for model in models for part in keys for evaluation in index.evaluations_for(model, part)
    ]
    by_task: dict[str, dict[str, None]] = {}
    for evaluation in evaluations:
        by_task.setdefault(evaluation.task, {}).update(dict.fromkeys(evaluation.asking.departures))
    if key.kind == "suite":
        departures = suite_departure(index.suites[key.name], by_task)
    elif key.kind == "average":
        departures = see_tasks([task for task, reasons in by_task.items() if reasons])
    else:
        departures = "; ".join(by_task[key.name])
    protocols = {evaluation.asking.published_protocol for evaluation in evaluations}
    return protocols.pop() if len(protocols) == 1 else "", departures


def see_tasks(tasks: Sequence[str]) -> str:
    return f"see {', '.join(tasks)}" if tasks else ""


def headline_over(comparer: Comparer, subject: Subject, seeds: Sequence[Seed], key: MetricKey) -> Headline:
    """Return the mean over these seeds of a figure that all their models have."""
    index, models = comparer.index, list(chain(*seeds))
    outcomes, noises = comparer.mean_over_seeds(seeds, key)
    bits, noises_of_bits = comparer.mean_over_seeds(seeds, key._replace(in_units=True))
    scope = index.scope(models[0], key)
    evaluations = index.evaluations_for(models[0], key)
    chance = None if scope.is_mean else index.measure(evaluations[0], "chance", key.category)
    protocol, departures = beside_published(index, models, key)
    return Headline(
        subject,
        scope,
        shared_metric(outcomes),
        estimate(*outcomes, noises=noises),
        bits=estimate(*bits, noises=noises_of_bits) if bits and not scope.own_metric else None,
        chance=estimate(chance).value if chance else None,
        caution=departures if key.kind == "suite" else "",
        published_protocol=protocol,
        departures=departures,
        seed_count=len(seeds) if subject.is_seed_mean else None,
        steps=comparer.lineup.step_range(models),
        prompt_parts=prompt_parts_in(evaluations),
        has_unknown_prompts=any(evaluation.asking.is_from_table for evaluation in evaluations),
        mean_of=tuple(evaluation.task for evaluation in evaluations) if key.kind == "average" else (),
    )


def cautions_by_evaluation(evaluations: Sequence[Evaluation], manifest: Manifest) -> dict[Evaluation, str]:
    """Return each evaluation's own cautions, after those that only show beside the other evaluations."""
    copies = repeated_checkpoints(evaluations)
    windows: dict[str, set[int]] = {}
    for evaluation in evaluations:
        windows.setdefault(evaluation.task, set()).update(filter(None, [evaluation.asking.window]))
    # With a longer window, a model predicts the same text from more context.
    with_unlike_windows = {
        evaluation.task
        for evaluation in evaluations
        if evaluation.asking.exceeds_window and len(windows[evaluation.task]) > 1
    }

    def cautions(evaluation: Evaluation) -> Iterator[str]:
        if original := copies.get(evaluation.subject):
            yield f"has the same scores as {original.name}, so it may have the same weights"
        if len(shots := manifest.tasks[evaluation.task].own_shots) > 1:
            others = " or ".join(str(count) for count in shots if count != evaluation.shots)
            yield f"has {evaluation.shots} shots, and other models have {others}"
        if evaluation.task in with_unlike_windows:
            sizes = " and ".join(map(str, sorted(windows[evaluation.task])))
            yield (
                f"reads {evaluation.asking.window} tokens at once, and the windows differ ({sizes}), so set "
                "the task's `window`"
            )
        yield from evaluation.cautions

    return {evaluation: "; ".join(cautions(evaluation)) for evaluation in evaluations}


def model_headlines(comparer: Comparer, standings: Mapping[Evaluation, Standing]) -> Iterator[Headline]:
    index = comparer.index
    keys, cautions = index.headline_keys(), cautions_by_evaluation(index.evaluations, index.manifest)
    for (_, study_shots), by_task in index.by_subject.items():
        first = next(iter(by_task.values()))
        for key in (
            key for key in keys if key.study_shots == study_shots and index.outcomes(first.subject, key)
        ):
            headline = headline_over(comparer, first.subject, [[first.subject]], key)
            evaluations = index.evaluations_for(first.subject, key)
            if key.kind == "average":
                headline = replace(
                    headline,
                    caution=see_tasks(
                        [evaluation.task for evaluation in evaluations if cautions[evaluation]]
                    ),
                )
            elif key.kind == "task":
                (evaluation,) = evaluations
                headline = replace(
                    headline,
                    standing=standings.get(evaluation, Standing()),
                    caution=cautions[evaluation],
                    unfinished=dict(evaluation.unfinished),
                )
            yield replace(headline, is_deleted=first.is_deleted)


def group_headlines(comparer: Comparer, group: SeedGroup, key: MetricKey) -> Iterator[Headline]:
    """Yield the mean over a group's seeds at each step that all of them have, and then their final mean."""
    if not (seeds := comparer.seeds_with_figure(group.mean, key)):
        return
    lineup = comparer.lineup
    ends = [seed[-1] for seed in seeds]
    runs = by_progress(seeds) if all(map(lineup.on_axis, ends)) and lineup.are_on_one_axis(ends) else [{}]
    for progress, first in runs[0].items():
        if first.checkpoint and all(progress in run for run in runs):
            checkpoint = replace(first.checkpoint, run=Run(group.name, first.checkpoint.run.unit))
            yield headline_over(comparer, group.mean.at(checkpoint), [[run[progress]] for run in runs], key)
    yield headline_over(comparer, group.mean, comparer.at_like_progress(seeds), key)


def measure_categories(comparer: Comparer) -> Iterator[Headline]:
    """Yield the figures of every model and every seed group on each category that gets verdicts."""
    index, headline_keys = comparer.index, set(comparer.index.headline_keys())
    keys = [key for key in index.category_keys() if key.whole_task in headline_keys]
    for model, key in product(dict.fromkeys(evaluation.subject for evaluation in index.evaluations), keys):
        if index.outcomes(model, key):
            yield headline_over(comparer, model, [[model]], key)
    for group, key in product(comparer.lineup.seeds, keys):
        yield from group_headlines(comparer, group, key)


def measure_headlines(comparer: Comparer, standings: Mapping[Evaluation, Standing]) -> list[Headline]:
    """Return the headlines of every model, and then those of every seed group."""
    keys = comparer.index.headline_keys()
    of_groups = (group_headlines(comparer, group, key) for group in comparer.lineup.seeds for key in keys)
    return [*model_headlines(comparer, standings), *chain.from_iterable(of_groups)]
