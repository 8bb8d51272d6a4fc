"""A user's own questions, from files, a hub data set or a list of rows."""

from dataclasses import replace
from pathlib import Path

from senselens.errors import UserError
from senselens.files.sheets.cells import BadRows, NoHeader, Sheet, column_name, from_records, refuse_rows
from senselens.files.sheets.tables import scan_table
from senselens.items import Item
from senselens.tasks.questions.columns import bare, find_layout, header_hint, is_withheld, no_question_column
from senselens.tasks.questions.entry import Labels, OwnTask
from senselens.tasks.questions.labels import MEANINGS, Answer, misfit, position, possible_readings, undecided
from senselens.tasks.questions.layouts import as_list, in_plain_layout
from senselens.tasks.questions.open_answers import read_open_rows
from senselens.tasks.questions.remarks import with_one_spelling, with_remarks, without_letters
from senselens.tasks.questions.rows import BadRow, answer_of, to_item, unreadable
from senselens.tasks.sources import file_categories, folder_files, hub_rows, paths_in, read_labels
from senselens.tasks.spec import Size, Split, SplitName, TaskSpec

ANSWERS_KEYS = {"eval": "answers", "train": "train_answers"}
IMPLIED_CHOICES = (("no", "yes"), ("false", "true"))
# How the labels files of SocialIQA and PIQA count, by the name of their first choice.
PUBLISHED_LABELS: dict[str, Labels] = {"answera": "from1", "sol1": "from0"}


def size(spec: TaskSpec) -> Size:
    return Size(eval_items=2000, train_items=5000, tokens=100)  # a guess


def files(spec: TaskSpec, split: SplitName) -> list[Path]:
    answers = paths_in(spec, ANSWERS_KEYS[split])
    if dataset := spec.settings.get("dataset"):
        return [*folder_files(dataset), *answers]
    return [*paths_in(spec, split), *answers]


def load_tables(spec: TaskSpec, task: OwnTask, split: SplitName) -> dict[str, Sheet]:
    """Return each table under the name of its category, which is empty if there is only one."""
    hint, source_entry = {column_name(name) for name in header_hint(task)}, spec.settings[split]
    if task.dataset is not None:
        mend = f"Check `dataset`, `config`, `revision` and the split in `{split}` of the task {spec.name}."
        rows, source = hub_rows(task.dataset, task.config, source_entry, mend, task.revision)
        return {"": from_records(source, list(enumerate(rows, start=1)), hint)}
    if not (paths := paths_in(spec, split)):
        return {"": from_records("The list of questions", list(enumerate(source_entry, start=1)), hint)}
    sheet = task.sheet if split == "eval" else task.train_sheet
    tables = (scan_table(path, hint, sheet, task.encoding, task.header) for path in paths)
    return dict(zip(file_categories(paths), tables, strict=True))


def with_answers(table: Sheet, task: OwnTask, path: Path) -> tuple[Sheet, OwnTask]:
    """Return the table with the answers from a file of labels, and the settings that read it."""
    labels = read_labels(path, len(table.rows), table.source, task.encoding)
    labelled = zip(table.rows, labels, strict=True)
    rows = [replace(row, cells=row.cells | {"answer": label}) for row, label in labelled]
    published = (PUBLISHED_LABELS.get(bare(name)) for name in table.columns if all(map(str.isdigit, labels)))
    settings = {
        "columns": task.columns | {"answer": "answer"},
        "labels": task.labels or next(filter(None, published), None),
    }
    columns = tuple(dict.fromkeys([*table.columns, "answer"]))
    return replace(table, columns=columns, rows=rows), task.model_copy(update=settings)


def implied_choices(table: Sheet, answer: str | None, task: OwnTask) -> tuple[str, ...]:
    """Return the choices of a table that has none: its words for no and yes, or those of most answers."""
    labels = (
        ["".join(map(str, as_list(row.cells[answer]))).casefold() for row in table.rows] if answer else []
    )
    pair = max(IMPLIED_CHOICES, key=lambda words: sum(label in words for label in labels))
    if not task.yes_no and 2 * sum(label in pair for label in labels) <= sum(map(bool, labels)):
        raise UserError(
            f"{table.source} has no choices (its columns: {', '.join(table.columns)}). Put them in columns "
            "A, B, C… or in a list named choices, or name their columns in the task's `columns.choices`. "
            "Answers that are all yes or no need none; name other words for those in `yes_no`. "
            "For answers that the model writes, set `format: open` (--format open)."
        )
    return task.yes_no[::-1] if task.yes_no else pair


