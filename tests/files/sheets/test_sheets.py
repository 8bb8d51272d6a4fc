"""Tables in CSV, JSON, Parquet and Excel files, read cell by cell as they were typed."""

import csv
import datetime
import io
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from senselens.errors import UserError
from senselens.files.sheets import cells
from senselens.files.sheets.tables import read_table, scan_table

AS_TYPED = ["007", "NA", "None", "1.50", "TRUE", "null", "1e3", "=1+1", "<b>$x_1$</b>", 'a "b", c;\td\ne']


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ["question"])

    return read


@pytest.fixture
def book(tmp_path):
    """Saves rows as a workbook, after `edit` has had its sheet."""

    def book(rows, edit=lambda sheet: None):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        edit(workbook.active)
        workbook.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return book


def contents(table):
    return [(row.number, *row.cells.values()) for row in table.rows]


def test_cells_stay_as_typed(read):
    text = io.StringIO()
    csv.writer(text).writerows([["question"], *([cell] for cell in AS_TYPED)])
    assert [row.cells["question"] for row in read(text.getvalue()).rows] == AS_TYPED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_short_files_with_one_accent_are_never_garbled(read, encoding):
    for word in ["é", "€", "£5", "it’s", "½", "Größe", "éé ¿¡", '<meta charset="koi8-r">é']:
        table = read(f"question\r\n{word}\r\n".encode(encoding))
        assert contents(table) == [(2, word)]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("My questions, mostly\n\n Question ;Option A\n;\nq;1,5\n", 5),
        ('Question\n,\nquestion,option-a\nq,"1,5"\n', 4),
        ("sep=;\r\nQUESTION;OPTION_A\r\nq;1,5\r\n", 2),
        ("sep=|\nquestion|option a\nq|1,5", 2),
        ("question\toption a\rq\t1,5\r", 2),
        ('question, option a\nq, "1,5",\n', 2),
        (',question,option a\n0,q,"1,5"\n', 2),
    ],
)
def test_titles_separators_and_header_spellings(read, text, number):
    table = read(text)
    assert table.columns == ("question", "option_a")
    assert contents(table) == [(number, "q", "1,5")]


