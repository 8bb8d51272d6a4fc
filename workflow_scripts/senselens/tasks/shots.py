"""Draws the shots: the worked examples that go before each item in a few-shot prompt."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from senselens.errors import UserError
from senselens.items import Item, Shot
from senselens.tasks.spec import Draw

Example = TypeVar("Example")
LM_EVAL_SEED = 1234  # which `seed` is added to
ONE_SET = "one set of shots serves all items"


def require_enough(count: int, available: int) -> None:
    """Refuse a number of shots that is larger than the number of examples."""
    if count > available:
        raise UserError(
            f"{count} shots need {count} training items with answers, and the task has {available}. "
            "Lower `shots`."
        )


def other_examples(
    item: Item,
    drawn: Iterable[Example],
    pool: Sequence[Example],
    count: int,
    as_item: Callable[[Example], Item],
) -> list[Example]:
    """Return the first `count` drawn examples that do not ask the item's own question.

    If too few are left, the pool fills the gap.
    """
    question, drawn = item.question, list(drawn)

    def is_other(example: Example) -> bool:
        return as_item(example).question != question

    examples = list(islice(filter(is_other, drawn), count))
    if (
        len(examples) < count
    ):  # with a generator of its own, so that later items get the shots that lm-eval draws
        unused = (
            example for example in random.Random(item.row).sample(pool, len(pool)) if example not in drawn
        )
        examples += islice(filter(is_other, unused), count - len(examples))
    return examples


def with_examples(
    item: Item,
    drawn: Iterable[Item],
    pool: Sequence[Item],
    count: int,
    as_shot: Callable[[Item], Shot] = Item.as_shot,
) -> Item:
    """Return the item with `count` of the drawn examples as its shots."""
    return replace(
        item, shots=tuple(map(as_shot, other_examples(item, drawn, pool, count, lambda example: example)))
    )


def fixed_draw(pool: Sequence[Example], count: int, seed: int) -> list[Example]:
    """Return one set of examples for all items.

    With the same seed, a 2-shot prompt uses the last two examples of the 5-shot prompt.
    """
    require_enough(count, len(pool))
    return random.Random(seed).sample(pool, len(pool))[:count][::-1]


def with_fixed_shots(items: Sequence[Item], pool: Sequence[Item], count: int, seed: int) -> list[Item]:
    drawn = fixed_draw(pool, count, seed)
    return [with_examples(item, drawn, pool, count) for item in items]


def as_in_lm_eval(example: Item) -> Shot:
    """Return an example as the shot that lm-eval writes.

    lm-eval puts a space before a last word that already starts with one, so LAMBADA's shots have two.
    """
    shot = example.as_shot()
    return shot._replace(answer=shot.space + shot.answer) if example.kind == "greedy" else shot


def with_drawn_shots(
    all_items: Sequence[Item], wanted: Sequence[Item], pool: Sequence[Item], draw: Draw, spare: int = 0
) -> list[Item]:
    """Return the wanted items, each with the shots that lm-eval draws for it.

    One generator visits all items in order, and each takes the next sample of the pool. So an item has the
    same shots in any sample, limit or shard. `spare` more are drawn than are used.
    """
    require_enough(draw.count, len(pool))
    generator, size = random.Random(LM_EVAL_SEED + draw.seed), min(draw.count + spare, len(pool))
    drawn = {item.row: generator.sample(pool, size) for item in all_items}
    return [with_examples(item, drawn[item.row], pool, draw.count, as_in_lm_eval) for item in wanted]
