"""Which columns of a user's table make up an item, and through which template."""

import difflib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from string import ascii_lowercase

from senselens.errors import UserError, suggest
from senselens.files.sheets.cells import Cell, NoHeader, Sheet, column_name
from senselens.items import PASSAGE, SLOT, UNSPACED
from senselens.tasks.questions.entry import OwnTask, Part
from senselens.tasks.questions.framing import shared_cue

# All names here are spelt as `bare` spells them.
NAMES: Mapping[Part, tuple[str, ...]] = {
    "question": ("question",),
    "sentence": ("sentence",),
    "context": ("context", "passage"),
    "answer": ("answer", "label", "answerkey", "correctanswer"),
    "category": ("category",),
    "group": ("group",),
}
# Publishers' names, which count where a table has none of those above.
OTHER_NAMES: Mapping[Part, tuple[str, ...]] = {
    "question": ("question_stem", "goal", "input", "problem"),
    "context": ("article",),
    "category": ("subject",),
}
LIST_NAMES = ("choices", "options")
CHOICE_NAME = re.compile(r"(choice|option|answer|sol|)([a-z]|[0-9]{1,3})")
# Too vague to take for a part, and too likely to ignore when no other column has that part.
LOOKALIKES: Mapping[Part, str] = {
    "context": f"{PASSAGE.pattern}|text|body",
    "answer": r".*(answer|label|correct|gold|truth).*|ans|key|right|solution|target",
}
# Columns that say something about a question or its answer, and are no part of its prompt.
ANNOTATION = re.compile(
    r".*(answer|solution|expla[ni]|rationale|reason|justif|feedback|remark|citation|licen[cs]e|equation"
    r"|formula|formatted|topic|categor|subject|title).*"
    r"|(note|comment|source|reference|target|output|response)s?\d*|support|cot"
)
FACTS = re.compile(r"facts?|given|table|data|code|snippet")
QUESTION_LIKE = re.compile(r".*(question|problem|prompt|query|task|instruction).*|q")
SIMILAR = 0.75  # by difflib's ratio: one slip in a word of five letters


@dataclass(frozen=True)
class Layout:
    """The columns of a table that make up an item, and the template that they fill."""

    fields: Mapping[str, str]  # the column of each slot that a prompt may have
    choices: tuple[str, ...]  # a column for each choice, one column of lists, or none
    answer: str | None
    labels: Mapping[str, str]  # the columns of `category` and `group`
    template: str | None  # the user's; without one, each row gets the default that suits it
    cue: str  # such as "Answer:", if all questions end with one

    @property
    def used(self) -> set[str]:
        return {*self.fields.values(), *self.choices, *self.labels.values(), *filter(None, [self.answer])}


def bare(column: str) -> str:
    """Return a column's name with only its letters and digits.

    For example, "answer_key" gives "answerkey".
    """
    return re.sub(r"[\W_]", "", column)


def resembles(name: str, words: Collection[str]) -> bool:
    return bool(difflib.get_close_matches(name, words, cutoff=SIMILAR))


def header_hint(task: OwnTask) -> set[str]:
    """Return the names of which a table's header must have one."""
    stems = {task.columns.get(part, part) for part in ("question", "sentence")}
    slots = SLOT.findall(task.template or "")
    if "context" in slots:
        stems.add(task.columns.get("context"))
    names = {name for name in (*stems, *slots) if isinstance(name, str)} or {"question", "sentence"}
    others = [*OTHER_NAMES["question"], "sentence_good", "query"] if "question" in names else []
    return {*names, *others, *(name.partition(".")[0] for name in names)}


def likeliest_question(texts: Mapping[str, list[str]]) -> str:
    """Return the column that most likely holds the questions. A worked solution is often longer than they."""

    def signs(column: str) -> tuple[bool, bool, bool, int]:
        name, cells = bare(column_name(column)), texts[column]
        asks = 2 * sum(cell.rstrip().endswith(("?", "？")) for cell in cells) > len(cells)
        is_named = bool(QUESTION_LIKE.fullmatch(name)) and any(" " in cell for cell in cells)
        return asks, not ANNOTATION.fullmatch(name), is_named, sum(map(len, cells))

    return max(texts, key=signs, default="")


def no_question_column(error: NoHeader, task: OwnTask) -> UserError:
    """Return the error for a table without a column of questions, which names the likeliest one."""
    likeliest = likeliest_question(error.texts) or error.columns.partition(", ")[0]
    wanted = task.columns.get("question") or task.columns.get("sentence") or "question"
    return UserError(
        f"{error.source} has no column named '{wanted}'. Its columns are: {error.columns}. If the questions "
        f"are in '{likeliest}', rename that column to '{wanted}', or give the task "
        f"`columns: {{question: {json.dumps(likeliest, ensure_ascii=False)}}}`. If the file has no "
        "header, list its columns in the task's `header`, as in `header: [question, A, B, answer]`."
    )


