"""Every model's answer to each question: as one table, and as sheets in words for people to read."""

import re
from collections.abc import Sequence

import pandas as pd

from senselens.results.evaluation import Evaluation, last_of_each_run
from senselens.statistics.metrics import BITS

CONTROL = re.compile("[\0-\x08\x0b-\x1f]")  # characters that break a CSV file or a spreadsheet
KEY = ["task", "model", "shots"]


def answers_to_show(evaluation: Evaluation) -> pd.DataFrame:
    """Return its answers, with what the model wrote in a form that is fit to show."""
    answers = evaluation.answers
    if "written" not in answers:
        return answers
    texts = [CONTROL.sub("\ufffd", text).strip() for text in answers["written"]]
    if evaluation.items[0].kind == "greedy":  # the model has written a few tokens more than was asked for
        counts = {item.row: len(item.options[0].split()) for item in evaluation.items}
        texts = [
            " ".join(text.split()[: counts[row]]) for row, text in zip(answers.index, texts, strict=True)
        ]
    return answers.assign(written=texts)


def predictions_table(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """Return every prediction. Of a run, only the last checkpoint has its written answers here."""
    lasts = set(last_of_each_run(evaluations))
    parts = {
        (x.task, x.subject.name, x.shots, x.metric): (
            answers_to_show(x) if x in lasts else x.answers.drop(columns="written", errors="ignore")
        )
        for x in evaluations
        if x.has_accuracy or (x.measures and x.outcomes.has_own_scale)
    }
    table = pd.concat(parts, names=[*KEY, "metric", "row"]).reset_index() if parts else pd.DataFrame()
    return table.reindex(
        columns=[*KEY, "row", "prediction", "confidence", "gold", "correct", "metric", "written"]
    )


def answer_sheet(evaluation: Evaluation) -> pd.DataFrame:
    """Return the answers in words. A document is shown by its first words."""
    by_row, answers = {item.row: item for item in evaluation.items}, answers_to_show(evaluation)
    items = [by_row[row] for row in answers.index]
    chosen = [
        "" if pd.isna(at) else item.options[at] for item, at in zip(items, answers["prediction"], strict=True)
    ]
    sheet = pd.DataFrame(
        {
            "category": [item.category for item in items],
            "question": [item.prompt for item in items],
            "chosen": answers.get("written", chosen),
            "right": [" | ".join(item.right_answers) for item in items],
            "correct": answers["correct"],
            "confidence": answers["confidence"].round(4),
            "metric": evaluation.metric,
        },
        answers.index,
    )
    if "found" in answers:
        sheet = sheet.assign(
            found=answers["found"].replace(CONTROL, "\ufffd"), hit_limit=answers["hit_limit"]
        )
    if BITS in evaluation.measures and ("found" in answers or not evaluation.has_accuracy):
        sheet[BITS] = evaluation.measures[BITS].values.round(4)
    if evaluation.asking.is_from_log and evaluation.metric != BITS:  # it may be a mean over samples
        sheet["value"] = evaluation.outcomes.values.astype(float).round(4)
    return sheet.reset_index()
