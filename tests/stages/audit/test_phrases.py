"""The search for many phrases at once."""

from hypothesis import given
from hypothesis import strategies as st

from senselens.stages.audit.phrases import Phrases


@given(st.binary(min_size=20, max_size=60), st.integers(0, 4), st.integers(16, 20))
def test_the_search_equals_a_plain_one(text, start, size):
    text, phrase = text * 2, (text * 2)[start : start + size]
    expected = [at for at in range(len(text)) if text.startswith(phrase, at)]
    assert [at for at, _ in Phrases([phrase, b"?" * 30]).find(text)] == expected
