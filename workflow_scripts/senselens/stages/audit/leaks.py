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
    line: int
    has_answer: bool
    passage: str


def leak_of(match: Match, piece: Piece) -> Leak:
    start, end = place_in(piece.text, match.start), place_in(piece.text, match.end - 1) + 1
    line = piece.line if piece.fields else piece.line + piece.text.count("\n", 0, start)
    passage = " ".join(piece.text[start:end].split()).encode(errors="replace").decode()
    return Leak(line, match.has_answer, shortened(passage, 300))


def searched_for(item: Item) -> list[Item]:
    """A question itself, or the distinct passages of a document, so that the time grows linearly with it."""
    if not item.document:
        return [in_parts(item)]
    text = item.document.read()
    count = max(1, len(text) // PASSAGE)
    passages = (text[len(text) * at // count : len(text) * (at + 1) // count] for at in range(count))
    return [
        replace(item, fields={"opening": x}, options=(), gold=None, group="") for x in dict.fromkeys(passages)
    ]


def scan(matcher: Matcher, file: CorpusFile) -> dict[int, Leak]:
    """By each item's place, where it first stands with its answer, or else where it first stands."""
    found: dict[int, Leak] = {}
    firsts: dict[object, Leak] = {}  # the passages of a document share their evidence, which is slow to make
    with Progress(desc=file.path.name, unit="B", unit_scale=True, delay=2) as progress:
        for batch in file.batches():
            for number, match in matcher.matches(batch):
                item = matcher.items[match.item]
                whole = item.document or match.item
                if whole not in firsts or match.has_answer > firsts[whole].has_answer:
                    firsts[whole] = leak_of(match, batch[number])
                found[match.item] = firsts[whole]
            progress.update(sum(len(piece.text) for piece in batch))
    return found


def leaks_in(items: list[Item], file: CorpusFile) -> tuple[dict[int, Leak], set[int]]:
    """The leaks, and the items that are too short. Of a document, over half of the passages must be there."""
    parts = [(at, part) for at, item in enumerate(items) for part in searched_for(item)]
    owners, matcher = [at for at, _ in parts], Matcher([part for _, part in parts])
    found = scan(matcher, file)
    sought = Counter(owners) - Counter(owners[place] for place in matcher.too_short)
    counts = Counter(owners[place] for place in found)
    leaks = {owners[x]: leak for x, leak in found.items() if 2 * counts[owners[x]] > sought[owners[x]]}
    return leaks, set(range(len(items))) - sought.keys()


def find_leaks(out: Output, items: list[Input], file: Path) -> None:
    """Write a line for each item that --file holds. Memory depends on the items, and not on the file.

    An empty file is only named here. `count_scanned` refuses the corpus if no file has text.
    """
    every = [(path.parent.name, item) for path in items for item in read_items(path)]
    corpus = CorpusFile(file)
    try:
        leaks, unsought = leaks_in([item for _, item in every], corpus)
        warnings = list(corpus.warnings())
    except EmptyFile as error:
        leaks, unsought, warnings = {}, set(), [str(error)]
    lines = [(every[at][0], every[at][1].row, str(file), *leak) for at, leak in sorted(leaks.items())]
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
        too_short=Counter(every[at][0] for at in unsought),
    )
    write_csv(out, pd.DataFrame(lines, columns=["task", "row", "file", *Leak._fields]))
