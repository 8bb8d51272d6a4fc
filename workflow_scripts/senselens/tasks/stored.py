"""A task that the config does not list, and whose items come from the folders of results that have it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from senselens.errors import NotApplicable, UserError
from senselens.files import provenance_if_any
from senselens.files.item_keys import unique_keys
from senselens.grouping import group_by
from senselens.items import Item, read_items
from senselens.results.stored import StoredScores
from senselens.tasks.logged import RowFinder, item_for_study, read_log
from senselens.tasks.spec import Draw, Size, Split, SplitName, TaskSpec

TOKENS_IN_AN_ITEM = 100  # a guess, for planning
UNEQUAL_ITEMS = "Not all results have the same {:,} items. A verdict uses only those that both sides have."


def specs_of(scores: Iterable[StoredScores]) -> Iterator[TaskSpec]:
    """Yield a task for each name among these scores. Its `sources` are those whose items may differ."""
    for name, on_task in group_by(scores, lambda source: source.task).items():
        # An Evaluator names its items files by their content.
        of_evaluators = [source for source in on_task if source.items_path]
        by_items_file = group_by(of_evaluators, lambda source: Path(source.items_path).name)
        of_logs = [source for source in on_task if source.is_log]
        by_log_items = group_by(of_logs, lambda log: (log.items_hash or log.content_hash, log.shots))
        sources = [
            replace(alike[0], path="", content_hash="", missing_because="")
            for alike in by_items_file.values()
        ]
        sources += (alike[0] for alike in by_log_items.values())
        first = (sources or on_task)[0]
        record = provenance_if_any(Path(first.items_path)) if of_evaluators else {}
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
            shots=tuple(sorted({source.shots for source in sources})),
            kind="text" if first.is_text else None,
        )


def is_from_a_log(spec: TaskSpec) -> bool:
    """Return whether some of a task's items are known only from a log, which is not enough to ask them."""
    return spec.reader == "stored" and any(source.is_log for source in sources_of(spec))


def sources_of(spec: TaskSpec) -> list[StoredScores]:
    """Return one of the stored scores for each different set of items that the task has."""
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
    items_paths = [Path(source.items_path) for source in sources if not source.is_log]
    records = list(map(provenance_if_any, items_paths))
    origins = [
        f"{record.get('source')}, as stored in {path.parents[1]}"
        for record, path in zip(records, items_paths, strict=True)
    ]
    origins += (source.path for source in sources if source.is_log)
    warnings, departures = (
        tuple(dict.fromkeys(text for record in records for text in record.get(key, ())))
        for key in ("warnings", "departures")
    )
    first, source = records[0] if records else {}, "; ".join(dict.fromkeys(origins))
    return Split(items, source, first.get("left_out", {}), warnings, departures, first.get("shot_draw"))


def items_and_known_rows(source: StoredScores, known: Sequence[Item]) -> list[tuple[Item, int | None]]:
    """Return each of a source's items, with its row among those that are known, if it is one of them."""
    if source.is_log:
        logged = read_log(source).items
        return list(zip(map(item_for_study, logged), RowFinder(known).rows_of(logged), strict=True))
    rows = {key: item.row for key, item in by_question(known).items()}
    source_items = by_question(stored_items(source.items_path))
    return [(replace(item, shots=()), rows.get(key)) for key, item in source_items.items()]


def read(spec: TaskSpec, split: SplitName) -> Split:
    """Return every item that some source has, once. An item keeps its row, unless another has taken that.

    It gets its category and its group from the first source that gives one.
    """
    if not (sources := sources_of(spec)):
        raise NotApplicable(spec.settings["missing_because"])
    items, counts, warnings = dict[int, Item](), [], set()
    for source in sources:
        pairs = items_and_known_rows(source, list(items.values()))
        new = [item for item, row in pairs if row is None]
        shift = 0 if items.keys().isdisjoint(item.row for item in new) else max(items) + 1
        for (item, row), part in product(pairs, ("category", "group")):
            if row is None or getattr(item, part) in ("", getattr(items[row], part)):
                continue
            if getattr(items[row], part):
                warnings.add(f"The results disagree on the {part} of some items. The first one is used.")
            else:
                items[row] = replace(items[row], **{part: getattr(item, part)})
        items |= {item.row + shift: replace(item, row=item.row + shift) if shift else item for item in new}
        counts.append(len(pairs))
    if min(counts) < len(items) and not is_from_a_log(spec):  # With a log, each verdict says so.
        warnings.add(UNEQUAL_ITEMS.format(len(items)))
    union = as_split([items[row] for row in sorted(items)], sources)
    return replace(union, warnings=(*union.warnings, *sorted(warnings)))


def add_shots(spec: TaskSpec, all_items: list[Item], wanted: list[Item], draw: Draw) -> Split:
    """Give each item the shots that it was asked with. One that was never asked with so many is left out."""
    sources = [source for source in sources_of(spec) if source.shots == draw.count and not source.is_log]
    if not sources:
        raise NotApplicable(f"no folder of results has {spec.name} with {draw.count} shots")
    with_shots: dict[str, Item] = {}
    for source in reversed(sources):
        with_shots |= by_question(stored_items(source.items_path))
    rows = {item.row for item in wanted}
    items = [
        replace(item, shots=with_shots[key].shots)
        for key, item in by_question(all_items).items()
        if item.row in rows and key in with_shots
    ]
    return as_split(items, sources)
