"""A user's own held-out text, from files or from a hub data set.

Every row is checked, but only the chosen documents become items. Their text waits in a temporary file, so
memory grows with their number and with the longest document.
"""

import math
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, model_validator

from senselens.errors import UserError, cause_of
from senselens.files import user_path
from senselens.items import Item
from senselens.tasks.documents import MAX_BYTES, TOO_LONG, checked_document, document_item
from senselens.tasks.questions.entry import Name
from senselens.tasks.sources import file_categories, folder_files, hub_dataset, missing_file
from senselens.tasks.spec import Selection, Size, Split, SplitName, TaskSpec
from senselens.tasks.text_files.formats import NOT_UTF8, TextFile, has_bad_bytes
from senselens.tasks.text_files.listing import Listing, first_few, is_saved_dataset, list_files
from senselens.tasks.text_files.values import (
    CHAT_COLUMNS,
    TOKEN_IDS,
    chat_text,
    is_chat,
    nested_json,
    text_in_bytes,
    token_ids,
)

LONGEST_ROW = 6 * MAX_BYTES  # JSON may spell one byte with six
FORMATS = "`text` takes plain text in UTF-8, and JSON, JSON Lines, Parquet or Arrow with a column of text."
EMPTY_ROW, EMPTY_FILE = "empty row", "empty file"
PlacedRows = Iterable[tuple[str, Any]]  # each with its place, for messages


class TextTask(BaseModel):
    """The config entry for a user's own held-out text."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str
    text: Name | Annotated[list[Name], Field(min_length=1)]  # files, patterns, or a split of `dataset`
    column: Name = "text"
    dataset: Name | None = None  # on the Hugging Face hub
    config: str | None = None  # of `dataset`
    revision: Name | None = None  # of `dataset`

    @model_validator(mode="after")
    def _settings_fit_together(self) -> "TextTask":
        if (self.config or self.revision) and not self.dataset:
            raise ValueError("`config` and `revision` are for a hub data set. Set `dataset`, or remove them.")
        if self.dataset and isinstance(self.text, list):
            raise ValueError("With `dataset`, `text` names one split, such as validation.")
        return self

    def spec(self) -> TaskSpec:
        settings = self.model_dump(mode="json", include=set(TextTask.model_fields) - {"name"})
        return TaskSpec(self.name, "text", settings, has_train=False, shots=(0,), kind="text")


def listing_of(spec: TaskSpec) -> Listing:
    """Return the task's files. Each entry of its `text` must give at least one."""
    entry = spec.settings["text"]
    paths = [user_path(text) for text in ([entry] if isinstance(entry, str) else entry)]
    for path in paths:
        if not (listing := list_files([path])).files:
            if listing.left_out or path.is_dir():
                raise UserError(" ".join([f"{path} has no file of text.", *listing.warnings(), "Add one."]))
            raise missing_file(spec, "text", path)
    return list_files(paths)


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    dataset = spec.settings["dataset"]
    return folder_files(dataset) if dataset else listing_of(spec).files


