"""Where a benchmark's rows lie: in its publisher's files under `data_dir`, or on the Hugging Face hub."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from senselens.errors import UserError
from senselens.files import read_jsonl
from senselens.items import Item
from senselens.tasks.sources import Row, convert, hub_rows, read_labels
from senselens.tasks.spec import Size, Split, SplitName, TaskKind, TaskSpec


@dataclass(frozen=True)
class Hub:
    """Where a benchmark lies on the Hugging Face hub."""

    id: str
    config: str | None = None
    eval_split: str = "validation"


@dataclass(frozen=True)
class ShotPool:
    """Where lm-eval takes a task's shots from, if that is not the split that serves for fine-tuning."""

    config: str | None
    split: str
    size: int


def find_file(place: Path, patterns: Sequence[str]) -> Path | None:
    """Return the file that the earliest of `patterns` matches."""
    for pattern in patterns:
        matches = sorted(place.glob(pattern))
        if len(matches) > 1:
            raise UserError(f"{place} has {len(matches)} files like {pattern}. Keep only the one to use.")
        if matches:
            return matches[0]
    return None


def wrong_size(count: int, published: int, what: str = "the data have") -> tuple[str, ...]:
    """Return a departure if a copy of the data does not have the published number of items."""
    return (f"{what} {count:,} items, and not the published {published:,}",) if count != published else ()


def labels_path(questions: Path) -> Path:
    return questions.with_name(f"{questions.stem}-labels.lst")


def labelled_rows(path: Path) -> list[Row]:
    """Return the rows of a file whose labels lie beside it, one on each line."""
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
    lm_eval: str | None = None  # its name there
    shot_pool: ShotPool | None = None  # its files are those of patterns["shots"]
    lettered: bool = False  # as lm-eval asks it
    kind: TaskKind = None
    shots: tuple[int, ...] = ()  # if lm-eval's task sets a number
    check: Callable[[list[Item]], tuple[str, ...]] = lambda items: ()  # finds departures in a copy of it

    @property
    def spare_shots(self) -> int:
        """Return how many more shots lm-eval draws than it uses: one for a task without a test split."""
        return int(self.hub.eval_split != "test")

    def has_train(self, data_dir: str | None) -> bool:
        patterns = self.patterns.get("train", ())
        return bool(find_file(Path(data_dir, self.folder), patterns) if data_dir else patterns)

    def patterns_of(self, split: SplitName) -> Sequence[str]:
        return self.patterns.get(split) or self.patterns["train"]

    def size(self, spec: TaskSpec) -> Size:
        return self.usual_size

    def files(self, spec: TaskSpec, split: SplitName) -> list[Path]:
        if not spec.settings["data_dir"]:
            return []
        place, patterns = Path(spec.settings["data_dir"], self.folder), self.patterns_of(split)
        if not (rows := find_file(place, patterns)):
            raise UserError(
                f"Task {spec.name} needs {' or '.join(patterns)} in {place}. Put the file there, or correct "
                "data_dir."
            )
        labels = self.labels_file(rows) if self.labels_file else None
        return [rows, labels] if labels and labels.exists() else [rows]

    def read(self, spec: TaskSpec, split: SplitName) -> Split:
        rows: Iterable[Row]
        pool = self.shot_pool or ShotPool(self.hub.config, "train", self.usual_size.train_items)
        if paths := self.files(spec, split):
            rows, source = self.file_rows(paths[0]), str(paths[0])
        else:
            mend = (
                f"To work without the hub, set data_dir (or --data-dir) to a folder that holds "
                f"{self.folder}/{self.patterns_of(split)[0]}."
            )
            names = {"eval": self.hub.eval_split, "train": "train", "shots": pool.split}
            config = pool.config if split == "shots" else self.hub.config
            rows, source = hub_rows(self.hub.id, config, names[split], mend, spec.settings.get("revision"))
        items = convert(rows, self.to_item, source)
        if split == "eval":
            departures = wrong_size(len(items), self.usual_size.eval_items) + self.check(items)
            return Split(items, source, departures=departures)
        return Split(items, source, departures=wrong_size(len(items), pool.size, "the shots come from"))
