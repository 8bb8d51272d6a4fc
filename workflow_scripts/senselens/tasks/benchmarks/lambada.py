"""LAMBADA: a passage of a novel, whose last word the model must write.

It has no training split, so as in lm-eval its shots are other evaluation passages.
"""

from senselens.items import Item
from senselens.tasks.benchmarks.benchmark import Benchmark, Hub, ShotPool
from senselens.tasks.sources import Row
from senselens.tasks.spec import Size

FILES = ["lambada_test.jsonl", "lambada_test_en.jsonl"]


def to_item(number: int, row: Row) -> Item:
    context, _, word = row["text"].rpartition(" ")
    return Item(number, "{context}", {"context": context}, (word,), 0, kind="greedy")


LAMBADA = Benchmark(
    Hub("EleutherAI/lambada_openai", "default", "test"),
    "lambada",
    {"eval": FILES, "shots": FILES},
    to_item,
    Size(eval_items=5153, train_items=2576, tokens=85),
    lm_eval="lambada_openai",
    shot_pool=ShotPool("default", "test", 5153),
)
