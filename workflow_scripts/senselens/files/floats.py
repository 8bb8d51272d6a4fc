"""One spelling for a float, which pandas writes differently into CSV, JSON and Parquet files."""

import re
from decimal import Decimal

FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e-(0[5-9]|1[0-5]))?")
SURE_DIGITS = 15  # any further digit of a float may be a rounding error
JSON_DIGITS = 10  # that pandas writes


def without_float_spelling(text: str) -> str:
    """Return 42 for 42.0, 0.00001 for 1e-05, and 0.3 for 0.30000000000000004.

    What Python would not write for a float, such as 1.50 or 007, was typed by a person and is kept.
    """
    if not FLOAT.fullmatch(text) or text != repr(float(text)):
        return text
    rounded = Decimal(f"{float(text):.{SURE_DIGITS}g}")
    has_rounding_error = not text.endswith(".0") and len(rounded.as_tuple().digits) <= JSON_DIGITS
    return f"{rounded if has_rounding_error else Decimal(text):f}".removesuffix(".0")
