"""Every model's answer to each question: as one table, and as sheets in words for people to read."""

import re
from collections.abc import Sequence

import pandas as pd

from senselens.results.evaluation import Evaluation, last_of_each_run
from senselens.statistics.metrics import BITS

CONTROL = re.compile("[\0-\x08\x0b-\x1f]")  # characters that break a CSV file or a spreadsheet
KEY = ["task", "model", "shots"]  # the columns of predictions.csv that name an evaluation
PREDICTION_COLUMNS = [
    *(*KEY, "row", "prediction", "confidence", "gold", "correct"),
    *("metric", "written", "value", "right_samples"),
]


def answers_to_show(evaluation: Evaluation) -> pd.DataFrame:
    """Return an evaluation's answers, with what the model wrote in a form that is fit to show."""
    answers = evaluation.answers
    if "written" not in answers:
        return answers
    texts = [CONTROL.sub("\ufffd", text).strip() for text in answers["written"]]
    if evaluation.items[0].kind == "greedy":  # the model has written a few tokens more than was asked for
        word_counts = {item.row: len(item.options[0].split()) for item in evaluation.items}
        texts = [
            " ".join(text.split()[: word_counts[row]]) for row, text in zip(answers.index, texts, strict=True)
        ]
    return answers.assign(written=texts)


def right_samples(evaluation: Evaluation) -> pd.Series | None:
    """Return each item's share of right samples, or None unless a log has several samples of each item.

    That share is pass@1. A log with several metrics has one for each, such as "tests,pass@1".
    """
    sampled_metric = re.sub(r",?pass@\d+$", "", evaluation.metric)
    outcomes = evaluation.measures.get(f"{sampled_metric},pass@1") or evaluation.measures.get("pass@1")
    return outcomes.values if outcomes and outcomes.is_over_samples else None


def logged_values(evaluation: Evaluation) -> dict[str, pd.Series]:
    """Return the columns that only another tool's log has: `value` and, with samples, `right_samples`."""
    if not evaluation.asking.is_from_log or evaluation.metric == BITS:
        return {}
    columns = {"value": evaluation.outcomes.values, "right_samples": right_samples(evaluation)}
    return {name: values.astype(float).round(4) for name, values in columns.items() if values is not None}


def predictions_table(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """Return every prediction. Of a run, only the last checkpoint has its written answers here."""
    last_checkpoints, parts = set(last_of_each_run(evaluations)), {}
    for evaluation in evaluations:
        if not (evaluation.has_accuracy or (evaluation.measures and evaluation.outcomes.has_own_scale)):
            continue
        if evaluation in last_checkpoints:
            answers = answers_to_show(evaluation)
        else:
            answers = evaluation.answers.drop(columns="written", errors="ignore")
        key = evaluation.task, evaluation.subject.name, evaluation.shots, evaluation.metric
        parts[key] = answers.assign(**logged_values(evaluation))
    table = pd.concat(parts, names=[*KEY, "metric", "row"]).reset_index() if parts else pd.DataFrame()
    return table.reindex(columns=PREDICTION_COLUMNS)


def answer_sheet(evaluation: Evaluation) -> pd.DataFrame:
    """Return an evaluation's answers in words, for people to read. A document is shown by its first words."""
    by_row, answers = {item.row: item for item in evaluation.items}, answers_to_show(evaluation)
    items = [by_row[row] for row in answers.index]
    chosen = [
        "" if pd.isna(choice) else item.options[choice]
        for item, choice in zip(items, answers["prediction"], strict=True)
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
    return sheet.assign(**logged_values(evaluation)).reset_index()
