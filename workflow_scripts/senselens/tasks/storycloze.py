"""StoryCloze: four sentences of a story, and two endings."""

import csv
from collections.abc import Iterable
from pathlib import Path

from senselens.errors import UserError
from senselens.files import read_jsonl
from senselens.items import Item
from senselens.tasks.sources import Benchmark, Hub, Row, position

CSV_COLUMNS = {
    **{f"InputSentence{n}": f"input_sentence_{n}" for n in range(1, 5)},
    "RandomFifthSentenceQuiz1": "sentence_quiz1",
    "RandomFifthSentenceQuiz2": "sentence_quiz2",
    "AnswerRightEnding": "answer_right_ending",
}


def to_item(number: int, row: Row) -> Item:
    story = " ".join(row[f"input_sentence_{n}"] for n in range(1, 5))
    gold = position(row.get("answer_right_ending"), ["1", "2"])
    return Item(number, "{context}", {"context": story}, (row["sentence_quiz1"], row["sentence_quiz2"]), gold)


def file_rows(path: Path) -> Iterable[Row]:
    if path.suffix == ".jsonl":
        return read_jsonl(path)
    try:
        with path.open(encoding="utf-8-sig", newline="") as lines:
            rows = list(csv.DictReader(lines))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8. Save it as 'CSV UTF-8'.") from None
    return [{CSV_COLUMNS.get(name, name): cell for name, cell in row.items()} for row in rows]


STORYCLOZE = Benchmark(
    Hub("juletxara/xstory_cloze", "en", "eval"),
    "storycloze",
    # The original has no training split, so its validation file serves as one.
    {"train": ["en_train.jsonl", "cloze_test_val*.csv"], "eval": ["en_eval.jsonl", "cloze_test_test*.csv"]},
    to_item,
    file_rows,
)
files, read = STORYCLOZE.files, STORYCLOZE.read
