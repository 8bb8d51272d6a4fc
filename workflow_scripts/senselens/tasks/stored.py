"""A task that the config does not list, and whose items come from the folders of results that have it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from senselens.errors import NotApplicable, UserError
from senselens.files import provenance_if_any
from senselens.files.item_keys import unique_keys
from senselens.grouping import group_by
from senselens.items import Item, read_items
from senselens.results.stored import StoredScores
from senselens.tasks.logged import RowFinder, question_of, read_log
from senselens.tasks.spec import Draw, Size, Split, SplitName, TaskSpec

TOKENS_IN_AN_ITEM = 100  # a guess, for planning
UNEQUAL_ITEMS = "Not all results have the same {:,} items. A verdict uses only those that both sides have."


def specs_of(scores: Iterable[StoredScores]) -> Iterator[TaskSpec]:
    """Yield a task for each name among these scores. Its `sources` are those whose items may differ."""
    for name, on_task in group_by(scores, lambda x: x.task).items():
        # An Evaluator names its items files by their content.
        kept = group_by((x for x in on_task if x.items_path), lambda x: Path(x.items_path).name)
        logs = group_by((x for x in on_task if x.is_log), lambda x: (x.items_hash or x.content_hash, x.shots))
        sources = [replace(x[0], path="", content_hash="", missing_because="") for x in kept.values()]
        sources += (x[0] for x in logs.values())
        first = (sources or on_task)[0]
        record = provenance_if_any(Path(first.items_path)) if kept else {}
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


def is_from_a_log(spec: TaskSpec) -> bool:
    """Return whether some of a task's items are known only from a log, which is not enough to ask them."""
    return spec.reader == "stored" and any(source.is_log for source in sources_of(spec))


def sources_of(spec: TaskSpec) -> list[StoredScores]:
    return [StoredScores(**source) for source in spec.settings["sources"]]


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    return [path for source in sources_of(spec) if (path := Path(source.items_path or source.path)).exists()]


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
    kept_in = [Path(source.items_path) for source in sources if not source.is_log]
    records = list(map(provenance_if_any, kept_in))
    origins = [
        f"{x.get('source')}, as kept in {path.parents[1]}" for x, path in zip(records, kept_in, strict=True)
    ]
    origins += (source.path for source in sources if source.is_log)
    warnings, departures = (
        tuple(dict.fromkeys(text for record in records for text in record.get(key, ())))
        for key in ("warnings", "departures")
    )
    first, source = records[0] if records else {}, "; ".join(dict.fromkeys(origins))
    return Split(items, source, first.get("left_out", {}), warnings, departures, first.get("shot_draw"))


def new_items(source: StoredScores, known: Sequence[Item]) -> tuple[list[Item], int]:
    """Return those of a source's items that are not known yet, and the number of all of them."""
    if source.is_log:
        logged = read_log(source).items
        rows = RowFinder(known).rows_of(logged)
        return [question_of(x) for x, row in zip(logged, rows, strict=True) if row is None], len(logged)
    asked, keys = by_question(stored_items(source.items_path)), by_question(known)
    return [replace(item, shots=()) for key, item in asked.items() if key not in keys], len(asked)


def read(spec: TaskSpec, split: SplitName) -> Split:
    """Return every item that some source has, once. An item keeps its row, unless another has taken that."""
    if not (sources := sources_of(spec)):
        raise NotApplicable(spec.settings["missing_because"])
    items, counts = list[Item](), []
    for source in sources:
        (new, count), taken = new_items(source, items), {item.row for item in items}
        shift = 0 if taken.isdisjoint(item.row for item in new) else max(taken) + 1
        items += [replace(item, row=item.row + shift) for item in new] if shift else new
        counts.append(count)
    union = as_split(sorted(items, key=lambda item: item.row), sources)
    is_unequal = min(counts) < len(items)
    return (
        replace(union, warnings=(*union.warnings, UNEQUAL_ITEMS.format(len(items)))) if is_unequal else union
    )


def add_shots(spec: TaskSpec, every: list[Item], wanted: list[Item], draw: Draw) -> Split:
    """Give each item the shots that it was asked with. One that was never asked with so many is left out."""
    sources = [source for source in sources_of(spec) if source.shots == draw.count and not source.is_log]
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
