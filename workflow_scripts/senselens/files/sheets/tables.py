"""A user's table, whatever its format: named columns, and rows of text."""

import csv
import io
import json
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from senselens.errors import UserError
from senselens.files.sheets.cells import (
    MAX_BYTES,
    TITLE_ROWS,
    Sheet,
    Unreadable,
    check_size,
    column_name,
    find_header,
    from_grid,
    from_records,
    name_lines,
    refuse_rows,
    repeated,
)
from senselens.files.sheets.xlsx import read_xlsx
from senselens.files.text import read_text

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet")
JSON_LINES = (".jsonl", ".ndjson")
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_table(path: Path, columns_hint: Collection[str]) -> Sheet:
    """Read the table whose header names at least one of `columns_hint`, and refuse it if a row is bad.

    Empty rows and a title are skipped.
    """
    table = scan_table(path, columns_hint)
    faults = [(row.number, fault) for row in table.rows for fault in row.faults.values()]
    refuse_rows(table.source, faults, table.name_rows)
    return table


def scan_table(
    path: Path,
    columns_hint: Collection[str],
    sheet: str | None = None,
    encoding: str | None = None,
    header: list[str] | None = None,
) -> Sheet:
    """Read a table as `read_table` does, but leave it to the caller to report each row's `faults`."""
    suffix, hint = path.suffix.lower(), {column_name(name) for name in columns_hint}
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    if suffix not in SUFFIXES:
        raise UserError(f"{path} is not a kind of file that can be read. Save it as {', '.join(SUFFIXES)}.")
    if sheet is not None and suffix != ".xlsx":
        raise UserError(f"{path} is not a workbook, so it has no sheet '{sheet}'. Remove that setting.")
    if not path.stat().st_size:
        raise UserError(f"{path} is empty. Save the table into it.")
    check_size(str(path), size=path.stat().st_size)
    if suffix == ".xlsx":
        return from_grid(*read_xlsx(path, hint, sheet), hint, header)
    if suffix == ".parquet":
        return read_parquet(path, hint)
    text = read_text(path, encoding)
    if suffix in (".json", *JSON_LINES) or JSON_START.match(text):
        return read_json(path, text, hint)
    return read_delimited(str(path), text, hint, header)


def read_delimited(source: str, text: str, hint: Collection[str], names: list[str] | None) -> Sheet:
    """Read a CSV or TSV text. Its separator is the one in a `sep=` line, or gives the widest header."""
    csv.field_size_limit(MAX_BYTES)

    def reader(separator: str, strict: bool) -> Any:
        return csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
        )

    def header_width(separator: str) -> int:
        top = list(islice(reader(separator, strict=False), TITLE_ROWS))
        header = find_header(top, hint)
        return len(top[header or 0]) + 1000 * (header is not None) if top else 0

    if stated := re.match(r'(?i)"?sep=([,;\t|])"?[,;\t ]*(\r\n|\n|\r)', text):
        separator, text = stated[1], text[stated.end() :]
    else:
        separator = max(",;\t", key=header_width)
    grid: list[list[str]] = []
    try:
        for cells in reader(separator, strict=True):
            # A stray quote swallows whole rows, up to the next one. Prose has a space after its commas.
            lines = (line for cell in cells for line in cell.splitlines()[:-1])
            separators = len(cells) - 1
            swallowed_rows = (line for line in lines if line.count(separator) == separators)
            if separators > 1 and any(f"{separator} " not in line for line in swallowed_rows):
                raise csv.Error
            grid.append(cells)
            check_size(source, rows=len(grid))
    except csv.Error:
        raise UserError(
            f"{source}, {name_lines([len(grid) + 1])}: a cell opens with a double quote and does not end "
            'with one. Put the whole cell in double quotes, and write each quote inside it twice ("").'
        ) from None
    spaced = [", " in line for line in re.sub(r'"[^"]*"', "quoted", text).splitlines()]
    odd = tuple(at + 1 for at, has in enumerate(spaced) if has and separator == ",")
    return replace(
        from_grid(source, grid, hint, names), spaced_commas=odd if 2 * len(odd) <= len(grid) else ()
    )


def parse_json(text: str) -> Any:
    """Parse JSON, with each number as the text that spells it. Refuse an object that repeats a key."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := repeated(key for key, _ in pairs):
            raise ValueError(f"an object has the key '{twice[0]}' twice")
        return dict(pairs)

    try:
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=unique)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def line_records(source: str, text: str) -> list[tuple[int, Any]]:
    """Return each line of a JSON Lines text with its number. One that is not JSON is `Unreadable`."""
    records = []
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        check_size(source, rows=number)
        try:
            if line.strip():
                records.append((number, parse_json(line)))
        except ValueError as error:
            cause = getattr(error, "msg", error)
            records.append((number, Unreadable(f"it is not JSON ({cause}). Write one object on each line.")))
    return records


def read_json(path: Path, text: str, hint: Collection[str]) -> Sheet:
    """Read JSON Lines or one list, whatever the suffix. pandas and datasets write JSON Lines as .json too."""
    source, (first, _, rest) = str(path), text.strip().partition("\n")
    try:
        content = parse_json(text)
        is_lines = (
            isinstance(content, dict) and not rest and not set(map(column_name, content)).isdisjoint(hint)
        )
    except ValueError as error:
        is_lines = first.rstrip().endswith("}") or path.suffix.lower() in JSON_LINES
        if not is_lines or first.startswith("["):
            raise UserError(f"{source} is not JSON: {error}. Correct it there.") from None
    if is_lines:
        return from_records(source, line_records(source, text), hint, lines_of="file")
    if isinstance(content, dict):
        lists = [part for part in content.values() if isinstance(part, list) and part]
        lists = [part for part in lists if isinstance(part[0], dict)]
        content = lists[0] if len(lists) == 1 else None
    if not isinstance(content, list):
        raise UserError(f'{source} is not one list of objects. Write it as [{{"column": "text", …}}, …].')
    return from_records(source, list(enumerate(content, start=1)), hint)


def read_parquet(path: Path, hint: Collection[str]) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_size(str(path), sum(group.total_byte_size for group in groups), file.metadata.num_rows)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a readable parquet file ({error}). Write it again.") from None
    if twice := repeated(table.column_names):
        raise UserError(f"{path}: two columns are named '{twice[0]}'. Rename one.")
    for place, column in enumerate(table.schema):
        if pa.types.is_float32(column.type) or pa.types.is_decimal(column.type):
            # As a Python float, a 32-bit 0.1 would be spelt 0.10000000149011612.
            table = table.set_column(place, column.name, table[place].cast(pa.string()))
    return from_records(str(path), list(enumerate(table.to_pylist(), start=1)), hint)
