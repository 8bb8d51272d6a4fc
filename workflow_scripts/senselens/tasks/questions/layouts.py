"""Publishers' layouts, each turned into the plain one: a question, a list of choices, and an answer."""

import random
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from senselens.files.sheets.cells import Sheet, column_name
from senselens.items import SLOT
from senselens.tasks.questions.columns import NAMES, bare
from senselens.tasks.questions.entry import OwnTask
from senselens.tasks.questions.framing import ENGLISH_CUE

Cells = dict[str, Any]
# The columns that mark a layout, as patterns, and the function that makes the plain cells of them.
PublishersLayout = tuple[tuple[str, ...], Callable[..., Cells]]
FOUNDRY = ("query", "choices", "gold")  # llm-foundry, whose queries are finished prompts
RIGHT = "(correct|right)_answer"


def as_list(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell] if cell else []


def from_scores(cell: Any) -> Cells:
    """Return the plain cells for {"Yes": 1, "No": 0}, or for {"choices": [...], "labels": [1, 0]}."""
    texts, scores = (
        (cell["choices"], cell["labels"]) if "labels" in cell else (list(cell), list(cell.values()))
    )
    right = [str(place) for place, score in enumerate(scores) if float(score) == 1]
    return {"choices": texts, "answer": " and ".join(right)}


def from_scores_of_0_or_1(cell: Any) -> Cells:
    """Return the plain cells for scored choices, but only if each score is 0 or 1.

    In a column of any other name, numbers such as {"A": 1, "B": 5} may be the choices themselves.
    """
    if not set(map(float, cell.get("labels", cell.values()))) <= {0, 1}:
        raise ValueError("these are not scores")
    return from_scores(cell)


def right_first(right: Any, *wrong: Any) -> Cells:
    """Return the plain cells for a right answer and some wrong ones, with the right one first."""
    first = right[0] if isinstance(right, list) and len(right) == 1 else right
    return {"choices": [first, *(text for cell in wrong for text in as_list(cell))], "answer": "0"}


def right_and_list(right: Any, wrong: Any) -> Cells:
    """Return the plain cells for a right answer and one cell that lists the wrong ones."""
    if isinstance(wrong, str) and re.search(r"^\[|[,;|]", wrong):
        raise ValueError("several wrong answers in one text cannot be told apart")
    return right_first(right, wrong)


LAYOUTS: list[PublishersLayout] = [
    (("question",), lambda cell: {"question": cell["stem"], "choices": cell["choices"]}),  # ARC
    (("target_scores|mc1_targets",), from_scores),  # BIG-bench, TruthfulQA
    ((RIGHT, r"((incorrect|wrong)_answer|distractor)_?\d*"), right_first),  # SciQ
    ((RIGHT, "(incorrect|wrong)_answers|distractors"), right_and_list),
    (("sentence_good", "sentence_bad"), lambda *pair: right_first(*pair) | {"question": None}),  # BLiMP
]


def nested_cell(cells: Any, path: str) -> Any:
    """Return the value at a path such as question.stem or choices.0.text, or "" if there is none."""
    with suppress(LookupError, ValueError, TypeError):
        for key in path.split("."):
            if isinstance(cells, dict):
                cells = {column_name(name): cell for name, cell in cells.items()}[key]
            else:
                cells = as_list(cells)[int(key)]
        return cells
    return ""


def all_answers(cells: Cells, path: str) -> Any:
    """Return the same field of every entry of a list, for a path such as answers.0 or key.0.text.

    So no accepted answer is dropped.
    """
    path_parts = re.fullmatch(r"(.+?)\.\d+(\..+)?", path)
    entries = nested_cell(cells, path_parts[1]) if path_parts else None
    if not (path_parts and isinstance(entries, list)):
        return nested_cell(cells, path)
    return [
        nested_cell(cells, f"{path_parts[1]}.{place}{path_parts[2] or ''}") for place in range(len(entries))
    ]


