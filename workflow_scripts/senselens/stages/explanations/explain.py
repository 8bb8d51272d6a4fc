"""Explains items with one model or two, and writes their pages."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from senselens.errors import NotApplicable
from senselens.files import atomic_folder, write_text
from senselens.files.roles import Input, Output
from senselens.items import Item, chosen_items, read_items, require_choices
from senselens.models.resolved import ResolvedModel, read_resolved
from senselens.models.spec import Precision
from senselens.models.trained_on import item_hash, trained_hashes
from senselens.scoring.graders import ACCURACIES, Ranking, grade
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import Scorer
from senselens.scoring.scores_file import scores_table

from . import inside
from .explanation import Contest, Explanation, Piece, contested_choices
from .page import render_page
from .plan import MISTAKES
from .words import word_effects, words_per_cut


def served_tokens(scorer: Scorer, item: Item) -> list[list[Piece]]:
    """Return each choice's tokens with their log-probabilities, as a server gives them."""
    answers = scorer.engine.continuations(scorer.encoder.encode(item).requests)
    pieces = [list(map(Piece, tokens, terms)) for tokens, terms, _ in answers]
    scorer.engine.refuse_changed()
    return pieces


def explain(
    resolved: ResolvedModel, scorer: Scorer, item: Item, metric: str, rival: int | None = None
) -> Explanation:
    """Return the explanation of one model's answer.

    `rival` is the answer of the model that stands beside it.
    """
    table = scores_table(scorer, [item], choices_alone=metric == "acc_pmi")
    graded = grade(table, metric)
    gradings = (grade(table, name) for name in ACCURACIES)
    answers = {grading.metric: int(grading.answers["prediction"].iloc[0]) for grading in gradings}
    chosen = answers[graded.metric]
    ranking = Ranking(*(part[0] for part in graded.ranking))
    contest = Contest(contested_choices(graded.logits[0], chosen, item.gold, rival), ranking)
    others = {name: choice for name, choice in answers.items() if choice != chosen}
    explanation = Explanation(
        resolved.name, graded.scores[0], scorer.engine.scores_text, graded.metric, chosen, contest, others
    )
    remarks = {
        "The question was cut at its start, to fit the model's window.": table["truncated"].any(),
        "The model was trained on this question.": item_hash(item) in trained_hashes(resolved),
        "The model is asked through its chat template.": resolved.chat,
        f"The text is long, so {words_per_cut(item)} words are left out at a time.": words_per_cut(item) > 1,
    }
    explanation.remarks = [text for text, applies in remarks.items() if applies]
    parts: dict[str, Callable[[], Any]] = {"words": lambda: word_effects(scorer, item, contest)}
    if not (reason := resolved.why_no_network):
        parts["tokens"] = lambda: inside.token_log_probs(scorer, item)
        parts["layers"] = lambda: inside.logit_lens(scorer, item, contest)
        parts["heads"] = lambda: inside.strongest_heads(scorer, item, contest)
    elif resolved.place == "server":
        parts["tokens"] = lambda: served_tokens(scorer, item)
    explanation.missing = {name: str(reason) for name in ("tokens", "layers", "heads") if name not in parts}
    for name, compute in parts.items():
        print(f"{resolved.name}, row {item.row}: {name}", file=sys.stderr)
        try:
            setattr(explanation, name, compute())
        except NotApplicable as reason:
            explanation.missing[name] = str(reason)
    return explanation


def answers_to(scorer: Scorer, items: Sequence[Item], metric: str) -> pd.DataFrame:
    return grade(scores_table(scorer, items, choices_alone=metric == "acc_pmi"), metric).answers


def worst_mistakes(answers: pd.DataFrame) -> list[int]:
    """Return the rows of the wrong answers that the model is surest of, or the first row if it made no
    mistake.
    """
    wrong = answers[answers["correct"] == 0].sort_values("confidence", ascending=False, kind="stable")
    return list(wrong.index[:MISTAKES]) or [answers.index[0]]


def pages(
    models: Sequence[ResolvedModel],
    labels: Sequence[str],
    task: str,
    items: Sequence[Item],
    metric: str,
    precisions: Sequence[Precision],
    only_mistakes: bool = False,
    report: str = "",
) -> dict[int, str]:
    """Return each row's page, for one model or two. `report` is the report's address from such a page."""
    require_choices(items)
    loaded: dict[int, Scorer] = {}

    def scorer(at: int) -> Scorer:
        if at not in loaded:
            loaded.clear()  # one model is in memory at a time
            loaded[at] = open_scorer(models[at].on_task(task), precisions[at], eager=True)
        return loaded[at]

    def explained(at: int, rivals: Mapping[int, int]) -> list[Explanation]:
        explanations = (explain(models[at], scorer(at), item, metric, rivals.get(item.row)) for item in items)
        return [replace(explanation, model=labels[at]) for explanation in explanations]

    # Which two choices a model's side is about depends on both answers, so the second model answers first.
    second_answers = (
        answers_to(scorer(1), items, metric)["prediction"].astype(int).to_dict() if models[1:] else {}
    )
    if only_mistakes:
        rows = worst_mistakes(answers_to(scorer(0), items, metric))
        items = [item for item in items if item.row in rows]
    sides = [explained(0, second_answers)]
    if second_answers:
        first_answers = {
            item.row: explanation.chosen for item, explanation in zip(items, sides[0], strict=True)
        }
        sides.append(explained(1, first_answers))
    return {
        item.row: render_page(task, item, by_model, report)
        for item, *by_model in zip(items, *sides, strict=True)
    }


def explain_rows(
    out: Output,
    models: list[Input],
    items: Input,
    rows: list[int] | None,
    searched: int,
    metric: str,
    precisions: list[Precision],
    labels: list[str],
) -> None:
    """Write a page for each row that explains the first model's answer, with any second model beside it.

    Without --rows, they are its worst mistakes among the first --searched items.
    --precisions and --labels each have one entry for each model.
    """
    all_items = read_items(items)
    candidates = all_items[:searched] if rows is None else chosen_items(all_items, rows, items)
    by_row = {}
    if with_choices := list({item.row: item for item in candidates if item.has_choices}.values()):
        resolved, report = list(map(read_resolved, models)), "../../../report.html"
        by_row = pages(
            resolved, labels, items.parent.name, with_choices, metric, precisions, rows is None, report
        )
    with atomic_folder(out) as folder:
        for row, page in by_row.items():
            write_text(folder / f"row{row}.html", page)
