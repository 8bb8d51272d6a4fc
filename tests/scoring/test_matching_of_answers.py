"""How a written answer to a user's own question is marked. The examples are model-written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import senselens
from senselens.engines.written import answer_in
from senselens.errors import UserError
from senselens.scoring import matching


def is_right(written, key, question="Which?", **settings):
    """Mark a text as a study does: it is cut at the item's stop strings first."""
    (item,) = senselens.load_task([{"question": question, "answer": key}], format="open", **settings).items
    text = answer_in(written, item.writing)[0]
    return matching.mark(item.matching, [text], [item.accepted]).rates["exact_match"] == [1]


# Each key, with texts that are right and texts that are wrong.
CASES = [
    (
        "18.0",
        ["18", "18.00", "+18", "$18", "eighteen", "18."],
        ["180", "1.8", "18%", "-18", "18!", "18 million"],
    ),
    ("12,500", ["12500", "12\u202f500", "12,500.0", "1.25e4", "12.500,0"], ["12.5", "12", "12,50"]),
    ("0042", ["42"], ["420"]),
    ("2.50", ["2.5", "2,5"], ["250", "25", "2.05"]),
    ("0,125", ["0.125", ".125"], ["125"]),
    ("-8", ["−8", "–8.0"], ["8", "--8"]),
    ("2e-07", ["0.0000002", "2E-7"], ["0", "2"]),
    ("40%", ["40 %", "40.0%", "40 percent"], ["40", "0.4"]),
    ("$9", ["9", "$9.00"], ["€9"]),
    ("1.50 km", ["1.5km"], ["1.5 m", "1.5"]),
    (
        "123456789012345678901234567890123",
        ["123,456,789,012,345,678,901,234,567,890,123"],
        ["1.2345678901234568e32"],
    ),
    ("9007199254740993", [], ["9007199254740992"]),
    ("1e999999999", ["10e999999998"], ["1e999999998", "1e" + "9" * 200]),
    ("2.10.1", ["2.10.1."], ["2.1.1"]),
    ("2³", ["2^3"], ["23"]),
    ("m²", ["m^2"], ["m2"]),
    ("2½", ["2 1/2"], ["21/2"]),
    ("CO₂", ["CO2"], ["Co2"]),
    ("3 MW", ["3MW"], ["3 mW"]),
    ("A minor", ["a minor", "A Minor."], ["minor", "the minor"]),
    ("negative", [], ["A negative"]),
    ("A B C", ["a b c"], ["B C"]),
    ("Hepatitis A", ["hepatitis A. It spreads in water."], ["Hepatitis"]),
    ("A whale", ["whale", "The whale", "a whale, which is a mammal"], ["a whale, a shark", "whale shark"]),
    ("Donau", ["die Donau"], ["Donau, Elbe"]),
    ("Salvador", [], ["El Salvador"]),
    (
        "moon",
        [" The Moon.", "“moon”", "the **Moon**", "\nmoon\nQuestion: Why?", "moon\nsun"],
        ["sun\nmoon", ""],
    ),
    (
        "Oslo",
        ["Oslo, the capital of Norway", "Oslo. Oslo."],
        ["Oslo, Bergen and Bodø", "Oslo. Bergen.", "Oslo. Or is it Bergen?"],
    ),
    (
        "2",
        ["2, because 1 + 1 = 2", "2. Ann has two left.", "\\boxed{2}"],
        ["2, 3 and 5", "2, or 3", "2. März", "2.5"],
    ),
    ("6", ["6, so it is 6"], ["6, so the answer is 7", "6, which doubled is 12", "6. Then add 5 to get 11"]),
    ("Bern", [], ["Bern. No it is Basel"]),
    ("1", ["1. It is odd."], ["1. Add the two numbers."]),
    ("no", ["No, whales are mammals."], ["No. 9", "no, yes", "nothing"]),
    ("Mt Fuji", ["Mt. Fuji", "Mt. Fuji. It is high."], ["Mt. Etna"]),
    ("J. R. R. Tolkien", ["JRR Tolkien", "J.R.R. Tolkien"], ["J."]),
    ("东京", ["东京。它在日本。", "东京，日本的首都", "『东京』"], ["东京，大阪", "东京。大阪"]),
    ("(3, -4)", ["(3,-4)"], ["[3, -4]", "(3-4)", "3"]),
    ("3.14", ["“3.14”"], ["314"]),
    ("5", [], [".5"]),
    ("(7)", [], ["7"]),
    ("C#", ["c#"], ["C"]),
    ("école", ["ÉCOLE"], []),
    ("?", ["?"], ["!", "", "."]),
]


@pytest.mark.parametrize(("key", "right", "wrong"), CASES, ids=[ascii(case[0]) for case in CASES])
def test_the_default_match(key, right, wrong):
    assert [text for text in (key, *right, *wrong) if is_right(text, key)] == [key, *right]


def test_a_version_is_not_compared_as_a_number():
    question = "Which version of the library added it?"
    assert [is_right(x, "2.10", question) for x in ("2.10", "v2.10.", "2.1")] == [True, True, False]
    assert not is_right("2.10", "2.1", question)
    assert is_right("2.1", "2.10", "What does the book cost, in its new version?")


@given(st.text(st.sampled_from('aA15 .,!?*"()$-e%²。'), max_size=12).filter(str.strip))
def test_a_key_is_always_a_right_answer(key):
    assert matching.mark("open", [key, ""], [[key]] * 2).rates["exact_match"] == [1, 0]


def test_an_exact_match_ignores_only_the_space_around_the_first_line():
    texts = [" 4.0", "\n4.0 \nmore", "4", "4.0.", "4.0, I think"]
    assert [text for text in texts if is_right(text, "4.0", match="exact")] == texts[:2]
    assert not is_right("oslo", "Oslo", match="exact")


def test_a_pattern_must_fit_the_whole_line():
    texts = [" 2031-04", "2031-04\nmore", "2031-04-09", "in 2031-04", ""]
    assert [text for text in texts if is_right(text, r"\d{4}-\d\d", match="pattern")] == texts[:2]
    assert is_right("3", "[135]", match="pattern") and not is_right("135", "[135]", match="pattern")
    assert is_right("bb", '["a+", "b+"]', match="pattern") and not is_right("", ".*", match="pattern")


def test_a_pattern_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(matching, "PATTERN_SECONDS", 0.05)
    with pytest.raises(UserError, match="takes too long"):
        is_right("a" * 200 + "!", "(a|aa)+", match="pattern")