def with_nested_columns(table: Sheet, task: OwnTask) -> Sheet:
    """Return the table with a column for each path, such as question.stem, that the task names."""
    named = [
        *(name for names in task.columns.values() for name in as_list(names)),
        *SLOT.findall(task.template or ""),
    ]
    paths = [
        path
        for path in map(column_name, named)
        if path not in table.columns and any(nested_cell(row.cells, path) for row in table.rows)
    ]
    answer = column_name(str(task.columns.get("answer")))
    # In `{choices: options, answer: options.0}`, the list's other entries are the wrong choices.
    choices = [column_name(name) for name in as_list(task.columns.get("choices"))]
    is_answers = answer.rpartition(".")[0] not in {
        *choices,
        *(name.rpartition(".")[0] for name in choices[1:]),
    }
    readers = {path: all_answers if path == answer and is_answers else nested_cell for path in paths}
    rows = [
        replace(row, cells=row.cells | {path: read(row.cells, path) for path, read in readers.items()})
        for row in table.rows
    ]
    hidden = {path.partition(".")[0] for path in paths} - set(map(column_name, named))
    return replace(
        table,
        columns=tuple(dict.fromkeys(column for column in [*table.columns, *paths] if column not in hidden)),
        rows=rows,
    )


def shuffled(cells: Cells, seed: int) -> Cells:
    """Return plain cells whose first choice is right, with the choices in a seeded order."""
    texts = cells["choices"]
    order = random.Random(f"{seed} {cells.get('question')} {texts}").sample(range(len(texts)), len(texts))
    return cells | {"choices": [texts[place] for place in order], "answer": str(order.index(0))}


def layouts_to_try(table: Sheet, task: OwnTask) -> list[PublishersLayout]:
    """Return the layouts that a table may have. If the task names its choices, only those columns count."""
    choices = as_list(task.columns.get("choices"))
    if not choices:
        return LAYOUTS
    patterns = tuple(re.escape(column_name(name)) for name in choices)
    if task.columns.get("answer") == choices[0]:
        lists_wrong_answers = len(patterns) == 2 and patterns[1].endswith("s")
        return [(patterns, right_and_list if lists_wrong_answers else right_first)]
    has_answer_column = not set(map(bare, table.columns)).isdisjoint(NAMES["answer"])
    if task.answers or task.columns.get("answer") or has_answer_column:
        return []
    return [(patterns, from_scores_of_0_or_1)]


def with_plain_cells(
    table: Sheet, task: OwnTask, plain_cells: list[Cells], replaced: list[str], seed: int
) -> tuple[Sheet, OwnTask]:
    """Return the table with each row's plain cells in place of some columns, and the settings to read it."""
    rows = [replace(row, cells=row.cells | cells) for row, cells in zip(table.rows, plain_cells, strict=True)]
    warnings = table.warnings
    if all(cells.get("answer") == "0" for cells in plain_cells):
        rows = [replace(row, cells=shuffled(row.cells, seed)) for row in rows]
        warnings += (f"{table.source} always has the right choice first, so the choices are shuffled.",)
    settings: dict[str, Any] = {"columns": task.columns | {"choices": "choices"}}
    if "answer" in plain_cells[0]:
        settings = {"columns": settings["columns"] | {"answer": "answer"}, "labels": "from0"}
    if plain_cells[0].get("question", "") is None:
        settings["template"] = ""
    remaining = (column for column in table.columns if column not in replaced)
    columns = tuple(dict.fromkeys([*remaining, *plain_cells[0]]))
    return replace(table, columns=columns, rows=rows, warnings=warnings), task.model_copy(update=settings)


def in_plain_layout(table: Sheet, task: OwnTask, seed: int) -> tuple[Sheet, OwnTask]:
    """Return the table in the plain layout, and the settings that read it.

    A layout whose first choice is always right is shuffled.
    """
    if task.format == "open" and task.columns.get("choices", "") is None:
        return with_nested_columns(table, task), task  # each layout would make the answer a position
    if set(FOUNDRY) <= set(table.columns) and not task.columns and "question" not in table.columns:
        is_continued = not all(ENGLISH_CUE.search(str(row.cells["query"])) for row in table.rows)
        template = task.template or ("{question}" if is_continued else None)
        update = {"columns": {"question": "query", "answer": "gold"}, "template": template}
        return table, task.model_copy(update=update)
    table = with_nested_columns(table, task)
    for patterns, to_plain in layouts_to_try(table, task):
        matches = [[name for name in table.columns if re.fullmatch(pattern, name)] for pattern in patterns]
        used = [column for columns in matches for column in columns]
        try:
            plain_cells = [to_plain(*map(row.cells.get, used)) for row in table.rows] if all(matches) else []
        except (LookupError, TypeError, ValueError, AttributeError):  # the cells are not of this layout
            continue
        if plain_cells:
            return with_plain_cells(table, task, plain_cells, used, seed)
    return table, task
