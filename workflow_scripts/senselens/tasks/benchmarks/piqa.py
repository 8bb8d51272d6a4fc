"""PIQA: a physical goal, and two ways to reach it."""

from pathlib import Path

from senselens.errors import UserError
from senselens.files import read_jsonl
from senselens.items import Item
from senselens.tasks.benchmarks.benchmark import Benchmark, Hub
from senselens.tasks.sources import Row, position
from senselens.tasks.spec import Size


def to_item(number: int, row: Row) -> Item:
    gold = position(row.get("label"), ["0", "1"])
    return Item(
        number, "Question: {question}\nAnswer:", {"question": row["goal"]}, (row["sol1"], row["sol2"]), gold
    )


def labels_path(questions: Path) -> Path:
    return questions.with_name(f"{questions.stem}-labels.lst")


def file_rows(path: Path) -> list[Row]:
    rows: list[Row] = list(read_jsonl(path))
    if not labels_path(path).exists():
        return rows
    labels = labels_path(path).read_text(encoding="utf-8-sig", errors="replace").split()
    if len(labels) != len(rows):
        raise UserError(
            f"{labels_path(path)} has {len(labels)} labels for the {len(rows)} rows of {path}. "
            "Give one per row."
        )
    return [{**row, "label": label} for row, label in zip(rows, labels, strict=True)]


PIQA = Benchmark(
    Hub("baber/piqa"),
    "piqa",
    {"train": ["train.jsonl"], "eval": ["valid.jsonl", "dev.jsonl"]},
    to_item,
    Size(eval_items=1838, train_items=16113, tokens=55),
    file_rows,
    labels_path,
)
