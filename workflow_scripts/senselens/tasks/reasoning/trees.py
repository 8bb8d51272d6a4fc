"""What the tasks with sentences for statements share: their prompt, their distractors and their order."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

from senselens.items import Item
from senselens.tasks.spec import Split

TRUE_OR_FALSE = "{statements}\nQuestion: {question} True or false?\nAnswer:"
TRUTH_VALUES = ("False", "True")
DENIAL = "It is not true that"


class LeftOut(Exception):
    """A sound row that gives no item for this task. The message is the reason that it is counted under."""


def draw_statements(
    useful: Sequence[str], useless: Sequence[str], size: int, rng: random.Random
) -> list[str]:
    """Return all useful statements and enough others, shuffled.

    Under one seed, a larger size only adds others.
    """
    if len(useful) > size:
        raise LeftOut("proof needs more statements")
    if len(useful) + len(useless) < size:
        raise LeftOut("too few statements")
    drawn = [*useful, *rng.sample(useless, len(useless))][:size]
    rng.shuffle(drawn)
    return drawn


def shuffled_split(items: Iterable[Item], source: str, left_out: Counter[str], seed: int) -> Split:
    """Return the distinct items in a seeded order, so that the first N are a fair sample.

    Each keeps its `row`.
    """
    distinct: dict[tuple[str, frozenset[str]], Item] = {}
    repeats: Counter[str] = Counter()
    for item in items:
        key = (item.fields["question"], frozenset(statement.text for statement in item.statements))
        if distinct.setdefault(key, item) is not item:
            repeats["repeats another item"] += 1
    # A row's place does not depend on the other rows, so the first N are much the same at every size.
    ordered = sorted(distinct.values(), key=lambda item: random.Random(f"order {seed} {item.row}").random())
    return Split(ordered, source, dict(left_out + repeats))
