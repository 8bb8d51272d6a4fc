"""The names of metrics, and which values of each are better. Planning imports this, so it is light."""

import math
from typing import Literal

BITS = "bits_per_byte"
CENTRED = "centred_acc"  # 0 at a task's baseline, and 1 if all answers are right
PERPLEXITIES = ("perplexity", "word_perplexity", "byte_perplexity")
LOSSES = ("cross_entropy", BITS, *PERPLEXITIES)  # lower is better. All other measures are rates.
# Which values are better, in a metric of another tool that has a scale of its own, such as a judge's 1 to 10.
Direction = Literal["higher", "lower", "unknown"]


def is_rate(metric: str, direction: Direction | None) -> bool:
    """Return whether a metric lies between 0 and 1 and is best at 1, as an accuracy is."""
    return direction is None and metric not in LOSSES


def sign_of_gain(metric: str, direction: Direction | None) -> int:
    """Return 1 if a higher value is better, and -1 if a lower one is."""
    return 1 if direction == "higher" or is_rate(metric, direction) else -1


def pass_at_k(samples: int, right: int, k: int) -> float:
    """Return the chance that k of an item's samples hold a right one. With 3 right of 10, pass@5 is 0.917."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)
