"""Tells a file's format by its content, and reads its rows one at a time.

All faults are raised as they come, because each format and each compression has errors of its own. The
caller names the file.
"""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TextIO

from senselens.tasks.text_files.json_values import DECODER, json_values
from senselens.tasks.text_files.values import (
    CHAT_COLUMNS,
    SAMPLE,
    TOKEN_IDS,
    is_binary,
    parse_json,
    token_ids,
)

Format = Literal["text", "json lines", "json", "sheet", "parquet", "arrow stream", "arrow file"]
JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
SHEET_SUFFIXES = {".csv", ".tsv"}
SIGNATURES: dict[bytes, Format] = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow file",
    b"\xff\xff\xff\xff": "arrow stream",
}
POINTER = re.compile(r"version https://git-lfs\.github\.com/spec/v1\s+oid sha256:")
ARCHIVE = re.compile(rb"PK\x03\x04|7z\xbc\xaf|.{257}ustar(\0|  \0)", re.DOTALL)
NOT_UTF8 = "is not text in UTF-8"
AROUND_JSON = " \t\n\f\v\ufeff"  # files that were joined with `cat` have a byte-order mark at each join
ROWS_AT_ONCE, LINES_JUDGED = 64, 20


# A row's line, or its place among the rows, counting from 1; its value; and why it was not read in full.
# A named tuple would slow the audit's scan down.
Row = tuple[int, Any, str]


def has_bad_bytes(text: str) -> bool:
    """Return whether `TextFile.open` met bytes in this text that are not of the file's encoding."""
    try:
        return not (text.isascii() or text.encode())
    except UnicodeError:
        return True


def is_row(value: Any) -> bool:
    """Return whether a JSON value looks like data. A list of numbers is more likely mathematics."""
    return isinstance(value, dict) or (
        isinstance(value, list) and any(type(element) in (dict, str) for element in value)
    )


