"""Sheets of pairs, out and in. All items here are model-written."""

import csv
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senselens.errors import UserError
from senselens.files import read_provenance, write_provenance
from senselens.items import Item, write_items
from senselens.stages.robustness.pairs.sheet import LEFT_OUT, export_sheet, import_sheet
from senselens.tasks.pairs import Pair, read_pairs, write_pairs

ASKS = "Question: {question}\nAnswer:"
ITEMS = [
    Item(0, "{sentence}", {"sentence": "Tom beat Bob as _ was fast."}, ("Tom", "Bob"), 0, "blank"),
    Item(1, ASKS, {"question": "What is half of one? "}, ("1/2", " 007", "=1+1"), 0),
    Item(
        2,
        "{context}\n" + ASKS,
        {"context": "Zoë ran,\r\nfast.", "question": "did she run?"},
        ("no", "yes"),
        1,
    ),
    Item(3, "{sentence}", {"sentence": "Tom beat Bob as _ was slow."}, ("Tom", "Bob"), 1, "blank"),
]


def edited(row, gold, options=None, **fields):
    item = ITEMS[row]
    return replace(item, fields={**item.fields, **fields}, options=options or item.options, gold=gold)


PAIRS = [
    Pair(ITEMS[0], ITEMS[3], "m", "flipped", "fast → slow"),
    Pair(
        ITEMS[1], edited(1, 2, ("1/2", " -7", "=2*1"), question="=What is twice one? "), "m", "flipped", "@x"
    ),
    Pair(ITEMS[2], edited(2, None, question="did she not run?"), "m", "unknown", "not"),
]


def read_back(folder, sheet, items=ITEMS):
    write_items(folder / "items.jsonl", items)
    import_sheet(folder / "out.jsonl", folder / "items.jsonl", sheet, "checked")
    return read_pairs(folder / "out.jsonl")


def export(folder, suffix, pairs=PAIRS):
    write_pairs(folder / "pairs.jsonl", pairs)
    export_sheet(folder / f"sheet{suffix}", folder / "pairs.jsonl")
    return folder / f"sheet{suffix}"


def own(folder, text):
    (folder / "own.csv").write_text(text, encoding="utf-8")
    return read_back(folder, folder / "own.csv")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_export_comes_back_as_it_was(tmp_path, suffix):
    back = read_back(tmp_path, export(tmp_path, suffix))
    assert [replace(pair, edit="") for pair in back] == [replace(p, method="checked", edit="") for p in PAIRS]
    expected = {"items": 4, "tried": 3, "pairs": 3, "skipped": {}, "unsuited": None, "tools": {}}
    assert {key: read_provenance(tmp_path / "out.jsonl")[key] for key in expected} == expected


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@given(st.lists(st.sampled_from([*"=+-@'\",;é😀7 \n\t\x01", "_x0041_", "#N/A"]), min_size=1, max_size=5))
def test_any_text_survives_the_round_trip(tmp_path_factory, suffix, pieces):
    folder = tmp_path_factory.mktemp("sheet")
    changed = edited(2, 1, question="".join(pieces).strip() or "x")
    (pair,) = read_back(folder, export(folder, suffix, [Pair(ITEMS[2], changed, "m", "same", "")]))
    assert pair.changed == changed


def test_no_cell_is_a_formula(tmp_path):
    cells = [cell for row in openpyxl.load_workbook(export(tmp_path, ".xlsx")).active for cell in row]
    assert {(cell.data_type, cell.number_format) for cell in cells if cell.value} == {("s", "@")}
    assert "=2*1" in [cell.value for cell in cells]
    text = export(tmp_path, ".csv").read_text(encoding="utf-8")
    assert text.startswith("\ufeff")
    assert not [
        cell for row in csv.reader(text.splitlines(True)) for cell in row if cell.startswith(tuple("=+-@"))
    ]


