"""The training items, their tokens, and the validation items that are held out of them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tqdm import tqdm

from senselens.engines.engine import Request
from senselens.errors import UserError
from senselens.items import Item, grouped
from senselens.scoring.encode import Encoder
from senselens.study.recipes import Recipe

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Example:
    """A training item as tokens. Under the objective `lm`, it has only the right choice's request."""

    requests: list[Request]
    gold: int
    truncated: bool
    weight: float = 1.0


def divide(items: Sequence[Item], recipe: Recipe, seed: int) -> tuple[list[Item], list[Item]]:
    """Return the training items and the validation items. A group, or a repeated item, stays on one side."""
    groups = grouped(items)
    if len(groups) < 2:
        raise UserError(
            "Fine-tuning needs at least two training items with answers, of different groups. Add some."
        )
    shuffled = random.Random(seed).sample(groups, len(groups))
    validation_size = min(recipe.validation_items, max(1, round(VALIDATION_SHARE * len(items))))
    validation: list[Item] = []
    while len(validation) < validation_size and len(shuffled) > 1:
        validation += shuffled.pop()
    return [item for group in shuffled for item in group][: recipe.max_items], validation


def encode_examples(items: Sequence[Item], encoder: Encoder, recipe: Recipe) -> list[Example]:
    examples = []
    for item in tqdm(items, desc="tokenising", unit="item", delay=2):
        assert item.gold is not None  # a training split holds only items with answers
        only = item.gold if recipe.objective == "lm" else None
        encoded = encoder.encode(item, only=only)
        examples.append(Example(encoded.requests, item.gold, encoded.truncated))
    return examples


def fill_batches(examples: list[Example], batch_size: int) -> list[Example]:
    """Add examples of no weight until every batch is full.

    Otherwise several processes would repeat examples to even out the last batch, and one process would not.
    """
    missing = -len(examples) % batch_size
    weight = (len(examples) + missing) / len(examples)
    fillers = [replace(examples[0], weight=0)] * missing
    return [replace(example, weight=weight) for example in examples] + fillers
