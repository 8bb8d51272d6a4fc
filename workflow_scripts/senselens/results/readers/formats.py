"""Finds out which program wrote a folder of results, and calls its reader."""

from pathlib import Path

from senselens.results.readers.evaluator_folder import is_evaluator_folder, read_evaluator_folder
from senselens.results.stored import StoredResults


def read_results(path: Path, is_one_run: bool = False) -> StoredResults | None:
    """Return what a folder of results holds, or None if the path has no results."""
    return read_evaluator_folder(path, is_one_run) if is_evaluator_folder(path) else None