def test_a_cell_of_several_lines_is_one_row(read):
    assert contents(read('question\r\n"a\r\nb"\r\nc\r\n')) == [(2, "a\nb"), (3, "c")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "prompt,a\nx,y\n", "no column named question. Its columns: prompt, a"),
        ("t.csv", "question,A,a \nx,y,z\n", "line 1 of the sheet: two columns are named 'a'"),
        ("t.csv", "question,a\nx,y\nx, then,y\nx,y,\n", "rows 1, 2 .lines 3, 4 of the sheet.: it has a cell"),
        ("t.csv", "question,,b\nx,y,z\n", "row 0 .*: it has a cell in a column without"),
        ("t.csv", 'question,a\nx,y\n"x,y\nx,y\n', "line 3 of the sheet: a cell opens with a double quote"),
        ("t.tsv", 'question\ta\n"Hi" he said\ty\n', "line 2 of the sheet: a cell opens with a double quote"),
        ("t.csv", "question,a\nx,y\nQuestion,A\n", "row 1 .*: it repeats the header"),
        ("t.csv", "apple?,y\nquestion,a\nzebra?,y\n", "line 1 of the sheet: it looks like data"),
        ("t.csv", "question\né".encode("utf-16-le"), "CSV UTF-8"),
        ("t.csv", b"question\n\x81\x8d", "CSV UTF-8"),
        (
            "t.jsonl",
            '{"question": "x"}\n{oops\n\n3\n',
            r"(?s)row 1 .line 2 of the file.: it is not JSON.*row 2 .line 4",
        ),
        ("t.jsonl", '{"question": "x", "question": "y"}', "key 'question' twice"),
        ("t.jsonl", '{"question": "x", "Question": "y"}', "two columns are named 'question'"),
        ("t.json", '[{"question": "x"},\n]', "is not JSON.*line"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.json", '{"train": [{"question": "x"}], "test": [{"question": "y"}]}', "not one list"),
        ("t.xlsx", "question\nx\n", "not a readable workbook"),
        ("t.parquet", "question\nx\n", "not a readable parquet"),
        ("t.docx", "question\nx\n", "Save it as .csv"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_file_and_the_cause(read, name, content, message):
    with pytest.raises(UserError, match=message) as raised:
        read(content, name)
    assert name in str(raised.value)


def test_json_keeps_spellings_and_lists(read):
    record = '{"Question": 1.50, "list": [1, "007", true], "gap": null}'
    for name, text in [
        ("t.json", f"[{record}]"),
        ("t.json", f'{{"version": 1, "data": [{record}]}}'),
        ("t.json", f"{record}\n{{}}\n"),
        ("t.jsonl", f"[{record}]"),
        ("t.jsonl", record),
    ]:
        assert contents(read(text, name)) == [(1, "1.50", ["1", "007", "true"], "")]


def test_json_lines_part_only_at_line_ends(read):
    line = json.dumps({"question": "a\u2028b"}, ensure_ascii=False)
    assert contents(read(f"\n{line}\n", "t.jsonl")) == [(2, "a\u2028b")]


def test_parquet_values(tmp_path):
    columns = {"question": ["q"], "a": [3.0], "b": pa.array([0.1], pa.float32()), "c": [[1, 2]], "d": [None]}
    pq.write_table(pa.table({**columns, "e": [datetime.date(2020, 1, 2)]}), tmp_path / "t.parquet")
    table = scan_table(tmp_path / "t.parquet", ["question"])
    assert contents(table) == [(1, "q", "3", "0.1", ["1", "2"], "", "")]
    assert list(table.rows[0].faults) == ["e"]


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (3, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (1.5, "0.00", "1.50"),
        (7, "000", "007"),
        (-7, "000", "-007"),
        (True, "General", "TRUE"),
        ("50%", "0%", "50%"),
        ("a_x000D_\nb", "General", "a\nb"),
    ],
)
def test_xlsx_cells_read_as_shown(book, value, number_format, text):
    path = book(
        [[], [None, "question"], [None, value]], lambda s: setattr(s["B3"], "number_format", number_format)
    )
    assert contents(read_table(path, ["question"])) == [(3, text)]


@pytest.mark.parametrize(
    ("value", "number_format", "message"),
    [
        (0.5, "0%", "format 0%"),
        (5, '"$"#,##0', "hides what was typed"),
        (1.256, "0.00", "hides what was typed"),
        (datetime.date(2024, 1, 2), "d-mmm", "date or time"),
        (datetime.time(9, 30), "h:mm", "date or time"),
        (1234567890123456789, "General", "drops digits"),
        ("=1+1", "General", "formula"),
        ("#N/A", "General", "error #N/A"),
    ],
)
def test_xlsx_cells_that_hide_their_text_are_refused(book, value, number_format, message):
    path = book([["question"], ["q"], [value]], lambda s: setattr(s["A3"], "number_format", number_format))
    with pytest.raises(UserError, match=f"row 1 .line 3 of the sheet.: column 'question' .*{message}"):
        read_table(path, ["question"])


def test_a_formula_counts_as_its_saved_text(book, tmp_path):
    saved = tmp_path / "saved.xlsx"
    with zipfile.ZipFile(book([["question"], ["=B9"]])) as old, zipfile.ZipFile(saved, "w") as new:
        for name in old.namelist():
            part = old.read(name).replace(b'r="A2"', b'r="A2" t="str"')
            new.writestr(
                name,
                part.replace(b"</f>", b"</f><v>Why?</v>")
                .replace(b"<v />", b"")
                .replace(b"<v></v>", b"")
                .replace(b"<v/>", b""),
            )
    assert contents(read_table(saved, ["question"])) == [(2, "Why?")]


def test_a_merged_cell_belongs_to_each_of_its_rows(book):
    rows = [["context", "question"], ["story", "a"], [None, "b"], [None, "c"]]
    path = book(rows, lambda sheet: sheet.merge_cells("A2:A3"))
    assert contents(read_table(path, ["question"])) == [(2, "story", "a"), (3, "story", "b"), (4, "", "c")]


def test_the_sheet_is_the_only_one_that_fits_or_is_named(book):
    def add(sheet):
        more = sheet.parent.create_sheet("more")
        more["A1"], more["A2"] = "question", "b"

    assert contents(read_table(book([["Read me"]], add), ["question"])) == [(2, "b")]
    path = book([["question"], ["a"]], add)
    assert contents(scan_table(path, ["question"], sheet="more")) == [(2, "b")]
    with pytest.raises(UserError, match=r"Sheet, more.*`sheet`"):
        read_table(path, ["question"])
    with pytest.raises(UserError, match="no sheet 'less'"):
        scan_table(path, ["question"], sheet="less")


def test_size_limits(tmp_path, book, read, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as big:
        big.truncate(cells.MAX_BYTES + 1)
    with pytest.raises(UserError, match="over 200 MB"):
        read_table(tmp_path / "big.csv", ["question"])
    monkeypatch.setattr(cells, "MAX_ROWS", 5)
    with pytest.raises(UserError, match="over 5 rows"):
        read("question\n" + "q\n" * 9)
    path = book([["question", *(f"{n}{'x' * 30_000}" for n in range(9))]])
    monkeypatch.setattr(cells, "MAX_BYTES", 10 * path.stat().st_size)
    with pytest.raises(UserError, match="which is the limit"):
        read_table(path, ["question"])


def test_a_long_list_of_faults_is_short_and_names_every_row():
    with pytest.raises(
        UserError, match=r"(?s)500 bad rows.*line 20 of the sheet: fault 20\n.*lines 21 to 500 of"
    ):
        cells.refuse_rows("t", [(number, f"fault {number}") for number in range(1, 501)])


def test_planning_imports_no_reader():
    heavy = "{'pandas', 'pyarrow', 'openpyxl', 'bs4', 'python_calamine', 'datasets', 'torch'}"
    code = f"import sys, senselens.tasks.questions.reader; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
