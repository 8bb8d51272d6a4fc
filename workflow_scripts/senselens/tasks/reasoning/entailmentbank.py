"""EntailmentBank: a science question, and the facts of its entailment tree among distractors.

The data hold only the right answer. The wrong choices are right answers to other questions, of the same
form and of about the same length, so that the choices alone do not tell which is right.

Depth is the longest path of steps in the proof, which differs from the publisher's `depth_of_proof` in 19
of the 527 evaluation rows. Trees with an unused step are left out. For the noise test, a distractor is
negated with `It is not true that`, unless it shares a word with the right answer.
"""

import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from senselens.errors import UserError
from senselens.files import read_jsonl
from senselens.items import Item, Statement
from senselens.tasks.reasoning.trees import DENIAL, LeftOut, draw_statements, shuffled_split
from senselens.tasks.sources import Row, reading
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

TEMPLATE = "{statements}\nQuestion: {question}\nAnswer:"
WRONG_CHOICES = 3
ANSWERS_PER_BIN = 16
FUNCTION_WORDS = frozenset(
    re.findall(r"\w+", "a an and are as at be by for from in is it its of on the they to")
)


@dataclass(frozen=True)
class Entry:
    """One row of the data: a question, its answer, and the facts that do or do not prove it."""

    number: int
    id: str
    question: str
    answer: str
    depth: int
    useful: Mapping[str, int]  # each fact of the tree, with its height
    useless: Sequence[str]
    is_tree: bool  # every conclusion on the way is used


def keywords(text: str) -> set[str]:
    return {word.removesuffix("s") for word in set(re.findall(r"\w+", text.lower())) - FUNCTION_WORDS}


def parse_proof(proof: str) -> tuple[int, dict[str, int]]:
    """Return the depth of a proof, and the height of each fact in it.

    A fact stands as high as the tallest conclusion that it is joined with. For example, `sent1 & sent2 ->
    int1: ...; int1 & sent3 -> hypothesis;` has the depth 2, and the heights 0, 0 and 1.
    """
    conclusions: dict[str, int] = {}
    heights: dict[str, int] = {}
    for joined, conclusion in re.findall(r"((?:(?:sent|int)\d+[ &]+)+)-> (int\d+|hypothesis)", proof):
        premises = re.findall(r"\w+", joined)
        height = max((conclusions[name] for name in premises if name.startswith("int")), default=0)
        conclusions[conclusion] = height + 1
        heights |= {name: max(height, heights.get(name, 0)) for name in premises if name.startswith("sent")}
    if "hypothesis" not in conclusions:
        raise ValueError("its proof does not end in the hypothesis")
    return conclusions["hypothesis"], heights


def to_entry(number: int, row: Row) -> Entry:
    texts = {name: text.strip().rstrip(". ") for name, text in row["meta"]["triples"].items()}
    question, answer = row["question"].strip(), row["answer"].strip()
    if not (question and answer and all(texts.values())):
        raise ValueError("its question, its answer or one of its facts is empty")
    depth, heights = parse_proof(row["proof"])
    useful = {texts[name]: heights[name] for name in sorted(heights, key=heights.__getitem__)}
    useless = [text for text in dict.fromkeys(texts.values()) if text not in useful]
    is_tree = 1 not in Counter(re.findall(r"\bint\d+", row["proof"])).values()
    return Entry(number, row["id"], question, answer, depth, useful, useless, is_tree)


