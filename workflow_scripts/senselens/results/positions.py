"""Places the checkpoints of a run on one axis, also where a step is missing or the steps start again."""

import statistics
from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise

from senselens.results.subjects import Checkpoint, Run


def positions_of(steps: Sequence[int | None]) -> list[float]:
    """Return a rising position for each step. Give the steps in the order of training.

    For example, [100, 200, None] gives [100, 200, 300], and [100, 200, 50] gives [100, 200, 250].
    """
    known_steps = [step for step in steps if step is not None]
    gaps = [later - earlier for earlier, later in pairwise(known_steps) if later > earlier]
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


def token_positions_of(positions: Sequence[float], tokens: Sequence[int | None]) -> list[float | None]:
    """Return each checkpoint's tokens, with an estimate for those that lack them if some others have them.

    For example, the positions [100, 200, 300] with the tokens [None, 4000, None] give [2000, 4000, 6000].
    """
    known = {0.0: 0} | {at: count for at, count in zip(positions, tokens, strict=True) if count is not None}
    if len(known) < 2:
        return [None] * len(positions)
    marks, estimates = sorted(known), list[float | None]()
    for position in positions:
        after = min(bisect(marks, position), len(marks) - 1)
        start, end = marks[after - 1], marks[after]
        estimates.append(known[start] + (known[end] - known[start]) * (position - start) / (end - start))
    return estimates


def checkpoints_of(
    run: Run,
    labels: Sequence[str],
    steps: Sequence[int | None],
    logged_tokens: Sequence[int | None] = (),
    tokens_per_step: int | None = None,
) -> list[Checkpoint]:
    """Return the checkpoints of a run. `tokens_per_step` takes the place of the trainer's own counts."""
    positions, tokens = positions_of(steps), logged_tokens or [None] * len(steps)
    if tokens_per_step and run.unit == "step":
        numbered = zip(steps, positions, strict=True)
        tokens = [None if step is None else round(at * tokens_per_step) for step, at in numbered]
    columns = labels, steps, positions, tokens, token_positions_of(positions, tokens)
    return [Checkpoint(run, *parts) for parts in zip(*columns, strict=True)]
