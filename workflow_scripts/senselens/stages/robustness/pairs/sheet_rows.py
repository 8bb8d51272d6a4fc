"""One row of a sheet of pairs: the item that it changes, and the pair that it makes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from senselens.errors import UserError, suggest
from senselens.files.sheets.cells import Sheet, column_name, to_cell
from senselens.items import BLANK, Item
from senselens.tasks.pairs import ANSWERS, Answer, Pair
from senselens.tasks.questions.rows import BadRow, mark_blank

from .sentences import question_field
from .twins import difference

Cells = Mapping[str, str]

COLUMNS = ("original", "changed", "answer", "row", "right_option", "twin_row")
FOR_PEOPLE = ("edit", "original_options", "note", "notes", "comment", "comments")  # not read
PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


def field_column(name: str) -> str:
    return f"changed_{column_name(name)}"


def check_columns(table: Sheet, items: Sequence[Item]) -> None:
    """Refuse a sheet with a missing or an unknown column.

    An unknown one may be misspelt, or be a `keep` that the user counts on.
    """
    texts = {field_column(name) for item in items for name in item.fields} | {"changed"}
    texts |= {f"option_{number + 1}" for item in items for number in range(len(item.options))}
    known = {*COLUMNS, *FOR_PEOPLE, *texts}
    # An export of more items may have more options than these have.
    unknown = [
        name for name in table.columns if name not in known and not re.fullmatch(r"option_[1-9]\d*", name)
    ]
    faults = [f"The column '{name}' is unknown. {suggest(name, known)}" for name in unknown]
    if unknown:
        faults.append("Remarks go in a column 'note'. To drop a pair, delete its row.")
    faults += [f"Add a column '{name}'." for name in ("original", "answer") if name not in table.columns]
    if not texts & set(table.columns):
        faults.append("Add a column 'changed'.")
    if faults:
        raise UserError(
            "\n  ".join([f"{table.source} does not have the columns of a sheet of pairs:", *faults])
        )


def normalised(text: str) -> str:
    """Return a text without the differences in case, spacing and quotation marks that retyping brings."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(PLAIN_QUOTES).casefold().split())


def whole_number(cells: Cells, column: str) -> int | None:
    """Return a cell's whole number, or None if the cell is empty."""
    if not cells.get(column):
        return None
    # pandas writes 1 as 1.0, which is taken. 1,000 is refused, because it may mean 1 or a thousand.
    number = re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?", cells[column])
    if number is None:
        raise BadRow(f"its {column} {cells[column][:30]!r} is not a whole number. Write only digits.")
    return int(number[1])


class Originals:
    """The task's items, by their text. A row number alone could be off by one without anybody noticing."""

    def __init__(self, items: Sequence[Item], is_part: bool) -> None:
        self.items, self.is_part = items, is_part
        self.rows = {item.row for item in items}
        self.by_text: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            question = item.fields.get(question_field(item) or "", item.prompt)
            for text in {normalised(item.prompt), normalised(question)}:
                self.by_text[text].append(item)

    def find(self, cells: Cells) -> Item | None:
        """Return the item that a row changes, or None if `limit` or `sample` has left it out."""
        row, with_this_text = whole_number(cells, "row"), self.by_text.get(normalised(cells["original"]), [])
        if self.is_part and row is not None and row not in self.rows and not with_this_text:
            return None
        if not with_this_text:
            fault = "its original is none of the task's evaluation items. Copy the item's text exactly."
            if self.is_part:
                fault += " If `limit` or `sample` leaves the item out, give its `row`, and it is skipped."
            raise BadRow(fault)
        matching = [item for item in with_this_text if row in (None, item.row)]
        if len(matching) != 1:
            rows = " or ".join(str(item.row) for item in with_this_text[:5])
            fault = f"its original is the item in row {rows}, counting from 0. Put that in the column 'row'."
            if self.is_part:
                fault += " For a copy of it that `limit` or `sample` leaves out, delete the row."
            raise BadRow(fault)
        return matching[0]


def with_outer_spaces(old: str, cell: str) -> str:
    """Return the cell's text inside the old text's outer spaces, which a sheet loses and a model sees."""
    if not cell or cell == to_cell(old):
        return old
    return old[: len(old) - len(old.lstrip())] + cell + old[len(old.rstrip()) :]


