"""BoolQ: a passage, and a yes/no question about it."""

from senselens.items import Item
from senselens.tasks.benchmarks.benchmark import Benchmark, Hub
from senselens.tasks.sources import Row, position
from senselens.tasks.spec import Size

AFTER_TITLE = " -- "  # in SuperGLUE's copy, which lm-eval uses, each passage starts with its title


def to_item(number: int, row: Row) -> Item:
    label = row.get("answer", row.get("label"))  # SuperGLUE's copy says `label`, and the hub's gives 0 or 1
    passage = row["title"] + AFTER_TITLE + row["passage"] if "title" in row else row["passage"]
    return Item(
        number,
        "{context}\nQuestion: {question}?\nAnswer:",
        {"context": passage, "question": row["question"]},
        ("no", "yes"),
        position(label, ["0", "1"] if type(label) is int else ["false", "true"]),
        kind="yes_no",
    )


def check_titles(items: list[Item]) -> tuple[str, ...]:
    has_titles = all(AFTER_TITLE in item.fields["context"] for item in items)
    return () if has_titles else ("the passages lack their titles",)


BOOLQ = Benchmark(
    Hub("aps/super_glue", "boolq"),
    "boolq",
    {"train": ["train.jsonl"], "eval": ["dev.jsonl", "val.jsonl"]},
    to_item,
    Size(eval_items=3270, train_items=9427, tokens=150),
    lm_eval="boolq",
    check=check_titles,
)
