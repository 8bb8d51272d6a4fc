"""Keys by which items are found again when their rows have changed, as after another `sample`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from senselens.files import digest
from senselens.files.migrations import as_in_every_release
from senselens.items import Item


def content_key(item: Item) -> str:
    """Return a hash of all in an item that decides a model's scores on it, its shots too."""
    item = as_in_every_release(item)
    shots = [shot.text for shot in item.shots]
    parts = [item.kind, item.suite, item.description, *shots, *chain(*item.choices)]
    if item.document:
        parts.append(repr(item.document[1:]))
    elif item.writing:
        parts.append(repr((item.writing, item.accepted, item.matching)))
    return digest(parts)


def with_copies_numbered(keys_by_item: Iterable[Iterable[str]]) -> Iterator[list[tuple[str, int]]]:
    """Yield each item's keys, each with the number of earlier items that have it too."""
    seen = Counter[str]()
    for keys in keys_by_item:
        yield (numbered := [(key, seen[key]) for key in keys])
        seen.update(key for key, _ in numbered)


def unique_keys(items: Iterable[Item]) -> list[str]:
    """Return a key for each item and its right answer. Copies of one item are numbered in their order."""
    numbered = with_copies_numbered([f"{content_key(item)} {item.gold}"] for item in items)
    return [f"{key} {copies_before}" for ((key, copies_before),) in numbered]
