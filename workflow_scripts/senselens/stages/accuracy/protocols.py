"""How each figure was measured, and why it cannot be set beside a published one, if it cannot."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.tables import frame
from senselens.scoring.evaluation import Evaluation
from senselens.statistics.estimate import estimate, variance_shares
from senselens.statistics.outcomes import AVERAGE
from senselens.tasks.suites.means import suite_departure, tasks_of

from .board import Board, View

ASKING = ["study_shots", "shot_draw", "suite", "by_itself"]
SUITE_COLUMNS = ["model", "suite", "task", "shots", "metric", "value", "low", "high", "n", "baseline"]


def asking(board: Board, model: str, view: View) -> dict[str, Any]:
    """The columns that name a figure, and say how its shots were chosen. A mean's tasks may differ."""
    parts = board.behind(model, view)
    counts, draws = {x.shots for x in parts}, {x.about_items.get("shot_draw") for x in parts}
    suite = view.task if board.is_mean(view) else board.roles[view.task].suite
    return {
        "task": view.task,
        "shots": counts.pop() if len(counts) == 1 else None,
        "study_shots": view.shots,
        "shot_draw": next((way for way in ("fixed", "per-item") if way in draws), None),
        "suite": "" if suite == AVERAGE else suite,
        "by_itself": int(
            not board.is_mean(view) and view.task not in {*board.with_accuracy, *board.averaged}
        ),
    }


def protocol_of(x: Evaluation) -> dict[str, Any]:
    return x.about_items.get("protocol", {"name": ""})


def departures(x: Evaluation) -> Iterator[str]:
    """Those of the items, and then those of the model."""
    yield from x.about_items.get("departures", ())
    if not (protocol := protocol_of(x))["name"]:
        return
    model = x.record["model"]
    if len(x.graded.answers) < len(x.items):
        yield "the deleted checkpoint was not scored on all items"
    if (x.scores["shots"] < x.shots).any() and not x.items[0].document:
        yield "some items got fewer shots"
    if protocol["metric"] not in (None, x.graded.metric):
        yield f"it goes by {x.graded.metric}, and {protocol['name']} by {protocol['metric']}"
    if protocol["metric"] and model.get("chat"):
        yield f"{protocol['name']} uses no chat template"
    if model.get("score", "log-likelihood") != "log-likelihood":
        yield "the scores come from a fine-tuned head, and are no log-likelihoods"


def beside_published(board: Board, models: list[str], view: View) -> dict[str, str]:
    """The columns `protocol` and `departures` of one model's figure, or of a mean over several."""
    parts = [x for model in models for x in board.behind(model, view)]
    if board.is_mean(view) and view.task != AVERAGE:  # the better format is chosen from both
        parts = [
            x
            for model in models
            for task in tasks_of(view.task)
            for x in board.behind(model, view._replace(task=task))
        ]
    found: dict[str, dict[str, None]] = {}
    for x in parts:
        found.setdefault(x.task, {}).update(dict.fromkeys(departures(x)))
    if not board.is_mean(view):
        text = "; ".join(found[view.task])
    elif view.task == AVERAGE:
        text = ", ".join(task for task, own in found.items() if own)
        text = text and f"see {text}"
    else:
        text = suite_departure(view.task, found)
    names = {protocol_of(x)["name"] for x in parts}
    return {"protocol": names.pop() if len(names) == 1 else "", "departures": text}


def suites_table(board: Board) -> pd.DataFrame:
    """Each task's part in its suite's mean: its score, which CORE centres, and its share of the variance."""
    lines = []
    for (model, shots, suite), tasks in board.suites.items():
        for (task, own), share in zip(tasks.items(), variance_shares(list(tasks.values())), strict=True):
            line = board.by_model[model, shots][task].key | {"suite": suite, "metric": own.metric}
            lines.append(line | estimate(own)._asdict() | {"baseline": own.baseline, "variance_share": share})
    return frame(lines, [*SUITE_COLUMNS, "variance_share"])
