"""What a user should know about questions that were kept as they are, or were tidied."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_uppercase
from unicodedata import normalize

from senselens.files.sheets.cells import Sheet, column_name, repeated
from senselens.items import Item, grouped
from senselens.tasks.questions.columns import Layout, on_unseen_facts
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.spec import Split

FEWEST_ITEMS = 10  # for a remark on the whole file
INVISIBLE = re.compile("[\xa0\u200b\u202f\ufeff]")  # they come with pasted text, and change its tokens


def without_letters(items: Sequence[Item]) -> list[Item] | None:
    """The items with "jars" for "(A)jars", if every option starts with its own letter."""
    found = [
        [
            re.fullmatch(rf"(?s)\(?{a}[.):．、]\s*(.+)", x)
            for a, x in zip(ascii_uppercase, item.options, strict=False)
        ]
        for item in items
    ]
    tidied = [
        replace(item, options=tuple(x[1] for x in own if x)) for item, own in zip(items, found, strict=True)
    ]
    return (
        tidied if all(len(a.options) == len(b.options) for a, b in zip(items, tidied, strict=True)) else None
    )


def with_one_spelling(items: Sequence[Item]) -> list[Item]:
    """Categories or groups that differ only in case, spacing or Unicode form get their first spelling."""
    first: dict[tuple[str, str], str] = {}

    def spelt(part: str, name: str) -> str:
        return first.setdefault((part, column_name(normalize("NFKC", name))), name)

    return [replace(x, category=spelt("category", x.category), group=spelt("group", x.group)) for x in items]


def remarks(items: Sequence[Item], table: Sheet) -> Iterator[str]:
    """The table has one row for each item."""
    if lines := [number for number in table.spaced_commas if number in table.task_rows]:
        yield f"{table.name_rows(lines)}: if the comma before a space is part of a text, quote that cell."

    def asked(item: Item) -> tuple[str, frozenset[str]]:
        return item.prompt, frozenset(item.options if item.has_choices else ())

    answers: dict[object, set[frozenset[str]]] = {}
    for item in items:
        answers.setdefault(asked(item), set()).add(frozenset(item.right_answers))
    checks = {
        "a choice is repeated": lambda x: repeated(x.options),
        "the same question has different answers": lambda x: len(answers[asked(x)]) > 1,
        "a text has a non-breaking or zero-width space": lambda x: INVISIBLE.search(
            x.prompt + "".join(x.options)
        ),
    }
    for text, applies in checks.items():
        if rows := [row.number for row, item in zip(table.rows, items, strict=True) if applies(item)]:
            yield f"{table.name_rows(rows)}: {text} ({len(rows)} of {len(items)} items, kept as they are)."
    if len(items) >= FEWEST_ITEMS and {item.gold for item in items} == {0} and items[0].has_choices:
        yield "all rows: the first choice is right, so a model that always picks it gets 100%. Shuffle them."
    if len(items) >= FEWEST_ITEMS and 3 * (largest := max(map(len, grouped(items)))) > len(items):
        yield (
            f"{largest} of {len(items)} items are one group, which widens intervals and makes splits "
            "uneven. If they are independent, give the task `columns: {group: null}`."
        )


def with_remarks(
    items: list[Item], table: Sheet, task: OwnTask, layout: Layout, note: str, warnings: Sequence[str]
) -> Split:
    """Return a table's items with all warnings about them. `note` says how the answers were read."""
    if task.columns.get("group", "") is None:
        items = [replace(item, group=str(item.row)) for item in items]
    if unused := [name for name in table.columns if name not in layout.used]:
        note += f"; columns not used: {', '.join(unused)}"
    on_columns = (
        f"{table.source}: {x}" for name in unused for x in on_unseen_facts(table, task, layout, name)
    )
    on_rows = (f"{table.source}, {text}" for text in remarks(items, table))
    return Split(
        items, f"{table.source} ({note})", warnings=(*table.warnings, *warnings, *on_columns, *on_rows)
    )
