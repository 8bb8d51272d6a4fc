"""What kind of head each head is, measured on random tokens repeated twice."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from senselens.interpret.archive import HEAD_SCORES
from senselens.interpret.attention import attention_maps
from senselens.models.heads import head_grid
from senselens.models.model import Model
from senselens.scoring.encode import Encoder

LENGTH = 50
SEQUENCES = 8


def repeated_tokens(model: Model, seed: int) -> Tensor:
    """Return [sequence, 1 + 2 * length]: a start token, different random tokens, and the same again."""
    vocabulary = np.setdiff1d(np.arange(len(model.tokenizer)), model.tokenizer.all_special_ids)
    length, random = min(LENGTH, (model.window - 2) // 2, len(vocabulary)), np.random.default_rng(seed)
    once = np.stack([random.choice(vocabulary, length, replace=False) for _ in range(SEQUENCES)])
    return torch.from_numpy(np.hstack([np.full((SEQUENCES, 1), Encoder(model).start_token), once, once]))


def sequence_maps(model: Model, sequences: Tensor) -> Iterator[Tensor]:
    """Yield each sequence's [layer, head, query, key] weights. A masked model also gets its closing token."""
    closing, length = Encoder(model).closing if model.masked else [], sequences.shape[1]
    for _, weights in attention_maps(model, [[*row, *closing] for row in sequences.tolist()]):
        yield weights[..., :length, :length]


def measure(model: Model, sequences: Tensor) -> dict[str, NDArray]:
    """Return each of `HEAD_SCORES` as [layer, head]: the mean attention to the token that it names."""
    length = sequences.shape[1] // 2
    every = torch.arange(2, 2 * length + 1)  # from where the previous token is not also the first
    second = torch.arange(length + 1, 2 * length + 1)
    cells = [
        (every, every - 1),
        (every, every * 0),
        (every, every),
        (second, second - length),
        (second, second - length + 1),
    ]
    totals = torch.zeros(len(cells), *head_grid(model.network))
    for weights in sequence_maps(model, sequences):
        totals += torch.stack([weights[:, :, queries, keys].mean(-1) for queries, keys in cells])
    return dict(zip(HEAD_SCORES, (totals / len(sequences)).numpy(), strict=True))
