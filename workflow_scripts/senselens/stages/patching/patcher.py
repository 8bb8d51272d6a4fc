"""Runs a pair's second text with the outputs of some heads and MLPs taken from its first."""

from collections.abc import Iterable, Sequence

import torch
from numpy.typing import NDArray
from torch import Tensor

from senselens.engines.engine import Request
from senselens.errors import UserError
from senselens.interpret.activations import patched, recorded
from senselens.models.heads import head_grid
from senselens.scoring.scorer import LocalScorer

from .aligned import Aligned

Part = tuple[int, int]  # a layer and a head. One past the last head stands for the layer's MLP


class Patcher:
    """One pair, with the first text's activations recorded, ready to be patched into the second."""

    def __init__(self, scorer: LocalScorer, pair: Aligned) -> None:
        self.scorer, self.pair = scorer, pair
        self.network = scorer.engine.model.network.requires_grad_(False)
        layers, heads = head_grid(self.network)
        self.unpatched = torch.zeros(layers, heads + 1)
        with recorded(self.network) as self.recording:
            first = self.margin(pair.first).item()
        self.second = self.margin(pair.second).item()
        self.gap = first - self.second

    @torch.enable_grad()  # or the scorer would skip some of the last layer, in one pass and not in another
    def margin(self, requests: Sequence[Request]) -> Tensor:
        """Return the score of the first text's right answer minus that of the second text's."""
        scores = self.scorer.engine.logits(requests)
        if not scores.isfinite().all():
            raise UserError(f"{self.scorer.name} gave a score that is not a number. Check its weights.")
        return scores[0] - scores[1]

    def restored(self, parts: Iterable[Part]) -> float:
        """Return how far the margin moves when these parts are patched together. All of the way is `gap`."""
        shares = self.unpatched.clone()
        for part in parts:
            shares[part] = 1
        with patched(self.network, self.recording, shares):
            return self.margin(self.pair.second).item() - self.second

    def estimates(self) -> NDArray:
        """Return [layer, part]: `restored` of each part alone, as attribution patching estimates it."""
        shares = self.unpatched.clone().requires_grad_()
        with patched(self.network, self.recording, shares):
            return torch.autograd.grad(self.margin(self.pair.second), shares)[0].numpy()
