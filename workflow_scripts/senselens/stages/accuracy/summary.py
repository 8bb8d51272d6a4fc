"""The table that papers print: each task's headline metric, and their average."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import pandas as pd

from senselens.report.tables import frame
from senselens.scoring.cautions import cautions, unfinished_answers
from senselens.scoring.evaluation import KEY
from senselens.statistics.compare import shared_metric
from senselens.statistics.estimate import estimate
from senselens.statistics.outcomes import AVERAGE, BITS, PERPLEXITIES
from senselens.statistics.verdicts import BETTER, UNCLEAR, WORSE

from .board import Board, View
from .protocols import ASKING, asking, beside_published
from .runs import Runs

COLUMNS = [
    *("model", "series", "step", "shots", "task", "metric", "value", "low", "high", "n"),
    *(BITS, f"{BITS}_low", f"{BITS}_high", "chance", "verdict", "unbeaten", "shots_gain", "shots_p_holm"),
    *("caution", "deleted", "position", "way", "runs", "steps", "protocol", "departures", *ASKING),
    *("hit_limit", "no_answer"),
]
BASELINES = {
    "majority": "the majority label",
    "shortest": "the shortest choice",
    "longest": "the longest choice",
    "choices_alone": "the choices alone",
}
BEATS_ALL, BEATS_CHANCE = "beats chance and measured baselines", "beats chance, not all baselines"
MAY_BE_CHANCE, BELOW = "may be chance", "below chance"


def standing(tests: Iterable[Any]) -> dict[str, Any]:
    """What one evaluation's tests against its baselines come to."""
    by_name = {line.baseline: line for line in tests}
    unbeaten = [name for name in BASELINES if name in by_name and by_name[name].verdict != BETTER]
    verdicts = {BETTER: BEATS_CHANCE if unbeaten else BEATS_ALL, UNCLEAR: MAY_BE_CHANCE, WORSE: BELOW}
    found = {"unbeaten": " ".join(unbeaten)}
    if chance := by_name.get("chance"):
        found["verdict"] = verdicts[chance.verdict]
    if shots := by_name.get("zero_shot"):
        found |= {"shots_gain": shots.difference, "shots_p_holm": shots.p_holm}
    return found


def figures(runs: Runs, models: list[list[str]], view: View) -> dict[str, Any]:
    """A line's accuracy, bits per byte and chance. `models` has the checkpoints that count of each seed."""
    outcomes, noises = runs.over_seeds(models, view)
    line = asking(runs.board, models[0][0], view) | {"metric": shared_metric(outcomes)}
    line |= beside_published(runs.board, [model for run in models for model in run], view)
    if line["suite"] == view.task:
        line["caution"] = line["departures"]
    line |= estimate(*outcomes, noises=noises)._asdict()
    outcomes, noises = runs.over_seeds(models, view._replace(measure=BITS))
    if outcomes:
        line |= estimate(*outcomes, noises=noises).named(BITS)
    if view.task in runs.board.roles and (
        chance := runs.board.outcomes(models[0][0], view._replace(measure="chance"))
    ):
        line["chance"] = estimate(*chance).value
    return line


def epoch_of(runs: Runs, model: str) -> str | None:
    """It tells the readers of the table that a checkpoint's `step` and `position` count epochs."""
    return runs.steps([[model]]) if runs.board.members[model].unit == "epoch" else None


def model_lines(runs: Runs, baselines: pd.DataFrame) -> Iterator[dict[str, Any]]:
    board = runs.board
    standings = {key: standing(tests) for key, tests in groupby(baselines.itertuples(), attrgetter(*KEY))}
    views = list(board.headline_views())
    for (model, shots), own in board.by_model.items():
        first = next(iter(own.values()))
        names: dict[str, Any] = {"model": model, "way": runs.way_of.get(first.entry[0])}
        if member := first.member:
            names |= {"series": member.series, "step": member.step, "position": member.position}
            names["steps"] = epoch_of(runs, model)
        warned = {
            task: "; ".join(
                [
                    *board.history_cautions(x),
                    *board.window_cautions(x),
                    *cautions(x.graded, x.items, x.scores, x.shots),
                ]
            )
            for task, x in own.items()
        }
        if flagged := [task for task in board.averaged if warned.get(task)]:
            warned[AVERAGE] = f"see {', '.join(flagged)}"
        for view in (view for view in views if view.shots == shots):
            if board.outcomes(model, view):
                line = {"caution": warned.get(view.task)} | figures(runs, [[model]], view)
                line |= standings.get((view.task, model, line["shots"]), {})
                if view.task in own:
                    unfinished = unfinished_answers(own[view.task].graded.answers)
                    line |= {name: applies.sum() for name, applies in unfinished.items()}
                yield names | line | {"deleted": int(first.is_deleted)}


def way_lines(runs: Runs, name: str, view: View) -> Iterator[dict[str, Any]]:
    """The mean over a way's seeds, and that at each step that all of them have."""
    seeds = runs.seeds(name, view)
    if not seeds:
        return
    shared = [at for at in seeds[0] if at is not None and all(at in run for run in seeds)]
    chosen: list[tuple[dict[str, Any], list[list[str]]]] = []
    for at in shared if runs.are_on_one_axis(x for run in seeds for x in run.values()) else ():
        first, member = seeds[0][at], runs.board.members[seeds[0][at]]
        names = {"model": name + first.removeprefix(member.series), "series": name, "step": member.step}
        chosen.append(
            (names | {"position": at, "steps": epoch_of(runs, first)}, [[run[at]] for run in seeds])
        )
    chosen.append(({"model": name, "steps": runs.steps(last := runs.at_like_steps(seeds))}, last))
    for names, models in chosen:
        yield names | figures(runs, models, view) | {"runs": len(seeds), "deleted": 0}


def summary_table(runs: Runs, baselines: pd.DataFrame) -> pd.DataFrame:
    views = list(runs.board.headline_views())
    ways = (line for name in runs.ways for view in views for line in way_lines(runs, name, view))
    table = frame([*model_lines(runs, baselines), *ways], COLUMNS)
    return table.astype(dict.fromkeys(("step", "runs", "hit_limit", "no_answer"), "Int64"))


def category_table(board: Board) -> pd.DataFrame:
    lines = []
    for x in (x for x in board.evaluations if any(item.category for item in x.items)):
        # In a domain of text, a long document's blocks count by themselves.
        outcomes = replace(x.graded.outcomes, groups=None) if x.items[0].document else x.graded.outcomes
        categories = pd.Series({item.row: item.category for item in x.items})[outcomes.values.index]
        for name, own in categories.groupby(categories.replace("", "(none)")):
            found = estimate(outcomes.on(own.index))
            line = {**x.key, "category": name, "metric": outcomes.metric, **found._asdict()}
            for other in (other for other in PERPLEXITIES if x.items[0].document):
                line[other] = estimate(x.graded.measures[other].on(own.index)).value
            lines.append(line)
    return frame(lines, [*KEY, "category", "metric", "value", "low", "high", "n", *PERPLEXITIES])
