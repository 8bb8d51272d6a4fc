"""One table of questions gives the same items however it is saved."""

import csv
import json
import tempfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senselens.errors import UserError
from senselens.items import Item
from senselens.tasks.questions import reader
from senselens.tasks.questions.entry import OwnTask

HEADER = ["context", "question", "option_a", "option_b", "option_c", "option_d", "answer"]
TRAPS = ["007", "NA", "None", "null", "1.50", "TRUE", "=1+1", "#N/A", "1/2", "question", "[1, 2]", "sep=;"]
texts = st.sampled_from(TRAPS) | st.text("ab 01,;\t\n\"'\\{}<&$_ü€’", max_size=12).map(str.strip).filter(bool)


@st.composite
def questions(draw):
    options = draw(st.lists(texts, min_size=2, max_size=4, unique=True))
    return draw(st.just("") | texts), draw(texts), tuple(options), draw(st.integers(0, len(options) - 1))


def delimited(separator, encoding, opening=""):
    def save(path, header, rows):
        with path.open("w", encoding=encoding, newline="") as file:
            file.write(opening)
            csv.writer(file, delimiter=separator).writerows([header, *rows])

    return save


def records(header, rows):
    return [dict(zip(header, row, strict=True)) for row in rows]


def save_json(path, header, rows):
    path.write_text(json.dumps(records(header, rows), ensure_ascii=False, indent=1), encoding="utf-16")


def save_lines(path, header, rows):
    lines = (json.dumps({k: v for k, v in record.items() if v}) for record in records(header, rows))
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")


def save_parquet(path, header, rows):
    pq.write_table(pa.Table.from_pylist(records(header, rows)), path)


def save_xlsx(path, header, rows):
    workbook = openpyxl.Workbook()
    for number, row in enumerate([["A title"], header, *rows], start=1):
        for place, text in enumerate(row, start=1):
            if text:
                workbook.active.cell(number, place, text).data_type = "s"
    workbook.save(path)


WAYS = [
    *(
        ("csv", delimited(separator, encoding))
        for separator in ",;\t"
        for encoding in ("utf-8", "utf-8-sig", "utf-16")
    ),
    ("csv", delimited(";", "utf-8-sig", "sep=;\r\n")),
    ("tsv", delimited("\t", "utf-16", "A title\r\n\r\n")),
    ("json", save_json),
    ("jsonl", save_lines),
    ("parquet", save_parquet),
    ("xlsx", save_xlsx),
]


def read(path, **settings):
    return reader.read(OwnTask(name="mine", eval=str(path), **settings).spec(), "eval").items


@given(
    st.lists(questions(), min_size=1, max_size=5),
    st.sampled_from([str.lower, str.upper, str.title, lambda name: f" {name.replace('_', ' ')} "]),
    st.permutations(range(len(HEADER))),
)
def test_every_format_gives_the_same_items(table, spell, order):
    expected, rows = [], []
    for place, (context, question, options, gold) in enumerate(table):
        fields = {"question": question} | ({"context": context} if context else {})
        template = "{context}\n" * bool(context) + "Question: {question}\nAnswer:"
        expected.append(Item(place, template, fields, options, gold))
        row = [context, question, *options, *[""] * (4 - len(options)), "ABCD"[gold]]
        rows.append([row[at] for at in order])
    with tempfile.TemporaryDirectory() as folder:
        for suffix, save in WAYS:
            path = Path(folder, f"q.{suffix}")
            save(path, [spell(HEADER[at]) for at in order], rows)
            assert read(path, labels="letter") == expected


@pytest.mark.parametrize("reading", ["letter", "from0", "from1", "text"])
@given(st.lists(st.tuples(st.permutations("0123AB"), st.integers(0, 2)), min_size=1, max_size=6))
def test_answers_are_read_rightly_or_refused(reading, table):
    rows = [
        [
            "q",
            pool[:3],
            {"letter": "ABC"[gold], "from0": gold, "from1": gold + 1, "text": pool[gold]}[reading],
        ]
        for pool, gold in table
    ]
    expected = [gold for _, gold in table]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "q.json")
        save_json(path, ["question", "choices", "answer"], rows)
        assert [item.gold for item in read(path, labels=reading)] == expected
        try:
            assert [item.gold for item in read(path)] == expected
        except UserError as error:
            assert f"--labels {reading}" in str(error)
