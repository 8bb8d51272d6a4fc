"""The step that gathers all flags of one task."""

from collections.abc import Iterator

import pandas as pd

from senselens.files import read_csv, write_csv, write_provenance
from senselens.files.roles import Input, Output
from senselens.items import read_items
from senselens.results.manifest import Manifest
from senselens.scoring.evaluation import read_scores

from .plan import IN_CORPUS, NO_QUESTION, SUSPECT
from .votes import beats_chance, need_no_question, suspect_answers


def in_corpus(leaks: pd.DataFrame, is_text: bool) -> Iterator[tuple[int, str]]:
    """Yield the row of each leaked item, and the evidence. A leak with its answer is the best evidence."""
    for row, row_leaks in leaks.groupby("row"):
        first = next(row_leaks.sort_values("has_answer", ascending=False, kind="stable").itertuples())
        answer = "The correct answer is there too" if first.has_answer else "The correct answer is not there"
        answer = "Over half of this text is in that file" if is_text else answer
        more = f" It is in {len(row_leaks)} files." if len(row_leaks) > 1 else ""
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
    """Write a line for each flag of each item. --voters has the models that count, one for each series."""
    task, by_row = items.parent.name, {item.row: item for item in read_items(items)}
    lines = list(read_csv(copies)[["flag", "row", "evidence"]].itertuples(index=False))
    if leaks:
        is_text = any(item.document for item in by_row.values())
        task_leaks = pd.concat(table[table["task"] == task] for table in map(read_csv, leaks))
        lines = [*((IN_CORPUS, *leak) for leak in in_corpus(task_leaks, is_text)), *lines]
    models = [
        model
        for model in read_scores(scores, manifest, by_answers=True)
        if model.evaluation.subject.name in voters and "chance" in model.graded.measures
    ]
    above_chance = [
        model for model in models if beats_chance(model.graded.outcomes, model.graded.measures["chance"])
    ]
    lines += [(NO_QUESTION, *flagged) for flagged in need_no_question(above_chance or models, by_row)]
    lines += [(SUSPECT, *flagged) for flagged in suspect_answers(above_chance, by_row)]
    write_provenance(out, items=str(items), voters=[model.evaluation.subject.name for model in above_chance])
    write_csv(out, pd.DataFrame(lines, columns=["flag", "row", "evidence"])[["row", "flag", "evidence"]])
