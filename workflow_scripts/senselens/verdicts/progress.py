"""Matches the checkpoints of several runs by how far they were trained: by tokens, or else by steps."""

from bisect import bisect
from collections.abc import Sequence
from math import isclose

from senselens.results.subjects import Checkpoint, Subject

TOLERANCE = 0.02  # two numbers of tokens count as equal if they differ by less than this share


def need_tokens(checkpoints: Sequence[Checkpoint]) -> bool:
    """Return whether their tokens are known, and show that a step is not the same in each of their runs."""
    if any(checkpoint.token_position is None for checkpoint in checkpoints):
        return False
    rates = [
        checkpoint.token_position / checkpoint.position
        for checkpoint in checkpoints
        if checkpoint.token_position and checkpoint.position
    ]
    has_two_units = len({checkpoint.run.unit for checkpoint in checkpoints}) > 1
    return has_two_units or (bool(rates) and not isclose(min(rates), max(rates), rel_tol=TOLERANCE))


def can_be_matched(checkpoints: Sequence[Checkpoint]) -> bool:
    """Return whether their runs share an axis. Without tokens, epoch 3 is not step 3."""
    return need_tokens(checkpoints) or len({checkpoint.run.unit for checkpoint in checkpoints}) < 2


def nearest_of(in_order: Sequence[float], wanted: float) -> float:
    place = bisect(in_order, wanted)
    return min(in_order[max(0, place - 1) : place + 1], key=lambda value: abs(value - wanted))


def by_progress(runs: Sequence[Sequence[Subject]]) -> list[dict[float, Subject]]:
    """Return each run's checkpoints by a number that is equal for those that were trained equally long.

    For example, step 100 with 8,000 tokens in each step gets the number of step 400 with 2,000.
    """
    if not need_tokens([run[-1].checkpoint for run in runs if run[-1].checkpoint]):
        return [{model.position: model for model in run} for run in runs]
    by_tokens = [
        {subject.checkpoint.token_position or 0: subject for subject in run if subject.checkpoint}
        for run in runs
    ]
    sparsest = min(by_tokens, key=len)  # the other runs take its numbers
    marks, matched = sorted(sparsest), []
    for run in by_tokens:
        counts = sorted(run)
        # Each mark takes at most one checkpoint of the run, which is the nearest to it.
        nearest = {count: nearest_of(marks, count) for count in (nearest_of(counts, mark) for mark in marks)}
        numbers = {count: mark for count, mark in nearest.items() if isclose(count, mark, rel_tol=TOLERANCE)}
        matched.append({numbers.get(count, count): run[count] for count in counts})
    return matched


def has_come_as_far(checkpoint: Checkpoint, other: Checkpoint) -> bool:
    """Return whether a checkpoint is known to be trained at least as long as another."""
    if need_tokens([checkpoint, other]):
        return (checkpoint.token_position or 0) >= (1 - TOLERANCE) * (other.token_position or 0)
    return checkpoint.run.unit == other.run.unit and checkpoint.position >= other.position


def is_earlier_in_its_schedule(checkpoint: Checkpoint, other: Checkpoint) -> bool:
    """Return whether a checkpoint is known to have a larger share of its training still before it."""
    planned, others_planned = checkpoint.run.planned_steps, other.run.planned_steps
    if not (planned and others_planned):
        return False
    return checkpoint.position / planned < (1 - TOLERANCE) * min(1, other.position / others_planned)