def named_column(table: Sheet, name: str, setting: str) -> str:
    """Return the column that a setting names, or refuse a name that the table lacks."""
    if column_name(name) not in table.columns:
        raise UserError(
            f"{table.source} has no column '{name}', which {setting} names. {suggest(name, table.columns)}"
        )
    return column_name(name)


def only_candidate(table: Sheet, part: Part, candidates: list[str]) -> str | None:
    """Return the one column that may hold a part, or None. Refuse a table that has several."""
    if len(candidates) > 1:
        raise UserError(
            f"{table.source}: the columns {' and '.join(candidates)} could each hold the {part}. "
            f"Rename all but one, or name it in the task's `columns.{part}`."
        )
    return candidates[0] if candidates else None


def find_choices(table: Sheet, free: list[str]) -> tuple[str, ...]:
    """Return the column of lists, or the choice columns in the order of their letters or numbers."""
    series: dict[tuple[str, bool], list[tuple[int, str]]] = {}
    for column in free:
        if match := CHOICE_NAME.fullmatch(bare(column)):
            prefix, mark = match.groups()
            place = int(mark) if mark.isdigit() else ascii_lowercase.index(mark) + 1
            series.setdefault((prefix, mark.isdigit()), []).append((place, column))
    runs: list[tuple[str, ...]] = [(column,) for column in free if bare(column) in LIST_NAMES]
    for members in map(sorted, series.values()):
        start = min(members[0][0], 1)
        run = tuple(column for index, (place, column) in enumerate(members) if place == start + index)
        if len(run) > 1:
            runs.append(run)
    only_candidate(table, "choices", [", ".join(run) for run in runs])
    return runs[0] if runs else ()


def looks_like_choice(column: str, choices: tuple[str, ...]) -> bool:
    """Return whether an unused column's name suggests that it is one more choice."""
    name = bare(column)
    if name == "answers":  # not the choice lettered S
        return False
    if len(name) == 1:  # a letter far down the alphabet is rather a count or a coordinate
        return name not in ascii_lowercase[len(choices) + 4 :]
    following = ascii_lowercase[len(choices) : len(choices) + 1]
    lettered = following and choices and bare(choices[0]) == "a"
    if lettered and re.fullmatch(rf"{following}+([\W_0-9].*)?", column):
        return True
    if CHOICE_NAME.fullmatch(name) or re.fullmatch(r"(opt|ans|distractor)([a-h]|[0-9]+)|distractor", name):
        return True
    if re.match(r"(choice|option)_?([a-z]|[0-9]+)(_|\W)", column):
        return True
    if len(choices) > 1 and len(name) > 3 and resembles(name, [bare(choice) for choice in choices]):
        return True
    return resembles(name, ("choice", "option", *LIST_NAMES)) and name != "caption"


def is_prose(cell: Cell) -> bool:
    """Return whether a cell holds a sentence, or a text as long as one."""
    text = " ".join(part for part in (cell if isinstance(cell, list) else [cell]) if isinstance(part, str))
    words = len(text.split()) + len(UNSPACED.findall(text)) // 2
    return words >= 8 or (words >= 3 and text.endswith((".", "!", "?", "。")))


def may_hold_facts(table: Sheet, column: str, layout: Layout) -> bool:
    """Return whether most of a column's cells are facts, or prose that the row's other cells lack."""
    rows = [row.cells for row in table.rows if row.cells[column]]
    if FACTS.fullmatch(bare(column)):  # these may be as short as "5 pears, 2 eaten"
        return 2 * sum(len(str(cells[column]).split()) > 2 for cells in rows) > len(rows)
    prose = sum(
        is_prose(cells[column]) and all(cells[column] != cells[used] for used in layout.used)
        for cells in rows
    )
    return not ANNOTATION.fullmatch(bare(column)) and 2 * prose > len(rows)


def on_unseen_facts(table: Sheet, task: OwnTask, layout: Layout, column: str) -> list[str]:
    """Return a sentence if an unused column may hold facts that the questions need, and else nothing.

    An open question can rarely be answered without them, so its file is refused. With choices, it warns.
    """
    if task.template is not None or "context" in task.columns or not may_hold_facts(table, column, layout):
        return []
    context = layout.fields.get("context")
    use = "give it a slot in the task's `template`" if context else "name it 'context'"
    return [
        f"'{column}' holds sentences, which the model does not see. If the questions need them, {use}; if "
        f"not, name it 'notes', say, or give the task `columns: {{context: {context or 'null'}}}`."
    ]


