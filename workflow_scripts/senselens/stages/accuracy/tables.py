"""The accuracy stage's tables and sheets. All of them select from the same graded evaluations."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from senselens.files import atomic_folder, write_csv
from senselens.files.roles import Input, Output
from senselens.models.training_run import Member
from senselens.report.tables import frame, write_tables
from senselens.scoring.evaluation import KEY, Evaluation, final, read_evaluations
from senselens.statistics.estimate import estimates
from senselens.statistics.outcomes import BITS
from senselens.statistics.verdicts import Margins
from senselens.study.ways import Way

from .baselines import baselines_table, formats_table
from .board import Board
from .changes import changes_table, comparisons_table
from .plan import TaskRole
from .protocols import suites_table
from .runs import Runs
from .summary import category_table, summary_table
from .trends import signal_table, trends_table

CONTROL = re.compile("[\0-\x08\x0b-\x1f]")  # characters that break a CSV file or a spreadsheet


def accuracy_table(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    lines = (
        x.key | line | {"headline": x.graded.metric, "parameters": x.record["model"].get("parameters")}
        for x in evaluations
        for line in estimates(x.graded.measures, x.graded.totals, len(x.graded.answers))
    )
    return frame(lines, [*KEY, "metric", "value", "low", "high", "n", "parameters", "headline"])


def with_written(evaluation: Evaluation, is_shown: bool = True) -> pd.DataFrame:
    """Its answers, with what the model wrote in a form that is fit to show."""
    answers = evaluation.graded.answers
    if "written" not in answers:
        return answers
    if not is_shown:
        return answers.drop(columns="written")
    texts = [CONTROL.sub("\ufffd", text).strip() for text in answers["written"]]
    if evaluation.items[0].kind == "greedy":  # the model has written a few tokens more than was asked for
        counts = {item.row: len(item.options[0].split()) for item in evaluation.items}
        texts = [
            " ".join(text.split()[: counts[row]]) for row, text in zip(answers.index, texts, strict=True)
        ]
    return answers.assign(written=texts)


def predictions_table(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    """Of a series, only the last checkpoint has its written answers here."""
    lasts = set(map(id, final(evaluations)))
    parts = {
        (*x.key.values(), x.graded.metric): with_written(x, id(x) in lasts)
        for x in evaluations
        if x.graded.metric != BITS
    }
    table = pd.concat(parts, names=[*KEY, "metric", "row"]).reset_index() if parts else pd.DataFrame()
    return table.reindex(
        columns=[*KEY, "row", "prediction", "confidence", "gold", "correct", "metric", "written"]
    )


def answer_sheet(evaluation: Evaluation) -> pd.DataFrame:
    """The answers in words, for people to read. A document is shown by its first words."""
    by_row, answers, graded = (
        {x.row: x for x in evaluation.items},
        with_written(evaluation),
        evaluation.graded,
    )
    items = [by_row[row] for row in answers.index]
    chosen = [
        "" if pd.isna(at) else x.options[at] for x, at in zip(items, answers["prediction"], strict=True)
    ]
    sheet = pd.DataFrame(
        {
            "category": [item.category for item in items],
            "question": [item.prompt for item in items],
            "chosen": answers.get("written", chosen),
            "right": [" | ".join(item.right_answers) for item in items],
            "correct": answers["correct"],
            "confidence": answers["confidence"].round(4),
            "metric": graded.metric,
        },
        answers.index,
    )
    if "found" in answers:
        sheet = sheet.assign(
            found=answers["found"].replace(CONTROL, "\ufffd"), hit_limit=answers["hit_limit"]
        )
    if BITS in graded.measures and ("found" in answers or graded.metric == BITS):
        sheet[BITS] = graded.measures[BITS].values.round(4)
    return sheet.reset_index()


def in_order(scores: list[Path], roles: dict[str, TaskRole], members: dict[str, Member]) -> list[Evaluation]:
    """By task, then by entry, then by step."""
    found = list(read_evaluations(scores, {task: role.metric for task, role in roles.items()}, members))
    tasks, entries = list(roles), list(dict.fromkeys(x.entry for x in found))
    found.sort(
        key=lambda x: (tasks.index(x.task), entries.index(x.entry), x.member.position if x.member else 0)
    )
    return found


def runs_of(evaluations: Sequence[Evaluation], roles: dict[str, TaskRole], ways: dict[str, Way]) -> Runs:
    """Without the evaluations whose items have no answers."""
    return Runs(Board([x for x in evaluations if x.graded.measures], roles), ways)


def accuracy_tables(
    out: list[Output],
    answers: Output,
    scores: list[Input],
    roles: dict[str, TaskRole],
    members: dict[str, Member],
    reference: str,
    ways: dict[str, Way],
    margins: Margins,
) -> None:
    """Gather scores into tables, and into sheets of answers. --members has the checkpoints of each series."""
    found = in_order(scores, roles, members)
    runs = runs_of(found, roles, ways)
    board, baselines = runs.board, baselines_table(runs.board)
    write_tables(
        out,
        summary=summary_table(runs, baselines),
        changes=changes_table(runs, reference, margins),
        trends=trends_table(runs, margins),
        signal=signal_table(runs),
        suites=suites_table(board),
        categories=category_table(board),
        formats=formats_table(board, margins),
        accuracy=accuracy_table(found),
        comparisons=comparisons_table(runs, margins),
        baselines=baselines,
        predictions=predictions_table(found),
    )
    with atomic_folder(answers) as folder:
        for x in final(found):  # Excel needs the byte order mark of utf-8-sig
            write_csv(folder / x.task / x.model / f"k{x.shots}.csv", answer_sheet(x), "utf-8-sig")
