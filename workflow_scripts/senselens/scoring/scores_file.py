"""The scores table, which has a line for each choice, and the file that holds it."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from senselens.engines.engine import Heads
from senselens.errors import NotApplicable
from senselens.files import write_csv, write_provenance
from senselens.grouping import batches
from senselens.items import BARE_PATTERN, Item, group_keys
from senselens.scoring.documents import document_scores
from senselens.scoring.lost_text import PlainTokenizer, unless_much_is_lost, with_losses
from senselens.scoring.scorer import Asked, Scorer
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL

ANSWER = "answer"  # the `kind` of a line that has the right answer's score, and is its item's only line
ANSWERS_AT_ONCE = 100_000  # characters, for the tokenizer


def what_to_ask(items: Sequence[Item], generate: bool = True, bits_only: bool = False) -> Asked:
    """Return "answer" if only bits per byte are needed, and else "writing" or "choices" by `generate`."""
    first = items[0]
    if first.gold is not None and not first.document and (bits_only or (first.writing and not generate)):
        return "answer"
    return "writing" if generate else "choices"


def options_alone(item: Item) -> Item:
    """Return the item without its question, for the baseline that sees only the choices.

    With letters, the options are still listed, and only the question is missing.
    """
    suite = item.suite if item.lettered else ""  # which decides how they are listed
    layout: dict[str, Any] = {
        "lettered": item.lettered,
        "space": item.space,
        "listing": item.listing,
        "suite": suite,
    }
    return Item(item.row, "", {}, item.options, item.gold, **layout)


def texts_alone(item: Item) -> Item:
    """Return an item that scores the same texts without the question, for acc_pmi.

    With letters, or around a blank, the text that is scored is not the option.
    """
    return Item(item.row, item.rules.neutral_context, {}, item.answer_texts, item.gold, space=item.space)


def with_groups(table: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
    """Return the table with the columns `group` and `subject`, where some items belong together.

    Each names the first row of the item's group or subject.
    """
    if items[0].rules.by_subject:
        subjects = {item.category: item.row for item in reversed(items)}
        table = table.assign(subject=table["row"].map({item.row: subjects[item.category] for item in items}))
    keys = {item.row: key or item.row for item, key in zip(items, group_keys(items), strict=True)}
    first_rows = {key: row for row, key in reversed(keys.items())}
    if len(first_rows) == len(items):
        return table.drop(columns="group", errors="ignore")
    return table.assign(group=table["row"].map(keys).map(first_rows))


def scores_alone(
    scorer: Scorer, items: Sequence[Item], label: str | None, heads_off: Heads
) -> dict[str, Any]:
    """Return the columns that score each choice without its question."""

    def column(bare_items: Sequence[Item]) -> Any:
        results = scorer.score(bare_items, label and "choices alone", heads_off)
        return np.concatenate([result.scores for result in results])

    options = [options_alone(item) for item in items]
    columns = {"option_alone": column(options)}
    if scorer.engine.scores_text:
        texts = [texts_alone(item) for item in items]
        columns["score_alone"] = columns["option_alone"] if texts == options else column(texts)
    return columns


def lost_answers(tokenizer: PlainTokenizer, items: Sequence[Item]) -> dict[int, str]:
    """Return, for each row whose right answer loses text in the tokenizer, an example of the loss."""
    answers = {item.row: item.choices[item.gold].continuation for item in items if item.gold is not None}
    examples: dict[str, str] = {}
    for texts in batches(dict.fromkeys(answers.values()), len, ANSWERS_AT_ONCE):
        examples |= dict(zip(texts, map(tokenizer.lost_in, texts, tokenizer.batch_ids(texts)), strict=True))
    return {row: examples[answer] for row, answer in answers.items() if examples[answer]}


def finish_task_scores(table: pd.DataFrame, items: Sequence[Item]) -> pd.DataFrame:
    """Return the scores of a whole task, with what no shard can decide by itself."""
    needs_bytes = table["kind"].iloc[0] in ("text", ANSWER)
    return with_groups(unless_much_is_lost(table, items, needs_bytes), items)


def merged_scores(shards: Iterable[pd.DataFrame], items: Sequence[Item]) -> pd.DataFrame:
    """Return the scores of a whole task from those of its shards, in the order of its items."""
    places = {item.row: place for place, item in enumerate(items)}
    table = pd.concat(shards).sort_values("row", key=lambda rows: rows.map(places), kind="stable")
    return finish_task_scores(table.reset_index(drop=True), items)


def scores_table(
    scorer: Scorer,
    items: Sequence[Item],
    choices_alone: bool = False,
    label: str | None = None,
    heads_off: Heads = (),
    asked: Asked | None = None,
    is_shard: bool = False,
) -> pd.DataFrame:
    """Return one line per choice. A column that has no meaning for this scorer or task is left out."""
    if items[0].document:
        table = document_scores(scorer, items, label)
    else:
        table = question_scores(scorer, items, choices_alone, label, heads_off, asked)
    return table if is_shard else finish_task_scores(table, items)


def question_scores(
    scorer: Scorer,
    items: Sequence[Item],
    choices_alone: bool,
    label: str | None,
    heads_off: Heads,
    asked: Asked | None,
) -> pd.DataFrame:
    """Return the lines of `scores_table` for items that are questions, and not documents."""
    if not asked or not scorer.engine.scores_text:  # a fine-tuned head has no bits per byte
        asked = "writing" if items[0].writing else "choices"
    has_choices = items[0].has_choices and asked != "answer"
    if items[0].kind == "greedy" and scorer.score(items[:1])[0].greedy is None:
        raise NotApplicable("the task asks what greedy decoding would write, and this model cannot tell")
    results = scorer.score(items, label, heads_off, asked)
    table = pd.DataFrame(
        {
            "row": item.row,
            "choice": index,
            "score": result.scores[place],
            "gold": None if item.gold is None else int(index == item.gold),
            "option_chars": len(item.options[index]),
            "scored_chars": len(item.choices[index].continuation if item.rules.counts_space else answer),
            "shots": result.shots,
            "truncated": int(result.truncated),
            "scored_bytes": len(item.choices[index].continuation.encode()),
            "greedy": result.greedy and int(result.greedy[place]),
            "kind": ANSWER if asked == "answer" else item.kind,
        }
        for item, result in zip(items, results, strict=True)
        for place, index in enumerate([item.gold or 0] if asked == "answer" else range(len(item.options)))
        for answer in [item.answer_texts[index]]
    )
    if results[0].written is not None:  # as JSON, because no CSV reader gives back every text as it was
        table["written"] = [json.dumps(result.written, ensure_ascii=False) for result in results]
    if asked == "writing" and items[0].writing:
        table["hit_limit"] = [int(bool(result.hit_limit)) for result in results]
        table["accepted"] = [json.dumps(item.accepted, ensure_ascii=False) for item in items]
        table["matching"] = items[0].matching
    if results[0].counted:
        by_choice = [counted for result in results for counted in result.counted]
        table["counted_score"], table["counted_tokens"] = zip(*by_choice, strict=True)
    if choices_alone and has_choices and scorer.engine.scores_alone:
        table = table.assign(**scores_alone(scorer, items, label, heads_off))
    if table["greedy"].isna().any():
        table = table.drop(columns="greedy")
    if not scorer.engine.scores_text:
        table = table.drop(columns=["scored_chars", "scored_bytes"])
    elif items[0].matching == BARE_PATTERN:
        if asked == "answer":
            raise NotApplicable("its patterns have no column 'example', so there are no bits per byte")
        table = table.assign(scored_bytes=0)
    elif tokenizer := scorer.encoder.plain_tokenizer:  # a served model may have none
        table = with_losses(table, lost_answers(tokenizer, items))
    return table


def counts_of(table: pd.DataFrame, shots: int) -> dict[str, int]:
    """Return the number of items, of those that were cut, and of those that got fewer shots."""
    items = table.drop_duplicates("row")
    lost_shots = int((items["shots"] < shots).sum())
    return {"items": len(items), "truncated": int(items["truncated"].sum()), "lost_shots": lost_shots}


def write_scores(out: Path, table: pd.DataFrame, scorer: Scorer, shots: int, **facts: Any) -> dict[str, int]:
    """Write a scores file with its provenance, and return the counts that this records."""
    counts = counts_of(table, shots)
    write_provenance(out, model=scorer.provenance, scoring_protocol=SCORING_PROTOCOL, counts=counts, **facts)
    write_csv(out, table)
    return counts
