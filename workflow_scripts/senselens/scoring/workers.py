"""Scores groups of items side by side, in forked processes that share one loaded model.

On a CPU, a narrow model's operations are too small for torch's threads, and much of the time goes to Python.
A second thread then gains almost nothing, but a second process nearly halves the time.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from senselens.errors import UserError
from senselens.models.resolved import ResolvedModel

Group = TypeVar("Group")
Result = TypeVar("Result")
WIDEST = 256  # A wider model keeps torch's threads busy.


def useful_workers(resolved: ResolvedModel, engine: Any) -> int:
    """Return how many processes should share a job's threads. Only the workflow's own jobs may fork."""
    if sys.platform != "linux" or resolved.why_no_network or resolved.trust_remote_code:
        return 1
    import torch

    is_narrow = engine.model.device.type == "cpu" and engine.model.width <= WIDEST
    return min(torch.get_num_threads(), len(os.sched_getaffinity(0))) if is_narrow else 1


def in_workers(work: Callable[[Group], Result], groups: Sequence[Group], count: int) -> Iterator[Result]:
    """Yield `work(group)` for each group, in order. With too few groups for `count` workers, none is forked.

    torch's DataLoader gives each worker one thread, and ends the workers if this process is killed.
    """
    if count == 1 or len(groups) < count:
        yield from map(work, groups)
        return
    from torch.utils.data import DataLoader

    def result_or_error(place: Any) -> Result | UserError:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        try:
            return work(groups[place])
        except UserError as error:  # DataLoader would put a traceback into its message.
            return error

    places: Any = range(len(groups))
    for result in DataLoader(
        places, batch_size=None, collate_fn=result_or_error, num_workers=count, multiprocessing_context="fork"
    ):
        if isinstance(result, UserError):
            raise result
        yield result
