"""Names for the folders, files and patterns that a user gives without a name."""

import glob
import re
from collections.abc import Sequence

from senselens.files import is_pattern, matching_paths, user_path
from senselens.results.logs import usable_name

WILDCARD = re.compile(r"[*?[]")
SEED_WILDCARD = re.compile(r"(?i)(^|[-_./])(?P<word>s|seed)[-_=]?(?=[*?[])")
SEPARATORS = "-_. "
# The end of "new-s", "seed_" or "checkpoint-", which only introduces the number that a wildcard stands for.
BEFORE_A_NUMBER = re.compile(r"(^|[-_.])(s|seed|run|step|checkpoint)?[-_=]?$")


def names_seeds(pattern: str) -> bool:
    """Return whether a pattern says that its matches are seeds, as runs/old-s* and runs/seed_*/final do.

    No other pattern is taken for seeds, because a mean over different models would be a wrong figure. After
    a bare "s", a number must follow, so llama-s* does not pool llama-small and llama-sft.
    """
    if not (marker := SEED_WILDCARD.search(pattern)):
        return False
    if marker["word"].lower() == "seed" or pattern[marker.end()] != "*":
        return True
    numbered = f"{pattern[: marker.end()]}[0-9]{pattern[marker.end() :]}"
    return matching_paths(user_path(numbered)) == matching_paths(user_path(pattern))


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
