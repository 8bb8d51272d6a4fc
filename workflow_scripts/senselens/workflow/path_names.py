"""Names for the folders, files and patterns that a user gives without a name."""

import glob
import re
from collections.abc import Sequence

from senselens.files import is_pattern, user_path
from senselens.results.logs import usable_name

WILDCARD = re.compile(r"[*?[]")
SEPARATORS = "-_. "
# The end of "new-s", "seed_" or "checkpoint-", which only introduces the number that a wildcard stands for.
BEFORE_A_NUMBER = re.compile(r"(^|[-_.])(s|seed|run|step|checkpoint)?[-_=]?$")


def name_from_path(text: str, depth: int = 1) -> str:
    """Return a name made of the last `depth` parts of a path.

    A file loses its suffix, and a pattern ends before its first wildcard. So logs/new-s* gives "new", or
    "logs-new" at depth 2.
    """
    path = user_path(text).absolute()
    parts = [*path.resolve().parts[1:-1], path.stem if path.is_file() else path.resolve().name]
    if is_pattern(text):
        place = next((place for place, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
        start = BEFORE_A_NUMBER.sub("", WILDCARD.split(parts[place])[0]).strip(SEPARATORS)
        parts = [*parts[:place], start] if start else parts[:place]
    return usable_name("-".join(parts[-depth:]))


def distinct_names(paths: Sequence[str]) -> list[str]:
    """Return the shortest names that tell the paths apart. For a/out and b/out, they are a-out and b-out."""
    for depth in (1, 2, 3):
        names = [name_from_path(text, depth) for text in paths]
        if len(set(names)) == len(names):
            return names
    return [f"{name_from_path(text)}-{number}" for number, text in enumerate(paths, start=1)]
