"""A user's own held-out text, from plain text, JSON Lines, Parquet or a hub data set.

The text waits in a temporary file, so memory grows with the number of documents and with the longest one.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from senselens.errors import UserError, cause_of
from senselens.items import Item
from senselens.tasks.documents import MAX_BYTES, TOO_LONG, document_item
from senselens.tasks.questions.entry import Name
from senselens.tasks.sources import file_categories, folder_files, hub_dataset, paths_in
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec
from senselens.tasks.text import decoded

JSON_LINES = {".jsonl", ".ndjson", ".json"}
TABLES = {".csv", ".tsv", ".xlsx"}
LONGEST_LINE = 6 * MAX_BYTES  # JSON may spell one byte with six
FORMATS = "`text` takes plain text in UTF-8, and JSON Lines or Parquet with a column of text."
Records = Iterable[tuple[str, Any]]  # each with its place, for messages


class TextTask(BaseModel):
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


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    dataset = spec.settings["dataset"]
    return folder_files(dataset) if dataset else paths_in(spec, "text")


def size(spec: TaskSpec) -> Size:
    """A guess of four bytes to a token. How many documents there are is not known before they are read."""
    total = sum(path.stat().st_size for path in files(spec, "eval")) or 4_000_000
    return Size(eval_items=1 + total // 4000, train_items=0, tokens=1000)


def json_records(stream: Any) -> Records:
    for number, line in enumerate(iter(lambda: stream.readline(LONGEST_LINE), b""), start=1):
        if len(line) == LONGEST_LINE:
            raise ValueError(f"in line {number}, {TOO_LONG}")
        try:
            yield from [(f", line {number}", json.loads(line))] if line.strip() else []
        except (ValueError, RecursionError):
            raise ValueError(f"line {number} is not one JSON object in UTF-8") from None


def numbered(rows: Iterable[Any]) -> Records:
    return ((f", row {number} (counting from 0)", row) for number, row in enumerate(rows))


def file_records(path: Path, column: str) -> Records:
    """A file of plain text is one document. Any file but Parquet may be compressed."""
    import pyarrow.parquet as pq
    from xopen import xopen

    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    try:
        if suffixes & TABLES:
            raise ValueError("it is a sheet")
        if ".parquet" in suffixes:
            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield from numbered(row for batch in file.iter_batches(64) for row in batch.to_pylist())
            return
        with xopen(path, "rb", threads=0) as stream:
            if suffixes & JSON_LINES:
                yield from json_records(stream)
            elif len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise UserError(f"{path}: {TOO_LONG}. Write it as JSON Lines, with a document on each line.")
            elif (text := decoded(content)) is None:
                raise ValueError("it is not text in UTF-8")
            else:
                yield "", {column: text}
    except UserError:
        raise
    except Exception as error:  # each format and each compression has errors of its own
        raise UserError(f"{path} cannot be read: {cause_of(error)}. {FORMATS}") from None


def documents(source: str, records: Records, column: str, domain: str, first_row: int) -> Iterator[Item]:
    for row, (place, record) in enumerate(records, start=first_row):
        if not isinstance(record, dict) or column not in record:
            found = f" Its columns are: {', '.join(record)}." if isinstance(record, dict) else ""
            raise UserError(f"{source}{place} has no column '{column}'.{found} Name the text's in `column`.")
        own = "" if record.get("category") is None else str(record["category"]).strip()
        try:
            yield document_item(row, record[column], own or domain)
        except ValueError as error:
            raise UserError(f"{source}{place}: {error}. Mend it, or remove it.") from None


def read(spec: TaskSpec, split: SplitName) -> Split:
    task = TextTask(name=spec.name, **spec.settings)
    if task.dataset:
        mend = f"Check `dataset`, `config`, `revision` and the split in `text` of the task {spec.name}."
        rows, source = hub_dataset(task.dataset, task.config, str(task.text), mend, task.revision)
        return Split(list(documents(source, numbered(rows), task.column, "", 0)), source)
    paths = files(spec, split)
    items: list[Item] = []
    for path, domain in zip(paths, file_categories(paths), strict=True):
        own = list(documents(str(path), file_records(path, task.column), task.column, domain, len(items)))
        if not own:
            raise UserError(f"{path} has no documents. Add some, or leave the file out.")
        items += own
    return Split(items, ", ".join(map(str, paths[:5])) + (" and more" if paths[5:] else ""))
