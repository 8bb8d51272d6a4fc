"""From a publisher's rows to items: the hub, labels, and errors that name the row."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from senselens.errors import UserError, cause_of
from senselens.files import HUB_TIMEOUT_SECONDS, matching_paths, user_path
from senselens.files.hub import hub_retries
from senselens.files.text import read_text
from senselens.items import Item
from senselens.tasks.spec import TaskSpec

Row = Mapping[str, Any]


def missing_file(spec: TaskSpec, key: str, path: Path) -> UserError:
    return UserError(
        f"Task {spec.name} needs the file {path}, which is not there (seen from {Path.cwd()}). "
        f"Correct the path in its `{key}`."
    )


def paths_in(spec: TaskSpec, key: str) -> list[Path]:
    """Return the files that a key of the task's entry names, by their paths or by patterns."""
    paths, setting = [], spec.settings.get(key) or []
    entries = [setting] if isinstance(setting, str) else setting
    for path in (user_path(entry) for entry in entries if isinstance(entry, str)):  # any other is a row
        matches = [path] if path.is_file() else list(filter(Path.is_file, matching_paths(path)))
        if not matches:
            raise missing_file(spec, key, path)
        paths += matches
    return list(dict.fromkeys(paths))


def file_categories(paths: Sequence[Path]) -> list[str]:
    """Return each file's name without its suffix, and without the folder that all share.

    For example, data/a.csv and data/b.csv give "a" and "b". One file alone gives "".
    """
    shared = os.path.commonpath([path.absolute() for path in paths])
    names = [os.path.relpath(path, shared).removeprefix(".") for path in paths]
    stems = [re.sub(r"\.[^./]*(\.(gz|bz2|xz|zst))?$", "", name) for name in names]
    return stems if len(set(stems)) == len(stems) else names


def folder_files(dataset: str) -> list[Path]:
    """Return the files of a local folder that serves as a hub data set. A data set on the hub has none."""
    return sorted(path for path in Path(dataset).rglob("*") if path.is_file())


def hub_dataset(
    dataset: str, config: str | None, split: str, mend: str, revision: str | None = None
) -> tuple[Any, str]:
    """Return a hub data set's rows, and its name with the commit that was read. A local folder serves too."""
    import datasets
    import huggingface_hub

    is_folder = Path(dataset).is_dir()
    if is_folder and revision:
        raise UserError(f"{dataset} is a folder, so it has no revision. Remove `revision`.")
    try:
        with hub_retries():
            if not is_folder and not huggingface_hub.is_offline_mode():
                # Asked first because `load_dataset` retries for minutes where there is no network.
                revision = huggingface_hub.dataset_info(
                    dataset, revision=revision, timeout=HUB_TIMEOUT_SECONDS
                ).sha
            if Path(dataset, "dataset_dict.json").is_file():  # from `DatasetDict.save_to_disk`
                loaded = datasets.load_from_disk(Path(dataset, split))
            else:
                loaded = datasets.load_dataset(dataset, config, split=split, revision=revision)
    except Exception as error:  # the two libraries share no base class for their errors
        raise UserError(
            f"Could not load {dataset} ({split}) from the hub: {cause_of(error)}\n{mend}"
        ) from None
    # Without the hub, `load_dataset` takes the copy that it read last, whatever revision was asked for.
    cached = [Path(file["filename"]).parent.name for file in loaded.cache_files]  # named after their commit
    commit = "local" if is_folder else next(iter(cached), revision)
    if revision and not str(commit).startswith(revision):
        raise UserError(
            f"Could not get {dataset} at the revision {revision}, and the copy on this machine is of the "
            f"commit {commit}. Run again when the hub can be reached."
        )
    return loaded, f"{dataset}@{commit} ({split})"


def hub_rows(
    dataset: str, config: str | None, split: str, mend: str, revision: str | None = None
) -> tuple[list[Row], str]:
    loaded, source = hub_dataset(dataset, config, split, mend, revision)
    return loaded.to_list(), source


def position(label: Any, labels: Sequence[str]) -> int | None:
    """Return the place of a row's label among `labels`, or None for a hidden one, which is empty or -1."""
    text = "" if label is None else str(label).strip().lower().removesuffix(".0")
    if text in ("", "-1"):
        return None
    known = [known.lower() for known in labels]
    if text not in known:
        raise ValueError(f"its label is {label!r}, not one of {', '.join(labels)}")
    return known.index(text)


def read_labels(path: Path, count: int, source: str, encoding: str | None = None) -> list[str]:
    """Return the lines of a file of labels, which must have one for each of `count` rows."""
    labels = [line.strip() for line in read_text(path, encoding).strip().splitlines()]
    if len(labels) != count:
        raise UserError(
            f"{path} has {len(labels)} labels for the {count} rows of {source}. Give one per row."
        )
    return labels


@contextmanager
def reading(source: Path | str, number: int) -> Iterator[None]:
    """Report a fault in a publisher's row as the user's to mend."""
    try:
        yield
    except (KeyError, ValueError, TypeError, AttributeError, IndexError) as error:
        fault = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{source}, row {number} (counting from 0): {fault}. Restore the publisher's row."
        ) from None


def convert(rows: Iterable[Row], to_item: Callable[[int, Row], Item], source: str) -> list[Item]:
    """Return the item of each row, and refuse a row with an empty text or too few choices."""
    items = []
    for number, row in enumerate(rows):
        with reading(source, number):
            item = to_item(number, row)
            texts = (*item.fields.values(), *item.options)
            if not all(isinstance(text, str) and text.strip() for text in texts):
                raise ValueError("a question or choice is empty or not text")
            if len(item.options) < 2 and item.has_choices:
                raise ValueError("it has fewer than two choices")
        items.append(item)
    return items
