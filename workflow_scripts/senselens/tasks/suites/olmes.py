"""OLMES (Gu et al. 2024): ten tasks with fixed prompts, five chosen shots, and samples of 1,000 items."""

import random
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from senselens.errors import NotApplicable
from senselens.files import digest
from senselens.items import BLANK, Item
from senselens.tasks.benchmarks import boolq, hellaswag, mmlu, piqa, science, socialiqa, winogrande
from senselens.tasks.benchmarks.benchmark import Benchmark
from senselens.tasks.shots import require_enough
from senselens.tasks.sources import Row
from senselens.tasks.spec import Draw, Size, Split, SplitName, TaskSpec

SHOTS, SAMPLE, SAMPLE_SEED = 5, 1000, 1234
QUESTION = "Question: {question}\nAnswer:"
MMLU = "olmes-mmlu"
ToItem = Callable[[bool, int, Row], Item]  # its first argument says whether the item is asked with letters


def asked_as(template: str, benchmark: Benchmark) -> ToItem:
    """Return a function that makes the benchmark's usual item, but with this template."""
    return lambda lettered, number, row: replace(benchmark.to_item(number, row), template=template)


def boolq_item(lettered: bool, number: int, row: Row) -> Item:
    """Return BoolQ's item with "yes" before "no", as OLMES lists them."""
    item = boolq.to_item(number, row)
    return replace(item, options=item.options[::-1], gold=None if item.gold is None else 1 - item.gold)


def clean(text: str) -> str:
    """Drop wikiHow's tags. Unlike lm-eval, leave no second full stop where a [title] stood."""
    return hellaswag.WIKIHOW_TAG.sub("", re.sub(r"\.? \[title\]", ". ", text)).replace("  ", " ")


def hellaswag_item(lettered: bool, number: int, row: Row) -> Item:
    if not lettered:
        return hellaswag.to_item(number, row, lambda text: clean(text.strip()))
    # OLMES cleans the finished prompt, in which an ending follows its letter's full stop and a space.
    item = hellaswag.to_item(number, row, lambda text: clean(f". {text}").removeprefix(". "))
    return replace(item, template="{context}\nChoose the best continuation:\nAnswer:")


def winogrande_item(lettered: bool, number: int, row: Row) -> Item:
    item = winogrande.to_item(number, row)
    if not lettered:
        return item
    fields = {"sentence": row["sentence"].replace(BLANK, "___")}
    return replace(item, template="Fill in the blank: {sentence}", fields=fields)


def mmlu_item(lettered: bool, number: int, row: Row) -> Item:
    """Return MMLU's item. Both formats open with the line about multiple choice questions."""
    return replace(mmlu.to_item(True, number, row), template=QUESTION, lettered=lettered, suite=MMLU)


class Task(NamedTuple):
    """One of OLMES's tasks, other than MMLU."""

    benchmark: Benchmark
    to_item: ToItem
    metric: str  # as cloze
    is_sampled: bool
    items: str  # the fingerprint of its published items
    shots: str  # the fingerprint of each of its five training rows


def science_task(benchmark: Benchmark, metric: str, is_sampled: bool, items: str, shots: str) -> Task:
    return Task(
        benchmark,
        lambda _, number, row: science.to_item(QUESTION, number, row),
        metric,
        is_sampled,
        items,
        shots,
    )


