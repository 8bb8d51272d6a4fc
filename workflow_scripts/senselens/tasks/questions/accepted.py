"""The accepted answers in the cells of an open question."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import regex

from senselens.files.sheets.cells import Cell, Row, Sheet, refuse_rows
from senselens.tasks.questions.columns import bare
from senselens.tasks.questions.entry import Match
from senselens.tasks.questions.rows import MAX_CHARACTERS, BadRow, parse_list, too_long

NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")
ANY_NUMBER = re.compile(r"[-+−]?[$€£]?[\d.,\s]*\d([eE][-+]?\d+)?\s?[%$€£]?")
THOUSANDS_OR_DECIMALS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
PAIR_OR_DECIMAL = re.compile(r"[-+−]?\d+,(\d\d?|\d{4,})")
LONG_ANSWER = 20  # words
NEARLY_ALL = 0.8
RARE = 4  # a form that under one in so many answers has is no habit of the file
QUOTED_LIST = re.compile(r"""\[\s*["']""")
PATTERN_PARTS = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\.")  # a set of characters, or an escape
# `regex` is used for its time limit. It would read x{d} as a fuzzy match, and it unrolls a long repeat.
UNFIT_BRACES = re.compile(r"\{[0-9<=]*[deis][0-9deis<=+,]*[:}]|\{[0-9]{5}")


def list_in(cell: Cell) -> list[Cell] | None:
    """Return the list that a cell is, or that its text spells."""
    if isinstance(cell, str) and cell.startswith("[") and len(cell) <= 2 * MAX_CHARACTERS:
        return parse_list(cell) or None
    return cell if isinstance(cell, list) else None


def lists_numbers(cell: Cell) -> bool:
    """Return whether a cell such as [0, 1] may be one answer as well as several."""
    entries = [str(entry) for entry in list_in(cell) or ()]
    is_quoted = isinstance(cell, str) and QUOTED_LIST.match(cell)
    return not is_quoted and all(map(NUMBER.fullmatch, entries)) and len(set(map(float, entries))) > 1


def columns_with_literal_lists(
    table: Sheet, columns: Sequence[str], match: Match
) -> tuple[set[str], list[str]]:
    """Return the columns in which the text [0, 1] is one answer, and warnings that say how it was read.

    A column with a plural name lists answers. In any other, the rest of its cells decide.
    """
    if match == "pattern":  # where it is a set of characters
        return set(columns), []
    as_typed, warnings = set(), []
    for column in (name for name in columns if not bare(name).endswith("s")):
        cells = {row.number: row.cells[column] for row in table.rows if row.cells[column]}
        lists = {number: entries for number, cell in cells.items() if (entries := list_in(cell))}
        doubtful = [number for number in lists if lists_numbers(cells[number])]
        text_lists = [
            number
            for number in lists.keys() - doubtful
            if isinstance(cells[number], str) and len(lists[number]) > 1
        ]
        if text_lists and len(lists) < len(cells):
            warnings.append(
                f"{table.source}, {table.name_rows(sorted(text_lists))}: each text of the list is accepted. "
                "To accept only the whole list, write it as [\"['a', 'b']\"]."
            )
        if not doubtful:
            continue
        several = "To accept each number, name the column 'answers'."
        one = 'To accept only the whole list, write it as ["[0, 1]"].'
        if isinstance(cells[doubtful[0]], str) and len(lists) < len(cells):
            as_typed.add(column)
            reading = f"a list of numbers is one answer. {several}"
        else:
            if 2 * len(doubtful) > len(cells):
                fault = f"the list in column '{column}' could be one answer or several. {several} {one}"
                refuse_rows(table.source, ((number, fault) for number in doubtful), table.name_rows)
            reading = f"each number of the list is accepted. {one}"
        warnings.append(f"{table.source}, {table.name_rows(doubtful)}: {reading}")
    return as_typed, warnings


def answers_in(row: Row, column: str, needs_quotes: bool) -> Iterator[str]:
    """Return a cell's list, or its lines. With `needs_quotes`, only a text like ["a", "b"] is a list."""
    cell = row.cells[column]
    if isinstance(cell, str):
        if re.search(r"\n#### .*$", cell):
            raise BadRow(f"column '{column}' holds a worked solution. Keep only the answer after ####.")
        cell = (list_in(cell) if QUOTED_LIST.match(cell) or not needs_quotes else None) or cell.splitlines()
    if not isinstance(cell, list) or not all(isinstance(text, str) and "\n" not in text for text in cell):
        if isinstance(cell, dict) and (lists := [key for key in cell if isinstance(cell[key], list)]):
            raise BadRow(
                f"column '{column}' holds an object. Name its part with the answers, as in "
                f"`columns: {{answer: {column}.{lists[0]}}}`."
            )
        raise BadRow(f'column \'{column}\' is not a list of one-line texts. Write it as ["first", "second"].')
    return filter(None, map(str.strip, cell))


def check_patterns(patterns: Sequence[str], example: str | None) -> None:
    """Refuse a row's patterns if one cannot be used, or if its example fits none of them."""
    for pattern in patterns:
        if len(pattern) > MAX_CHARACTERS:
            raise too_long()
        try:
            re.compile(pattern)  # the documented syntax, of which `regex` takes more
        except (re.error, OverflowError, RecursionError) as error:
            raise BadRow(f"{pattern[:60]!r} is not a regular expression ({error}). Mend it.") from None
        if r"\n" in PATTERN_PARTS.findall(pattern):
            raise BadRow(r"its pattern has a line break, but an answer is one line. Remove the \n.")
        if UNFIT_BRACES.search(PATTERN_PARTS.sub("", pattern)):
            raise BadRow(r"its pattern has braces that are no repeat below 10,000. Write a brace as \{.")
    if example is None:
        return
    if not example or "\n" in example:
        raise BadRow("its example is not one line of text. Give every row an example, or none.")
    try:
        if not any(regex.fullmatch(pattern, example, timeout=1) for pattern in patterns):
            raise BadRow(f"its example {example[:60]!r} does not fit its pattern. Mend one of them.")
    except TimeoutError:
        raise BadRow("its pattern takes too long to match its example. Simplify the pattern.") from None


def remarks_on_answers(answers: Sequence[str], table: Sheet, match: Match) -> Iterator[str]:
    """Yield warnings about answers that a right model may not match. `answers` has each row's first."""
    if match == "pattern":
        return
    checks: dict[str, Callable[[str], object]] = {
        "an answer with |, ; or / counts as one. Put several on separate lines, or in separate columns.": (
            lambda answer: re.search("[|;]| / ", answer)
        ),
        f"an answer has over {LONG_ANSWER} words, all of which the model must write. Keep a short one.": (
            lambda answer: len(answer.split()) > LONG_ANSWER
        ),
    }
    numbers = list(filter(ANY_NUMBER.fullmatch, answers)) if match == "normalised" else []
    if len(numbers) >= NEARLY_ALL * len(answers):
        text = "the answer is not a plain number, though most are. It is compared as a text, so check it."
        checks[text] = lambda answer: not ANY_NUMBER.fullmatch(answer)
    decimal_marks = Counter(
        mark for number in numbers for mark in re.findall(r"([.,])(?:\d\d?|\d{4,})$", number)
    )
    if decimal_marks[","] > decimal_marks["."]:
        text = (
            "other answers have a decimal comma, but 1,375 is read as 1375, and 3.400 as 3.4. "
            "If that is wrong, write 3400, or give the two answers 1,3750 and 1,375."
        )
        checks[text] = THOUSANDS_OR_DECIMALS.fullmatch
    if numbers and len(answers) > RARE * decimal_marks[","]:
        text = "an answer such as 1,2 is read as the number 1.2. If it is two numbers, write it as 1, 2."
        checks[text] = PAIR_OR_DECIMAL.fullmatch
    for text, applies in checks.items():
        if rows := [row.number for row, answer in zip(table.rows, answers, strict=True) if applies(answer)]:
            yield f"{table.source}, {table.name_rows(rows)}: {text}"
