"""The same documents, saved in each way, give the same held-out text and the same scan of the audit."""

import gzip
import io
import json
import random
import struct

import datasets
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

import senselens
from senselens.errors import UserError
from senselens.files.text import read_text
from senselens.stages.audit.corpus import CorpusFile
from senselens.stages.audit.plan import files_in
from senselens.tasks.held_out import TextTask, read
from senselens.tasks.text_files import json_values
from senselens.tasks.text_files.listing import list_files

TEXTS = ["The mill stands by the river.\nIt is old.", "猫が屋根の上で寝ている。", '"Tea?" she asked [twice].']
ROWS = [{"text": text} for text in TEXTS]
CHATS = [[{"role": "user", "content": text}] for text in TEXTS]
IDS = [random.Random(seed).choices(range(50_000), k=40) for seed in range(3)]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def table(method, **columns):
    getattr(pd.DataFrame(columns), method)(buffer := io.BytesIO())
    return buffer.getvalue()


def zstd(content):
    with xopen(buffer := io.BytesIO(), "wb", format="zst", threads=0) as stream:
        stream.write(content)
    return buffer.getvalue()


def held_out(path, **keys):
    return read(TextTask(name="t", text=str(path), **keys).spec(), "eval")


def texts_in(split):
    return [item.document.read() for item in split.items]


def scanned(path):
    """Return the texts that the audit searches, and the numbers of documents and words that it reports."""
    files = list(map(CorpusFile, files_in(str(path))))
    texts = [piece.text for file in files for batch in file.batches() for piece in batch]
    return texts, sum(file.documents for file in files), sum(file.words for file in files)


