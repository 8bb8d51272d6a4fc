"""The step that looks for the items of all tasks in one file of the training text."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from senselens.errors import shortened, warn
from senselens.files import write_csv, write_provenance
from senselens.files.progress import Progress
from senselens.files.roles import Input, Output
from senselens.items import Item, read_items

from .corpus import CorpusFile, EmptyFile, Piece
from .letters import place_in
from .matching import Match, Matcher
from .prompt_parts import in_parts

PASSAGE = 400  # characters of a held-out document that are looked for as one question is


class Leak(NamedTuple):
    """Where an item stands in a file of the training text."""

    line: int
    has_answer: bool
    passage: str


def leak_of(match: Match, piece: Piece) -> Leak:
    """Return a match with its line and its passage as the file has them."""
    start, end = place_in(piece.text, match.start), place_in(piece.text, match.end - 1) + 1
    line = piece.line if piece.fields else piece.line + piece.text.count("\n", 0, start)
    passage = " ".join(piece.text[start:end].split()).encode(errors="replace").decode()
    return Leak(line, match.has_answer, shortened(passage, 300))


def searched_for(item: Item) -> list[Item]:
    """Return what to search for: a question itself, or the distinct passages of a document.

    With passages, the time grows only linearly with a document's length.
    """
    if not item.document:
        return [in_parts(item)]
    text = item.document.read()
    count = max(1, len(text) // PASSAGE)
    passages = (text[len(text) * at // count : len(text) * (at + 1) // count] for at in range(count))
    return [
        replace(item, fields={"opening": passage}, options=(), gold=None, group="")
        for passage in dict.fromkeys(passages)
    ]


def scan(matcher: Matcher, file: CorpusFile) -> dict[int, Leak]:
    """Return each item's leak, by its place in the list.

    It is where the item first stands with its answer, or else where it first stands.
    """
    leaks: dict[int, Leak] = {}
    firsts: dict[object, Leak] = {}  # the passages of a document share their evidence, which is slow to make
    with Progress(desc=file.path.name, unit="B", unit_scale=True, delay=2) as progress:
        for batch in file.batches():
            for number, match in matcher.matches(batch):
                item = matcher.items[match.item]
                source = item.document or match.item
                if source not in firsts or match.has_answer > firsts[source].has_answer:
                    firsts[source] = leak_of(match, batch[number])
                leaks[match.item] = firsts[source]
            progress.update(sum(len(piece.text) for piece in batch))
    return leaks


def leaks_in(items: list[Item], file: CorpusFile) -> tuple[dict[int, Leak], set[int]]:
    """Return the leaks and the items that are too short to look for, by their places in the list.

    Of a document, over half of the passages must be there.
    """
    parts = [(at, part) for at, item in enumerate(items) for part in searched_for(item)]
    owners, matcher = [at for at, _ in parts], Matcher([part for _, part in parts])
    part_leaks = scan(matcher, file)
    sought = Counter(owners) - Counter(owners[place] for place in matcher.too_short)
    counts = Counter(owners[place] for place in part_leaks)
    leaks = {
        owners[place]: leak
        for place, leak in part_leaks.items()
        if 2 * counts[owners[place]] > sought[owners[place]]
    }
    return leaks, set(range(len(items))) - sought.keys()


def find_leaks(out: Output, items: list[Input], file: Path) -> None:
    """Write a line for each item that --file holds. Memory depends on the items, and not on the file.

    An empty file is only named here. `count_scanned` refuses the corpus if no file has text.
    """
    task_items = [(path.parent.name, item) for path in items for item in read_items(path)]
    corpus = CorpusFile(file)
    try:
        leaks, too_short = leaks_in([item for _, item in task_items], corpus)
        warnings = list(corpus.warnings())
    except EmptyFile as error:
        leaks, too_short, warnings = {}, set(), [str(error)]
    lines = [
        (task_items[at][0], task_items[at][1].row, str(file), *leak) for at, leak in sorted(leaks.items())
    ]
    for text in warnings:
        warn(text)
    write_provenance(
        out,
        file=file,
        lines=corpus.lines,
        documents=corpus.documents,
        words=corpus.words,
        is_whole=not (corpus.unreadable or corpus.cut_short or corpus.rows["token ids"]),
        warnings=warnings,
        too_short=Counter(task_items[at][0] for at in too_short),
    )
    write_csv(out, pd.DataFrame(lines, columns=["task", "row", "file", *Leak._fields]))
