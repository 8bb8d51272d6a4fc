"""Fits a blend's three weights before training, so that training starts from all that the model knows."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize

from senselens.models.blend import length_features
from senselens.scoring.scorer import LocalScorer

from .examples import Example

ITEMS = 200
RIDGE = 0.5  # on weights in units of their feature's spread. It keeps them finite for a few easy items.
# A likelier choice never gets a lower logit. If the scores tell nothing, the base model's answers stay.
BOUNDS = [(1e-3, None), (0, None), (None, None)]


def fitted_mix(features: Sequence[NDArray], golds: Sequence[int]) -> NDArray:
    """Return the blend's three weights with the least cross-entropy.

    `features` is [choice, 3] for each item.
    """
    leads = np.concatenate([choices - choices[gold] for choices, gold in zip(features, golds, strict=True)])
    starts = np.cumsum([0, *map(len, features[:-1])])
    spread = np.sqrt(np.square(leads).mean(0))
    spread[spread < 1e-6] = np.inf  # as for the length of letters, which is always the same

    def loss(weights: NDArray) -> float:
        return np.logaddexp.reduceat(leads @ (weights / spread), starts).sum() + RIDGE * weights @ weights

    return minimize(loss, [0.1, 0.1, 0], bounds=BOUNDS).x / spread


def fit_blend(scorer: LocalScorer, examples: Sequence[Example]) -> None:
    """Fit the weights of a model's blend on the first examples.

    The blend must be new, so that it gives log-probabilities.
    """
    assert scorer.engine.model.blend
    examples = examples[:ITEMS]
    requests = [request for example in examples for request in example.requests]
    log_probs = torch.tensor([reply.score for reply in scorer.replies(requests)], dtype=torch.float64)
    features = length_features(log_probs, torch.tensor([request.characters for request in requests]).double())
    by_item = features.split([len(example.requests) for example in examples])
    mix = fitted_mix([choices.numpy() for choices in by_item], [example.gold for example in examples])
    scorer.engine.model.blend.mix.data.copy_(torch.from_numpy(mix))
