"""Single items for the report: confident mistakes, and predictions for items without answers."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from senselens.files import read_csv
from senselens.report.exports import Table
from senselens.report.results import Result, Results
from senselens.report.section import Appendix, Examples, render_html
from senselens.report.wording import percent, shortened, whole
from senselens.scoring.metrics import is_greedy, predictions

from .plan import SCORES

MISTAKES, PREDICTIONS = 3, 50  # shown of each run
CELL_CHARACTERS = 300


class Mistake(NamedTuple):
    row: int
    prompt: str
    chosen: str
    right: str
    confidence: str
    choices: int


def mistakes(results: Results, run: Result, wrong: pd.DataFrame) -> Iterator[Mistake]:
    for line in wrong.nlargest(MISTAKES, "confidence").itertuples():
        item = results.item(run.task, line.Index)
        chosen, right = (shortened(item.options[int(index)]) for index in (line.prediction, line.gold))
        yield Mistake(
            item.row, shortened(item.prompt), chosen, right, percent(line.confidence), len(item.options)
        )


def prediction_table(results: Results, run: Result, answers: pd.DataFrame) -> Table:
    rows = []
    for line in answers.head(PREDICTIONS).itertuples():
        item = results.item(run.task, line.Index)
        texts = (shortened(text, CELL_CHARACTERS) for text in (item.prompt, item.options[line.prediction]))
        rows.append([str(item.row), *texts, percent(line.confidence)])
    shown = f"The first {len(rows)} of {whole(len(answers))} items. " if len(rows) < len(answers) else ""
    title, header = (
        f"{run.task}: {results.run_name(SCORES, run)}",
        ["Row", "Item", "Prediction", "Confidence"],
    )
    return Table(
        "predictions", title, f"{shown}All are in tables/predictions.csv.", header, rows, range(3, 4)
    )


def example_appendices(results: Results, models: set[str]) -> Iterator[Appendix]:
    """The most confident mistakes of runs with answers, and the predictions of those without.

    Only `models` have their mistakes shown, so that a long series does not fill the page.
    """
    groups, tables = [], []
    for run in results.find(SCORES):
        answers = predictions(scores := read_csv(run.path))
        if answers["gold"].isna().all():
            tables.append(prediction_table(results, run, answers))
        elif run.model not in models or is_greedy(scores):
            continue
        elif len(wrong := answers[answers["prediction"] != answers["gold"]]):
            name, count = results.run_name(SCORES, run), f"{whole(len(wrong))} of {whole(len(answers))} wrong"
            groups.append(Examples(run.task, name, count, list(mistakes(results, run, wrong))))
    if groups:
        yield Appendix("mistakes", "Most confidently wrong", render_html(__file__, mistakes=groups))
    if tables:
        yield Appendix("predictions", "Predictions", render_html(__file__, mistakes=[], unanswered=tables))