TASKS = {
    "olmes-arc-challenge": science_task(
        science.ARC_CHALLENGE,
        "acc_pmi",
        False,
        "e18920ed9c",
        "bc2dc31de9 870b837723 26494e89b3 f81687248d ec14d51de8",
    ),
    "olmes-arc-easy": science_task(
        science.ARC_EASY,
        "acc_norm",
        True,
        "765e7a3055",
        "a01688b2f5 591b2dc86e 8d48030c3f 26a91db8ae 6efaf8d92e",
    ),
    "olmes-boolq": Task(
        boolq.BOOLQ,
        boolq_item,
        "acc",
        True,
        "44c5416e11",
        "ce7096526d 486da5db51 79b5995388 0e92e825b4 03b335b42c",
    ),
    "olmes-commonsenseqa": science_task(
        science.COMMONSENSEQA,
        "acc_pmi",
        False,
        "162aafc456",
        "2a87d3de12 efde71aaa1 ac508ef9a3 a3e3558f15 d5f29a93c0",
    ),
    "olmes-hellaswag": Task(
        hellaswag.HELLASWAG,
        hellaswag_item,
        "acc_norm",
        True,
        "43e5b6d98d",
        "e0baa7fc40 47dbfe8cde 284c59701e a338947d8d 465cee3077",
    ),
    "olmes-openbookqa": science_task(
        science.OPENBOOKQA,
        "acc_pmi",
        False,
        "593228e980",
        "758b7c2d43 140d2ab9cf 7aa0e34648 314cf79012 fc6df27b9d",
    ),
    "olmes-piqa": Task(
        piqa.PIQA,
        asked_as("Goal: {question}\nAnswer:", piqa.PIQA),
        "acc_norm",
        True,
        "1fabcc4e12",
        "03fbe61eee 8d1b410d63 62c782bdc8 c0d026f776 7fdf4cb4f1",
    ),
    "olmes-socialiqa": Task(
        socialiqa.SOCIALIQA,
        asked_as("Question: {context} {question}\nAnswer:", socialiqa.SOCIALIQA),
        "acc_norm",
        True,
        "4148162eda",
        "c818fc7083 beddf3c440 a611dfe6f2 730c7f863a d85087d8ee",
    ),
    "olmes-winogrande": Task(
        winogrande.WINOGRANDE,
        winogrande_item,
        "acc",
        False,
        "a20f9e4a6d",
        "3cf9ab66c4 46c7835511 977692b31e 89607eb5e4 7d3a926bdb",
    ),
}
METRICS = {name: task.metric for name, task in TASKS.items()} | {MMLU: "acc_norm"}


def fingerprint(items: Iterable[Item]) -> str:
    """Return a hash that names items without quoting them.

    Only letters and digits count, so both formats have the same one.
    """
    texts = ("".join([*item.fields.values(), *item.options, str(item.gold)]) for item in items)
    return digest(re.sub(r"[\W_]+", "", text) for text in texts)[:10]


def spec_of(name: str, data_dir: str | None) -> TaskSpec:
    settings = {"data_dir": data_dir, "task": name} | ({"subject": None} if name == MMLU else {})
    has_train = name == MMLU or TASKS[name].benchmark.has_train(data_dir)
    return TaskSpec(name, "olmes", settings, has_train, shots=(SHOTS,))


def size(spec: TaskSpec) -> Size:
    if not (task := TASKS.get(spec.settings["task"])):
        return mmlu.size(spec)
    usual = task.benchmark.usual_size
    return usual._replace(eval_items=SAMPLE) if task.is_sampled else usual


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    if task := TASKS.get(spec.settings["task"]):
        return task.benchmark.files(spec, split)
    return mmlu.files(spec, "train" if split == "shots" else split)


def read(spec: TaskSpec, split: SplitName) -> Split:
    if not (task := TASKS.get(spec.settings["task"])):
        return mmlu.read(spec, split, mmlu_item)
    usual = replace(task.benchmark, to_item=partial(task.to_item, spec.lettered)).read(spec, split)
    items = [replace(item, lettered=spec.lettered, suite="olmes") for item in usual.items]
    if split != "eval":
        return Split(items, usual.source)
    if task.is_sampled:
        items = random.Random(SAMPLE_SEED).sample(items, min(SAMPLE, len(items)))
    # A copy with its rows in another order gives another sample, and nothing else would show that.
    other_items = () if fingerprint(items) == task.items else ("the data do not give OLMES's own items",)
    return Split(items, usual.source, departures=usual.departures or other_items)


def published_shots(spec: TaskSpec, task: Task) -> list[Item]:
    """Return the five training items that OLMES uses as shots, in its order."""
    if not spec.has_train:
        raise NotApplicable(
            f"its shots are rows of {task.benchmark.patterns_of('shots')[0]}, which data_dir lacks"
        )
    training, missing = read(spec, "shots"), set(task.shots.split())
    by_fingerprint = {}
    for item in training.items:
        if (item_fingerprint := fingerprint([item])) in missing:
            by_fingerprint[item_fingerprint] = item
            missing.remove(item_fingerprint)
        if not missing:
            return [by_fingerprint[shot] for shot in task.shots.split()]
    raise NotApplicable(f"{training.source} lacks {len(missing)} of the five rows that are OLMES's shots")


def add_shots(spec: TaskSpec, all_items: list[Item], wanted: list[Item], draw: Draw) -> Split:
    require_enough(draw.count, SHOTS)
    if task := TASKS.get(spec.settings["task"]):
        pools = dict.fromkeys((item.category for item in wanted), published_shots(spec, task))
    else:
        pools = mmlu.by_subject(read(spec, "train"), wanted, draw.count)
    shots = {name: tuple(example.as_shot() for example in pool[: draw.count]) for name, pool in pools.items()}
    return Split([replace(item, shots=shots[item.category]) for item in wanted], "", shot_draw="fixed")
