"""Places the checkpoints of a run on one axis, also where a step is missing or the steps start again."""

import statistics
from collections.abc import Sequence
from itertools import pairwise

from senselens.results.subjects import Checkpoint, Run


def positions_of(steps: Sequence[int | None]) -> list[float]:
    """Return a rising position for each step. Give the steps in the order of training.

    For example, [100, 200, None] gives [100, 200, 300], and [100, 200, 50] gives [100, 200, 250].
    """
    gaps = [
        later - earlier for earlier, later in pairwise(x for x in steps if x is not None) if later > earlier
    ]
    usual_gap = statistics.median(gaps or [1])
    positions: list[float] = []
    stage_start = 0.0  # the position at which the steps last started again
    for at, step in enumerate(steps):
        previous = positions[-1] if positions else 0
        if step is None:  # it goes between its neighbours
            following = next((stage_start + later for later in steps[at:] if later is not None), previous)
            positions.append((previous + following) / 2 if following > previous else previous + usual_gap)
        elif not positions:
            positions.append(step)
        else:
            stage_start = previous if stage_start + step <= previous else stage_start
            positions.append(max(stage_start + step, previous + 1))
    return positions


def checkpoints_of(run: Run, labels: Sequence[str], steps: Sequence[int | None]) -> list[Checkpoint]:
    """Return the checkpoints of a run that have these labels and steps."""
    return [Checkpoint(run, *parts) for parts in zip(labels, steps, positions_of(steps), strict=True)]
