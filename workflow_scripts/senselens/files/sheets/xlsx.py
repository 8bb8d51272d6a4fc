"""A workbook's sheet as a table. Excel keeps a value and a format, not what was typed: `50%` is 0.5."""

import re
import warnings
import zipfile
from collections.abc import Collection
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

from senselens.errors import UserError
from senselens.files.sheets.cells import TITLE_ROWS, Unreadable, check_size, find_header

EXACT_DIGITS = 15  # Excel turns further digits to 0
RETYPE = "Format the column as Text, and type the cell again."
ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")


def number_text(value: float, number_format: str) -> str | Unreadable:
    """Return a number as the sheet shows it, if its format only pads it with zeros."""
    exact = Decimal(f"{value:.{EXACT_DIGITS}g}")
    if abs(exact) >= 10**EXACT_DIGITS:
        return Unreadable(f"holds a number so long that Excel drops digits. {RETYPE}")
    if number_format.lower() in ("general", "@"):
        return f"{exact:f}"
    if padded := re.fullmatch(r"(0+)(\.0+)?", number_format):
        decimals = len(padded[2] or ".") - 1
        text = f"{exact:0{len(number_format) + (exact < 0)}.{decimals}f}"
        if Decimal(text) == exact:
            return text
    return Unreadable(f"holds a number in the format {number_format}, which hides what was typed. {RETYPE}")


def cell_text(cell: Any, is_formula: bool) -> str | Unreadable:
    """Return a cell's text as it was typed, or why that cannot be known."""
    value = cell.value
    if cell.data_type == "e":
        return Unreadable(f"holds the error {value}. {RETYPE}")
    if is_formula and not (isinstance(value, str) and value):
        return Unreadable("holds a formula without a saved text. Paste its value, or type ' before the =.")
    if isinstance(value, str | None):
        return ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), value or "")
    if isinstance(value, int | float):
        return str(value).upper() if isinstance(value, bool) else number_text(value, cell.number_format)
    return Unreadable(f"holds a date or time, which hides what was typed. {RETYPE}")


def choose_sheet(path: Path, book: Any, hint: Collection[str], name: str | None) -> Any:
    """Return the named sheet, or else the one visible sheet that has a hinted column."""
    if name is not None:
        if name not in book.sheetnames:
            raise UserError(f"{path} has no sheet '{name}'. Choose from: {', '.join(book.sheetnames)}.")
        return book[name]
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    tops = (
        (sheet, sheet.iter_rows(max_row=min(sheet.max_row, TITLE_ROWS), values_only=True))
        for sheet in visible
    )
    fitting = [sheet for sheet, top in tops if find_header(list(top), hint) is not None]
    if len(fitting) > 1:
        titles = ", ".join(sheet.title for sheet in fitting)
        raise UserError(
            f"{path} has several sheets that could be meant: {titles}. Save one as a file of its own, or "
            "name it in the task's `sheet` (`train_sheet` for training)."
        )
    return (fitting or visible)[0]


def sheet_grid(sheet: Any, formulas: Any) -> list[list[Any]]:
    """Return a sheet's cells by row and column. `sheet` has the saved values, and `formulas` the formulas."""
    formulas.reset_dimensions()  # some programs state them wrongly
    filled = {
        (cell.row, cell.column): cell.data_type == "f"
        for row in formulas
        for cell in row
        if cell.value is not None
    }
    height, width = map(max, zip((0, 0), *filled, strict=True))
    grid: list[list[Any]] = [[""] * width for _ in range(height)]
    for (row, column), is_formula in filled.items():
        grid[row - 1][column - 1] = cell_text(sheet.cell(row, column), is_formula)
    # A cell merged downwards, such as a passage beside its questions, belongs to each of its rows.
    for left, top, _, bottom in (merged.bounds for merged in sheet.merged_cells):
        for cells in grid[top:bottom]:
            if any(cells) and left <= width:
                cells[left - 1] = grid[top - 1][left - 1]
    return grid


def read_xlsx(path: Path, hint: Collection[str], name: str | None) -> tuple[str, list[list[Any]]]:
    """Return the sheet's name for people, and its cells."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(str(path), size=sum(member.file_size for member in archive.infolist()))
        # It would warn of drop-down lists and other features that it could not save.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(path, read_only=True)) as with_formulas,
        ):
            sheet = choose_sheet(path, load_workbook(path, data_only=True), hint, name)
            return f"{path} (sheet {sheet.title})", sheet_grid(sheet, with_formulas[sheet.title])
    except UserError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, an XML parser or openpyxl
        raise UserError(
            f"{path} is not a readable workbook ({error}). Save it again as .xlsx, without a password."
        ) from None
