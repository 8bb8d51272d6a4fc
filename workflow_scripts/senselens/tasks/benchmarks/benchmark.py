"""Where a benchmark's rows lie: in its publisher's files under `data_dir`, or on the Hugging Face hub."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from senselens.errors import UserError
from senselens.files import read_jsonl
from senselens.items import Item
from senselens.tasks.sources import Row, convert, hub_rows, read_labels
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec


@dataclass(frozen=True)
class Hub:
    id: str
    config: str | None = None
    eval_split: str = "validation"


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


def labels_path(questions: Path) -> Path:
    return questions.with_name(f"{questions.stem}-labels.lst")


def labelled_rows(path: Path) -> list[Row]:
    """The rows of a file whose labels lie beside it, one on each line."""
    rows: list[Row] = list(read_jsonl(path))
    if not labels_path(path).exists():
        return rows
    labels = read_labels(labels_path(path), len(rows), str(path))
    return [{**row, "label": label} for row, label in zip(rows, labels, strict=True)]


@dataclass(frozen=True)
class Benchmark:
    """Where one benchmark lies, and how a row of it becomes an item."""

    hub: Hub
    folder: str
    patterns: Mapping[SplitName, Sequence[str]]
    to_item: Callable[[int, Row], Item]
    usual_size: Size
    file_rows: Callable[[Path], Iterable[Row]] = read_jsonl
    labels_file: Callable[[Path], Path] | None = None  # if the labels lie beside the rows
    metric: str = "acc"  # the one that papers give for it

    def size(self, spec: TaskSpec) -> Size:
        return self.usual_size

    def files(self, spec: TaskSpec, split: SplitName) -> list[Path]:
        if not spec.settings["data_dir"]:
            return []
        rows = find_file(spec, self.folder, self.patterns[split])
        labels = self.labels_file(rows) if self.labels_file else None
        return [rows, labels] if labels and labels.exists() else [rows]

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
