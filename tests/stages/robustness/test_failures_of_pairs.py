"""The marking of the words that an edit changed."""

from hypothesis import given
from hypothesis import strategies as st

from senselens.stages.robustness.failures import marked


@given(st.text("ab <\n.", max_size=40), st.text("ab <\n.", max_size=40))
def test_marking_an_edit_loses_no_text_and_marks_all_that_differs(before, after):
    old, new = marked(before, after)
    assert ["".join(text for text, _ in side) for side in (old, new)] == [before, after]
    assert [text for text, edited in old if not edited] == [text for text, edited in new if not edited]


def test_a_swap_marks_the_two_names_only():
    sides = marked("Ann stayed calm, but Bo ran.", "Bo stayed calm, but Ann ran.")
    assert [[text.strip() for text, edited in side if edited] for side in sides] == [
        ["Ann", "Bo"],
        ["Bo", "Ann"],
    ]


def test_a_long_passage_is_shortened_around_its_edit():
    passage = "word " * 300
    _, after = marked(f"{passage}is so", f"{passage}is not so")
    assert "characters not shown" in after[0][0]
    assert [text.strip() for text, edited in after if edited] == ["not"]