def size(spec: TaskSpec) -> Size:
    """Return a guess from the files' sizes, at four bytes to a token. The documents are not counted yet."""
    total = sum(path.stat().st_size for path in files(spec, "eval")) or 4_000_000
    return Size(eval_items=1 + total // 4000, train_items=0, tokens=1000)


def row_place(number: int) -> str:
    return f", row {number} (counting from 0)"


def file_rows(path: Path) -> PlacedRows:
    """Yield a file's rows. Plain text is one row, unless it is empty."""
    try:
        file = TextFile(path, LONGEST_ROW)
        if file.format == "sheet":
            raise ValueError("it is a sheet")
        if file.format == "text":
            with file.open() as stream:
                text = stream.read(MAX_BYTES + 1)
            if len(text) > MAX_BYTES:
                raise ValueError(f"{TOO_LONG}. Write it as JSON Lines, with a document on each line")
            if has_bad_bytes(text) or "\0" in text:
                raise ValueError(f"it {NOT_UTF8}")
            if text.strip():
                yield "", text
            return
        for number, value, fault in file.rows():
            if fault:
                raise ValueError(f"line {number} {fault}")
            yield f", line {number}" if file.has_lines else row_place(number - 1), value
    except Exception as error:  # each format and each compression has errors of its own
        raise UserError(f"{path} cannot be read: {cause_of(error).rstrip('.')}. {FORMATS}") from None


def is_empty(cell: Any) -> bool:
    """Return whether a cell holds nothing. pandas writes a null as NaN."""
    return cell in (None, "", []) or (isinstance(cell, float) and math.isnan(cell))


def cell_of(row: Any, column: str, where: str) -> Any:
    """Return the value in a row's column. A chat is found by its usual names, unless `column` is set."""
    if not isinstance(row, dict) or not row:
        return row or None
    if isinstance(cell := row.get(column), str) and cell:  # as in nearly every row, so it must be quick
        return cell
    if cells := [row[name] for name in (column, *(CHAT_COLUMNS if column == "text" else ())) if name in row]:
        return next((cell for cell in cells if not is_empty(cell)), None)  # mixed data have nulls in each
    mend = "Name the text's in `column`"
    if id_columns := [name for name, value in row.items() if token_ids(value)]:
        mend = f"{mend}, but not '{id_columns[0]}': {TOKEN_IDS}"
    elif lists := [name for name, value in row.items() if isinstance(value, list)]:
        mend = f"{mend}. If the rows are the list '{lists[0]}', save that list as a file of its own"
    raise UserError(f"{where} has no column '{column}'. Its columns are: {', '.join(row)}. {mend}.")


def text_of(cell: Any) -> str:
    """Return the document in a cell, which is empty for a null."""
    if is_empty(cell):
        return ""
    value = text_in_bytes(cell) if isinstance(cell, bytes) else cell
    turns: Any = nested_json(value) if isinstance(value, str) else value
    if is_chat(turns):
        return chat_text(turns)
    if isinstance(value, dict):  # as pandas writes a whole column by default
        raise ValueError("it is an object, and not text. With pandas, save it with orient='records'")
    if not isinstance(value, str):
        raise ValueError("it is not text")
    if "\0" in value:
        raise ValueError("it has a NUL character, so it is not text")
    return value


class Source(NamedTuple):
    """A file, or a split of a hub data set."""

    name: str
    rows: Callable[[], PlacedRows]  # reads them from the start
    domain: str = ""


def document_in(row: Any, column: str, where: str) -> str:
    """Return a row's document, or "" if the row is empty."""
    cell = cell_of(row, column, where)
    if isinstance(cell, list) and token_ids(cell):
        raise UserError(f"{where}: {TOKEN_IDS}.")
    try:
        text = text_of(cell)
        return checked_document(text) if text and not text.isspace() else ""
    except ValueError as error:
        raise UserError(f"{where}: {error}. Mend it, or remove it.") from None


def category_of(row: Any) -> str:
    category = row.get("category") if isinstance(row, dict) else None
    return "" if category is None else str(category).strip()


@dataclass
class Documents:
    """The documents of several sources. All rows are checked and counted, and some become items."""

    column: str
    count: int = 0  # of the documents, with or without an item
    items: list[Item] = field(default_factory=list)
    # Each source, with a byte for each of its rows that says whether the row is a document.
    sources: list[tuple[Source, bytearray]] = field(default_factory=list)
    empty_rows: dict[str, int] = field(default_factory=dict)  # by source
    empty_files: list[str] = field(default_factory=list)

    def add(self, source: Source, most_items: int) -> None:
        """Check and count a source's rows. Documents become items until there are `most_items`."""
        is_document, rows_of_ids = bytearray(), 0
        for place, row in source.rows():
            text = document_in(row, self.column, source.name + place)
            is_document.append(bool(text))
            if text and len(self.items) < most_items:
                self.items.append(document_item(len(self.items), text, category_of(row) or source.domain))
            rows_of_ids += bool(token_ids(text))
        documents = is_document.count(True)
        if 2 * rows_of_ids > documents:  # a few documents may well be lists of numbers
            raise UserError(f"{source.name}: {TOKEN_IDS}.")
        if not is_document:
            self.empty_files.append(source.name)
        elif documents < len(is_document):
            self.empty_rows[source.name] = len(is_document) - documents
        self.count += documents
        self.sources.append((source, is_document))

    def read_again(self, numbers: Sequence[int]) -> None:
        """Make items of the documents with these numbers, which rise. A source without one is not opened."""
        first = 0
        for source, is_document in self.sources:
            end = first + is_document.count(True)
            rows, passed = compress(source.rows(), is_document), first
            for number in numbers[bisect_left(numbers, first) : bisect_left(numbers, end)]:
                place, row = next(islice(rows, number - passed, None), ("", None))
                if not (text := document_in(row, self.column, source.name + place)):
                    raise UserError(
                        f"{source.name} changed while it was read. Try again once it is complete."
                    )
                self.items.append(document_item(number, text, category_of(row) or source.domain))
                passed = number + 1
            first = end

    def warnings(self) -> Iterator[str]:
        if self.empty_rows:
            counts = (f"{count:,} in {source}" for source, count in self.empty_rows.items())
            yield f"Empty rows were left out: {first_few(counts, len(self.empty_rows))}."
        if self.empty_files:
            yield f"Empty files were left out: {first_few(self.empty_files, len(self.empty_files))}."

    def as_split(self, source: str, warnings: Iterable[str] = ()) -> Split:
        if not self.count:
            raise UserError(" ".join([f"{source} has no documents.", *self.warnings(), "Add some text."]))
        counts = {EMPTY_ROW: sum(self.empty_rows.values()), EMPTY_FILE: len(self.empty_files)}
        left_out = {reason: count for reason, count in counts.items() if count}
        unchosen = self.count - len(self.items)
        return Split(self.items, source, left_out, (*warnings, *self.warnings()), unchosen=unchosen)


def domains_of(paths: list[Path]) -> list[str]:
    """Return each file's domain. The shards in a folder from `save_to_disk` share one."""
    owners = [
        path.parent if path.suffix == ".arrow" and is_saved_dataset(path.parent) else path for path in paths
    ]
    distinct = list(dict.fromkeys(owners))
    names = dict(zip(distinct, file_categories(distinct), strict=True))
    return [names[owner] for owner in owners]


def hub_rows(rows: Iterable[Any]) -> PlacedRows:
    return ((row_place(number), row) for number, row in enumerate(rows))


def read_chosen_documents(spec: TaskSpec, selection: Selection) -> Split:
    """Return the items of the chosen documents, with the counts and warnings of all rows.

    A sample can only be drawn once the documents are counted, so its rows are read a second time.
    """
    task = TextTask(name=spec.name, **spec.settings)
    warnings: Iterable[str] = ()
    if task.dataset:
        mend = f"Check `dataset`, `config`, `revision` and the split in `text` of the task {spec.name}."
        rows, name = hub_dataset(task.dataset, task.config, str(task.text), mend, task.revision)
        sources = [Source(name, partial(hub_rows, rows))]
    else:
        listing = listing_of(spec)
        paths, warnings = listing.files, listing.warnings()
        domains = zip(paths, domains_of(paths), strict=True)
        sources = [Source(str(path), partial(file_rows, path), domain) for path, domain in domains]
        name = ", ".join(map(str, paths[:5])) + (" and more" if paths[5:] else "")
    documents = Documents(task.column)
    for source in sources:
        documents.add(source, most_items=0 if selection.sample else selection.limit or sys.maxsize)
    if selection.sample:
        documents.read_again(selection.places(documents.count))
    return documents.as_split(name, warnings)


def read(spec: TaskSpec, split: SplitName) -> Split:
    return read_chosen_documents(spec, Selection())
