"""One row of a user's table as an item, still without its gold choice."""

import ast
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from senselens.files.sheets.cells import WHOLE_ROW, Row, to_cell
from senselens.files.sheets.tables import parse_json
from senselens.items import BLANK, UNSPACED, Item, Kind
from senselens.tasks.questions.columns import Layout
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.questions.framing import framed

MAX_CHOICES = 100
YES_NO = ("yes", "no")
MAX_CHARACTERS = 100_000  # of an item's fields and choices together
STEMS = ("question", "sentence")
QUOTED = re.compile(r"""(['"])(?:(?!\1)[^\\]|\\.)*\1""")
BLANKS = re.compile(r"(?i)_+(?: _+)*|[\[<{(](?:blank|mask|_+)[\]>})]")


class BadRow(Exception):
    """A row that gives no item. Its arguments are the row's faults, each of which continues "row 7: "."""


def text_of(row: Row, column: str) -> str:
    cell = row.cells[column]
    if not isinstance(cell, str):
        raise BadRow(f"column '{column}' holds a list or an object. Make it one text.")
    return cell


def parse_list(text: str) -> Any:
    """Return the list that JSON or pandas has written into a cell, or None if the text is no list."""
    try:
        return to_cell(parse_json(text))
    except ValueError:
        pass
    try:
        node = ast.parse(text, mode="eval").body
        parts = ast.literal_eval(node)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    if not isinstance(node, ast.List) or not all(type(part) in (str, int, float) for part in parts):
        return None
    spelt = [ast.get_source_segment(text, element) for element in node.elts]
    if not all(
        QUOTED.fullmatch(raw or "") for part, raw in zip(parts, spelt, strict=True) if isinstance(part, str)
    ):
        return None  # Python joins strings that no comma parts
    return [to_cell(part if isinstance(part, str) else raw) for part, raw in zip(parts, spelt, strict=True)]


def answer_of(row: Row, column: str, options: Collection[str]) -> str:
    """Return a row's answer.

    A list of one answer is that answer, also as pandas writes a list into a cell.
    """
    cell = row.cells[column]
    if isinstance(cell, str) and cell.startswith("[") and cell not in options:
        cell = parse_list(cell) or cell
    if not (isinstance(cell, list) and all(isinstance(part, str) for part in cell)):
        return text_of(row, column)
    if len(answers := set(cell)) > 1:
        raise BadRow("it has several right answers, and only one can be scored. Keep one, or delete the row.")
    return "".join(answers) or text_of(row, column)


def listed_choices(row: Row, column: str) -> tuple[list[str], list[str]]:
    """Return the choices in one cell, and their own letters if it gives them."""
    cell = row.cells[column]
    if isinstance(cell, str):
        cell = parse_list(cell) if 0 < len(cell) <= 2 * MAX_CHARACTERS else [cell]
    texts, keys = cell, []
    if isinstance(cell, dict) and set(cell) == {"text", "label"}:
        texts, keys = cell["text"], cell["label"]
    elif isinstance(cell, dict):
        texts, keys = list(cell.values()), list(cell)
    elif isinstance(cell, list) and all(
        isinstance(choice, dict) and set(choice) == {"text", "label"} for choice in cell
    ):
        texts, keys = [choice["text"] for choice in cell], [choice["label"] for choice in cell]
    has_only_texts = all(
        isinstance(part, list) and all(isinstance(text, str) for text in part) for part in (texts, keys)
    )
    if not has_only_texts or len(keys) not in (0, len(texts)):
        raise BadRow(f'column \'{column}\' is not a list of texts. Write it as ["first", "second"].')
    return texts, keys


