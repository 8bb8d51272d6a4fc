"""A task that the config does not list, and whose items come from the folders of results that have it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from senselens.errors import NotApplicable, UserError
from senselens.files import provenance_if_any
from senselens.files.item_keys import unique_keys
from senselens.grouping import group_by
from senselens.items import Item, read_items
from senselens.results.stored import StoredScores
from senselens.tasks.spec import Draw, Size, Split, SplitName, TaskSpec

TOKENS_IN_AN_ITEM = 100  # a guess, for planning
UNEQUAL_ITEMS = "The results differ in their items. Of all {:,}, two models are compared on those they share."


def specs_of(scores: Iterable[StoredScores]) -> Iterator[TaskSpec]:
    """Yield a task for each name among these scores. Its `sources` are the distinct files with its items."""
    for name, on_task in group_by(scores, lambda x: x.task).items():
        with_items = [x for x in on_task if x.items_path]
        by_content = group_by(with_items, lambda x: Path(x.items_path).name)  # which is a hash
        sources = [replace(x[0], path="", content_hash="", missing_because="") for x in by_content.values()]
        first = (sources or on_task)[0]
        record = provenance_if_any(Path(first.items_path)) if sources else {}
        settings = {
            "sources": list(map(asdict, sources)),
            "missing_because": first.missing_because,
            "metric": first.metric,
            "questions": first.questions or name,
            "protocol": record.get("protocol", {}),
            "items": record.get("items", 1),
        }
        yield TaskSpec(
            name,
            "stored",
            settings,
            has_train=False,
            lettered=first.is_lettered,
            shots=tuple(sorted({x.shots for x in sources})),
            kind="text" if first.is_text else None,
        )


def sources_of(spec: TaskSpec) -> list[StoredScores]:
    return [StoredScores(**source) for source in spec.settings["sources"]]


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    return [path for source in sources_of(spec) if (path := Path(source.items_path)).exists()]


def size(spec: TaskSpec) -> Size:
    return Size(spec.settings["items"], 0, TOKENS_IN_AN_ITEM)


def stored_items(path: str) -> list[Item]:
    if not Path(path).exists():
        raise UserError(f"{path} is missing, and the scores beside it need it. Copy the whole folder again.")
    return read_items(Path(path))


def by_question(items: Sequence[Item]) -> dict[str, Item]:
    """Return the items by a key that leaves out their shots."""
    return dict(zip(unique_keys(replace(item, shots=()) for item in items), items, strict=True))


def as_split(items: list[Item], sources: Sequence[StoredScores]) -> Split:
    """Return these items with what their sources recorded about them."""
    records: list[dict[str, Any]] = [provenance_if_any(Path(source.items_path)) for source in sources]
    origins = dict.fromkeys(
        f"{x.get('source')}, as kept in {Path(y.items_path).parents[1]}"
        for x, y in zip(records, sources, strict=True)
    )
    warnings, departures = (
        tuple(dict.fromkeys(text for record in records for text in record.get(key, ())))
        for key in ("warnings", "departures")
    )
    first = records[0] if records else {}
    return Split(
        items, "; ".join(origins), first.get("left_out", {}), warnings, departures, first.get("shot_draw")
    )


def read(spec: TaskSpec, split: SplitName) -> Split:
    """Return every item that some source has, once. An item keeps its row, unless another has taken that."""
    if not (sources := sources_of(spec)):
        raise NotApplicable(spec.settings["missing_because"])
    items, counts = dict[str, Item](), []
    for source in sources:
        asked = by_question(stored_items(source.items_path))
        new = {key: item for key, item in asked.items() if key not in items}
        counts.append(len(asked))
        taken = {item.row for item in items.values()}
        shift = 0 if taken.isdisjoint(item.row for item in new.values()) else max(taken) + 1
        items |= {key: replace(item, row=item.row + shift, shots=()) for key, item in new.items()}
    union = as_split(sorted(items.values(), key=lambda item: item.row), sources)
    return replace(
        union, warnings=(*union.warnings, *[UNEQUAL_ITEMS.format(len(items))] * (min(counts) < len(items)))
    )


def add_shots(spec: TaskSpec, every: list[Item], wanted: list[Item], draw: Draw) -> Split:
    """Give each item the shots that it was asked with. One that was never asked with so many is left out."""
    sources = [source for source in sources_of(spec) if source.shots == draw.count]
    if not sources:
        raise NotApplicable(f"no folder of results has {spec.name} with {draw.count} shots")
    asked: dict[str, Item] = {}
    for source in reversed(sources):
        asked |= by_question(stored_items(source.items_path))
    rows = {item.row for item in wanted}
    items = [
        replace(item, shots=asked[key].shots)
        for key, item in by_question(every).items()
        if item.row in rows and key in asked
    ]
    return as_split(items, sources)
