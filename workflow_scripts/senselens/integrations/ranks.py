"""Shares an evaluation between the processes of torch.distributed. Without that, there is one rank."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from senselens.engines.custom import CustomEngine
from senselens.engines.engine import Request
from senselens.errors import UserError
from senselens.items import Item
from senselens.models.custom import SHORTEST_ROW, ModelFailed
from senselens.models.custom_checks import probe_rows
from senselens.scoring.scorer import Scorer

Result = TypeVar("Result")
SAME_SCORE = {"float32": 0.01}  # how far two ranks' scores of the probe may differ
SAME_IN_HALF_PRECISION = 0.3
UNCHANGED = 1e-4  # how far one rank's score of one text may move, in the same shape of batch


class Ranks:
    """The processes of a training run. Every rank must call each method, in the same order."""

    def __init__(self) -> None:
        is_distributed = dist.is_available() and dist.is_initialized()
        self.rank, self.count = (dist.get_rank(), dist.get_world_size()) if is_distributed else (0, 1)

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's value."""
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def share_of(self, items: Sequence[Item]) -> Sequence[Item]:
        """Return this rank's items. The blocks of a document share windows, so they stay together."""
        if not items[0].document:
            return items[self.rank :: self.count]
        return items[len(items) * self.rank // self.count : len(items) * (self.rank + 1) // self.count]

    def has_any_a_pass(self, has_own_pass: bool) -> bool:
        """Wait for all ranks, and return whether any of them has another forward pass to make."""
        return any(self.gather(has_own_pass))

    def run_everywhere(self, work: Callable[[], Result], engine: object = None) -> list[Result]:
        """Return every rank's result of `work`. If it fails on one rank, it fails on all, so none waits.

        If the work uses a custom `engine`, all ranks make the same number of passes, because FSDP gathers the
        weights from all of them in each. A rank that has finished its share makes empty ones.
        """
        if self.count == 1:
            return [work()]
        custom = engine if isinstance(engine, CustomEngine) else None
        result, failure = None, None
        if custom:
            custom.before_pass = lambda: self.has_any_a_pass(has_own_pass=True)
        try:
            result = work()
        except Exception as error:
            is_inside_pass = isinstance(error, ModelFailed) or not isinstance(error, UserError)
            if custom and custom.needs_other_ranks and is_inside_pass:  # The others wait inside that pass.
                raise
            failure = error
        if custom:
            custom.before_pass = lambda: None
            with custom.model.running():
                while self.has_any_a_pass(has_own_pass=False):
                    custom.model.logits(torch.zeros(1, SHORTEST_ROW, dtype=torch.long))
        results, messages = zip(*self.gather((result, failure and repr(failure))), strict=True)
        if failure:
            raise failure
        if message := next(filter(None, messages), None):
            raise UserError(f"The evaluation failed on rank {messages.index(message)}: {message}")
        return list(results)

    def can_share_items(self, scorer: Scorer) -> bool:
        """Return whether each rank can score other items. With tensor parallelism, they need the same ones.

        Ranks that have different models are refused, because their scores would be mixed.
        """
        if self.count == 1 or not (model := getattr(scorer.engine, "model", None)):
            return True
        first, second, _ = probe_rows(model.vocabulary, model.window).tolist()

        def scores_of(tokens: list[int]) -> list[float]:
            request = Request(tokens, 1, words=range(len(tokens) - 1))
            return self.gather(next(scorer.engine.replies([request])).score)

        on_one_text, on_two_texts = scores_of(first), scores_of(second if self.rank else first)
        if max(on_one_text) - min(on_one_text) > SAME_SCORE.get(model.precision, SAME_IN_HALF_PRECISION):
            raise UserError(
                "The ranks have different models, and an Evaluator would mix their scores. Give all of them "
                "the same weights, as DDP and FSDP do, or score each model in a process of its own."
            )
        # A model whose head is still zero gives all texts one score, and so cannot show independence.
        tells_texts_apart = abs(on_two_texts[-1] - on_one_text[-1]) > UNCHANGED
        is_independent = tells_texts_apart and abs(on_two_texts[0] - on_one_text[0]) <= UNCHANGED
        if isinstance(scorer.engine, CustomEngine) and not is_independent:  # All must make the same batches.
            scorer.engine.budget = min(self.gather(scorer.engine.budget))
            scorer.engine.needs_other_ranks = True
        return is_independent
