"""The step that gathers all flags of one task."""

from collections.abc import Iterator

import pandas as pd

from senselens.files import read_csv, write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.items import read_items
from senselens.results.manifest import Manifest
from senselens.scoring.evaluation import read_scores

from .plan import IN_CORPUS, NO_QUESTION, SUSPECT
from .votes import beats, need_no_question, suspect_answers


def in_corpus(leaks: pd.DataFrame, is_text: bool) -> Iterator[tuple[int, str]]:
    for row, own in leaks.groupby("row"):
        first = next(own.sort_values("has_answer", ascending=False, kind="stable").itertuples())
        answer = "The right answer follows" if first.has_answer else "The right answer does not follow"
        answer = "Over half of this text is in that file" if is_text else answer
        more = f" It is in {len(own)} files." if len(own) > 1 else ""
        yield row, f"{first.file}, line {first.line}: “{first.passage}”. {answer}.{more}"


def flag_items(
    out: Output,
    items: Input,
    leaks: list[Input],
    copies: Input,
    scores: list[Input],
    manifest: Manifest,
    voters: list[str],
) -> None:
    """One line for each flag of each item. --voters has the models that count, one for each series."""
    task, by_row = items.parent.name, {item.row: item for item in read_items(items)}
    lines = list(read_csv(copies)[["flag", "row", "evidence"]].itertuples(index=False))
    if leaks:
        is_text = any(item.document for item in by_row.values())
        found = pd.concat(table[table["task"] == task] for table in map(read_csv, leaks))
        lines = [*((IN_CORPUS, *leak) for leak in in_corpus(found, is_text)), *lines]
    models = [
        x
        for x in read_scores(scores, manifest, by_answers=True)
        if x.evaluation.subject.name in voters and "chance" in x.graded.measures
    ]
    able = [x for x in models if beats(x.graded.outcomes, x.graded.measures["chance"])]
    lines += [(NO_QUESTION, *flagged) for flagged in need_no_question(able or models, by_row)]
    lines += [(SUSPECT, *flagged) for flagged in suspect_answers(able, by_row)]
    write_provenance(out, items=str(items), voters=[x.evaluation.subject.name for x in able])
    write_csv(out, pd.DataFrame(lines, columns=["flag", "row", "evidence"])[["row", "flag", "evidence"]])
