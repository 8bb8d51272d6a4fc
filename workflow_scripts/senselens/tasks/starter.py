"""The starter set: three small, model-written tasks that ship with the package. They are no benchmark.

They are modelled on PIQA, WinoGrande with its twins, and BoolQ. Each place is right equally often.
"""

from pathlib import Path

from senselens.files import read_jsonl
from senselens.items import Item
from senselens.tasks.sources import Row, convert
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

FOLDER = Path(__file__).with_name("starter_data")


def choice_item(number: int, row: Row) -> Item:
    fields = {"question": row["question"]}
    return Item(number, "Question: {question}\nAnswer:", fields, tuple(row["options"]), row["gold"])


def blank_item(number: int, row: Row) -> Item:
    fields = {"sentence": row["sentence"]}
    return Item(
        number, "{sentence}", fields, tuple(row["options"]), row["gold"], "blank", group=row.get("twins", "")
    )


def yes_no_item(number: int, row: Row) -> Item:
    template = "{context}\nQuestion: {question}?\nAnswer:"
    fields = {"context": row["context"], "question": row["question"]}
    return Item(number, template, fields, ("no", "yes"), int(row["answer"]), "yes_no")


TO_ITEM = {"choice": choice_item, "blank": blank_item, "yesno": yes_no_item}


def size(spec: TaskSpec) -> Size:
    return Size(eval_items=60, train_items=40, tokens=40)


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    return [FOLDER / f"{spec.settings['part']}-{split}.jsonl"]


def read(spec: TaskSpec, split: SplitName) -> Split:
    (path,) = files(spec, split)
    source = f"senselens's starter set, {path.name} (model-written, and no benchmark)"
    return Split(convert(read_jsonl(path), TO_ITEM[spec.settings["part"]], source), source)
