"""HellaSwag: the start of a video caption or how-to article, and four endings.

The evaluation file starts with its 3,243 ActivityNet rows, so its first N are no fair sample.
"""

import re
from collections.abc import Callable

from senselens.items import Item
from senselens.tasks.benchmarks.benchmark import Benchmark, Hub
from senselens.tasks.sources import Row, position
from senselens.tasks.spec import Size

WIKIHOW_TAG = re.compile(r"\[.*?\]")


def clean(text: str) -> str:
    """Drop wikiHow's [title]-style tags. The stray spaces that this leaves are part of the usual prompt."""
    return WIKIHOW_TAG.sub("", ". ".join(text.strip().split(" [title]"))).replace("  ", " ")


def source_of(row: Row) -> str:
    """Return "wikihow" or "activitynet".

    In a copy without `source_id`, a wikiHow row is known by its title.
    """
    if source := row.get("source_id"):
        return source.partition("~")[0]
    return "wikihow" if row["ctx_a"].startswith(("How to", "[header]")) else "activitynet"


def to_item(number: int, row: Row, clean: Callable[[str], str] = clean) -> Item:
    if not all(isinstance(row[key], str) for key in ("activity_label", "ctx_a", "ctx_b")):
        raise ValueError("its activity_label, ctx_a or ctx_b is not text")
    context = clean(f"{row['activity_label']}: {row['ctx_a']} {row['ctx_b'].capitalize()}")
    if not isinstance(row["endings"], list):
        raise ValueError("its endings are not a list")
    endings = tuple(clean(ending) for ending in row["endings"])
    gold = position(row.get("label"), [str(index) for index in range(len(endings))])
    return Item(number, "{context}", {"context": context}, endings, gold, category=source_of(row))


HELLASWAG = Benchmark(
    Hub("Rowan/hellaswag"),
    "hellaswag",
    {"train": ["hellaswag_train.jsonl"], "eval": ["hellaswag_val.jsonl"]},
    to_item,
    Size(eval_items=10042, train_items=39905, tokens=165),
    metric="acc_norm",
    lm_eval="hellaswag",
)
