"""StoryCloze: four sentences of a story, and two endings."""

from collections.abc import Iterable
from pathlib import Path

from senselens.errors import UserError
from senselens.files import read_jsonl
from senselens.files.sheets.cells import column_name
from senselens.files.sheets.tables import read_table
from senselens.items import Item
from senselens.tasks.benchmarks.benchmark import Benchmark, Hub
from senselens.tasks.sources import Row, position
from senselens.tasks.spec import Size

CSV_COLUMNS = {
    **{f"InputSentence{n}": f"input_sentence_{n}" for n in range(1, 5)},
    "RandomFifthSentenceQuiz1": "sentence_quiz1",
    "RandomFifthSentenceQuiz2": "sentence_quiz2",
    "AnswerRightEnding": "answer_right_ending",
}


def to_item(number: int, row: Row) -> Item:
    sentences = [row[f"input_sentence_{n}"] for n in range(1, 5)]
    endings = (row["sentence_quiz1"], row["sentence_quiz2"])
    if not all((*sentences, *endings)):
        raise ValueError("a sentence or an ending is empty")
    gold = position(row.get("answer_right_ending"), ["1", "2"])
    return Item(number, "{context}", {"context": " ".join(sentences)}, endings, gold)


def file_rows(path: Path) -> Iterable[Row]:
    if path.suffix == ".jsonl":
        return read_jsonl(path)
    names = {column_name(header): key for header, key in CSV_COLUMNS.items()}
    table = read_table(path, CSV_COLUMNS)
    # The 2018 test file has no answers, but any other missing column is a fault.
    if missing := [header for header in list(CSV_COLUMNS)[:-1] if column_name(header) not in table.columns]:
        raise UserError(f"{path} has no column {missing[0]}. Restore the publisher's header.")
    return [{names.get(name, name): cell for name, cell in row.cells.items()} for row in table.rows]


STORYCLOZE = Benchmark(
    Hub("juletxara/xstory_cloze", "en", "eval"),
    "storycloze",
    # The original has no training split, so its validation file serves as one.
    {"train": ["en_train.jsonl", "cloze_test_val*.csv"], "eval": ["en_eval.jsonl", "cloze_test_test*.csv"]},
    to_item,
    Size(eval_items=1511, train_items=360, tokens=60),
    file_rows,
    lm_eval="xstorycloze_en",
)
