"""Results on disk: written whole or not at all, each with its provenance beside it."""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from glob import glob, has_magic
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from senselens.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
HUB_TIMEOUT_SECONDS = 10
LIBRARIES = ("senselens", "torch", "transformers", "accelerate", "peft", "datasets", "numpy", "scikit-learn")
NAME_COLUMNS = (
    *("task", "model", "model_a", "model_b", "base", "recipe", "method", "series", "reference", "category"),
    *("letters", "cloze", "caution", "edit", "top_heads", "question", "chosen", "right"),
    *("way", "best", "steps", "reference_steps", "earlier_steps", "departures", "suite"),
    *("evidence", "passage", "file", "compared_with", "written", "found", "lost", "unlike", "metric"),
)
FORMULA = r"^([=+@'-])"
REMEMBERED_HASHES = Path(".snakemake/senselens/hashes")
LARGE_FILE = 1 << 20  # bytes, from which a file's hash is remembered between runs
# The files that a user's own code has read in this process, each with its hash. A job records them.
ALSO_READ: dict[str, str] = {}


class DamagedResult(UserError):
    """A result whose provenance is missing or cannot be read."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` only if the block ends well."""
    partial = path.with_name(f".{path.name}")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    shutil.rmtree(path, ignore_errors=True)
    partial.rename(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, sort_keys=True, default=str) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_jsonl(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(record) + "\n" for record in records)


def read_jsonl(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the objects of a JSON Lines file, passing over empty lines."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except ValueError as error:
                raise UserError(
                    f"{path}, line {number}: not JSON ({error}). Correct it, and save the file as UTF-8."
                ) from None
            if not isinstance(record, dict):
                raise UserError(f"{path}, line {number}: not a JSON object. Write one on each line.")
            yield record


def with_names_changed(table: "pd.DataFrame", pattern: str, replacement: str) -> "pd.DataFrame":
    """Return the table with a pattern replaced in its columns of names.

    Few names match, so only the columns that have one are touched.
    """
    names = (column for column in table.columns if column in NAME_COLUMNS)
    changed = [
        column for column in names if any(re.match(pattern, str(name)) for name in table[column].unique())
    ]
    return table.replace(dict.fromkeys(changed, pattern), replacement, regex=True) if changed else table


def write_csv(path: Path, table: "pd.DataFrame", encoding: str = "utf-8") -> None:
    """Write a result table.

    A name that a spreadsheet would run as a formula gets an apostrophe, which `read_csv` takes off.
    """
    with atomic(path) as partial:
        with_names_changed(table, FORMULA, r"'\1").to_csv(partial, index=False, encoding=encoding)


def read_csv(path: Path) -> "pd.DataFrame":
    """Read a result table. Names stay text, also `007` and `NA`, and numbers keep every digit."""
    import pandas as pd

    # From 3.1 on, pandas always reads numbers exactly, and warns of this argument.
    older = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    exact = {"float_precision": "round_trip"} if older else {}
    table = pd.read_csv(
        path, dtype=dict.fromkeys(NAME_COLUMNS, str), keep_default_na=False, na_values=[""], **exact
    )
    return with_names_changed(table, "^'", "")


def user_path(text: str) -> Path:
    """Return a path with `~` expanded. Unlike Path.expanduser, it leaves the `~name` of nobody as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def portable(path: Path) -> str:
    """Return a path that stays right when the study is copied together with the folders in it."""
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 (a link must not be followed)
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else path)


def is_pattern(text: str) -> bool:
    """Return whether a path has wildcards. One that exists as it is written has none."""
    return has_magic(text) and not user_path(text).exists()


def matching_paths(pattern: Path | str) -> list[Path]:
    """Return the paths that a glob pattern matches, sorted."""
    return sorted(map(Path, glob(str(pattern), recursive=True)))  # noqa: PTH207 (the pattern may be absolute)


def digest(parts: Iterable[str]) -> str:
    """Return a short hash of some texts, as 16 hexadecimal digits."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def hash_bytes(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def sha256(path: Path) -> str:
    """Return a file's SHA-256. A large file is read again only if it could have changed."""
    status = path.stat()
    if status.st_size < LARGE_FILE:
        return hash_bytes(path)
    # The change time moves even when a copy keeps the size and the modification time.
    return remembered_hash(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def remembered_hash(path: Path, *stamp: int) -> str:
    """Return a large file's hash, once for each `stamp`. In a study's folder, later runs have it too."""
    remembered = REMEMBERED_HASHES / digest(map(str, (path, *stamp)))
    if remembered.exists():
        return remembered.read_text(encoding="utf-8")
    file_hash = hash_bytes(path)
    if Path(".snakemake").is_dir():
        write_text(remembered, file_hash)
    return file_hash


def content_hash(path: Path) -> str:
    """Return the hash of a file, or of a folder's files and their names. Hidden files do not count."""
    if not path.is_dir():
        return sha256(path)
    return digest(f"{part.name} {content_hash(part)}" for part in sorted(path.glob("[!.]*")))


def provenance_path(result: Path) -> Path:
    return result.with_name(f"{result.name}.provenance.json")


@cache
def library_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed libraries, whether or not they are imported."""
    versions = {"python": sys.version.split()[0]}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def write_provenance(result: Path, **facts: Any) -> None:
    """Record how `result` was made. Call it before writing `result`, so that none exists without."""
    record = {"format_version": FORMAT_VERSION, "libraries": library_versions(), **facts}
    write_json(provenance_path(result), record)


def read_provenance(result: Path) -> dict[str, Any]:
    """Return the record of how a result was made, and refuse one that is damaged or from a newer release."""
    path = provenance_path(result)
    try:
        record: dict[str, Any] = read_json(path)
        is_newer = record["format_version"] > FORMAT_VERSION
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DamagedResult(
            f"{path} is missing or damaged. Run the workflow again, which rebuilds it."
        ) from None
    if is_newer:
        raise UserError(f"{result} was written by a newer senselens. Upgrade senselens to read it.")
    return record


def provenance_if_any(result: Path) -> dict[str, Any]:
    """Return a result's provenance, or {} if that is missing or damaged."""
    try:
        return read_provenance(result)
    except DamagedResult:
        return {}


def why_skipped(result: Path) -> str | None:
    """Return why this result is empty, if its step did not apply."""
    return provenance_if_any(result).get("passed_over")