@dataclass
class TextFile:
    """A file of documents. Making one reads its start, and raises an error if that cannot be text."""

    path: Path
    longest_row: int  # in characters

    def __post_init__(self) -> None:
        self.suffixes = {suffix.lower() for suffix in self.path.suffixes[-2:]}
        self.encoding = "utf-8-sig"
        self.format: Format = self.binary_format() or self.text_format()

    def binary_format(self) -> Format | None:
        """Return the format that the file's first bytes show, if it is Parquet or Arrow."""
        with self.path.open("rb") as stream:
            start = stream.read(8)
        return next((name for signature, name in SIGNATURES.items() if start.startswith(signature)), None)

    def text_format(self) -> Format:
        """Return the format of a file that may be compressed. Raise a ValueError if it cannot be text."""
        from xopen import xopen

        with xopen(self.path, "rb", threads=0) as stream:
            start = stream.read(SAMPLE)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self.encoding = "utf-16"
        head, is_whole = start.decode(self.encoding, "replace"), len(start) < SAMPLE
        if POINTER.match(head):
            raise ValueError("it is a Git LFS pointer, and not the data. Fetch the data with `git lfs pull`")
        if ".parquet" in self.suffixes:
            return "parquet"  # without rows, or damaged, in which case pyarrow says how
        if ARCHIVE.match(start):
            raise ValueError("it is an archive or an Office file. Unpack it, or save its text as JSON Lines")
        if is_binary(head):
            raise ValueError(f"it {NOT_UTF8}. If it holds token ids, turn them back into text first")
        if token_ids(head):
            raise ValueError(TOKEN_IDS)
        if self.suffixes & SHEET_SUFFIXES:
            return "sheet"
        return self.json_format(head, is_whole) or "text"

    def json_format(self, head: str, is_whole: bool) -> Format | None:
        """Return the kind of JSON. Under another name it must really parse, as prose and code never do."""
        head = head.lstrip()
        whole_lines = re.split("[\r\n]", head)[: None if is_whole else -1]
        lines = list(filter(str.strip, whole_lines))[:LINES_JUDGED]
        if not lines and head.startswith("{"):  # the first row is longer than the sample
            with self.open() as stream:
                lines = [stream.readline(self.longest_row)]
        is_one_array = head.startswith("[") and len(lines) == 1 and is_whole
        if 2 * sum(is_row(parse_json(line)) for line in lines) > len(lines) and not is_one_array:
            return "json lines"
        values = self.first_values() if head[:1] in "[{" else []
        if self.suffixes & JSON_SUFFIXES:
            return "json" if values or re.match(r"\[|\{\s*\n", head) else "json lines"
        if len(values) == 1 and head.startswith("{"):  # one indented object, such as a notebook, is code
            return None if values[0].keys().isdisjoint(("text", *CHAT_COLUMNS)) else "json"
        return "json" if any(isinstance(value, str) or is_row(value) for value in values) else None

    def first_values(self) -> list[Any]:
        """Return the first few values of a JSON file, or none if it is not JSON that far."""
        with suppress(ValueError, RecursionError), self.open() as stream:
            return list(islice(json_values(stream, self.longest_row), LINES_JUDGED))
        return []

    def open(self) -> TextIO:
        """Open the file as text, with universal newlines. See `has_bad_bytes` for what is not text."""
        from xopen import xopen

        return xopen(self.path, encoding=self.encoding, errors="surrogateescape", threads=0)

    @property
    def has_lines(self) -> bool:
        """Return whether the number of a row is its line in the file."""
        return self.format in ("text", "json lines", "sheet")

    def rows(self) -> Iterator[Row]:
        """Yield the rows of any format but plain text."""
        if self.format == "json lines":
            return self.json_lines()
        if self.format == "sheet":
            return self.sheet_rows()
        values = self.json_elements() if self.format == "json" else self.arrow_rows()
        return ((number, value, "") for number, value in enumerate(values, start=1))

    def json_lines(self) -> Iterator[Row]:
        with self.open() as stream:
            for number, line in enumerate(iter(partial(stream.readline, self.longest_row), ""), start=1):
                if len(line) == self.longest_row:
                    yield number, None, f"has over {self.longest_row:,} characters, which is the limit"
                    while line and not line.endswith("\n"):
                        line = stream.readline(self.longest_row)
                elif text := line.strip(AROUND_JSON):
                    try:
                        value, end = DECODER.raw_decode(text)
                    except (ValueError, RecursionError):
                        end = 0
                    if end < len(text):
                        yield number, None, "is not one JSON object"
                    else:
                        yield number, value, NOT_UTF8 if has_bad_bytes(text) else ""

    def json_elements(self) -> Iterator[Any]:
        from xopen import xopen

        with xopen(self.path, encoding=self.encoding, threads=0) as stream:
            yield from json_values(stream, self.longest_row)

    def sheet_rows(self) -> Iterator[Row]:
        """Yield each line as a list of cells. The header is one of them, because some sheets have none."""
        csv.field_size_limit(max(csv.field_size_limit(), self.longest_row))
        with self.open() as stream:
            # In TSV a quotation mark is text, and each line is a row.
            as_tsv: dict[str, Any] = {"delimiter": "\t", "quoting": csv.QUOTE_NONE}
            reader, number = csv.reader(stream, **as_tsv if ".tsv" in self.suffixes else {}), 1
            for cells in reader:
                yield number, cells, NOT_UTF8 if any(map(has_bad_bytes, cells)) else ""
                number = reader.line_num + 1

    def arrow_rows(self) -> Iterator[dict[str, Any]]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with pa.OSFile(str(self.path)) as file:
            if self.format == "parquet":
                table = pq.ParquetFile(file, buffer_size=1 << 18, pre_buffer=False)
                batches = table.iter_batches(4 * ROWS_AT_ONCE)
            elif self.format == "arrow stream":
                batches = pa.ipc.open_stream(file)
            else:
                table = pa.ipc.open_file(file)
                batches = map(table.get_batch, range(table.num_record_batches))
            for batch in batches:
                for first in range(0, len(batch), ROWS_AT_ONCE):
                    yield from batch.slice(first, ROWS_AT_ONCE).to_pylist()
