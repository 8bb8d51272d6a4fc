"""Deduction: generated facts and rules in English, and a true-or-false question with exactly one proof.

A chain is a fact about one person, and `depth` rules that lead on from it. Its mirror starts from another
person and has `always` and `never` exchanged throughout. A theory is such pairs, shuffled, and the question
asks about the end of one chain. Every word of the proof is thus in the mirror too, and the answer takes
following the chain.

So a statement's position, length and words do not tell whether it is useful, though its words tell a fact
from a rule. For the noise test, a useless statement gets the other adverb in its conclusion.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from senselens.items import Item, Statement
from senselens.tasks.reasoning.trees import TRUE_OR_FALSE, TRUTH_VALUES
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

MAX_DEPTH = 8
MAX_SIZE = 64
EVAL_ITEMS = 1024
TRAIN_ITEMS = 8192
PEOPLE_PER_THEORY = 4

# Half of the names and of the traits have four letters and half five, and the openings 19 and 20 characters.
# With that a fact is as long as a rule, in words and in characters, so length does not give height away.
OPENINGS = ("It is apparent that", "We have learned that")
NAMES = (  # noqa: SIM905
    "Anna Carl Dave Emma Eric Fred Gary Jane John Kate Lucy Paul "
    "Alice Brian Carol Diana Frank Helen Henry Julia Kevin Laura Peter Susan"
).split()
TRAITS = (  # noqa: SIM905
    "bold busy calm cold cute fair fast glad idle kind late lazy loud neat nice pale rich rude safe sick "
    "vain warm wild wise alert angry blunt bored brave brisk dizzy eager fancy funny fussy jolly loyal "
    "lucky messy moody proud quiet sharp silly smart stern tense tired"
).split()
ADVERBS = ("never", "always")


@dataclass(frozen=True)
class Chain:
    """A fact about one person, and the rules that lead on from it through the traits."""

    person: str
    opening: str
    traits: tuple[str, ...]
    signs: tuple[bool, ...]  # whether the person always has each trait, or never

    def sentence(self, height: int, sign: bool) -> str:
        """Return the fact (height 0) or a rule, with a conclusion of the given sign."""
        if height == 0:
            subject = f"{self.opening} {self.person}"
        else:
            subject = f"Anyone who is {ADVERBS[self.signs[height - 1]]} {self.traits[height - 1]}"
        return f"{subject} is {ADVERBS[sign]} {self.traits[height]}."

    def proof(self) -> list[Statement]:
        return [Statement(self.sentence(height, sign), height) for height, sign in enumerate(self.signs)]

    def distractors(self) -> list[Statement]:
        """Return the chain's sentences as useless statements, each with its opposite."""
        return [
            Statement(self.sentence(height, sign), negated=self.sentence(height, not sign))
            for height, sign in enumerate(self.signs)
        ]


Theory = tuple[Chain, tuple[Statement, ...]]


def mirrored_pair(people: list[str], traits: tuple[str, ...], rng: random.Random) -> tuple[Chain, Chain]:
    one, other = rng.sample(people, 2)
    signs = tuple(rng.random() < 0.5 for _ in traits)
    return (
        Chain(one, rng.choice(OPENINGS), traits, signs),
        Chain(other, rng.choice(OPENINGS), traits, tuple(not sign for sign in signs)),
    )


def theory(depth: int, size: int, rng: random.Random) -> Theory:
    """Return the chain to ask about, and `size` statements that hold it."""
    length = depth + 1
    pairs = -(-size // (2 * length))
    people, traits = rng.sample(NAMES, PEOPLE_PER_THEORY), rng.sample(TRAITS, pairs * length)
    proved, *others = (
        chain
        for start in range(0, len(traits), length)
        for chain in mirrored_pair(people, tuple(traits[start : start + length]), rng)
    )
    statements = proved.proof()
    for chain in others:
        # A chain that does not fit whole gives a random part, so facts and rules stay equally often useful.
        statements += rng.sample(chain.distractors(), min(length, size - len(statements)))
    rng.shuffle(statements)
    return proved, tuple(statements)


def distinct_theories(depth: int, size: int, rng: random.Random) -> Iterator[Theory]:
    """Yield theories of which no two say the same, whatever their order and their facts' openings."""
    seen = set()
    while True:
        proved, statements = theory(depth, size, rng)
        key = frozenset(statement.text.rpartition(" that ")[2] for statement in statements)
        if key not in seen:
            seen.add(key)
            yield proved, statements


def size(spec: TaskSpec) -> Size:
    return Size(EVAL_ITEMS, TRAIN_ITEMS, tokens=4 + 10 * spec.settings["size"])


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    return []


def read(spec: TaskSpec, split: SplitName) -> Split:
    depth, size, seed = (spec.settings[key] for key in ("depth", "size", "seed"))
    theories = distinct_theories(depth, size, random.Random(f"deduction {depth} {size} {seed}"))
    start, count = (0, EVAL_ITEMS) if split == "eval" else (EVAL_ITEMS, TRAIN_ITEMS)
    rng = random.Random(f"labels {split} {seed}")
    # Each two rows hold one true and one false question, so that the first N rows are balanced too.
    labels = [label for _ in range(count // 2) for label in rng.sample((False, True), 2)]
    items = []
    for row, (proved, statements) in enumerate(islice(theories, start, start + count)):
        question = f"{proved.person} is {ADVERBS[proved.signs[-1] == labels[row]]} {proved.traits[-1]}."
        fields, gold, group = {"question": question}, int(labels[row]), f"theory-{start + row}"
        items.append(Item(row, TRUE_OR_FALSE, fields, TRUTH_VALUES, gold, statements=statements, group=group))
    return Split(items, f"theories generated with seed {seed}")
