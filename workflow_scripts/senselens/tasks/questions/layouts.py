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
FOUNDRY = ("query", "choices", "gold")  # llm-foundry, whose queries are finished prompts
RIGHT = "(correct|right)_answer"


def as_list(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell] if cell else []


def scored(cell: Any) -> Cells:
    """{"Yes": 1, "No": 0}, or {"choices": [...], "labels": [1, 0]}."""
    texts, scores = (
        (cell["choices"], cell["labels"]) if "labels" in cell else (list(cell), list(cell.values()))
    )
    right = [str(place) for place, score in enumerate(scores) if float(score) == 1]
    return {"choices": texts, "answer": " and ".join(right)}


def scored_0_or_1(cell: Any) -> Cells:
    """In a column of any other name, numbers such as {"A": 1, "B": 5} may be the choices themselves."""
    if not set(map(float, cell.get("labels", cell.values()))) <= {0, 1}:
        raise ValueError("these are not scores")
    return scored(cell)


def right_first(right: Any, *wrong: Any) -> Cells:
    first = right[0] if isinstance(right, list) and len(right) == 1 else right
    return {"choices": [first, *(text for cell in wrong for text in as_list(cell))], "answer": "0"}


def right_and_list(right: Any, wrong: Any) -> Cells:
    if isinstance(wrong, str) and re.search(r"^\[|[,;|]", wrong):
        raise ValueError("several wrong answers in one text cannot be told apart")
    return right_first(right, wrong)


# The columns that mark a layout, as patterns, and what makes the plain cells of them.
LAYOUTS: list[tuple[tuple[str, ...], Callable[..., Cells]]] = [
    (("question",), lambda cell: {"question": cell["stem"], "choices": cell["choices"]}),  # ARC
    (("target_scores|mc1_targets",), scored),  # BIG-bench, TruthfulQA
    ((RIGHT, r"((incorrect|wrong)_answer|distractor)_?\d*"), right_first),  # SciQ
    ((RIGHT, "(incorrect|wrong)_answers|distractors"), right_and_list),
    (("sentence_good", "sentence_bad"), lambda *pair: right_first(*pair) | {"question": None}),  # BLiMP
]


def nested_cell(cells: Any, path: str) -> Any:
    """For example, question.stem or choices.0.text."""
    with suppress(LookupError, ValueError, TypeError):
        for key in path.split("."):
            cells = (
                {column_name(k): v for k, v in cells.items()}[key]
                if isinstance(cells, dict)
                else as_list(cells)[int(key)]
            )
        return cells
    return ""


def all_answers(cells: Cells, path: str) -> Any:
    """For answers.0 or key.0.text: the same field of every entry of the list, so that none is dropped."""
    found = re.fullmatch(r"(.+?)\.\d+(\..+)?", path)
    entries = nested_cell(cells, found[1]) if found else None
    if not (found and isinstance(entries, list)):
        return nested_cell(cells, path)
    return [nested_cell(cells, f"{found[1]}.{place}{found[2] or ''}") for place in range(len(entries))]


def with_nested_columns(table: Sheet, task: OwnTask) -> Sheet:
    named = [
        *(x for names in task.columns.values() for x in as_list(names)),
        *SLOT.findall(task.template or ""),
    ]
    paths = [
        x
        for x in map(column_name, named)
        if x not in table.columns and any(nested_cell(row.cells, x) for row in table.rows)
    ]
    answer = column_name(str(task.columns.get("answer")))
    # In `{choices: options, answer: options.0}`, the list's other entries are the wrong choices.
    choices = [column_name(x) for x in as_list(task.columns.get("choices"))]
    is_answers = answer.rpartition(".")[0] not in {*choices, *(x.rpartition(".")[0] for x in choices[1:])}
    readers = {x: all_answers if x == answer and is_answers else nested_cell for x in paths}
    rows = [
        replace(row, cells=row.cells | {x: read(row.cells, x) for x, read in readers.items()})
        for row in table.rows
    ]
    hidden = {path.partition(".")[0] for path in paths} - set(map(column_name, named))
    return replace(
        table, columns=tuple(dict.fromkeys(x for x in [*table.columns, *paths] if x not in hidden)), rows=rows
    )


def shuffled(cells: Cells, seed: int) -> Cells:
    texts = cells["choices"]
    order = random.Random(f"{seed} {cells.get('question')} {texts}").sample(range(len(texts)), len(texts))
    return cells | {"choices": [texts[place] for place in order], "answer": str(order.index(0))}


def in_plain_layout(table: Sheet, task: OwnTask, seed: int) -> tuple[Sheet, OwnTask]:
    """The table, and the settings that read it. A layout whose first choice is always right is shuffled."""
    if task.format == "open" and task.columns.get("choices", "") is None:
        return with_nested_columns(table, task), task  # each layout would make the answer a position
    if set(FOUNDRY) <= set(table.columns) and not task.columns and "question" not in table.columns:
        is_continued = not all(ENGLISH_CUE.search(str(row.cells["query"])) for row in table.rows)
        template = task.template or ("{question}" if is_continued else None)
        update = {"columns": {"question": "query", "answer": "gold"}, "template": template}
        return table, task.model_copy(update=update)
    table, layouts = with_nested_columns(table, task), LAYOUTS
    given = [re.escape(column_name(name)) for name in as_list(task.columns.get("choices"))]
    if given:  # one column of scored choices, or several of which the first is the answer
        is_first = task.columns.get("answer") == as_list(task.columns["choices"])[0]
        has_answers = (
            task.answers or task.columns.get("answer") or set(map(bare, table.columns)) & set(NAMES["answer"])
        )
        first = right_and_list if len(given) == 2 and given[1].endswith("s") else right_first
        layouts = (
            [(tuple(given), first)] if is_first else [] if has_answers else [(tuple(given), scored_0_or_1)]
        )
    for patterns, make in layouts:
        found = [[x for x in table.columns if re.fullmatch(pattern, x)] for pattern in patterns]
        used = [column for columns in found for column in columns]
        try:
            made = [make(*map(row.cells.get, used)) for row in table.rows] if all(found) else []
        except (LookupError, TypeError, ValueError, AttributeError):  # the cells are not of this layout
            continue
        if made:
            rows = [
                replace(row, cells=row.cells | cells) for row, cells in zip(table.rows, made, strict=True)
            ]
            warnings, columns = table.warnings, {**task.columns, "choices": "choices"}
            if all(cells.get("answer") == "0" for cells in made):
                rows = [replace(row, cells=shuffled(row.cells, seed)) for row in rows]
                warnings += (
                    f"{table.source} always has the right choice first, so the choices are shuffled.",
                )
            settings: dict[str, Any] = {"columns": columns}
            if "answer" in made[0]:
                settings = {"columns": columns | {"answer": "answer"}, "labels": "from0"}
            settings |= {"template": ""} if made[0].get("question", "") is None else {}
            names = tuple(dict.fromkeys([*(x for x in table.columns if x not in used), *made[0]]))
            return replace(table, columns=names, rows=rows, warnings=warnings), task.model_copy(
                update=settings
            )
    return table, task
