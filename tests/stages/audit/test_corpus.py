"""Files of the training text are read in every format, and what cannot be read is counted or refused."""

import gzip
import json
import lzma
import random
import tracemalloc
from dataclasses import replace

import pandas as pd
import pytest

from senselens.errors import UserError
from senselens.stages.audit import corpus
from senselens.stages.audit.corpus import CorpusFile
from senselens.stages.audit.leaks import scan
from senselens.stages.audit.matching import Matcher
from tiny_models import question

KETTLE = question(
    "Why doesn't the old copper kettle in Zoë's kitchen whistle any more?", "its lid is lost", "it is shy"
)
RETYPED = "WHY DOESN’T the old copper-kettle in Zoe’s\n  kitchen whistle anymore"
FILLER = "The harbour was quiet that morning, and nobody spoke of the storm."


def test_the_words_of_a_text_are_counted_once_whatever_its_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "BLOCK", 101)
    (tmp_path / "a.txt").write_text(text := f"{FILLER}\n {RETYPED}" * 9)
    scan(Matcher([KETTLE]), file := CorpusFile(tmp_path / "a.txt"))
    assert (file.documents, file.words) == (1, len(text.split()))


def test_a_few_rows_of_token_ids_or_without_text_are_counted(tmp_path):
    ids = [464, 3290, 11, 257, 1263, 30, 7, 900, 13]
    rows = [{"body": FILLER, "input_ids": ids}, {"text": "Hi"}, {"id": "a", "input_ids": ids}, {"text": None}]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    scan(Matcher([KETTLE]), file := CorpusFile(tmp_path / "a.json"))
    of_ids, empty = file.warnings()
    assert file.documents == 2 and "1 of its rows hold token ids" in of_ids and "1 of its rows are" in empty


@pytest.mark.parametrize("name", ["a.jsonl", "a.JSONL.gz", "a.json.xz", "a.parquet"])
def test_each_format_gives_the_same(tmp_path, name):
    records = [{"id": 1, "turns": [{"content": text}]} for text in (FILLER, RETYPED, FILLER)]
    content, path = "".join(json.dumps(x) + "\n" for x in records).encode(), tmp_path / name
    if path.suffix == ".parquet":
        pd.DataFrame(records).to_parquet(path)
    else:
        path.write_bytes({".gz": gzip.compress, ".xz": lzma.compress}.get(path.suffix, bytes)(content))
    assert scan(Matcher([KETTLE]), CorpusFile(path))[0].line == 2


def test_what_cannot_be_read_is_named_and_the_scan_goes_on(tmp_path):
    lines = [
        json.dumps({"text": FILLER}).encode(),
        b'{"text": "cut',
        b"",
        b"\xff\xfe{",
        json.dumps(RETYPED).encode(),
    ]
    (path := tmp_path / "a.jsonl.gz").write_bytes(
        gzip.compress(b"\n".join([*lines, lines[0], b""]) + lines[0] * 99_999)[:-60]
    )
    file = CorpusFile(path)
    assert scan(Matcher([KETTLE]), file)[0].line == 5
    unreadable, cut = file.warnings()
    assert unreadable.endswith("2 of its lines could not be read in full: 2, 4.") and "after line 6" in cut


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokens.bin", random.Random(0).randbytes(9000)),
        ("wide.txt", (RETYPED * 9).encode("utf-16-le")),
        ("ids.jsonl", b'{"input_ids": [1, 2]}\n' * 5),
        ("names.jsonl", b'{"id": "doc1", "url": "https://example.org/1", "text": null}\n' * 5),
        ("empty.txt", b" \n"),
        ("broken.parquet", b"PAR1 and no more"),
    ],
)
def test_a_file_without_text_does_not_pass_for_one_without_leaks(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} has no readable text"):
        scan(Matcher([KETTLE]), CorpusFile(tmp_path / name))


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json"])
def test_ten_times_the_text_takes_the_same_memory(tmp_path, name):
    peaks, matcher = [], Matcher([replace(KETTLE, row=0)])
    for count in (1000, 10_000):
        rows, line = [{"text": FILLER * 9}] * count, json.dumps({"text": FILLER * 9})
        texts = {
            "a.txt": f"{FILLER * 9}\n" * count,
            "a.jsonl": f"{line}\n" * count,
            "a.json": json.dumps(rows),
        }
        (tmp_path / name).write_text(texts[name])
        tracemalloc.start()
        scan(matcher, CorpusFile(tmp_path / name))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    "row",
    [
        {"meta": {"key": "source", "value": "web"}, "input_ids": list(range(900, 0, -7))},
        {"prompt": "Summarise:", "input_ids": list(range(900, 0, -7))},
        {"title": "How to keep your bread fresh for three more days", "ids": list(b"a leaked text " * 40)},
        {"title": "A history of the northern harbours", "text": ""},
    ],
)
def test_a_few_words_beside_token_ids_or_an_empty_text_are_no_document(tmp_path, row):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(row)}\n" * 3)
    with pytest.raises(UserError, match="has no readable text"):
        list(CorpusFile(tmp_path / "a.jsonl").batches())


def test_a_quotation_mark_in_tsv_joins_no_rows(tmp_path):
    (tmp_path / "a.tsv").write_text('1\t"It began with a quotation\n' + "2\tThis is one more row\n" * 2)
    list((file := CorpusFile(tmp_path / "a.tsv")).batches())
    assert file.documents == 3
