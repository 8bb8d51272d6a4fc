"""BoolQ: a passage, and a yes/no question about it."""

from senselens.items import Item
from senselens.tasks.benchmarks.benchmark import Benchmark, Hub
from senselens.tasks.sources import Row, position
from senselens.tasks.spec import Size


def to_item(number: int, row: Row) -> Item:
    label = row.get("answer", row.get("label"))  # SuperGLUE's copy says `label`, and the hub's gives 0 or 1
    return Item(
        number,
        "{context}\nQuestion: {question}?\nAnswer:",
        {"context": row["passage"], "question": row["question"]},
        ("no", "yes"),
        position(label, ["0", "1"] if type(label) is int else ["false", "true"]),
        kind="yes_no",
    )


BOOLQ = Benchmark(
    Hub("google/boolq"),
    "boolq",
    {"train": ["train.jsonl"], "eval": ["dev.jsonl", "val.jsonl"]},
    to_item,
    Size(eval_items=3270, train_items=9427, tokens=145),
)
