"""The k-th smallest of a list of numbers: a generated task whose reasoning tree is known exactly.

The numbers are also the choices. The k-th smallest has height 1, and the smaller ones have height 0.
"""

import math
import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from senselens.items import Item, Statement
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

NUMBERS = range(10, 100)  # two digits each, so that no choice is longer than another
MAX_SIZE = 64
EVAL_LISTS = 1024
TRAIN_LISTS = 65536


def ordinal(k: int) -> str:
    suffix = "th" if k % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(k % 10, "th")
    return f"{k}{suffix}"


def distinct_lists(size: int, rng: random.Random) -> Iterator[list[int]]:
    """Yield lists in random order, no two with the same set of numbers, until there are no more."""
    seen: set[bytes] = set()
    possible = math.comb(len(NUMBERS), size)
    while len(seen) < possible:
        numbers = rng.sample(NUMBERS, size)
        if (key := bytes(sorted(numbers))) not in seen:
            seen.add(key)
            yield numbers


def size(spec: TaskSpec) -> Size:
    return Size(EVAL_LISTS, TRAIN_LISTS, tokens=4 + spec.settings["size"])


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    return []


def read(spec: TaskSpec, split: SplitName) -> Split:
    k, size, seed = (spec.settings[key] for key in ("k", "size", "seed"))
    # The lists do not depend on k, so tasks that differ in k alone are compared on the same ones.
    lists = distinct_lists(size, random.Random(f"kth {size} {seed}"))
    start, stop = (0, EVAL_LISTS) if split == "eval" else (EVAL_LISTS, EVAL_LISTS + TRAIN_LISTS)
    template = f"List: {{statements}}\n{ordinal(k)} smallest:"
    heights = [0] * (k - 1) + [1] + [None] * (size - k)
    # Made once and shared, since the training lists hold up to four million statements.
    by_number_and_rank = {
        n: [Statement(str(n), height, rank) for rank, height in enumerate(heights)] for n in NUMBERS
    }
    items = []
    for row, numbers in enumerate(islice(lists, start, stop)):
        by_size = sorted(numbers)
        ranks = dict(zip(by_size, range(size), strict=True))
        statements = tuple([by_number_and_rank[number][ranks[number]] for number in numbers])
        options = tuple([statement.text for statement in statements])
        items.append(Item(row, template, {}, options, numbers.index(by_size[k - 1]), statements=statements))
    return Split(items, f"lists generated with seed {seed}")
