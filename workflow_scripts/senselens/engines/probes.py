"""What is needed to try a fast method against a network's own forward pass."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from senselens.engines import padded
from senselens.engines.engine import Request
from senselens.engines.faults import is_device_fault
from senselens.models.model import Model

Result = TypeVar("Result")


def random_tokens(model: Model, count: int) -> list[int]:
    vocabulary = min(len(model.tokenizer), model.vocabulary)
    return np.random.default_rng(0).integers(vocabulary, size=count).tolist()


def plain_positions(model: Model) -> int:
    """Return the length past which the network treats positions in another way, as no short text shows."""
    rope = getattr(model.config, "rope_parameters", None) or {}
    is_scaled = rope.get("llama_4_scaling_beta")
    return (
        min(model.short_length, rope["original_max_position_embeddings"]) if is_scaled else model.short_length
    )


def plain_scores(model: Model, requests: list[Request]) -> Tensor:
    """Return the scores of the network's own forward pass, on one text at a time."""
    return padded.log_probs(model, requests, 1).scores


def agree(model: Model, scores: Tensor | None, expected: Tensor) -> bool:
    """Return whether a fast method's scores equal the expected ones, up to the precision's rounding."""
    relative, absolute = (0.0, 5e-3) if model.precision == "float32" else (0.03, 0.2)
    return scores is not None and torch.allclose(scores.cpu().float(), expected.cpu(), relative, absolute)


def attempt(method: Callable[[], Result]) -> Result | None:
    """Return the method's result, or None if the network fails on input that it was not written for."""
    try:
        return method()
    except Exception as error:
        if is_device_fault(error):
            raise
        return None
