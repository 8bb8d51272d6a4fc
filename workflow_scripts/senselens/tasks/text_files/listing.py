"""Finds the files of text that a path, a folder or a pattern stands for."""

import glob
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from senselens.errors import UserError, cause_of
from senselens.files import matching_paths

MOST_NAMED = 10
# What publishers and programs put beside the data. The names of hidden files start with a dot.
SIDE_FILE = re.compile(
    r"""
      (readme|licen[cs]e|copying|dataset_?card|(?-i:NOTICE|CITATION|CHANGELOG|AUTHORS))
          ([-_.]([a-z]{2}|(?-i:[A-Z0-9-]+)))? (\.(md|txt|rst|html|pdf|cff|bib))?
    | (dataset_infos?|dataset_dict|dataset-metadata|metadata|meta|manifest|index|croissant)\.json
    | (config|dataset|metadata|meta)\.ya?ml
    | _SUCCESS | _(common_)?metadata | _(started|committed)_\d+ | _delta_log | _temporary
    | (md5|sha\d+|check)sums?(\.txt)? | .*\.(crc|md5|sha\d+)
    | desktop\.ini | thumbs\.db | __MACOSX | __pycache__ | .*:Zone\.Identifier | ~\$.* | .*~ | \..*
    """,
    re.IGNORECASE | re.VERBOSE,
)
SAVED_DATASET_FILE = re.compile(r"state\.json|cache-\w+\.arrow")  # in a folder from `save_to_disk`
NOT_DATA = "as they are not documents"
READ_ALREADY = "as they lead to a folder that is read already"
MATCHED_FOLDER = "as they are folders, which a pattern enters only with **"


def is_saved_dataset(folder: Path) -> bool:
    """Return whether `Dataset.save_to_disk` wrote this folder."""
    return (folder / "dataset_info.json").is_file() and (folder / "state.json").is_file()


def is_side_file(path: Path) -> bool:
    """Return whether a file or a folder only accompanies the data, as a README does."""
    if SAVED_DATASET_FILE.fullmatch(path.name):
        return is_saved_dataset(path.parent)
    # A folder called `license` or `readme` is more likely a domain of text than a note.
    return bool(SIDE_FILE.fullmatch(path.name)) and not (path.name[0].isalpha() and path.is_dir())


def first_few(names: Iterable[object], count: int, most: int = MOST_NAMED) -> str:
    """Return up to `most` of `count` names, as in "a, b and 12 more"."""
    shown = list(map(str, islice(names, most)))
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


@dataclass
class Listing:
    """The files of text that were found, and the paths that were left out."""

    files: list[Path] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)  # with the reason for each

    def warnings(self) -> Iterator[str]:
        """Yield one sentence for each reason, which names what was left out for it."""
        for reason in dict.fromkeys(self.left_out.values()):
            paths = sorted(path for path, other in self.left_out.items() if other == reason)
            yield f"These were left out, {reason}: {first_few(paths, len(paths))}."

    def folders_under(self, tops: list[Path]) -> Iterator[Path]:
        """Yield each folder once. Links come last, so a folder keeps its real name, and a loop ends."""
        waiting, visited = deque(tops), dict[Path, Path]()
        while waiting:
            folder = waiting.popleft()
            if (real := folder.resolve()) in visited:
                if visited[real] != folder:
                    self.left_out[folder] = READ_ALREADY
                continue
            visited[real] = folder
            yield folder
            for child in sorted(folder.iterdir()):
                if child.is_dir() and not is_side_file(child):
                    (waiting.append if child.is_symlink() else waiting.appendleft)(child)

    def matches(self, pattern: Path) -> list[Path]:
        """Return what a pattern matches. `glob` alone would follow a loop of links under `**`."""
        if "**" not in pattern.parts:
            return matching_paths(pattern)
        at = pattern.parts.index("**")
        tops = [path for path in matching_paths(Path(*pattern.parts[:at])) if path.is_dir()]
        rest = pattern.parts[at + 1 :] or ("*",)
        folders = (glob.escape(str(folder)) for folder in self.folders_under(tops))
        return [path for folder in folders for path in self.matches(Path(folder, *rest))]

    def add(self, path: Path, is_named: bool = False) -> None:
        """Take a file, unless it is a side file that the user did not name."""
        if is_side_file(path) and not is_named:
            self.left_out[path] = NOT_DATA
        elif path.is_file():
            self.files.append(path)
        elif not path.is_dir():
            raise UserError(f"{path} is a broken link, or no ordinary file. Mend it, or remove it.")

    def add_folders(self, tops: list[Path]) -> None:
        for folder in self.folders_under(tops):
            for child in folder.iterdir():
                self.add(child)

    def add_pattern(self, pattern: Path, enters_folders: bool) -> None:
        matches = self.matches(pattern)
        asks_for_side_files = bool(SIDE_FILE.fullmatch(pattern.name.rstrip(".*")))  # as `README*` does
        for path in matches:
            self.add(path, is_named=asks_for_side_files)
        folders = sorted(
            (path for path in matches if path.is_dir() and path not in self.left_out), key=Path.is_symlink
        )
        if enters_folders or not self.files:
            self.add_folders(folders)
        elif "**" not in pattern.parts:
            self.left_out |= dict.fromkeys(folders, MATCHED_FOLDER)


def list_files(paths: Iterable[Path], enters_matched_folders: bool = False) -> Listing:
    """Return the files for each path in turn: the file itself, all in a folder, or all that match.

    A folder that a pattern matches is entered if the pattern matches no file, or if the caller asks for it.
    """
    files, left_out = list[Path](), dict[Path, str]()
    for path in paths:
        listing = Listing()
        try:
            if path.is_dir():
                listing.add_folders([path])
            elif path.exists():
                listing.add(path, is_named=True)
            else:
                listing.add_pattern(path, enters_matched_folders)
        except OSError as error:
            raise UserError(f"{path} cannot be listed: {cause_of(error)}. Check its permissions.") from None
        files += sorted(listing.files)
        left_out |= listing.left_out
    taken = dict.fromkeys(files)
    return Listing(list(taken), {path: reason for path, reason in left_out.items() if path not in taken})
