"""lm-eval's own Hugging Face model, with its log-likelihood requests sent through the prefix tree."""

from functools import cached_property
from typing import Any

from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM
from tqdm import tqdm

from senselens.engines.engine import Request
from senselens.errors import UserError
from senselens.models.live import live_model
from senselens.models.spec import ModelSpec
from senselens.models.weights import has_recent_transformers
from senselens.scoring.scorer import LocalScorer, local_scorer

GROUP = 1024  # requests in one tree


@register_model("senselens")
class PrefixTreeLM(HFLM):
    """The model that `lm_eval --model senselens` loads."""

    @cached_property
    def scorer(self) -> LocalScorer | None:
        """The scorer, or None for a model or a setting that only lm-eval's own code handles."""
        if (
            self.backend != "causal"
            or self.softmax_dtype
            or self.mixed_precision_dtype
            or not has_recent_transformers()
        ):
            return None
        try:
            scorer = local_scorer(
                live_model(self.model, self.tokenizer, ModelSpec("", "memory", "The model"))
            )
        except UserError:
            return None
        return scorer if scorer.engine.attention or scorer.engine.shares_cache else None

    def _loglikelihood_tokens(
        self, requests: list[Any], disable_tqdm: bool = False, **options: Any
    ) -> list[Any]:
        """Return each request's log-likelihood, and whether greedy decoding would write it.

        Each request is its two texts, which are None for a part of a long text, and their tokens.
        """
        if not self.scorer or not all(
            texts and 0 < len(tokens) <= self.max_length for texts, _, tokens in requests
        ):
            return super()._loglikelihood_tokens(requests, disable_tqdm=disable_tqdm, **options)

        def fitted(index: int) -> Request:
            _, context, continuation = requests[index]
            tokens = (context + continuation)[-(self.max_length + 1) :]
            return Request(tokens, len(tokens) - len(continuation))

        order = sorted(range(len(requests)), key=lambda index: requests[index][1])  # shared prefixes together
        answers: list[Any] = [None] * len(requests)
        with self.scorer.engine.sharing_shots():
            for first in tqdm(
                range(0, len(order), GROUP), desc="Scoring", disable=disable_tqdm or self.rank != 0
            ):
                group = order[first : first + GROUP]
                for index, answer in zip(group, self.scorer.replies(list(map(fitted, group))), strict=True):
                    answers[index] = answer[:2]
                    self.cache_hook.add_partial("loglikelihood", requests[index][0], answers[index])
        return answers
