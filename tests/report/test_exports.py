"""Exported tables keep users' text as text, in Markdown, LaTeX and the terminal."""

import re
import string

import pytest
from bs4 import BeautifulSoup
from hypothesis import example, given
from hypothesis import strategies as st

from planted_study import HOSTILE
from senselens.report.cells import Number, PValue, whole
from senselens.report.exports import latex_text, to_csv, to_latex, to_markdown, to_text, write_exports
from senselens.report.table import Table
from senselens.report.wording import listed
from senselens.results.subjects import FineTune, Subject

names = st.text(string.punctuation + "ab1 \né", min_size=1).filter(str.strip)
COMMANDS = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^", "less": "<", "greater": ">", "bar": "|"}
COMMANDS |= {"quotedbl": '"', "quotesingle": "'", "asciigrave": "`"}


def table(name):
    return Table(
        "t",
        name,
        name,
        ["Model", name],
        [[name, Number(-0.015, -0.02, 0.005, sign="+")], ["x", PValue(2e-5)]],
    )


def typeset(source):
    """What LaTeX would print. A character with a meaning of its own there is an error."""
    printed = []
    for token in re.finditer(r"\\text(\w+)\{\}|\\([&%$#_{}])|\{([\[\]*]?)\}|(--|,,|.)", source):
        command, escaped, grouped, plain = token.groups()
        assert plain not in (*"\\&%$#_{}~^<>|\"'`[*", "--", ",,")
        printed.append(COMMANDS[command] if command else escaped or grouped or plain or "")
    return "".join(printed)


@given(names)
@example(HOSTILE)
@example("a\\|b **c** [d](e) &amp; ~~f~~ `g` \\")
def test_a_markdown_parser_gives_the_cells_back(name):
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = BeautifulSoup(parser.render(to_markdown(table(name))), "html.parser")
    text = " ".join(name.split())
    cells = page.select("th, td")
    assert [cell.get_text() for cell in cells] == ["Model", text, text, "-1.5 [-2.0, +0.5]", "x", "<0.001"]
    assert not any(cell.find(True) for cell in cells)
    assert page.p.get_text().endswith(text)


def test_markdown_starts_no_formula_and_no_mathematics():
    assert "| \\=\\$x\\$ |" in to_markdown(table("=$x$"))


@given(names)
@example(HOSTILE)
@example(r"\input{secret} a--b ,, [1]")
def test_latex_prints_the_text_as_it_is(name):
    assert typeset(latex_text(name)) == " ".join(name.split())


def test_a_latex_table_has_its_columns_and_true_minus_signs():
    lines = to_latex(table("a&b-c")).splitlines()
    assert r"\begin{tabular}{lr}" in lines
    assert r"a\&b-c & $-$1.5 {[}$-$2.0, +0.5{]} \\" in lines


def test_csv_gives_plain_numbers_and_starts_no_formula():
    rows = [["=a", Number(-0.015, -0.02, 0.005, sign="+", note="*"), whole(1000)], ["b, c", "", PValue(2e-5)]]
    assert to_csv(Table("t", "", "", ["Model", "@t", "n"], rows)).splitlines() == [
        "\ufeffModel,'@t,'@t low,'@t high,'@t note,n",
        "'=a,-1.5,-2.0,0.5,*,1000",
        '"b, c",,,,,2e-05',
    ]


def test_a_note_in_a_csv_file_has_no_parentheses_because_excel_reads_them_as_a_minus():
    table = Table("t", "", "", ["Rate"], [[Number(0.75, note=" (25)")]])
    assert to_csv(table).splitlines()[1] == "75.0,25"


def test_a_long_latex_table_keeps_every_row_over_several_floats():
    text = to_latex(Table("t", "T", "", ["n"], [[whole(n)] for n in range(100)]))
    assert re.findall(r"^(\d+) ", text, re.MULTILINE) == [str(n) for n in range(100)]
    assert text.count(r"\begin{table}") == 3


def test_the_text_table_is_aligned():
    short = Table("t", "Title", "", ["Model", "n"], [["a", whole(1000)], ["longer one", whole(5)]])
    assert to_text(short).splitlines() == [
        "Title",
        "Model           n",
        "a           1,000",
        "longer one      5",
    ]


def test_every_export_keeps_the_best_and_its_ties():
    rows = [["a", Number(0.8, rank="best")], ["b", Number(0.79, rank="tied")], ["c", Number(0.5)]]
    ranked = Table("t", "T", "", ["Model", "t"], rows)
    assert {r"a & \textbf{80.0} \\", r"b & $\approx$\,79.0 \\", r"c & 50.0 \\"} < set(
        to_latex(ranked).splitlines()
    )
    assert "| a | **80.0** |\n| b | ≈ 79.0 |" in to_markdown(ranked)
    assert to_csv(ranked).splitlines()[1:] == ["a,80.0,best", "b,79.0,tied", "c,50.0,"]
    assert "Bold is the best" in to_latex(ranked) and "≈" not in to_latex(ranked)


def test_exports_replace_those_of_an_earlier_run(tmp_path):
    write_exports(tmp_path / "exports", [Table("old", "", "", ["a"], [["b"]])])
    write_exports(tmp_path / "exports", [table("a")])
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["exports", "t.csv", "t.md", "t.tex"]


def test_wording():
    assert [str(PValue(p)) for p in (0.0004, 0.0499, 0.05, float("nan"))] == [
        "<0.001",
        "0.049",
        "0.050",
        "n/a",
    ]
    assert str(Number(-0.0001, -0.02, 0.02, sign="+")) == "+0.0 [-2.0, +2.0]"
    assert [listed("abcde"[:count]) for count in (1, 2, 5)] == ["a", "a and b", "a, b, c and 2 more"]
    tuned = Subject("m+t+quick", fine_tune=FineTune("m", "t", "m + quick"))
    assert tuned.label("t") == "m + quick" and tuned.label("other", 5) == "m + quick on t, 5-shot"
    assert Subject("m+t+quick").label("t") == "m+t+quick"
