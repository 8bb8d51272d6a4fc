"""Groups typed values: by a key, as pandas' `groupby` does the lines of a table, or into batches."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Value = TypeVar("Value")
Key = TypeVar("Key", bound=Hashable)


def group_by(values: Iterable[Value], key: Callable[[Value], Key]) -> dict[Key, list[Value]]:
    """Return the values under their keys. The keys, and the values of each, keep their order."""
    groups: dict[Key, list[Value]] = {}
    for value in values:
        groups.setdefault(key(value), []).append(value)
    return groups


def batches(values: Iterable[Value], size_of: Callable[[Value], int], size: int) -> Iterator[list[Value]]:
    """Yield the values in lists. A list ends as soon as the sizes of its values add up to `size`."""
    batch, filled = list[Value](), 0
    for value in values:
        batch.append(value)
        if (filled := filled + size_of(value)) >= size:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch
