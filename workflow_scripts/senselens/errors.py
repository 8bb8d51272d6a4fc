"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the file, row or key, and the mend; it is shown without a traceback."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them if none is near."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