def is_withheld(table: Sheet, columns: Sequence[str], published: bool) -> bool:
    """Return whether all answers in these columns are left empty, or are -1 on the hub."""
    withheld = ("", "-1") if published else ("",)
    cells = product(table.rows, columns)
    return all(row.cells[column] in withheld and column not in row.faults for row, column in cells)


def refuse_lookalikes(table: Sheet, task: OwnTask, layout: Layout, filled_parts: Collection[Part]) -> None:
    """Refuse an unused column that seems meant for a part. Ignoring it would change the scores silently."""
    doubts = []
    for column in table.columns:
        if column in layout.used:
            continue
        name = bare(column)
        if "choices" not in task.columns and looks_like_choice(column, layout.choices):
            doubts.append(
                f"'{column}' looks like a choice. Name the choices alike and without a gap (A, B, C or "
                "choice1, choice2) and other columns otherwise, or list them in the task's `columns.choices`."
            )
            continue
        for part, pattern in LOOKALIKES.items():
            if part in filled_parts or part in task.columns or (part == "context" and task.template):
                continue
            if re.fullmatch(pattern, name) or resembles(name, NAMES[part]):
                doubts.append(
                    f"'{column}' looks like the {part}. If it is, name it '{part}'; if not, name it "
                    f"'notes', say, or give the task `columns: {{{part}: null}}`."
                )
                break
        else:
            doubts += on_unseen_facts(table, task, layout, column) if task.format == "open" else ()
    if doubts and not layout.choices and task.format != "open":
        doubts.append("It has no choices. For answers that the model writes, set `format: open`.")
    if doubts:
        raise UserError("\n  ".join([f"{table.source} has columns that would go unused:", *doubts]))


def find_layout(table: Sheet, task: OwnTask) -> Layout:
    """Return which column holds each part of an item, by the task's `columns` or else by the usual names."""
    mapped = {
        part: tuple(
            named_column(table, name, f"`columns.{part}`")
            for name in ([names] if isinstance(names, str) else names)
        )
        for part, names in task.columns.items()
        if names is not None
    }
    taken = [column for columns in mapped.values() for column in columns]
    if len(set(taken)) < len(taken):
        raise UserError(f"`columns` of {task.name} names one column twice. Give each column one part.")
    free = [column for column in table.columns if column not in taken]
    parts: dict[Part, str] = {part: columns[0] for part, columns in mapped.items() if part != "choices"}
    for part, names in NAMES.items():
        candidates = [column for column in free if bare(column) in names]
        if not candidates and not (part == "question" and (task.template or "sentence" in table.columns)):
            candidates = [column for column in free if column in OTHER_NAMES.get(part, ())]
        if part in ("category", "group"):  # they are optional, so a column that cannot be one is not taken
            candidates = [
                name for name in candidates if all(isinstance(row.cells[name], str) for row in table.rows)
            ]
        if part == "group":
            candidates = [name for name in candidates if len({row.cells[name] for row in table.rows}) > 1]
        if part not in task.columns and (column := only_candidate(table, part, candidates)):
            parts[part] = column
    choices = mapped.get("choices", ()) if "choices" in task.columns else find_choices(table, free)

    answer, template = parts.get("answer"), task.template
    fields: dict[str, str] = {
        part: column for part, column in parts.items() if part in ("question", "sentence", "context")
    }
    labels: dict[str, str] = {part: column for part, column in parts.items() if part in ("category", "group")}
    if template is not None:
        # A shell and plain YAML do not make a line break of \n.
        template = SLOT.sub(lambda slot: f"{{{column_name(slot[1])}}}", template.replace("\\n", "\n"))
        # A slot spelt as its column's name stands for that column's part, which perturbations look for.
        slot_of = {column: slot for slot, column in fields.items() if column not in fields}
        template = SLOT.sub(lambda slot: f"{{{slot_of.get(slot[1], slot[1])}}}", template)
        fields = {
            slot: fields.get(slot) or named_column(table, slot, "a slot of the template")
            for slot in SLOT.findall(template)
        }
        if answer in fields.values():
            raise UserError(f"The template for {table.source} shows the answer, '{answer}'. Remove its slot.")
    elif not {"question", "sentence"} & set(fields):
        raise NoHeader(
            table.source, ["question"], [table.columns, *(list(row.cells.values()) for row in table.rows)]
        )
    questions = (str(row.cells[fields["question"]]) for row in table.rows) if "question" in fields else ()
    layout = Layout(fields, choices, answer, labels, template, shared_cue(questions))
    refuse_lookalikes(table, task, layout, parts)
    return layout
