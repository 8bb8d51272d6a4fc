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
    passage: str
    question: str
    answer: str
    options: frozenset[str]


def plain(text: str) -> str:
    return b" ".join(words(text)).decode()


def wordings(items: Sequence[Item]) -> list[Wording]:
    found = []
    for item, passage in zip(items, map(plain, passages(items)), strict=True):
        asked = (text for slot, text in item.fields.items() if not PASSAGE.fullmatch(slot))
        texts = map(plain, [*(x.text for x in item.statements), *asked])
        question = " ".join(text for text in texts if not passage or text not in passage)
        options = list(map(plain, item.options))
        found.append(
            Wording(passage, question, "" if item.gold is None else options[item.gold], frozenset(options))
        )
    return found


def has_own_options(items: Collection[Item]) -> bool:
    """If the options are always much the same, as with yes and no, they tell nothing about an item."""
    return len({frozenset(item.options) for item in items}) > max(1, len(items) / 4)


def is_exact(a: Item, b: Item) -> bool:
    return a.content == b.content


def is_near(a: Wording, b: Wording, options_tell: bool) -> bool:
    """The same numbers and much the same words, with the same answer. Twins differ in their answers."""
    same_options = options_tell and a.options == b.options
    if (a.question, a.passage) == (b.question, b.passage) and same_options:
        return True
    if any(re.findall(r"\d+", x) != re.findall(r"\d+", y) for x, y in zip(a[1:3], b[1:3], strict=True)):
        return False
    # With the same options and the same answer, the question may be worded more freely.
    least = ALIKE - 20 if same_options else ALIKE if options_tell else VERY_ALIKE
    is_same_answer = a.answer == b.answer or (
        a.answer not in b.options and ratio(a.answer, b.answer) >= VERY_ALIKE
    )
    is_same_question = max(ratio(a.question, b.question), token_sort_ratio(a.question, b.question)) >= least
    return is_same_answer and is_same_question and ratio(a.passage, b.passage) >= ALIKE


def nearest(ours: Sequence[Wording], theirs: Sequence[Wording]) -> Iterator[np.ndarray]:
    """For each of ours, the places of the few of theirs that share the most rare words with it."""
    texts = [" ".join([x.passage, x.question, *sorted(x.options), "."]) for x in (*ours, *theirs)]
    vectors = TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), max_df=COMMON_WORD).fit_transform(
        [f"{text} {hash(text)}" for text in texts]  # the last word is rare, even if all others are common
    )
    others = vectors[len(ours) :].T.tocsr()
    for first in range(0, len(ours), 500):
        for row in vectors[first : min(first + 500, len(ours))] @ others:
            yield row.indices[np.argsort(-row.data, kind="stable")[: CANDIDATES + 1]]


def copies(items: Sequence[Item], others: Sequence[Item]) -> Iterator[tuple[int, str]]:
    """Each item's row and the evidence. Within one list, only the later of two items is a copy."""
    is_same_list = items is others
    both = [*items, *([] if is_same_list else others)]
    if all(item.source_row for item in both):  # the parts of a prompt cannot be compared with a whole one
        both = [in_parts(item, keeps_details=True) for item in both]
    worded, groups = wordings(both), group_keys(both[: len(items)])
    ours, theirs = worded[: len(items)], worded if is_same_list else worded[len(items) :]
    options_tell = has_own_options(both)
    first_with = {other.content: at for at, other in reversed(list(enumerate(others)))}
    for at, (item, candidates) in enumerate(zip(items, nearest(ours, theirs), strict=True)):
        for place in [first_with[item.content], *candidates] if item.content in first_with else candidates:
            other = others[place]
            if is_same_list and (
                place >= at or (groups[at] and groups[at] == groups[place] and not is_exact(item, other))
            ):
                continue
            if is_exact(item, other) or is_near(ours[at], theirs[place], options_tell):
                kind = "An exact" if is_exact(item, other) else "A near"
                where = f"{'row' if is_same_list else 'training row'} {other.row}"
                differs = (
                    ", with another answer"
                    if ratio(ours[at].answer, theirs[place].answer) < VERY_ALIKE
                    else ""
                )
                yield (
                    item.row,
                    f"{kind} copy of {where}{differs}: {shortened(' '.join(other.prompt.split()), 300)}",
                )
                break


def same_documents(items: Sequence[Item]) -> Iterator[tuple[int, str]]:
    firsts: dict[object, int] = {}
    for item in items:
        key = item.options, item.document and item.document.start
        if (first := firsts.setdefault(key, item.row)) != item.row:
            yield item.row, f"An exact copy of row {first}: {' '.join(item.prompt.split())}"


def find_copies(out: Output, items: Input, task: TaskSpec) -> None:
    """The training split is read from its source, because its items file leaves out the exact copies."""
    evaluated, notes = read_items(items), []
    is_text = any(item.document for item in evaluated)
    duplicates = same_documents(evaluated) if is_text else copies(evaluated, evaluated)
    lines = [(DUPLICATE, *found) for found in duplicates]
    try:
        if training := read_source(task, "train").items if task.has_train and not is_text else []:
            lines += [(IN_TRAINING, *found) for found in copies(evaluated, training)]
    except UserError as error:
        notes.append(f"The training split was not checked. {error}")
    write_provenance(out, warnings=notes)
    write_csv(out, pd.DataFrame(lines, columns=["flag", "row", "evidence"]))
