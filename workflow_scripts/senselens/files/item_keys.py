"""Keys by which items are found again when their rows have changed, as after another `sample`."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from senselens.files import digest
from senselens.files.migrations import as_in_every_release
from senselens.items import Item


def content_key(item: Item) -> str:
    """Return a hash of all in an item that decides a model's scores on it, its shots too."""
    item = as_in_every_release(item)
    parts = [item.kind, item.suite, item.description, *(x.text for x in item.shots), *chain(*item.choices)]
    if item.document:
        parts.append(repr(item.document[1:]))
    elif item.writing:
        parts.append(repr((item.writing, item.accepted, item.matching)))
    return digest(parts)


def unique_keys(items: Iterable[Item]) -> list[str]:
    """Return a key for each item and its right answer. Copies of one item are numbered in their order."""
    keys, seen = [], Counter[str]()
    for item in items:
        key = f"{content_key(item)} {item.gold}"
        keys.append(f"{key} {seen[key]}")
        seen[key] += 1
    return keys
