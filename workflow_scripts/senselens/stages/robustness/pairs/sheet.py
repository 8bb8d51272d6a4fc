"""Pairs as a sheet: exported for a person to correct and read back, or a person's own."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from senselens.errors import UserError
from senselens.files import atomic, provenance_if_any, sha256, write_provenance
from senselens.files.roles import EditableOutput, Input, Output
from senselens.files.sheets.cells import refuse_rows
from senselens.files.sheets.tables import scan_table
from senselens.items import read_items
from senselens.tasks.pairs import Pair, read_pairs, write_pairs
from senselens.tasks.questions.rows import BadRow

from .sentences import shown_fields
from .sheet_rows import Originals, check_columns, field_column, to_pair, whole_number

# In a CSV file, what a spreadsheet would run gets an apostrophe. A text that looks so guarded gets another.
FORMULA = re.compile(r"'*[=+@-]")
GUARDED = re.compile(r"'+[=+@-]")
XML_ESCAPED = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
LONGEST_CELL = 32_767  # characters, in Excel
WIDTHS = {"row": 8, "edit": 26, "answer": 11, "right_option": 13, "twin_row": 10}
TEXT_WIDTH = 50
NEEDED_COLUMNS = ["original", "changed", "answer"]
LEFT_OUT = "its item is left out by `limit` or `sample`"


def to_cells(pair: Pair) -> dict[str, str]:
    """Return a pair's cells by column.

    What did not change stays empty, so that no spreadsheet can turn an option `1/2` into a date.
    """
    old, new = pair.original, pair.changed
    if new.listing:
        new = replace(new, options=tuple(new.options[place] for place in new.listing))
    listed = (
        f"{at + 1}. {text}{' (right)' if at == old.gold else ''}" for at, text in enumerate(old.options)
    )
    cells = {"row": str(old.row), "edit": pair.edit, "answer": pair.answer}
    cells |= {"original": old.prompt, "original_options": "\n".join(listed)}
    for name in shown_fields(old):
        cells[field_column(name)] = "" if new.fields[name] == old.fields[name] else new.fields[name]
    for number, (before, after) in enumerate(zip(old.options, new.options, strict=True), start=1):
        cells[f"option_{number}"] = "" if after == before else after
    if pair.answer == "flipped" and len(old.options) > 2 and new.gold is not None:
        cells["right_option"] = str(new.gold + 1)
    if new.row != old.row:
        cells["twin_row"] = str(new.row)
    return {column: text.strip() for column, text in cells.items()}


def guard(text: str, pattern: re.Pattern[str]) -> str:
    """Return the text with an apostrophe in front if it starts as `pattern` says."""
    return f"'{text}" if pattern.match(text) else text


def write_delimited(path: Path, grid: Sequence[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as stream:  # Excel needs the mark to see UTF-8
        csv.writer(stream).writerows([guard(text, FORMULA) for text in row] for row in grid)


def write_workbook(path: Path, grid: Sequence[Sequence[str]]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font

    book = Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = "pairs", "A2"
    for number, row in enumerate(grid, start=1):
        for place, text in enumerate(row, start=1):
            stored = XML_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", guard(text, GUARDED))
            if len(stored) > LONGEST_CELL:
                raise UserError(
                    f"The item in row {row[0]} has a text of over {LONGEST_CELL:,} characters, which is "
                    "Excel's limit. Export the pairs as .csv."
                )
            cell = sheet.cell(number, place, stored or None)
            cell.data_type, cell.number_format = "s" if stored else "n", "@"
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    for cell in sheet[1]:
        cell.font = Font(bold=True)
        sheet.column_dimensions[cell.column_letter].width = WIDTHS.get(cell.value, TEXT_WIDTH)
    book.save(path)


def export_sheet(out: EditableOutput, pairs: Input) -> None:
    """Write a pairs file as a sheet, with one pair in each row."""
    write = {".csv": write_delimited, ".xlsx": write_workbook}[out.suffix]
    exported = read_pairs(pairs)
    has_variants = len({pair.original.row for pair in exported}) < len(exported)
    if has_variants or any(pair.changed.template != pair.original.template for pair in exported):
        raise UserError(
            f"The pairs in {pairs} change no word of a question, so there is no sheet to correct."
        )
    rows = list(map(to_cells, exported))
    columns = list(dict.fromkeys(column for row in rows for column in row)) or NEEDED_COLUMNS
    with atomic(out) as partial:
        write(partial, [columns, *([row.get(column, "") for column in columns] for row in rows)])
        write_provenance(out, pairs=len(rows))


def import_sheet(out: Output, items: Input, sheet: Path, method: str) -> None:
    """Write a corrected export, or a user's own pairs, as the pairs file of `method`."""
    selection = provenance_if_any(items).get("settings", {})
    originals = Originals(read_items(items), is_part=bool(selection.get("limit") or selection.get("sample")))
    table = scan_table(sheet, NEEDED_COLUMNS)
    check_columns(table, originals.items)
    if not table.rows:
        raise UserError(f"{table.source} has a header and no pairs. Add some below it.")
    pairs: dict[int, Pair] = {}
    skipped: Counter[str] = Counter()
    faults = [(row.number, fault) for row in table.rows for fault in row.faults.values()]
    for row in (row for row in table.rows if not row.faults):
        try:
            if not all(isinstance(cell, str) for cell in row.cells.values()):
                raise BadRow("a cell holds a list or an object. Make it one text.")
            cells = {name: text[1:] if GUARDED.match(text) else text for name, text in row.cells.items()}
            item = originals.find(cells)
            twin = whole_number(cells, "twin_row")
            lacks_twin = twin is not None and twin not in originals.rows
            if lacks_twin and not originals.is_part:
                raise BadRow(f"its twin_row {twin} is no row of the task. Correct it, or empty the cell.")
            if item is None or lacks_twin:
                skipped[LEFT_OUT] += 1
            elif pairs.setdefault(item.row, pair := to_pair(item, cells, method)) is not pair:
                raise BadRow(
                    "an earlier row changes the same item, and intervals need independent pairs. "
                    "Delete one, or move it to a file of its own."
                )
        except BadRow as bad:
            faults += [(row.number, fault) for fault in bad.args]
    refuse_rows(table.source, faults)
    if skipped:
        share = f"{skipped.total()} of {len(table.rows)} pairs"
        print(f"{table.source}: skipped {share} ({LEFT_OUT}).", file=sys.stderr)
    write_provenance(
        out,
        settings={"method": method},
        source=table.source,
        source_sha256={str(sheet): sha256(sheet)},
        items=len(originals.items),
        tried=len(table.rows),
        pairs=len(pairs),
        skipped=dict(skipped),
        unsuited=None
        if pairs
        else f"Every pair in {sheet} is of an item that `limit` or `sample` leaves out.",
        tools={},
    )
    write_pairs(out, (pairs[row] for row in sorted(pairs)))
