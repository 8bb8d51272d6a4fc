"""BoolQ: a passage, and a yes/no question about it."""

from senselens.items import Item
from senselens.tasks.sources import Benchmark, Hub, Row, position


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
    Hub("google/boolq"), "boolq", {"train": ["train.jsonl"], "eval": ["dev.jsonl", "val.jsonl"]}, to_item
)
files, read = BOOLQ.files, BOOLQ.read
