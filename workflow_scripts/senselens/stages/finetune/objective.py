"""The losses, as one module that transformers' Trainer can train.

Training uses the prefix tree where scoring does. Its gradients equal those of padded batches, but dropout
draws once for a shared prefix.
"""

from typing import Any

import torch
from torch import Tensor, nn

from senselens.scoring.scorer import LocalScorer

from .examples import Example

WHOLE_BATCH = 1 << 30


class Objective(nn.Module):
    """A model with the loss of a recipe's `objective`, which is `name` here."""

    _keys_to_ignore_on_save = None  # Trainer looks for this when a saved state holds only some weights

    def __init__(self, scorer: LocalScorer, name: str) -> None:
        super().__init__()
        self.scorer, self.name = scorer, name
        model = scorer.engine.model
        self.network, self.head, self.blend = model.network, model.head, model.blend
        if hasattr(self.network, "hf_device_map"):  # so that Trainer leaves a spread model in place
            self.hf_device_map = self.network.hf_device_map

    def losses(self, examples: list[Example]) -> Tensor:
        """Return [example]: the loss per token of the right choice, or else the cross-entropy over the
        choices.
        """
        requests = [request for example in examples for request in example.requests]
        # A tree goes in one piece: gradient checkpointing can replay only the latest chunk.
        logits = self.scorer.engine.logits(requests, WHOLE_BATCH if self.scorer.engine.attention else None)
        if self.name == "lm":
            return -logits / torch.tensor([len(request.tokens) - request.start for request in requests]).to(
                logits
            )
        by_item = logits.split([len(example.requests) for example in examples])
        return torch.stack(
            [-row.log_softmax(0)[example.gold] for row, example in zip(by_item, examples, strict=True)]
        )

    def forward(self, examples: list[Example]) -> dict[str, Tensor]:
        """Return a batch's mean loss. The examples that only fill the batch are not run."""
        real = [example for example in examples if example.weight] or examples[:1]
        losses = self.losses(real)
        loss = losses @ torch.tensor([example.weight for example in real]).to(losses) / len(examples)
        return {"loss": loss}

    def state_dict(self, *_: Any, **__: Any) -> dict[str, Tensor]:  # type: ignore[override]
        """Return only the weights that training changes, and tied weights once."""
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}
