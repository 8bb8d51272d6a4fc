"""Keeps long arguments in files, because the system limits the length of a command.

The word `@FILE` in a step's command stands for the words that FILE lists as JSON. The file is named by its
content, so the command changes whenever those words do.
"""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from senselens.files import digest, read_json, write_text

FOLDER = Path(".snakemake/senselens/arguments")
LONGEST_IN_COMMAND = 2000  # characters
KEPT_SECONDS = 24 * 3600  # since the planner last used a file


def shortened_arguments(words: Iterable[str]) -> list[str]:
    """Return the words themselves or, if they are long, one word that stands for them."""
    words = list(words)
    text = json.dumps(words)
    if len(text) <= LONGEST_IN_COMMAND:
        return words
    path = FOLDER / f"{digest([text])}.json"
    write_text(path, text)
    return [f"@{path}"]


def expanded_arguments(words: Iterable[str]) -> list[str]:
    """Return the words, with each `@FILE` replaced by those that it stands for."""
    expanded: list[str] = []
    for word in words:
        expanded += read_json(Path(word[1:])) if word.startswith(f"@{FOLDER}/") else [word]
    return expanded


def remove_unused_argument_files() -> None:
    """Delete the files of arguments that no run has used for a day."""
    for path in FOLDER.glob("*.json"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()