def answer_bins(entries: Sequence[Entry]) -> dict[int, Sequence[Entry]]:
    """Return for each entry the entries whose answers are like its own in capital, full stop and length."""

    def form(entry: Entry) -> tuple[bool, bool, int]:
        return entry.answer[0].isupper(), entry.answer.endswith("."), len(entry.answer)

    ordered = sorted(entries, key=form)
    count = max(1, len(ordered) // ANSWERS_PER_BIN)
    bins = [ordered[len(ordered) * n // count : len(ordered) * (n + 1) // count] for n in range(count)]
    return {entry.number: alike for alike in bins for entry in alike}


def may_agree(one: str, other: str) -> bool:
    """Return whether two answers share so many of their words that both might be right."""
    first, second = keywords(one), keywords(other)
    return one == other or 2 * len(first & second) > min(len(first), len(second))


def wrong_choices(entry: Entry, alike: Sequence[Entry], rng: random.Random) -> list[str]:
    """Return the answers of similar entries, none of which may be right for this one."""
    options = [entry.answer]
    for other in rng.sample(alike, len(alike)):
        if other.id != entry.id and not any(may_agree(other.answer, option) for option in options):
            options.append(other.answer)
        if len(options) > WRONG_CHOICES:
            return options[1:]
    raise LeftOut("too few wrong choices")


def to_statement(entry: Entry, text: str) -> Statement:
    # A fact that shares words with the answer is never negated, because that might change the answer.
    deniable = text not in entry.useful and not keywords(text) & keywords(entry.answer)
    negated = f"{DENIAL} {text}." if deniable else None
    return Statement(f"{text[0].upper()}{text[1:]}.", entry.useful.get(text), negated=negated)


def to_item(entry: Entry, alike: Sequence[Entry], gold: int, spec: TaskSpec) -> Item:
    if not entry.is_tree:
        raise LeftOut("proof has an unused step")
    size, seed = spec.settings["size"], spec.settings["seed"]
    rng = random.Random(f"statements {seed} {entry.number}")
    wrong = wrong_choices(entry, alike, rng)  # drawn first, so that they are the same at every size
    options = (*wrong[:gold], entry.answer, *wrong[gold:])
    statements = tuple(
        to_statement(entry, text) for text in draw_statements(list(entry.useful), entry.useless, size, rng)
    )
    fields = {"question": entry.question}
    return Item(entry.number, TEMPLATE, fields, options, gold, statements=statements, group=entry.id)


def find_files(data_dir: str, split: SplitName) -> list[Path]:
    """Return the files of task 2, the one with distractors, in the publisher's folders or loose."""
    place = Path(data_dir) / "entailmentbank"
    folders = sorted(place.glob("**/task_2")) or [place]
    if len(folders) > 1:
        raise UserError(f"{place} has {len(folders)} folders named task_2. Keep only the release to use.")
    names = ("train",) if split == "train" else ("dev", "test")
    return [path for name in names if (path := folders[0] / f"{name}.jsonl").exists()]


def size(spec: TaskSpec) -> Size:
    return Size(eval_items=1024, train_items=1313, tokens=4 + 10 * spec.settings["size"])


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    if paths := find_files(spec.settings["data_dir"], split):
        return paths
    names = "train.jsonl" if split == "train" else "dev.jsonl or test.jsonl"
    place = Path(spec.settings["data_dir"]) / "entailmentbank"
    raise UserError(f"Task {spec.name} needs task 2's {names} in {place}. Put it there, or correct data_dir.")


def read(spec: TaskSpec, split: SplitName) -> Split:
    paths = files(spec, split)
    entries: list[Entry] = []
    for path in paths:
        for line, row in enumerate(read_jsonl(path)):
            with reading(path, line):
                entries.append(to_entry(len(entries), row))
    bins = answer_bins(entries)
    items = []
    chosen = [entry for entry in entries if entry.depth == spec.settings["depth"]]
    left_out = Counter({"another depth": len(entries) - len(chosen)})
    for place, entry in enumerate(chosen):
        try:
            items.append(to_item(entry, bins[entry.number], place % (WRONG_CHOICES + 1), spec))
        except LeftOut as reason:
            left_out[str(reason)] += 1
    source = f"{' and '.join(map(str, paths))} (the wrong choices are other questions' answers, not ARC's)"
    return shuffled_split(items, source, left_out, spec.settings["seed"])
