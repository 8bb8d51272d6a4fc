"""From an item and its few-shot examples to text. Scoring, training, attention and servers all use this."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from senselens.errors import UserError
from senselens.items import Item


class Prompt(NamedTuple):
    """The text for one choice. The model reads `context`, and `continuation` is scored."""

    context: str
    continuation: str
    item_start: int = 0  # the character of `context` at which the item itself starts, after the shots


def draw_shots(training: Sequence[Item], count: int, seed: int) -> list[Item]:
    """With the same seed, a 2-shot prompt uses the last two examples of the 5-shot prompt."""
    if count > len(training):
        raise UserError(
            f"{count} shots need {count} training items with answers, and the task has {len(training)}. "
            "Lower `shots`."
        )
    return random.Random(seed).sample(training, len(training))[:count][::-1]


def render(item: Item, shots: Sequence[Item] = ()) -> list[Prompt]:
    """One prompt for each choice of the item."""
    solved = [shot.choices[shot.gold] for shot in shots if shot.gold is not None]
    before = "".join(f"{context}{answer}\n\n" for context, answer in solved)
    prompts = []
    for context, continuation in item.choices:
        # A space belongs to the token after it, so the context's trailing space moves to the continuation.
        text = before + context
        kept = text.rstrip()
        prompts.append(Prompt(kept, text[len(kept) :] + continuation, len(before)))
    return prompts
