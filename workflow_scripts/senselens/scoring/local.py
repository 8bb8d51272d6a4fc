"""The scorer for a model in memory: it picks the path, and feeds it items in groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.load import Model
from senselens.models.overrides import overridden
from senselens.scoring import padded, prefix_tree
from senselens.scoring.encode import Encoded, Encoder, Request
from senselens.scoring.scored import Scored
from senselens.scoring.tree_attention import TreeAttention, unsupported_reason

TOKEN_BUDGET = {"cpu": 1024, "cuda": 8192}
GROUP = 256  # items tokenised at a time, which keeps memory flat


class LocalScorer:
    scores_alone = True

    def __init__(self, model: Model, use_tree: bool = True, budget: int | None = None) -> None:
        self.model, self.encoder = model, Encoder(model)
        self.budget = budget or TOKEN_BUDGET[model.device.type]
        self.padded_because = unsupported_reason(model.network.config) if use_tree else "it was asked for"
        self.attention = None if self.padded_because else TreeAttention()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Training needs this block around its backward passes too, as they may run layers again."""
        overrides = self.attention.overrides(self.model.network) if self.attention else ()
        with self.model.running(), overridden(overrides):
            yield

    @property
    def scores_text(self) -> bool:
        return self.model.head is None

    @property
    def provenance(self) -> dict[str, Any]:
        method = "pseudo-log-likelihood" if self.model.masked else "log-likelihood"
        return {
            **self.model.provenance,
            "score": method if self.scores_text else "linear head",
            "path": "prefix tree" if self.attention else f"padded, because {self.padded_because}",
        }

    def logits(self, requests: Sequence[Request], budget: int | None = None) -> Tensor:
        """[request]: what a softmax over an item's choices takes. Gradients flow through it."""
        model, budget = self.model, budget or self.budget
        with self.running():
            if model.head is not None:
                if self.attention:
                    states = prefix_tree.last_hidden_states(model, self.attention, requests, budget)
                else:
                    states = padded.last_hidden_states(model, requests, budget)
                return model.head(states.to(model.head.weight))[:, 0].float()
            if self.attention:
                return prefix_tree.log_probs(model, self.attention, requests, budget)
            return (padded.pseudo_log_probs if model.masked else padded.log_probs)(model, requests, budget)

    @torch.no_grad()
    def score_encoded(self, items: Sequence[Item], encoded: Sequence[Encoded]) -> list[Scored]:
        logits = self.logits([request for item in encoded for request in item.requests]).cpu().double()
        by_item = logits.split([len(item.requests) for item in encoded])
        results = []
        for item, tokens, values in zip(items, encoded, by_item, strict=True):
            scores = (values if self.scores_text else values.log_softmax(0)).numpy()
            if not np.isfinite(scores).all():
                raise UserError(
                    f"Row {item.row}: {self.model.name} gave a score that is not a number. "
                    "Check its weights, and use `precision: float32`."
                )
            results.append(Scored(scores, tokens.shots, tokens.truncated))
        return results

    def score(
        self, items: Sequence[Item], shots: Sequence[Item] = (), label: str | None = None
    ) -> list[Scored]:
        if shots and not self.scores_text:
            raise UserError(f"{self.model.name} answers through a fine-tuned head, which takes no shots.")
        results = []
        # A masked model shares nothing between items, and is slow enough to report on each few.
        size = GROUP // 32 if self.model.masked and self.scores_text else GROUP
        with tqdm(total=len(items), desc=label, unit="item", disable=label is None) as progress:
            for first in range(0, len(items), size):
                group = items[first : first + size]
                results += self.score_encoded(group, [self.encoder.encode(item, shots) for item in group])
                progress.update(len(group))
        return results
