"""The scorer for a model in memory: it picks the path, and feeds it items in groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from senselens.errors import UserError
from senselens.items import Item
from senselens.models.load import Model
from senselens.scoring import plain, tuned
from senselens.scoring.encode import Encoded, Encoder, Request
from senselens.scoring.scored import Scored
from senselens.scoring.tree_attention import TreeAttention, obstacle

TOKEN_BUDGET = {"cpu": 1024, "cuda": 8192}
GROUP = 256  # items tokenised at a time, which keeps memory flat


class LocalScorer:
    """The tuned path takes over the model's attention for good: the plain one needs a copy of its own."""

    scores_alone = True

    def __init__(self, model: Model, use_tree: bool = True, budget: int | None = None) -> None:
        self.model, self.encoder = model, Encoder(model)
        self.budget = budget or TOKEN_BUDGET[model.device.type]
        self.obstacle = obstacle(model.network.config) if use_tree else "it was asked for"
        self.attention: TreeAttention | None = getattr(model.network, "tree_attention", None)
        if self.obstacle and self.attention:
            raise ValueError(
                f"{model.card.name} is set up for the tuned path. Load it again for the plain one."
            )
        if not self.obstacle and not self.attention:
            self.attention = TreeAttention(model.network)

    @property
    def scores_text(self) -> bool:
        return self.model.head is None

    @property
    def provenance(self) -> dict[str, Any]:
        method = "pseudo-log-likelihood" if self.model.masked else "log-likelihood"
        return {
            **self.model.provenance,
            "score": method if self.scores_text else "linear head",
            "path": f"plain, because {self.obstacle}" if self.obstacle else "tuned",
        }

    def logits(self, requests: Sequence[Request], budget: int | None = None) -> Tensor:
        """[request]: what a softmax over an item's choices takes. Gradients flow through it."""
        model, budget = self.model, budget or self.budget
        if model.head is not None:
            if self.attention:
                states = tuned.summaries(model, self.attention, requests, budget)
            else:
                states = plain.summaries(model, requests, budget)
            return model.head(states.to(model.head.weight))[:, 0].float()
        if self.attention:
            return tuned.log_probs(model, self.attention, requests, budget)
        return (plain.pseudo_log_probs if model.masked else plain.log_probs)(model, requests, budget)

    @torch.no_grad()
    def score_encoded(self, items: Sequence[Item], encoded: Sequence[Encoded]) -> list[Scored]:
        logits = self.logits([request for item in encoded for request in item.requests]).cpu().double()
        by_item = logits.split([len(item.requests) for item in encoded])
        results = []
        for item, tokens, values in zip(items, encoded, by_item, strict=True):
            scores = (values if self.scores_text else values.log_softmax(0)).numpy()
            if not np.isfinite(scores).all():
                raise UserError(
                    f"Row {item.row}: {self.model.card.name} gave a score that is not a number. "
                    "Check its weights, and use `precision: float32`."
                )
            results.append(Scored(scores, tokens.shots, tokens.truncated))
        return results

    def score(
        self, items: Sequence[Item], shots: Sequence[Item] = (), label: str | None = None
    ) -> list[Scored]:
        if shots and not self.scores_text:
            raise UserError(
                f"{self.model.card.name} answers through a fine-tuned head, which takes no shots."
            )
        results = []
        # A masked model shares nothing between items, and is slow enough to report on each few.
        size = GROUP // 32 if self.model.masked and self.scores_text else GROUP
        with tqdm(total=len(items), desc=label, unit="item", disable=label is None) as progress:
            for first in range(0, len(items), size):
                group = items[first : first + size]
                results += self.score_encoded(group, [self.encoder.encode(item, shots) for item in group])
                progress.update(len(group))
        return results
