"""A user's own questions, from a file or a hub data set."""

import re
from dataclasses import replace
from pathlib import Path

from senselens.errors import UserError
from senselens.files import user_path
from senselens.items import Item
from senselens.tasks.questions.cells import Table, column_name, from_records, name_rows, refuse_rows
from senselens.tasks.questions.columns import Layout, find_layout, header_hint
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.questions.labels import MEANINGS, Answer, misfit, position, possible_readings, undecided
from senselens.tasks.questions.rows import BadRow, text_of, to_item, unreadable
from senselens.tasks.questions.tables import scan_table
from senselens.tasks.sources import hub_rows
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

IMPLIED_CHOICES = (("no", "yes"), ("false", "true"))
INVISIBLE = re.compile("[\xa0\u200b\u202f\ufeff]")  # they come with pasted text, and change its tokens


def size(spec: TaskSpec) -> Size:
    return Size(eval_items=2000, train_items=5000, tokens=100)  # a guess: planning reads no file


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    if dataset := spec.settings.get("dataset"):  # a local folder serves as one, and can change
        return sorted(path for path in Path(dataset).rglob("*") if path.is_file())
    path = user_path(spec.settings[split])
    if not path.is_file():
        raise UserError(
            f"Task {spec.name} needs the file {path}, which is not there (seen from {Path.cwd()}). "
            f"Correct the path in its `{split}`."
        )
    return [path]


def load_table(spec: TaskSpec, task: OwnTask, split: SplitName) -> Table:
    hint = header_hint(task)
    if task.dataset is None:
        return scan_table(files(spec, split)[0], hint, task.sheet if split == "eval" else task.train_sheet)
    mend = f"Check `dataset`, `config` and the split in `{split}` of the task {spec.name}."
    rows, source = hub_rows(task.dataset, task.config, spec.settings[split], mend)
    return from_records(source, list(enumerate(rows, start=1)), {column_name(name) for name in hint})


def answer_column(table: Table, layout: Layout, published: bool) -> str | None:
    """The column of answers, unless all are withheld: left empty, or -1 on the hub."""
    withheld = ("", "-1") if published else ("",)
    column = layout.answer
    given = column and any(row.cells[column] not in withheld or column in row.faults for row in table.rows)
    return column if given else None


def implied_choices(table: Table, answer: str | None) -> tuple[str, ...]:
    """The choices of a table that has none: the pair of words that most of its answers are from."""
    labels = [str(row.cells[answer]).casefold() for row in table.rows] if answer else []
    pair = max(IMPLIED_CHOICES, key=lambda words: sum(label in words for label in labels))
    if 2 * sum(label in pair for label in labels) <= sum(map(bool, labels)):
        raise UserError(
            f"{table.source} has no choices (its columns: {', '.join(table.columns)}). Put them in columns "
            "A, B, C… or in a list named choices, or name their columns in the task's `columns.choices`. "
            "Only answers that are all yes or no, or all true or false, need none."
        )
    return pair


def describe(table: Table, layout: Layout, items: list[Item], meaning: str) -> str:
    """The source, with all that was decided about it."""
    notes = [meaning]
    if unused := [column for column in table.columns if column not in layout.used]:
        notes.append(f"columns not used: {', '.join(unused)}")
    texts = ("".join((*item.fields.values(), *item.options)) for item in items)
    if odd := [row.number for row, text in zip(table.rows, texts, strict=True) if INVISIBLE.search(text)]:
        notes.append(f"non-breaking or zero-width spaces kept in {name_rows(odd)}")
    return f"{table.source} ({'; '.join(notes)})"


def read(spec: TaskSpec, split: SplitName) -> Split:
    task = OwnTask(name=spec.name, **spec.settings)
    table = load_table(spec, task, split)
    if not table.rows:
        raise UserError(f"{table.source} has a header and no questions. Add some below it.")
    layout = find_layout(table, task)
    published = task.dataset is not None  # so its repeated choices are not the user's to mend
    column = answer_column(table, layout, published)
    implied = () if layout.choices else implied_choices(table, column)

    items: list[Item] = []
    answers: list[Answer] = []
    faults: list[tuple[int, str]] = []
    for place, row in enumerate(table.rows):
        try:
            if found := unreadable(row, layout):
                raise BadRow(*found)
            label = text_of(row, column) if column else ""
            if column and not label:
                faults.append((row.number, "it has no answer. Give every row an answer, or none."))
            item, keys = to_item(place, row, layout, implied, allow_repeats=published)
        except BadRow as bad:
            faults += [(row.number, fault) for fault in bad.args]
            continue
        items.append(item)
        if label:
            answers.append(Answer(row.number, label, item.options, keys))

    stated = "text" if implied else task.labels
    readings = [stated] if stated else possible_readings(answers)
    golds = [position(answer, readings[0]) for answer in answers]
    misfits = [answer for answer, gold in zip(answers, golds, strict=True) if gold is None]
    refuse_rows(
        table.source, [*faults, *((answer.number, misfit(answer, readings[0])) for answer in misfits)]
    )
    if column is None:
        return Split(items, describe(table, layout, items, "no answers"))
    if len(readings) > 1:
        raise undecided(table.source, readings)
    items = [replace(item, gold=gold) for item, gold in zip(items, golds, strict=True)]
    return Split(items, describe(table, layout, items, f"each answer is {MEANINGS[readings[0]]}"))