FORMS = {
    "part-00000": lines(ROWS),
    "lines.txt": lines(ROWS),
    "a.jsonl.zstd": zstd(lines(ROWS)),
    "val.gz": gzip.compress(lines(ROWS)),
    "windows.jsonl": lines(ROWS).decode().replace("\n", "\r\n").encode("utf-16"),
    "joined.jsonl": b"".join(b"\xef\xbb\xbf" + lines([row]) for row in ROWS),
    "indented.json": json.dumps(ROWS, indent=2).encode(),
    "one line": json.dumps(ROWS).encode(),
    "nan.json": json.dumps([row | {"score": float("nan")} for row in ROWS]).encode(),
    "strings.json": json.dumps(TEXTS).encode(),
    "from jq.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
    "chat.jsonl": lines({"messages": chat} for chat in CHATS),
    "bare chat.jsonl": lines(CHATS),
    "chat as a string.jsonl": lines({"messages": json.dumps(chat)} for chat in CHATS),
    "sharegpt.json": json.dumps([{"conversations": [{"from": "gpt", "value": x}]} for x in TEXTS]).encode(),
    "chat.parquet": table("to_parquet", messages=CHATS),
    "binary.parquet.gz": table("to_parquet", text=[text.encode() for text in TEXTS]),
    "a.feather": table("to_feather", text=TEXTS),
    "gaps.parquet": table("to_parquet", text=["", TEXTS[0], None, " \n", *TEXTS[1:]]),
    "gaps.jsonl": lines([None, *ROWS, {"text": None}, {}]),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_documents(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    split = held_out(tmp_path)
    assert texts_in(split) == TEXTS and [item.row for item in split.items] == [0, 1, 2]
    assert split.left_out == ({"empty row": 3} if "gaps" in name else {})
    assert len(split.warnings) == ("gaps" in name)
    assert scanned(tmp_path) == (TEXTS, 3, len(" ".join(TEXTS).split()))


def test_a_saved_data_set_is_one_domain_and_a_data_sets_empty_rows_are_counted(tmp_path):
    rows = datasets.Dataset.from_dict({"text": ["", *TEXTS]})
    datasets.DatasetDict(test=rows).save_to_disk(tmp_path, num_shards={"test": 2})
    for split in held_out(tmp_path), held_out("test", dataset=str(tmp_path)):
        assert texts_in(split) == TEXTS and split.left_out == {"empty row": 1}
        assert {item.category for item in split.items} == {""}
    assert scanned(tmp_path)[0] == TEXTS


def test_the_turns_of_a_chat_make_one_document(tmp_path):
    turns = [*CHATS[0], {"role": "assistant", "content": [{"type": "text", "text": "Yes."}]}]
    (tmp_path / "a.jsonl").write_bytes(lines([{"dialogue": turns}]))
    assert texts_in(held_out(tmp_path, column="dialogue")) == [f"{TEXTS[0]}\n\nYes."]


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_plain_text_has_universal_newlines_whatever_the_column(tmp_path, newline):
    (path := tmp_path / "a.txt").write_text(TEXTS[0], newline=newline)
    assert texts_in(held_out(path, column="body")) == scanned(path)[0] == [read_text(path)] == TEXTS[:1]


@pytest.mark.parametrize(
    "text",
    [
        '["Stop," he said.] Nobody did.',
        "[1] A. Author, 1999.\n[2] B. Author, 2004.",
        '{\n  "cells": [],\n  "nbformat": 4\n}',
        '{ int x = 1; }\n{"a": 1}\nreturn x;',
        "[[1, 2], [3, 4]]",
        "2 3 5 7 11 13 17 19 23 29 31 37",
        "\n".join(" ".join(str(a * b) for a in range(1, 11)) for b in range(1, 11)),
        "14159 26535 89793 23846 26433 83279 50288 41971 69399 37510 58209 74944 59230 78164 06286",
        "48 + 17 = 65\n93 - 12 = 81\n7 * 31 = 217\n55 + 4 = 59",
        "table = [464, 3290, 11, 257, 1263, 30, 7, 900, 13]",
        "PAR1 is a receptor. See version https://git-lfs.github.com/spec/v1",
    ],
)
def test_prose_code_and_mathematics_are_text(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    (tmp_path / "b.jsonl").write_bytes(lines([{"text": text}]))
    assert texts_in(held_out(tmp_path)) == [text, text]
    searched, documents, _ = scanned(tmp_path)
    assert documents == 2 and searched[0] == text and text in searched[1]


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n".encode()
NOT_TEXT = {
    "val.bin": (struct.pack("40H", *IDS[0]), "token ids"),
    "ids.txt": ("\n".join(" ".join(map(str, ids)) for ids in IDS).encode(), "token ids"),
    "named ids.txt": (f"doc\t{IDS[0]}\n".encode(), "token ids"),
    "ids.jsonl": (
        lines({"id": "a", "title": "A day at the mill", "input_ids": x} for x in IDS * 2),
        "token ids",
    ),
    "spelt.jsonl": (lines({"text": " ".join(map(str, ids))} for ids in IDS), "token ids"),
    "ids.parquet": (table("to_parquet", source=["Common Crawl"] * 3, tokens=IDS), "token ids"),
    "pointer.txt": (POINTER, "git lfs pull"),
    "pointer.parquet": (POINTER, "git lfs pull"),
    "a.zip": (b"PK\x03\x04" + lines(ROWS), "Unpack it"),
}


@pytest.mark.parametrize("use", [held_out, scanned])
@pytest.mark.parametrize("name", NOT_TEXT)
def test_what_is_not_text_is_refused_with_its_cause(tmp_path, use, name):
    content, cause = NOT_TEXT[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        use(tmp_path)


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*"])
def test_side_files_are_left_out_and_named(tmp_path, pattern):
    side_files = ["README.md", "LICENSE-MIT", "dataset_info.json", "_SUCCESS", "desktop.ini", ".DS_Store"]
    for name in [*side_files, "licence_terms.txt", "notice.txt"]:
        (tmp_path / name).write_text(name)
    (tmp_path / "empty.txt").touch()
    split = held_out(tmp_path / pattern)
    assert texts_in(split) == ["licence_terms.txt", "notice.txt"] and split.left_out == {"empty file": 1}
    assert all(name in split.warnings[0] for name in side_files[:-1]) and "empty.txt" in split.warnings[1]
    assert texts_in(held_out(tmp_path / "README.md")) == texts_in(held_out(tmp_path / "README*"))


@pytest.mark.parametrize("pattern", ["", "*", "**/*.txt"])
def test_linked_folders_are_read_once(tmp_path, pattern):
    data, elsewhere = tmp_path / "data", tmp_path / "elsewhere"
    for folder in (data / "real", elsewhere):
        folder.mkdir(parents=True)
        (folder / "a.txt").write_text("Some text.")
        (folder / "loop").symlink_to(folder)
    (data / "linked").symlink_to(elsewhere)
    (data / "again").symlink_to(data / "real")
    assert files_in(str(data / pattern)) == [data / "linked/a.txt", data / "real/a.txt"]
    assert [item.category for item in held_out(data / pattern).items] == ["linked/a", "real/a"]


def test_a_broken_link_and_a_folder_without_text_are_refused(tmp_path):
    (tmp_path / "README.md").write_text("Nothing yet.")
    with pytest.raises(UserError, match=r"has no file of text.*README"):
        senselens.load_task(text=tmp_path)
    (tmp_path / "web").symlink_to(tmp_path / "unmounted")
    with pytest.raises(UserError, match="web is a broken link"):
        list_files([tmp_path])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40)
@given(st.lists(VALUES, max_size=5), st.sampled_from([None, 1]), st.integers(1, 40))
def test_an_array_read_in_chunks_is_what_json_reads_and_a_cut_one_is_refused(values, indent, chunk):
    text = json.dumps(values, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_values, "CHUNK", chunk)
        assert list(json_values.json_values(io.StringIO(text), 10**6)) == values
        with pytest.raises(ValueError, match="cut off"):
            list(json_values.json_values(io.StringIO(text[: max(1, len(text) - chunk)]), 10**6))


def test_texts_and_chats_in_one_table_are_all_read(tmp_path):
    chat = [{"role": "user", "content": "Hello"}]
    pd.DataFrame({"text": ["A page", None], "messages": [None, chat]}).to_parquet(tmp_path / "a.parquet")
    assert [x.document.read() for x in senselens.load_task(text=tmp_path).items] == ["A page", "Hello"]