def changed_texts(item: Item, cells: Cells) -> Item:
    """Return the item with the fields and options that a row changes."""
    new_texts = {
        name: text for name, text in cells.items() if text and name.startswith(("changed_", "option_"))
    }
    if cells.get("changed"):
        name = question_field(item)
        if name is None or normalised(cells["original"]) != normalised(item.fields[name]):
            raise BadRow(
                f"'changed' holds only the item's {name or 'text'}. Give only that in 'original' too."
            )
        if new_texts.setdefault(field_column(name), cells["changed"]) != cells["changed"]:
            raise BadRow(f"it has both 'changed' and '{field_column(name)}'. Keep one.")
    fields = {
        name: with_outer_spaces(text, new_texts.pop(field_column(name), ""))
        for name, text in item.fields.items()
    }
    options = tuple(
        with_outer_spaces(text, new_texts.pop(f"option_{place + 1}", ""))
        for place, text in enumerate(item.options)
    )
    if new_texts:
        raise BadRow(f"its item has nothing for '{min(new_texts)}' to replace. Empty that cell.")
    if item.kind in ("blank", "ending") and fields["sentence"] != item.fields["sentence"]:
        fields["sentence"], kind = mark_blank(fields["sentence"])
        if item.kind == "blank" and not fields["sentence"].partition(BLANK)[2].strip():
            raise BadRow(
                f"its blank is now the sentence's {kind}, so nothing is left to score. Add words after it."
            )
    changed = replace(item, fields=fields, options=options)
    if changed.choices == item.choices:
        raise BadRow("it changes nothing. Change its text, or delete the row.")
    if len(set(options)) < len(set(item.options)):
        raise BadRow("two of its options are now the same. Change one.")
    return changed


def changed_gold(item: Item, cells: Cells) -> int | None:
    """Return the index of the right option after a row's change, or None if it is unknown."""
    answer, number = cells["answer"].casefold(), whole_number(cells, "right_option")
    if answer not in ANSWERS:
        raise BadRow(f"its answer is {cells['answer'][:30]!r}. Write same, flipped or unknown.")
    if answer == "unknown" or item.gold is None:
        if number is not None:
            raise BadRow("it has a right_option, though the right answer is not known. Empty that cell.")
        return None
    possible = [place for place in range(len(item.options)) if (place == item.gold) == (answer == "same")]
    if number is None and len(possible) == 1:
        return possible[0]
    if number is None or number - 1 not in possible:
        numbers = " or ".join(str(place + 1) for place in possible)
        raise BadRow(f"its answer is '{answer}', so its right_option must be {numbers}. Correct one of them.")
    return number - 1


def reordered(item: Item, options: tuple[str, ...], cells: Cells, method: str) -> Pair:
    """Return the pair of a row that only reorders the options.

    Order matters only where the options are listed, so both items are asked with letters.
    """
    if len(set(options)) < len(options) or cells["answer"].casefold() != "same":
        raise BadRow("it only reorders the options, so they must all differ, and its answer must be 'same'.")
    original, listing = replace(item, lettered=True), tuple(map(item.options.index, options))
    if item.gold is not None:
        moved = listing.index(item.gold) + 1
        if whole_number(cells, "right_option") not in (None, moved):
            raise BadRow(f"its right option has moved to place {moved}. Correct right_option.")
    return Pair(original, replace(original, listing=listing), method, "same", "options reordered")


def to_pair(item: Item, cells: Cells, method: str) -> Pair:
    """Return the pair that a row makes of its item. A `BadRow` has all of the row's faults."""
    faults: list[str] = []
    try:
        changed = changed_texts(item, cells)
        if changed.prompt == item.prompt and sorted(changed.options) == sorted(item.options):
            return reordered(item, changed.options, cells, method)
    except BadRow as bad:
        faults += bad.args
    try:
        gold, twin = changed_gold(item, cells), whole_number(cells, "twin_row")
    except BadRow as bad:
        faults += bad.args
    if faults:
        raise BadRow(*faults)
    changed = replace(changed, gold=gold, row=item.row if twin is None else twin)
    texts = zip((item.prompt, *item.options), (changed.prompt, *changed.options), strict=True)
    edit = "; ".join(dict.fromkeys(filter(None, (difference(old, new) for old, new in texts))))
    return Pair(item, changed, method, cast(Answer, cells["answer"].casefold()), edit or "spacing")
