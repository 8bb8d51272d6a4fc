"""A workbook's sheet as a table.

Excel keeps a value and a format, not what was typed: `50%` is 0.5 and `1/2` a date. calamine reads values
and merged cells; openpyxl reads formats and formulas, which tell where the value is not the text.
"""

import re
import warnings
import zipfile
from collections.abc import Collection
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

from senselens.errors import UserError
from senselens.tasks.questions.cells import TITLE_ROWS, Table, Unreadable, check_size, find_header, from_grid

EXACT_DIGITS = 15  # Excel turns further digits to 0
RETYPE = "Format the column as Text, and type the cell again."


def number_text(value: float, number_format: str) -> str | Unreadable:
    """A number as the sheet shows it, if its format only pads it with zeros."""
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


def cell_text(value: Any, cell: Any) -> str | Unreadable:
    """The text of a cell, from calamine's `value` and openpyxl's `cell`."""
    if cell.data_type == "e":
        return Unreadable(f"holds the error {cell.value}. {RETYPE}")
    if cell.data_type == "f" and not (isinstance(value, str) and value):
        return Unreadable("holds a formula without a saved text. Paste its value, or type ' before the =.")
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return number_text(value, cell.number_format)
    return Unreadable(f"holds a date or time, which hides what was typed. {RETYPE}")


def choose_sheet(path: Path, book: Any, hint: Collection[str], sheet: str | None) -> str:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    if sheet is not None:
        names = [entry.name for entry in sheets]
        if sheet not in names:
            raise UserError(f"{path} has no sheet '{sheet}'. Choose from: {', '.join(names)}.")
        return sheet
    visible: list[str] = [entry.name for entry in sheets if entry.visible == SheetVisibleEnum.Visible]
    tops = {name: book.get_sheet_by_name(name).to_python(False, nrows=TITLE_ROWS) for name in visible}
    fitting = [name for name in visible if find_header(tops[name], hint) is not None]
    if len(fitting) > 1:
        raise UserError(
            f"{path} has several sheets that could be meant: {', '.join(fitting)}. Save one as a file of "
            "its own, or, for a task in the config, name it in `sheet` (`train_sheet` for training)."
        )
    return (fitting or visible)[0]


def read_grid(path: Path, book: Any, name: str) -> list[list[Any]]:
    import openpyxl

    sheet = book.get_sheet_by_name(name)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    with warnings.catch_warnings(), closing(openpyxl.load_workbook(path, read_only=True)) as formats:
        warnings.simplefilter("ignore")  # about drop-down lists and other features that it would not save
        formats[name].reset_dimensions()  # some programs state them wrongly
        for cells in formats[name].iter_rows():
            for cell in cells:
                if cell.value is None:
                    continue
                grid.extend([] for _ in range(cell.row - len(grid)))
                row = grid[cell.row - 1]
                row.extend([""] * (cell.column - len(row)))
                row[cell.column - 1] = cell_text(row[cell.column - 1], cell)
    width = max(map(len, grid), default=0)
    grid = [row + [""] * (width - len(row)) for row in grid]
    # A cell merged downwards, such as a passage beside its questions, belongs to each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1]:
            if any(row) and left < width:
                row[left] = grid[top][left]
    return grid


def read_xlsx(path: Path, hint: Collection[str], sheet: str | None) -> Table:
    from python_calamine import CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(str(path), size=sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            name = choose_sheet(path, book, hint, sheet)
            grid = read_grid(path, book, name)
    except (UserError, ImportError):
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, an XML parser or either reader
        raise UserError(
            f"{path} is not a readable workbook ({error}). Save it again as .xlsx, without a password."
        ) from None
    return from_grid(f"{path} (sheet {name})", grid, hint)
