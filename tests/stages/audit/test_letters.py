"""Text without its case, spacing and punctuation."""

from hypothesis import given
from hypothesis import strategies as st

from senselens.stages.audit.letters import letters, place_in, words


@given(st.text(), st.text())
def test_letters_go_piece_by_piece_and_can_be_traced_back(first, second):
    assert letters(first + second) == letters(first) + letters(second) == b"".join(words(first + second))
    assert place_in(f"{first}x{second}", len(letters(first))) == len(first)
