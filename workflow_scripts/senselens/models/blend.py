"""How a model that was fine-tuned with `objective: blend` turns a choice into one logit."""

import torch
from torch import Tensor, nn


def length_features(log_probs: Tensor, characters: Tensor) -> Tensor:
    """Return [choice, 3]: the log-likelihood, the same per character, and the logarithm of the length."""
    return torch.stack([log_probs, log_probs / characters, characters.log()], -1)


class Blend(nn.Module):
    """A weighted sum of the three features, and a linear head. A new one gives the log-probability itself."""

    def __init__(self, width: int, device: torch.device) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.tensor([1.0, 0.0, 0.0], device=device))
        self.head = nn.Parameter(torch.zeros(width, device=device))

    def forward(self, log_probs: Tensor, states: Tensor, characters: Tensor) -> Tensor:
        """Return each choice's logit.

        `states` is [choice, width]: the mean hidden state of its scored tokens.
        """
        features = length_features(log_probs.to(self.mix), characters.to(self.mix))
        # Unlike a matrix product, these sums stay in float32 under mixed precision.
        return (features * self.mix).sum(-1) + (states.to(self.head) * self.head).sum(-1)
