"""The checks and messages that all parts share."""

import re

import numpy as np
import pytest

from senselens.errors import UserError, whole_number


@pytest.mark.parametrize("value", [5, 5.0, np.int64(5), np.array(5)])
def test_a_whole_number_of_any_type_becomes_an_int(value):
    number = whole_number("limit", value, least=1)
    assert number == 5 and type(number) is int


@pytest.mark.parametrize("value", [0, 2.5, "5", True, None, [5], float("nan"), float("inf")])
def test_anything_else_is_refused_by_its_name(value):
    message = f"`limit` is {value!r}. Make it a whole number, at least 1."
    with pytest.raises(UserError, match=re.escape(message)):
        whole_number("limit", value, least=1)


def test_a_number_without_a_bound_may_be_negative():
    assert whole_number("seed", -3, least=None) == -3
