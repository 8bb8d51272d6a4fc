"""Goes on with smaller batches when the memory runs out."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from senselens.engines.engine import Reply, Request
from senselens.engines.faults import advising_on_faults
from senselens.errors import UserError
from senselens.models.devices import is_out_of_memory, release_memory


def within_memory(
    engine: Any, work: Callable[[Sequence[Request]], list[Reply]], requests: Sequence[Request]
) -> list[Reply]:
    """Return the replies of `work`. Each time that it runs out of memory, `engine.budget` is halved."""
    whole_budget = engine.budget
    while True:
        try:
            with advising_on_faults(engine.model.resolved):
                return work(requests)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if engine.budget == 1:
                engine.budget = whole_budget  # The engine may go on to a task with shorter texts.
                raise UserError(
                    f"{engine.model.name} runs out of memory on one text. Use more GPUs, fewer shots, or "
                    "`precision: bfloat16`."
                ) from None
        engine.budget //= 2
        print(f"Out of memory. Going on with {engine.budget} tokens at a time.", file=sys.stderr)
        release_memory()