def test_corrections_in_a_workbook_count(tmp_path):
    book = openpyxl.load_workbook(path := export(tmp_path, ".xlsx"))
    columns = {cell.value: cell.column for cell in book.active[1]}
    book.active.cell(4, columns["changed_question"], "did she stand still?")
    book.active.cell(4, columns["answer"], "Flipped")
    book.active.delete_rows(2, 2)
    book.save(path)
    (pair,) = read_back(tmp_path, path)
    assert (pair.changed, pair.edit) == (edited(2, 0, question="did she stand still?"), "run? → stand still?")


def test_own_pairs_need_three_columns(tmp_path):
    text = "Original;Changed;Answer\ntom beat  Bob as _ was fast.;Bob beat Tom as ___ was fast.;flipped\n"
    (pair,) = own(tmp_path, text)
    assert (pair.original, pair.changed) == (ITEMS[0], edited(0, 1, sentence="Bob beat Tom as _ was fast."))


def test_all_bad_rows_are_reported_at_once(tmp_path):
    fast, half = ITEMS[0].prompt, "What is half of one?"
    rows = {
        f"{fast},Tom beat Bob as _ was quick.,same,,,": None,
        f"{fast},Tom beat Bob as _ was swift.,same,,,": "an earlier row changes the same item",
        f"{fast},Tom beat Bob.,same,,,": "its sentence has no blanks",
        f"{fast},Bob was beaten by _,same,,,": "its blank is now the sentence's ending",
        f"{fast},{fast},same,,,": "it changes nothing",
        f"{fast},Tom beat Bob as _ ran.,Tom,,,": "its answer is 'Tom'",
        f"{fast},Tom beat Bob as _ ran.,same,1,,": "its original is the item in row 0",
        f"{fast},,same,,,Bob": "two of its options are now the same",
        f"{half},What is two?,flipped,,,": "its answer is 'flipped', so its right_option must be 2",
        f"{half},What is a half?,same,,2,": "its answer is 'same', so its right_option must be 1",
        f"{half},What is a half?,same,1.5,,": "its row '1.5' is not a whole number",
        f"Question: {half} Answer:,Question: Why? Answer:,same,,,": "'changed' holds only",
        "Who?,Whom?,same,,,": "its original is none of the task's",
    }
    with pytest.raises(UserError, match="12 bad rows") as error:
        own(tmp_path, "\n".join(["original,changed,answer,row,right_option,option_1", *rows]))
    for number, fault in list(enumerate(rows.values(), start=2))[1:]:
        assert f"line {number} of the sheet: {fault}" in str(error.value)
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("original,changed,answer,keep\na,b,same,no", "'keep' is unknown"),
        ("original,changed_questoin,answer\na,b,same", "Did you mean 'changed_question'"),
        ("row,changed,answer\n0,b,same", "Add a column 'original'"),
        ("original,changed,answer\n", "no pairs"),
    ],
)
def test_a_wrong_header_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        own(tmp_path, text)


def test_pairs_of_items_outside_a_sample_are_counted(tmp_path):
    sheet, some = export(tmp_path, ".csv"), [ITEMS[0], *ITEMS[2:]]
    with pytest.raises(UserError, match="line 3 of the sheet: its original is none"):
        read_back(tmp_path, sheet, some)
    write_provenance(tmp_path / "items.jsonl", settings={"sample": 3, "limit": None})
    assert [pair.original.row for pair in read_back(tmp_path, sheet, some)] == [0, 2]
    assert read_provenance(tmp_path / "out.jsonl")["skipped"] == {LEFT_OUT: 1}


def test_a_twin_that_is_no_item_is_refused(tmp_path):
    with pytest.raises(UserError, match="twin_row 99 is no row"):
        own(tmp_path, "original,changed,answer,twin_row\ndid she run?,did she jog?,same,99\n")


def test_what_excel_cannot_hold_is_refused(tmp_path):
    with pytest.raises(UserError, match="Excel's limit"):
        export(tmp_path, ".xlsx", [Pair(ITEMS[2], edited(2, 1, context="x" * 40_000), "m", "same", "")])
    assert not (tmp_path / "sheet.xlsx").exists()