def read_rows(table: Sheet, task: OwnTask) -> Split:
    """Return the items of one table, or raise the faults of all its rows together."""
    if task.format == "open":
        return read_open_rows(table, task)
    layout = find_layout(table, task)
    column = layout.answer
    if column and is_withheld(table, [column], published=task.dataset is not None):
        column = None
    implied = () if layout.choices else implied_choices(table, column, task)
    users_words: dict[str, str] = {}  # for "no", "yes", "false" and "true"
    if task.yes_no and implied:
        users_words = dict(words for pair in IMPLIED_CHOICES for words in zip(pair, implied, strict=True))
    items: list[Item] = []
    answers: list[Answer] = []
    faults: list[tuple[int, str]] = []
    for place, row in enumerate(table.rows):
        try:
            if cell_faults := unreadable(row, layout):
                raise BadRow(*cell_faults)
            if column and not row.cells[column]:
                faults.append((row.number, "it has no answer. Give every row an answer, or none."))
            item, keys = to_item(place, row, layout, implied, task)
            label = answer_of(row, column, item.options) if column else ""
        except BadRow as bad:
            faults += [(row.number, fault) for fault in bad.args]
            continue
        items.append(item)
        if label:
            answers.append(Answer(row.number, users_words.get(label.casefold(), label), item.options, keys))

    stated = "text" if implied else task.labels
    readings = [stated] if stated else possible_readings(answers)
    golds = [position(answer, readings[0]) for answer in answers]
    misfits = [answer for answer, gold in zip(answers, golds, strict=True) if gold is None]
    faults += ((answer.number, misfit(answer, readings[0])) for answer in misfits)
    refuse_rows(table.source, faults, table.name_rows)
    if column and len(readings) > 1:
        raise undecided(table.source, readings)
    items = [replace(item, gold=gold) for item, gold in zip(items, golds, strict=True)] if column else items
    warnings = []
    if tidied := without_letters(items):
        items = tidied
        warnings.append(f"{table.source}: the letter before each choice, as in (A), is not scored.")
    note = f"each answer is {MEANINGS[readings[0]]}" if column else "no answers"
    return with_remarks(items, table, task, layout, note, warnings)


def read_tables(spec: TaskSpec, entry: OwnTask, split: SplitName, seed: int) -> dict[str, Split]:
    """Return the questions of each table. The bad rows of all of them are reported together."""
    key = ANSWERS_KEYS[split]
    tables, answers = load_tables(spec, entry, split), paths_in(spec, key)
    if answers and len(answers) != len(tables):
        raise UserError(
            f"Task {spec.name} has {len(tables)} files, and `{key}` has {len(answers)}. Give one for each."
        )
    parts, faults, first_row = {}, [], 0
    for place, (category, table) in enumerate(tables.items()):
        if not table.rows:
            raise UserError(f"{table.source} has a header and no questions. Add some below it.")
        table, task = in_plain_layout(replace(table, first_row=first_row), entry, seed)
        first_row += len(table.rows)
        try:
            if answers:
                table, task = with_answers(table, task, answers[place])
            parts[category] = read_rows(table, task)
        except BadRows as error:
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))
    return parts


def read(spec: TaskSpec, split: SplitName) -> Split:
    settings, key = dict(spec.settings), ANSWERS_KEYS[split]
    seed, entry = settings.pop("seed", 0), OwnTask(name=spec.name, **settings)
    try:
        by_category = read_tables(spec, entry, split, seed)
    except NoHeader as error:
        raise no_question_column(error, entry) from None
    items: list[Item] = []
    parts = by_category.values()
    for category, part in by_category.items():
        for item in part.items:
            group = f"{split} row {len(items)}" if entry.columns.get("group", "") is None else item.group
            items.append(replace(item, row=len(items), category=item.category or category, group=group))
    warnings = [warning for part in parts for warning in part.warnings]
    label_files = (
        path.with_name(f"{path.stem}-labels.lst") for path in files(spec, split) if items[0].gold is None
    )
    warnings += (
        f"The items have no answers. To read them from {path}, name it in `{key}`."
        for path in label_files
        if path.exists()
    )
    return Split(with_one_spelling(items), "; ".join(part.source for part in parts), warnings=tuple(warnings))
