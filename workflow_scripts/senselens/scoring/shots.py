"""Worked examples to put before an item. One seeded set serves all items, so it is computed once."""

import random
from collections.abc import Sequence

from senselens.errors import UserError
from senselens.items import Item


def draw_shots(training: Sequence[Item], count: int, seed: int) -> list[Item]:
    """`training` holds no evaluation item. With one seed, fewer shots are the last of more."""
    if count > len(training):
        raise UserError(
            f"{count} shots need {count} training items with answers, and the task has {len(training)}. "
            "Lower `shots`."
        )
    return random.Random(seed).sample(training, len(training))[:count][::-1]


def preamble(shots: Sequence[Item]) -> str:
    return "".join("".join(shot.choices[shot.gold]) + "\n\n" for shot in shots if shot.gold is not None)
