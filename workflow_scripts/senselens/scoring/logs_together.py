"""Checks and completes what shows only when logs stand beside each other, or beside a study's own scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from senselens.errors import UserError, suggest
from senselens.grouping import group_by
from senselens.results.evaluation import Evaluation
from senselens.results.logs import direction_by_name
from senselens.results.manifest import Manifest
from senselens.results.readers.lm_eval_samples import prompt_hash
from senselens.scoring.prompts import render
from senselens.statistics.metrics import BITS, LOSSES
from senselens.statistics.outcomes import Outcomes, shared_rows
from senselens.verdicts.baselines import BASELINES

NO_METRICS = {"chance", *BASELINES}


def with_prompts(evaluation: Evaluation, hashes_by_items: dict[int, dict[int, str]]) -> Evaluation:
    """Return an evaluation of our own with the hashes of its prompts, so that it can be set against a log.

    `hashes_by_items` has those of each list of items, by the list's identity.
    """
    items = evaluation.items
    if evaluation.asking.is_from_log or evaluation.is_text:
        return evaluation
    if id(items) not in hashes_by_items:
        hashes_by_items[id(items)] = {
            item.row: prompt_hash(
                [prompt.context + ("" if item.writing else prompt.continuation) for prompt in render(item)]
            )
            for item in items
        }
    return replace(evaluation, asking=replace(evaluation.asking, prompts=hashes_by_items[id(items)]))


def check_named_metrics(evaluations: Sequence[Evaluation], manifest: Manifest) -> None:
    """Refuse a named metric that no result can go by, because another would take its place."""
    measured = {name for evaluation in evaluations for name in evaluation.measures}
    for name in (*manifest.named_metrics, *manifest.directions):
        if name not in measured:
            raise UserError(
                f"No result has a value of '{name}' for each item. {suggest(name, measured - NO_METRICS)}"
            )
    headlines = {evaluation.metric for evaluation in evaluations}
    for name in set(manifest.named_metrics).intersection(LOSSES) - headlines:
        raise UserError(f"There are no verdicts on {name}. Choose {BITS}, which measures the same.")


def check_seeds(evaluations: Iterable[Evaluation]) -> None:
    """Refuse seeds that have no mean on a task."""
    of_seeds = (
        evaluation for evaluation in evaluations if evaluation.subject.seed_group and evaluation.measures
    )
    by_group = group_by(of_seeds, lambda seed: (seed.subject.seed_group, seed.task))
    for (group, task), seeds in by_group.items():
        name, metrics = group and group.name, sorted({seed.metric for seed in seeds})
        if len(metrics) > 1:
            raise UserError(
                f"On {task}, some seeds of {name} have {metrics[0]} and others {metrics[1]}, so they "
                "have no mean. Choose a metric that all have, or list them one by one."
            )
        if shared_rows([seed.outcomes for seed in seeds]).empty:
            raise UserError(
                f"The seeds of {name} have no item of {task} in common, so they have no mean. Give all of "
                "them the same items, or list them one by one."
            )


def refuse_fractions_beside_percentages(evaluations: Sequence[Evaluation]) -> None:
    """Refuse a metric such as f1 that lies between 0 and 1 in one result, and is above 1 in another."""
    of_rates = (
        evaluation
        for evaluation in evaluations
        if evaluation.measures and direction_by_name(evaluation.metric) == "higher"
    )
    by_metric = group_by(of_rates, lambda evaluation: (evaluation.task, evaluation.metric))
    for (task, metric), alike in by_metric.items():
        highest = {
            evaluation.subject.label(): float(evaluation.outcomes.values.max()) for evaluation in alike
        }
        small = next((name for name, value in highest.items() if 0 < value <= 1), None)
        if small and (large := next((name for name, value in highest.items() if value > 1), None)):
            raise UserError(
                f"On {task}, {metric} is at most 1 in {small}, and goes up to {highest[large]:g} in {large}. "
                "Give both on one scale. A percentage needs its sign, as in 50%."
            )


def on_common_scales(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Return the evaluations, with a metric as a rate only if it is one for every model on its task.

    A weak model's scores from a judge may all be 0 or 1, although the scale goes up to 10.
    """
    directions = {
        (evaluation.task, name): outcomes.direction
        for evaluation in evaluations
        for name, outcomes in evaluation.measures.items()
        if outcomes.direction
    }

    def with_scales(evaluation: Evaluation) -> Evaluation:
        measures = {
            name: with_scale(evaluation.task, outcomes) for name, outcomes in evaluation.measures.items()
        }
        return replace(evaluation, measures=measures)

    def with_scale(task: str, outcomes: Outcomes) -> Outcomes:
        if outcomes.has_own_scale or not (direction := directions.get((task, outcomes.metric))):
            return outcomes
        return replace(outcomes, direction=direction)

    return list(map(with_scales, evaluations))


def made_comparable(evaluations: list[Evaluation], manifest: Manifest) -> list[Evaluation]:
    """Return the evaluations, ready for verdicts on the tasks that some log has."""
    if not (logged_tasks := {evaluation.task for evaluation in evaluations if evaluation.asking.is_from_log}):
        return evaluations
    check_named_metrics(evaluations, manifest)
    check_seeds(evaluation for evaluation in evaluations if evaluation.task in logged_tasks)
    refuse_fractions_beside_percentages(evaluations)
    prompts: dict[int, dict[int, str]] = {}
    return [
        with_prompts(evaluation, prompts) if evaluation.task in logged_tasks else evaluation
        for evaluation in on_common_scales(evaluations)
    ]
