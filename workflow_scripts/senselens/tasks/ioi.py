"""Indirect object identification: a generated task, after Wang et al. (arXiv 2211.00593).

A sentence names two people and then one of them again, and the other fills its blank. Each sentence has a
twin that repeats the other name, so that the answer flips.
"""

import random
from itertools import permutations, product
from pathlib import Path

from senselens.items import Item
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

# Common enough to be one token each for most tokenizers.
NAMES = (
    *("Mary", "John", "Sarah", "Tom", "Anna", "David", "Lisa", "Paul"),
    *("Emma", "Mark", "Kate", "James", "Alice", "Peter", "Laura", "Dan"),
)
PLACES = ("store", "park", "school", "station", "garden", "office")
THINGS = ("drink", "book", "ring", "ball", "letter", "snack")
SENTENCES = (
    "When {0} and {1} went to the {place}, {giver} gave a {thing} to _",
    "After {0} and {1} left the {place}, {giver} handed a {thing} to _",
    "While {0} and {1} waited at the {place}, {giver} passed a {thing} to _",
    "Then {0} and {1} met at the {place}, and {giver} offered a {thing} to _",
)
EVAL_TWINS, TRAIN_TWINS = 200, 1000


def size(spec: TaskSpec) -> Size:
    return Size(2 * EVAL_TWINS, 2 * TRAIN_TWINS, tokens=16)


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    return []


def read(spec: TaskSpec, split: SplitName) -> Split:
    seed = spec.settings["seed"]
    scenes = list(product(SENTENCES, permutations(NAMES, 2), PLACES, THINGS))
    drawn = random.Random(f"ioi {seed}").sample(scenes, EVAL_TWINS + TRAIN_TWINS)
    items: list[Item] = []
    for twins, (text, names, place, thing) in enumerate(
        drawn[:EVAL_TWINS] if split == "eval" else drawn[EVAL_TWINS:]
    ):
        for gold in (0, 1):
            fields = {"sentence": text.format(*names, giver=names[1 - gold], place=place, thing=thing)}
            items.append(Item(len(items), "{sentence}", fields, names, gold, "ending", group=str(twins)))
    return Split(items, f"sentences generated with seed {seed}")