def read_choices(row: Row, columns: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return a row's choices, and their own letters if it gives them. Empty ones at the end are dropped."""
    if len(columns) == 1:
        texts, keys = listed_choices(row, columns[0])
    else:
        texts, keys = [text_of(row, column) for column in columns], []
    count = max((place + 1 for place, text in enumerate(texts) if text), default=0)
    if count > MAX_CHOICES:
        raise BadRow(f"it has over {MAX_CHOICES} choices, which is the limit. Keep fewer.")
    if sum(map(bool, texts)) < 2:
        raise BadRow("it has fewer than two choices. Add some.")
    if not all(texts[:count]):
        raise BadRow("an empty choice comes before a filled one. Close the gap, and check the answer.")
    return tuple(texts[:count]), tuple(keys[:count])


def mark_blank(sentence: str) -> tuple[str, Kind]:
    """Return a sentence with its one blank written as _, and whether words follow it or it is an ending."""
    marked, count = BLANKS.subn(BLANK, sentence)
    if count != 1:
        raise BadRow(f"its sentence has {count or 'no'} blanks. Mark one with _, and use no other _.")
    if re.search(r"[A-Za-z0-9]_|_[A-Za-z0-9]", marked):
        raise BadRow("its blank touches a word. Put a space between them, or the whole word in the choices.")
    before, _, after = marked.partition(BLANK)
    if not re.search(r"\w", before + after):
        raise BadRow("its sentence is only a blank. Add its words.")
    return marked, "blank" if re.search(r"\w", after) else "ending"


def read_prompt(row: Row, layout: Layout) -> tuple[str, dict[str, str], Kind]:
    """Return a row's template, the fields that fill it, and its kind."""
    fields = {slot: text_of(row, column) for slot, column in layout.fields.items()}
    template = layout.template
    if template is None:
        fields = {slot: text for slot, text in fields.items() if text}
        stems = [slot for slot in STEMS if slot in fields]
        if not stems:
            raise BadRow(
                f"it has no {' or '.join(stem for stem in STEMS if stem in layout.fields)}. Add one."
            )
        if len(stems) > 1:
            raise BadRow("it has both a question and a sentence. Keep one, or place both with a template.")
        template = "{sentence}"
        if "question" in fields:
            template, fields["question"] = framed(fields["question"], layout.cue)
        if "context" in fields:
            template = "{context}\n" + template
    elif empty := [layout.fields[slot] for slot, text in fields.items() if not text]:
        raise BadRow(f"column '{empty[0]}' is empty, though the template has a slot for it. Fill it.")
    if sum(map(len, fields.values())) > MAX_CHARACTERS:
        raise too_long()
    if template.endswith("{sentence}") and template.count("{sentence}") == 1:
        fields["sentence"], kind = mark_blank(fields["sentence"])
        return template, fields, kind
    if BLANKS.search(fields.get("sentence", "")):
        raise BadRow("its sentence has a blank, so the template must end with its only {sentence}.")
    return template, fields, "choice"


def too_long() -> BadRow:
    return BadRow(f"it has over {MAX_CHARACTERS:,} characters, which is the limit. Shorten it.")


def unreadable(row: Row, layout: Layout) -> list[str]:
    """Return the table's faults that matter: those of the whole row, and of the columns in use."""
    return [fault for column, fault in row.faults.items() if column == WHOLE_ROW or column in layout.used]


def to_item(
    place: int, row: Row, layout: Layout, implied: tuple[str, ...], task: OwnTask
) -> tuple[Item, tuple[str, ...]]:
    """Return the item, and its choices' own letters. `implied` are the choices of a table that has none."""
    faults: list[str] = []
    try:
        template, fields, kind = read_prompt(row, layout)
    except BadRow as bad:
        faults += bad.args
    try:
        options, keys = read_choices(row, layout.choices) if layout.choices else (implied, ())
    except BadRow as bad:
        faults += bad.args
    if faults:
        raise BadRow(*faults)
    texts = (*fields.values(), *options)
    if sum(map(len, texts)) > MAX_CHARACTERS:
        raise too_long()
    if any(re.search("[\ud800-\udfff]", text) for text in texts):
        raise BadRow("it has half of a character, such as a cut emoji. Delete that.")
    if kind == "choice" and set(map(str.casefold, options)) == set(map(str.casefold, task.yes_no or YES_NO)):
        kind = "yes_no" if len(options) == 2 else kind
    labels = {part: text_of(row, column) for part, column in layout.labels.items()}
    item = Item(
        place, template, fields, options, None, kind, (), labels.get("group", ""), labels.get("category", "")
    )
    if kind in ("blank", "ending"):
        around_the_join = fields["sentence"]
    else:
        around_the_join = item.prompt[-1:] + "".join(option[0] for option in options)
    is_joined = template[-1:].isspace() or bool(UNSPACED.search(around_the_join))
    has_space = not is_joined if task.space is None else task.space
    return replace(item, space=" " if has_space else ""), keys
