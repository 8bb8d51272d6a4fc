"""Exact and near copies of items.

faulty.csv is model-written. Row 30 is an exact copy, and rows 31 and 35 are near copies. Rows 32 and 33 have
a wrong answer. Rows 34 and 36 to 38 need no question.
"""

from dataclasses import replace
from pathlib import Path

import pytest

import senselens
from senselens.items import Item
from senselens.stages.audit.copies import copies
from tiny_models import question

SHEET = Path(__file__).with_name("faulty.csv")


def test_the_sheets_copies_are_found_and_nothing_else():
    items = senselens.load_task(SHEET).items
    found = {row: evidence.partition(":")[0] for row, evidence in copies(items, items)}
    assert found == {30: "An exact copy of row 1", 31: "A near copy of row 7", 35: "A near copy of row 20"}
    assert [row for row, _ in copies(items[30:], items[:30])] == [30, 31, 35]
    assert "with another answer" in next(copies([replace(items[0], gold=0)], items))[1]


@pytest.mark.parametrize("task", ["starter-blank", "starter-yesno", "starter-choice", "deduction-d1-s4"])
def test_twins_and_questions_on_one_passage_are_no_copies(task):
    items = senselens.load_task(task, limit=100).items
    assert not list(copies(items, items))


def test_items_from_one_template_are_no_copies():
    items = [
        question(f"What is {a} plus {b}?", str(a + b), "99", row=9 * a + b)
        for a in range(9)
        for b in range(9)
    ]
    asked = [
        {"passage": "The mill stands by the river.", "question": x}
        for x in ("is it by water", "is it a mill")
    ]
    first, second = ([Item(0, "{passage} {question}", fields, ("no", "yes"), 1)] for fields in asked)
    assert not list(copies(items, items)) and not list(copies(first, second))
