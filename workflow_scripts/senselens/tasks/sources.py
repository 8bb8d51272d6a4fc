"""A benchmark's rows, from its publisher's files in `data_dir` or from the Hugging Face hub."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from senselens.errors import UserError
from senselens.files import HUB_TIMEOUT_SECONDS, read_jsonl
from senselens.items import Item
from senselens.tasks.spec import Split, SplitName, TaskSpec

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Hub:
    id: str
    config: str | None = None
    eval_split: str = "validation"


def hub_rows(dataset: str, config: str | None, split: str, mend: str) -> tuple[list[Row], str]:
    """A hub data set's rows, and its name with the revision read. A local folder serves as well."""
    import datasets
    import huggingface_hub

    try:
        revision = None
        if not Path(dataset).is_dir() and not huggingface_hub.is_offline_mode():
            # Asked first because `load_dataset` retries for minutes where there is no network.
            revision = huggingface_hub.dataset_info(dataset, timeout=HUB_TIMEOUT_SECONDS).sha
        rows = datasets.load_dataset(dataset, config, split=split, revision=revision).to_list()
    except Exception as error:  # the two libraries share no base class for their errors
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Could not load {dataset} ({split}) from the hub: {cause}\n{mend}") from None
    return rows, f"{dataset}@{revision or 'local'} ({split})"


def find_file(spec: TaskSpec, folder: str, patterns: Sequence[str]) -> Path:
    """The file under `data_dir/folder` that the earliest of `patterns` matches."""
    place = Path(spec.settings["data_dir"]) / folder
    for pattern in patterns:
        matches = sorted(place.glob(pattern))
        if len(matches) > 1:
            raise UserError(f"{place} has {len(matches)} files like {pattern}. Keep only the one to use.")
        if matches:
            return matches[0]
    raise UserError(
        f"Task {spec.name} needs {' or '.join(patterns)} in {place}. Put the file there, or correct data_dir."
    )


def position(label: Any, labels: Sequence[str]) -> int | None:
    """Which of `labels` a row's label is. The publishers mark a hidden label as empty or -1."""
    text = "" if label is None else str(label).strip().lower().removesuffix(".0")
    if text in ("", "-1"):
        return None
    known = [known.lower() for known in labels]
    if text not in known:
        raise ValueError(f"its label is {label!r}, not one of {', '.join(labels)}")
    return known.index(text)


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
    items = []
    for number, row in enumerate(rows):
        with reading(source, number):
            item = to_item(number, row)
            texts = (*item.fields.values(), *item.options)
            if not all(isinstance(text, str) and text.strip() for text in texts):
                raise ValueError("a question or choice is empty or not text")
            if len(item.options) < 2:
                raise ValueError("it has fewer than two choices")
        items.append(item)
    return items


@dataclass(frozen=True)
class Benchmark:
    """Where one benchmark lies, and how a row of it becomes an item."""

    hub: Hub
    folder: str
    patterns: Mapping[SplitName, Sequence[str]]
    to_item: Callable[[int, Row], Item]
    file_rows: Callable[[Path], Iterable[Row]] = read_jsonl

    def files(self, spec: TaskSpec, split: SplitName) -> list[Path]:
        return [find_file(spec, self.folder, self.patterns[split])] if spec.settings["data_dir"] else []

    def read(self, spec: TaskSpec, split: SplitName) -> Split:
        rows: Iterable[Row]
        if paths := self.files(spec, split):
            rows, source = self.file_rows(paths[0]), str(paths[0])
        else:
            mend = (
                f"To work without the hub, set data_dir (or --data-dir) to a folder that holds "
                f"{self.folder}/{self.patterns[split][0]}."
            )
            hub_split = self.hub.eval_split if split == "eval" else "train"
            rows, source = hub_rows(self.hub.id, self.hub.config, hub_split, mend)
        return Split(convert(rows, self.to_item, source), source)
