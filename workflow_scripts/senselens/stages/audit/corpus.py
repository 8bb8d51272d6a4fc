"""Reads a file of the training text piece by piece, in flat memory, and counts what it read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from senselens.errors import UserError, cause_of
from senselens.tasks.text_files.formats import NOT_UTF8, TextFile, has_bad_bytes
from senselens.tasks.text_files.listing import MOST_NAMED, first_few
from senselens.tasks.text_files.values import TOKEN_IDS

from .row_fields import RowFields

BLOCK, OVERLAP = 1 << 18, 1 << 14  # characters of a text file at a time, and those that are read twice
BATCH = 1 << 16  # characters that are searched at once
LONGEST_ROW = 1 << 26  # characters
ENOUGH_TO_JUDGE = 10_000  # rows of token ids, after which a file with no document yet is refused
FORMATS = "Give `audit.corpus` only plain text in UTF-8, JSON, JSON Lines, CSV, Parquet or Arrow."


class EmptyFile(UserError):
    """A file that was read to its end and holds nothing. Other files of the corpus may have text."""


class Piece(NamedTuple):
    """A row of a file, or a block of plain text."""

    text: str
    line: int  # where it starts, counting from 1. In a JSON array, Parquet and Arrow it is the row.
    fields: Sequence[str] = ()  # the texts of a row, which `text` joins. Plain text has none.
    repeated: int = 0  # characters at its start that the piece before it had too


def count_words(text: str) -> int:
    """Return the number of words between ASCII spaces, several times faster than `str.split` would."""
    is_in_word = np.frombuffer(f" {text}".encode(errors="replace"), np.uint8) > ord(" ")
    return int(np.count_nonzero(is_in_word[1:] > is_in_word[:-1]))


@dataclass
class CorpusFile:
    """One file of the training text, with the counts of what has been read of it so far."""

    path: Path
    lines: int = 0  # or rows
    words: int = 0
    rows: dict[str, int] = field(default_factory=lambda: defaultdict(int))  # by kind. Plain text is one.
    unreadable: int = 0
    named: list[int] = field(default_factory=list)  # the first unreadable lines
    first_fault: str = ""  # what is wrong with the first of them
    cut_short: str = ""  # why the rest of the file could not be read

    @property
    def documents(self) -> int:
        return self.rows["document"]

    def note_unreadable(self, line: int, fault: str) -> None:
        self.unreadable += 1
        self.first_fault = self.first_fault or f"line {line:,} {fault}"
        if len(self.named) < MOST_NAMED:
            self.named.append(line)

    def from_text(self, file: TextFile) -> Iterator[Piece]:
        """Yield plain text in blocks.

        An item may run over several lines, so each block starts with the end of the one before.
        """
        with file.open() as stream:
            tail, self.lines = "", 1
            while block := stream.read(BLOCK):
                if has_bad_bytes(block) or "\0" in block:
                    for at, line in enumerate(block.split("\n")):
                        if has_bad_bytes(line) or "\0" in line:
                            self.note_unreadable(self.lines + at, NOT_UTF8)
                if not block.isspace():
                    self.rows["document"] = 1
                yield Piece(tail + block, self.lines - tail.count("\n"), repeated=len(tail))
                tail, self.lines = block[-OVERLAP:], self.lines + block.count("\n")

    def from_rows(self, file: TextFile) -> Iterator[Piece]:
        """Yield each row that has text, and count the rows of each kind."""
        for self.lines, value, fault in file.rows():
            row = RowFields(value)
            kind = row.kind()
            if fault:
                self.note_unreadable(self.lines, fault)
            is_header = self.lines == 1 and file.format == "sheet"
            if not (kind == "empty" and (fault or is_header)):
                self.rows[kind] += 1
            if row.texts:
                yield Piece("\n".join(row.texts), self.lines, row.texts)
            if kind == "token ids" and not self.documents and self.rows[kind] > ENOUGH_TO_JUDGE:
                return

    def pieces(self) -> Iterator[Piece]:
        """Yield the file's pieces. If reading breaks off, `cut_short` says why."""
        try:
            file = TextFile(self.path, LONGEST_ROW)
            yield from self.from_text(file) if file.format == "text" else self.from_rows(file)
        except Exception as error:  # each format and each compression has errors of its own
            self.cut_short = cause_of(error).rstrip(".")

    def counted(self, batch: list[Piece]) -> list[Piece]:
        """Add the words of a batch to the count, without those that were read twice."""
        self.words += count_words("\n".join(piece.text for piece in batch))
        self.words -= sum(count_words(piece.text[: piece.repeated]) for piece in batch if piece.repeated)
        return batch

    def batches(self) -> Iterator[list[Piece]]:
        """Yield the whole file. At its end, refuse it if it would pass for clean without having been read."""
        batch, size = [], 0
        for piece in self.pieces():
            batch.append(piece)
            if (size := size + len(piece.text) + 1) > BATCH:
                yield self.counted(batch)
                batch, size = [], 0
        yield self.counted(batch)
        if cause := self.why_refused():
            raise UserError(f"{self.path} has no readable text: {cause}. {FORMATS}")
        if not self.documents:
            raise EmptyFile(f"{self.path} has no readable text: it is empty.")

    def why_refused(self) -> str:
        """Return why the file has no readable text, or "" if it has some or is merely empty."""
        if self.rows["token ids"] > self.documents:
            return TOKEN_IDS
        if 2 * self.unreadable > self.lines or (self.unreadable and not self.documents):
            return self.first_fault
        if self.documents:
            return ""
        return self.cut_short or ("its rows hold only names or numbers" if self.words else "")

    def warnings(self) -> Iterator[str]:
        """Yield a sentence on each part of the file that could not be searched."""
        if self.unreadable:
            named = first_few(self.named, self.unreadable)
            yield f"{self.path}: {self.unreadable:,} of its lines could not be read in full: {named}."
        if count := self.rows["token ids"]:
            yield f"{self.path}: {count:,} of its rows hold token ids, which cannot be searched."
        if count := self.rows["empty"]:
            yield f"{self.path}: {count:,} of its rows are empty or nearly so, and count as no documents."
        if self.cut_short:
            yield f"{self.path} could not be read after line {self.lines:,}: {self.cut_short}."
