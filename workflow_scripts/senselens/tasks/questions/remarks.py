"""What a user should know about questions that are scored as they are, or were tidied."""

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
    """Return the items with "jars" for "(A)jars" if every option starts with its own letter, or else None."""
    tidied = []
    for item in items:
        lettered = zip(ascii_uppercase, item.options, strict=False)
        matches = (re.fullmatch(rf"(?s)\(?{letter}[.):．、]\s*(.+)", option) for letter, option in lettered)
        options = tuple(match[1] for match in matches if match)
        if len(options) < len(item.options):
            return None
        tidied.append(replace(item, options=options))
    return tidied


def with_one_spelling(items: Sequence[Item]) -> list[Item]:
    """Return the items with one spelling of each category and group, which is the first.

    Spellings count as the same if they differ only in case, spacing or Unicode form.
    """
    first: dict[tuple[str, str], str] = {}

    def spelt(part: str, name: str) -> str:
        return first.setdefault((part, column_name(normalize("NFKC", name))), name)

    return [
        replace(item, category=spelt("category", item.category), group=spelt("group", item.group))
        for item in items
    ]


def remarks(items: Sequence[Item], table: Sheet) -> Iterator[str]:
    """Yield a warning for each doubtful thing in the items. The table has one row for each item."""
    if lines := [number for number in table.spaced_commas if number in table.task_rows]:
        yield f"{table.name_rows(lines)}: if the comma before a space is part of a text, quote that cell."

    def question_of(item: Item) -> tuple[str, frozenset[str]]:
        return item.prompt, frozenset(item.options if item.has_choices else ())

    answers: dict[object, set[frozenset[str]]] = {}
    for item in items:
        answers.setdefault(question_of(item), set()).add(frozenset(item.right_answers))
    checks = {
        "a choice is repeated": lambda item: repeated(item.options),
        "the same question has different answers": lambda item: len(answers[question_of(item)]) > 1,
        "a text has a non-breaking or zero-width space": lambda item: INVISIBLE.search(
            item.prompt + "".join(item.options)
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
        f"{table.source}: {sentence}"
        for name in unused
        for sentence in on_unseen_facts(table, task, layout, name)
    )
    on_rows = (f"{table.source}, {text}" for text in remarks(items, table))
    return Split(
        items, f"{table.source} ({note})", warnings=(*table.warnings, *warnings, *on_columns, *on_rows)
    )
