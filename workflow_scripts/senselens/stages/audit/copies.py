"""The step that finds exact and near copies of a task's items, among themselves and in its training split."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz.fuzz import ratio, token_sort_ratio
from sklearn.feature_extraction.text import TfidfVectorizer

from senselens.errors import UserError, shortened
from senselens.files import write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.items import PASSAGE, Item, group_keys, passages, read_items
from senselens.tasks.spec import TaskSpec
from senselens.tasks.splits import read_source

from .letters import words
from .plan import DUPLICATE, IN_TRAINING
from .prompt_parts import in_parts

CANDIDATES, COMMON_WORD = 5, 200  # a word in more items than this says nothing about which is the nearest
ALIKE, VERY_ALIKE = 80, 92  # in percent. The second is for items whose answer says little, such as "yes".


class Wording(NamedTuple):
    """An item's texts without case, punctuation and accents, for comparing it with another."""

    passage: str
    question: str
    answer: str
    options: frozenset[str]


def plain_words(text: str) -> str:
    return b" ".join(words(text)).decode()


def wordings(items: Sequence[Item]) -> list[Wording]:
    worded = []
    for item, passage in zip(items, map(plain_words, passages(items)), strict=True):
        question_fields = (text for slot, text in item.fields.items() if not PASSAGE.fullmatch(slot))
        texts = map(plain_words, [*(statement.text for statement in item.statements), *question_fields])
        question = " ".join(text for text in texts if not passage or text not in passage)
        options = list(map(plain_words, item.options))
        worded.append(
            Wording(passage, question, "" if item.gold is None else options[item.gold], frozenset(options))
        )
    return worded


def options_differ_by_item(items: Collection[Item]) -> bool:
    """Return whether options can tell items apart. If they are always yes and no, say, they cannot."""
    return len({frozenset(item.options) for item in items}) > max(1, len(items) / 4)


def is_exact(item: Item, other: Item) -> bool:
    return item.content == other.content


def is_near(first: Wording, second: Wording, options_tell: bool) -> bool:
    """Return whether two items have the same numbers, much the same words and the same answer.

    Twins are no copies, because they differ in their answers.
    """
    same_options = options_tell and first.options == second.options
    if (first.question, first.passage) == (second.question, second.passage) and same_options:
        return True
    for texts in ((first.question, second.question), (first.answer, second.answer)):
        if re.findall(r"\d+", texts[0]) != re.findall(r"\d+", texts[1]):
            return False
    # With the same options and the same answer, the question may be worded more freely.
    least = ALIKE - 20 if same_options else ALIKE if options_tell else VERY_ALIKE
    is_same_answer = first.answer == second.answer or (
        first.answer not in second.options and ratio(first.answer, second.answer) >= VERY_ALIKE
    )
    likeness = max(ratio(first.question, second.question), token_sort_ratio(first.question, second.question))
    return is_same_answer and likeness >= least and ratio(first.passage, second.passage) >= ALIKE


def nearest(ours: Sequence[Wording], theirs: Sequence[Wording]) -> Iterator[np.ndarray]:
    """Yield, for each of ours, the places of the few of theirs that share the most rare words with it."""
    texts = [" ".join([item.passage, item.question, *sorted(item.options), "."]) for item in (*ours, *theirs)]
    vectors = TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), max_df=COMMON_WORD).fit_transform(
        [f"{text} {hash(text)}" for text in texts]  # the last word is rare, even if all others are common
    )
    others = vectors[len(ours) :].T.tocsr()
    for first in range(0, len(ours), 500):
        for row in vectors[first : min(first + 500, len(ours))] @ others:
            yield row.indices[np.argsort(-row.data, kind="stable")[: CANDIDATES + 1]]


def copies(items: Sequence[Item], others: Sequence[Item]) -> Iterator[tuple[int, str]]:
    """Yield the row of each item that copies one of `others`, and the evidence.

    Within one list, only the later of two items is a copy.
    """
    is_same_list = items is others
    both = [*items, *([] if is_same_list else others)]
    if all(item.source_row for item in both):  # the parts of a prompt cannot be compared with a whole one
        both = [in_parts(item, keeps_details=True) for item in both]
    worded, groups = wordings(both), group_keys(both[: len(items)])
    ours, theirs = worded[: len(items)], worded if is_same_list else worded[len(items) :]
    options_tell = options_differ_by_item(both)
    first_with = {other.content: at for at, other in reversed(list(enumerate(others)))}
    for at, (item, candidates) in enumerate(zip(items, nearest(ours, theirs), strict=True)):
        exact_copy = [first_with[item.content]] if item.content in first_with else []
        for place in [*exact_copy, *candidates]:
            other = others[place]
            is_in_its_group = is_same_list and groups[at] and groups[at] == groups[place]
            if (is_same_list and place >= at) or (is_in_its_group and not is_exact(item, other)):
                continue
            if is_exact(item, other) or is_near(ours[at], theirs[place], options_tell):
                kind = "An exact" if is_exact(item, other) else "A near"
                where = f"{'row' if is_same_list else 'training row'} {other.row}"
                if ratio(ours[at].answer, theirs[place].answer) < VERY_ALIKE:
                    where += ", with another answer"
                yield item.row, f"{kind} copy of {where}: {shortened(' '.join(other.prompt.split()), 300)}"
                break


def same_documents(items: Sequence[Item]) -> Iterator[tuple[int, str]]:
    """Yield the row of each document that is an exact copy of an earlier one, and the evidence."""
    firsts: dict[object, int] = {}
    for item in items:
        key = item.options, item.document and item.document.start
        if (first := firsts.setdefault(key, item.row)) != item.row:
            yield item.row, f"An exact copy of row {first}: {' '.join(item.prompt.split())}"


def find_copies(out: Output, items: Input, task: TaskSpec) -> None:
    """Write a line for each item that copies an earlier item or a training item.

    The training split is read from its source, because its items file leaves out the exact copies.
    """
    evaluated, notes = read_items(items), []
    is_text = any(item.document for item in evaluated)
    duplicates = same_documents(evaluated) if is_text else copies(evaluated, evaluated)
    lines = [(DUPLICATE, *copy) for copy in duplicates]
    try:
        if training := read_source(task, "train").items if task.has_train and not is_text else []:
            lines += [(IN_TRAINING, *copy) for copy in copies(evaluated, training)]
    except UserError as error:
        notes.append(f"The training split was not checked. {error}")
    write_provenance(out, warnings=notes)
    write_csv(out, pd.DataFrame(lines, columns=["flag", "row", "evidence"]))
