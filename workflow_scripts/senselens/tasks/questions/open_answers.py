"""A table of questions with their accepted answers and no choices, for `format: open`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from senselens.errors import UserError
from senselens.files.floats import without_float_spelling
from senselens.files.sheets.cells import Row, Sheet, refuse_rows
from senselens.items import BARE_PATTERN, PATTERN_WITH_EXAMPLE, VERSION_MARK, GenerationSettings, Item
from senselens.tasks.questions.accepted import (
    answers_in,
    check_patterns,
    columns_with_literal_lists,
    remarks_on_answers,
)
from senselens.tasks.questions.columns import (
    LOOKALIKES,
    NAMES,
    Layout,
    bare,
    find_choices,
    find_layout,
    is_withheld,
    named_column,
    only_candidate,
)
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.questions.remarks import with_remarks
from senselens.tasks.questions.rows import BadRow, text_of, to_item, unreadable
from senselens.tasks.spec import Split

ANSWERS = re.compile(r"(accepted|correct|right)?answers?\d*|alias(es|\d*)")
MORE_ANSWERS = re.compile(r"(alt|alternat(e|ive)|also|acceptable|accepted|synonym|(other|more)answer).*")
EXAMPLE = "example"  # the column with a right answer that fits the row's pattern
ASKS_FOR_VERSION = re.compile(r"(?i)\b(which|what)\b[^.?!,]{0,30}\b(version|release)\b")


class OpenLayout(NamedTuple):
    """The columns of a table of open questions."""

    used: Layout  # all columns that are used, which the checks for a table with choices take
    answers: tuple[str, ...]  # the columns of accepted answers
    example: str | None  # the column of answers that fit the patterns


def answer_columns(table: Sheet, task: OwnTask) -> list[str]:
    """Return the columns of accepted answers. The first gives the answer whose bits per byte are measured."""
    if named := task.columns.get("answer"):
        return [named_column(table, str(named), "`columns.answer`")]
    columns = [column for column in table.columns if ANSWERS.fullmatch(bare(column))]
    columns.sort(key=lambda column: ("alias" in column, len(column), column))
    if not columns:
        candidates = [column for column in table.columns if bare(column) in NAMES["answer"]]
        columns = [key] if (key := only_candidate(table, "answer", candidates)) else []
    if not columns:
        raise UserError(
            f"{table.source} has no column of answers (its columns: {', '.join(table.columns)}). "
            "Name it 'answer', or name it in the task's `columns.answer`."
        )
    return columns


def refuse_choices(table: Sheet, task: OwnTask, columns: Sequence[str]) -> None:
    """Refuse a table whose answers may be the letters or the positions of its choices."""
    others = [column for column in table.columns if column not in columns]
    named = task.columns["choices"] if "choices" in task.columns else find_choices(table, others)
    choices = [named] if isinstance(named, str) else named
    numbered = [column for column in columns if re.fullmatch(r"answer\d+", bare(column))]
    keys = (
        column for column in table.columns if "answer" not in column or re.search("correct|right|key", column)
    )
    if len(numbered) > 1 and any(re.fullmatch(LOOKALIKES["answer"], bare(column)) for column in keys):
        raise UserError(
            f"{table.source}: {', '.join(numbered)} look like choices, and with `format: open` each would "
            "count as right. Remove that setting, or name them answer, alias1, alias2 if all are right."
        )
    if choices:
        raise UserError(
            f"{table.source} has choices ({', '.join(choices)}), which `format: open` does not show. Remove "
            "that setting. If the answers are written out in full, you can set `columns: {choices: null}`."
        )


def open_layout(table: Sheet, task: OwnTask) -> OpenLayout:
    """Return the columns of a table of open questions, and refuse one that would be misread."""
    columns = answer_columns(table, task)
    refuse_choices(table, task, columns)
    if is_withheld(table, columns, published=task.dataset is not None):
        raise UserError(
            f"{table.source} gives no answers, which `format: open` needs. Use a table that does."
        )
    example = EXAMPLE if task.match == "pattern" and EXAMPLE in table.columns else None
    parts = task.columns | {"choices": columns, "answer": example}
    layout = find_layout(table, task.model_copy(update={"columns": parts}))
    if set(columns) & set(layout.fields.values()):
        raise UserError(f"The template for {table.source} shows the answer. Remove its slot.")
    unused = (
        column for column in table.columns if column not in layout.used and "answer" not in task.columns
    )
    if more := next((column for column in unused if MORE_ANSWERS.fullmatch(bare(column))), None):
        raise UserError(
            f"{table.source}: the column '{more}' looks like more accepted answers, and would go unused. "
            "If it is, name it 'aliases'; if not, name the column of answers in the task's `columns.answer`."
        )
    return OpenLayout(layout, tuple(columns), example)


def with_answers(item: Item, answers: tuple[str, ...], example: str | None, task: OwnTask) -> Item:
    """Return the item with its accepted answers, and with the one that is measured and shown in a shot."""
    if task.match == "pattern":
        check_patterns(answers, example)
        matching = PATTERN_WITH_EXAMPLE if example else BARE_PATTERN
        return replace(item, options=(example or answers[0],), accepted=answers, matching=matching)
    if task.match == "exact":
        return replace(item, options=answers[:1], accepted=answers, matching="exact")
    answers = tuple(dict.fromkeys(map(without_float_spelling, answers)))
    item = replace(item, options=answers[:1], accepted=answers, matching="open")
    if ASKS_FOR_VERSION.search(item.fields.get("question", "")):  # so that 3.10 is not compared as a number
        return replace(
            item, accepted=tuple(re.sub(r"^\d+\.\d+$", rf"{VERSION_MARK}\g<0>", answer) for answer in answers)
        )
    return item


def open_item(place: int, row: Row, layout: OpenLayout, task: OwnTask, as_typed: Collection[str]) -> Item:
    if faults := unreadable(row, layout.used):
        raise BadRow(*faults)
    answers = tuple(
        dict.fromkeys(answer for name in layout.answers for answer in answers_in(row, name, name in as_typed))
    )
    if not answers:
        raise BadRow("it has no answer. Add one.")
    example = text_of(row, layout.example) if layout.example else None
    item = to_item(place, row, replace(layout.used, choices=()), (example,) if example else answers, task)[0]
    if item.kind in ("blank", "ending"):
        raise BadRow("it is a sentence with a blank, which needs choices. Put it in the column `question`.")
    if item.template.endswith(" "):  # a model writes badly after a space, which belongs to the next word
        item = replace(item, template=item.template.rstrip(" "), space=" ")
    writing = GenerationSettings(
        stops=("\n",), skips_blank_start=True
    )  # so the answer is the first line with text
    return with_answers(replace(item, kind="written", gold=0, writing=writing), answers, example, task)


def read_open_rows(table: Sheet, task: OwnTask) -> Split:
    layout = open_layout(table, task)
    as_typed, warnings = columns_with_literal_lists(table, layout.answers, task.match)
    items, faults = [], list[tuple[int, str]]()
    for place, row in enumerate(table.rows):
        try:
            items.append(open_item(place, row, layout, task, as_typed))
        except BadRow as bad:
            faults += [(row.number, fault) for fault in bad.args]
    refuse_rows(table.source, faults, table.name_rows)
    warnings += remarks_on_answers([item.options[0] for item in items], table, task.match)
    note = f"the {'patterns' if task.match == 'pattern' else 'accepted answers'} are in"
    return with_remarks(items, table, task, layout.used, f"{note} {', '.join(layout.answers)}", warnings)
