"""The pair: an item, a changed copy of it, and what the change does to the right answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from senselens.files import read_jsonl, write_jsonl
from senselens.items import Item

Answer = Literal["same", "flipped", "unknown"]
ANSWERS = ("same", "flipped", "unknown")  # what an edit does to the correct answer


@dataclass(frozen=True)
class Pair:
    """An item and a changed copy of it.

    Option i of `changed` stands for option i of `original`, so the same answer is the same index.
    """

    original: Item
    changed: Item  # its gold is the right answer afterwards; None if that is unknown
    method: str
    answer: Answer
    edit: str  # the change, in a few words, for people


def write_pairs(path: Path, pairs: Iterable[Pair]) -> None:
    write_jsonl(
        path,
        (
            {
                "method": pair.method,
                "answer": pair.answer,
                "edit": pair.edit,
                "original": pair.original.to_record(),
                "changed": pair.changed.to_record(),
            }
            for pair in pairs
        ),
    )


def read_pairs(path: Path) -> list[Pair]:
    return [
        Pair(
            Item.from_record(record["original"]),
            Item.from_record(record["changed"]),
            record["method"],
            record["answer"],
            record["edit"],
        )
        for record in read_jsonl(path)
    ]
