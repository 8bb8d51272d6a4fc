"""Explains items with one model or two, and writes their pages."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from senselens.errors import NotApplicable
from senselens.files import atomic_folder, write_text
from senselens.items import Item, read_items, require_choices
from senselens.models.resolved import ResolvedModel, read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import item_hash, trained_hashes
from senselens.report.wording import series_name
from senselens.scoring.local import LocalScorer
from senselens.scoring.prompts import render
from senselens.scoring.scored import Scorer
from senselens.scoring.scores_file import open_scorer
from senselens.stages.attention.tensors import chosen_items

from . import inside
from .explanation import Contest, Explanation, Piece, contest_of
from .page import render_page
from .words import word_effects, words_per_cut


def served_tokens(scorer: Any, item: Item) -> list[list[Piece]]:
    answers = scorer.continuations(render(item, (), scorer.chat), item.row)
    return [list(map(Piece, tokens, terms)) for tokens, terms, _ in answers]


def explain(
    resolved: ResolvedModel, scorer: Scorer, item: Item, contest: Contest | None
) -> tuple[Explanation, Contest]:
    """Without a `contest`, the model's own answer decides it."""
    (scored,) = scorer.score([item])
    contest = contest or contest_of(scored.scores, item.gold)
    found = Explanation(resolved.name, scored.scores, scorer.scores_text)
    remarks = {
        "The question was cut at its start, to fit the model's window.": scored.truncated,
        "The model was trained on this question.": item_hash(item) in trained_hashes(resolved),
        "The model is asked through its chat template.": resolved.chat,
        f"The text is long, so {words_per_cut(item)} words are left out at a time.": words_per_cut(item) > 1,
    }
    found.remarks = [text for text, applies in remarks.items() if applies]
    parts: dict[str, Callable[[], Any]] = {"words": lambda: word_effects(scorer, item, contest)}
    if isinstance(scorer, LocalScorer):
        parts["tokens"] = lambda: inside.token_log_probs(scorer, item)
        parts["layers"] = lambda: inside.logit_lens(scorer, item, contest)
        parts["heads"] = lambda: inside.strongest_heads(scorer, item, contest)
    else:
        parts["tokens"] = lambda: served_tokens(scorer, item)
        found.missing = dict.fromkeys(("layers", "heads"), "a served model does not show its weights")
    for name, compute in parts.items():
        print(f"{resolved.name}, row {item.row}: {name}", file=sys.stderr)
        try:
            setattr(found, name, compute())
        except NotApplicable as reason:
            found.missing[name] = str(reason)
    return found, contest


def pages(
    models: Sequence[ResolvedModel], task: str, items: Sequence[Item], precision: Precision
) -> dict[int, str]:
    """Each row's page. The first model decides which two choices it is about. One is in memory at a time."""
    require_choices(items)
    found: dict[int, list[Explanation]] = {item.row: [] for item in items}
    contests: dict[int, Contest] = {}
    for resolved in models:
        scorer = open_scorer(resolved, precision, eager=True)
        for item in items:
            explanation, contests[item.row] = explain(resolved, scorer, item, contests.get(item.row))
            explanation.model = series_name(task, resolved.name)
            found[item.row].append(explanation)
        del scorer
    return {item.row: render_page(task, item, contests[item.row], found[item.row]) for item in items}


def explain_rows(
    out: Path, models: Sequence[Path], items: Path, rows: list[int] | None, precision: Precision
) -> None:
    chosen = {
        item.row: item for item in chosen_items(read_items(items), rows, items) if item.kind != "greedy"
    }
    written = (
        pages(list(map(read_resolved, models)), items.parent.name, list(chosen.values()), precision)
        if chosen
        else {}
    )
    with atomic_folder(out) as folder:
        for row, page in written.items():
            write_text(folder / f"row{row}.html", page)
