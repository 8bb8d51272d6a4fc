"""Turns a task from another tool's log into an evaluation, on the rows of the study's items."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from senselens.errors import NotApplicable
from senselens.items import Item
from senselens.results.evaluation import Asking, Evaluation
from senselens.results.logs import LoggedItem, LoggedTask
from senselens.results.stored import StoredScores
from senselens.results.subjects import Subject
from senselens.scoring.evaluation import ItemsFile
from senselens.scoring.graders import ACCURACIES, ANSWER_COLUMNS, Graded, grade
from senselens.scoring.scores_file import with_groups
from senselens.statistics.metrics import BITS, LOSSES, PERPLEXITIES, Direction, pass_at_k
from senselens.statistics.outcomes import Outcomes, subject_weights

USUAL_KS = (1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100, 128, 256)
WHOLE_TASK = ". Without `sample` and `limit`, it has all items of the task"
ByRow = Mapping[int, LoggedItem]


def graded_choices(logged: ByRow, items: Mapping[int, Item], metric: str) -> Graded | None:
    """Return what the choices' log-likelihoods give, such as bits per byte. It is None if a log has none."""
    lines = []
    for row, logged_item in logged.items():
        item = items[row]
        if len(logged_item.choices) != len(item.options) or item.kind == "written":
            return None
        for at, (choice, text) in enumerate(zip(logged_item.choices, item.answer_texts, strict=True)):
            lines.append((row, at, *choice, at == item.gold, len(item.options[at]), len(text), item.kind))
    table = pd.DataFrame(
        lines,
        columns=[
            "row",
            "choice",
            "score",
            "greedy",
            "scored_bytes",
            "gold",
            "option_chars",
            "scored_chars",
            "kind",
        ],
    )
    is_usable = np.isfinite(table["score"]).all() and (table["kind"] == "greedy").nunique() == 1
    return grade(table, metric) if is_usable else None


def pass_at_ks(samples: Mapping[int, list[float]], prefix: str, wanted_metric: str) -> dict[str, Outcomes]:
    """Return pass@k of values that are 0 or 1, for each usual or wanted k up to the fewest samples."""
    fewest, measures = min(map(len, samples.values())), {}
    for k in range(1, fewest + 1):
        if (name := f"{prefix}pass@{k}") != wanted_metric and k not in (*USUAL_KS, fewest):
            continue
        chances = {row: pass_at_k(len(values), values.count(1), k) for row, values in samples.items()}
        measures[name] = Outcomes(
            name, pd.Series(chances), is_over_samples=not set(chances.values()) <= {0, 1}
        )
    return measures


def samples_of(logged: ByRow, metric: str) -> dict[int, list[float]]:
    """Return a metric's values by row, for the items that have some."""
    by_row = ((row, item.values.get(metric, [np.nan])) for row, item in logged.items())
    return {row: values for row, values in by_row if np.isfinite(sum(values))}


def can_pass(samples: Mapping[int, list[float]]) -> bool:
    """Return whether each item has several samples, which are right or wrong."""
    return all(len(values) > 1 and set(values) <= {0, 1} for values in samples.values())


def logged_measures(
    logged: ByRow, directions: Mapping[str, Direction], has_log_perplexities: bool, wanted_metric: str
) -> tuple[dict[str, Outcomes], list[str]]:
    """Return each metric, as each item's mean over its samples, and the names of those that give pass@k.

    If several give it, each is named, as in "tests,pass@5". A log's own pass@k goes before ours.
    """
    measures, passing = {}, dict[str, dict[int, list[float]]]()
    for metric, direction in directions.items():
        if not (samples := samples_of(logged, metric)):
            continue
        values = pd.Series({row: sum(of_item) / len(of_item) for row, of_item in samples.items()})
        weights = pd.Series({row: logged[row].weights.get(metric, np.nan) for row in samples})
        is_rate = direction == "higher" and values.between(0, 1).all() and metric not in LOSSES
        is_known_loss = metric == BITS or (has_log_perplexities and metric in PERPLEXITIES)
        is_binary = values.isin([0, 1]).all() and not is_known_loss
        measures[metric] = Outcomes(
            metric,
            values.astype(bool) if is_binary else values,  # for exact tests
            weights=weights if weights.notna().all() else None,
            direction=None if is_rate or is_known_loss else direction,
            is_over_samples=not is_binary and max(map(len, samples.values())) > 1,
        )
        passing |= {metric: samples} if is_rate and can_pass(samples) else {}
    for metric, samples in passing.items():
        passes = pass_at_ks(samples, f"{metric}," if len(passing) > 1 else "", wanted_metric)
        measures |= {name: outcomes for name, outcomes in passes.items() if name not in measures}
    return measures, list(passing)


def headline_among(measures: Mapping[str, Outcomes], wanted: Sequence[str]) -> str:
    """Return the first wanted metric that there is, or else an accuracy, or else any with verdicts."""
    usable = [
        name
        for name, outcomes in measures.items()
        if outcomes.is_rate or outcomes.has_own_scale or name == BITS
    ]
    in_order = [*wanted, *(name for name in usable if measures[name].is_rate), *usable]
    return next((name for name in in_order if name in usable), "")


def count_missing(logged: ByRow, measures: Mapping[str, Outcomes], metric: str) -> int:
    """Return how many items lack a value for a metric. Those that go by other metrics do not lack it."""
    with_any_value = set[int]().union(*(outcomes.values.index for outcomes in measures.values()))
    without_value = logged.keys() - set(measures[metric].values.index)
    return sum(metric in logged[row].values or row not in with_any_value for row in without_value)


def answers_of(
    logged: ByRow, items: Mapping[int, Item], outcomes: Outcomes, graded: Graded | None, keeps_text: bool
) -> pd.DataFrame:
    """Return what the report shows of each answer. An item with several samples goes by most of them."""
    rows = outcomes.values.index
    answers = graded.answers.loc[rows] if graded else pd.DataFrame(np.nan, rows, list(ANSWER_COLUMNS))
    is_right = outcomes.values > 0.5
    if outcomes.is_rate:
        gold = pd.Series([items[row].gold for row in rows], rows)
        # By a metric of the task's own, the likeliest choice may not be the one that counts.
        chosen = answers["prediction"].astype(float)
        answers = answers.assign(
            prediction=chosen.where(chosen != gold).mask(is_right, gold), gold=gold, correct=is_right
        )
    answers = answers.astype(dict.fromkeys(("prediction", "gold", "correct"), "Int64"))
    if keeps_text and any(any(logged[row].answers) for row in rows):

        def typical_answer(row: int) -> str:
            samples = zip(logged[row].answers, logged[row].values.get(outcomes.metric, ()), strict=False)
            return next(
                (text for text, value in samples if (value > 0.5) == is_right[row]),
                "".join(logged[row].answers[:1]),
            )

        answers["written"] = list(map(typical_answer, rows))
    return answers.rename_axis("row")


def logged_evaluation(
    task: LoggedTask,
    logged: ByRow,
    stored: StoredScores,
    subject: Subject,
    items_file: ItemsFile,
    wanted_metric: str,
    keeps_text: bool,
) -> Evaluation:
    """Return a log's evaluation. `logged` has its items by their rows, and the report needs `keeps_text`."""
    items = {item.row: item for item in items_file.items}
    measures, passing = logged_measures(logged, task.directions, stored.format == "lm-eval", wanted_metric)
    metric = headline_among(measures, [wanted_metric, stored.metric])
    cautions = list(task.cautions)
    if graded := graded_choices(logged, items, metric):
        measures |= {
            name: outcomes
            for name, outcomes in graded.measures.items()
            if name not in (*measures, *ACCURACIES)
        }
        if not metric and task.totals:
            cautions.append(f"goes by bits per byte, as no item has its own {' or '.join(task.totals)}")
        metric = BITS if wanted_metric == BITS or not metric else metric
    if not metric:
        figures = ", ".join(f"{name} {value:.4g}" for name, value in task.totals.items())
        if figures:
            raise NotApplicable(f"its log has no value for each item, but only {figures}")
        raise NotApplicable("each item's value in its log is missing or NaN, as after a run has diverged")
    lines = with_groups(pd.DataFrame({"row": list(items)}), items_file.items).set_index("row")
    categories = pd.Series({row: item.category for row, item in items.items()})
    for name, outcomes in measures.items():
        rows = outcomes.values.index.rename("row")
        weights = subject_weights(categories[rows]) if stored.weighting == "equal" else None
        measures[name] = replace(
            outcomes,
            values=outcomes.values.set_axis(rows),
            groups=lines["group"][rows] if "group" in lines else None,
            weights=weights if outcomes.weights is None else outcomes.weights,
        )
    if (scored := len(measures[metric].values)) < len(logged):
        shortfall = f"only {scored:,} of its {len(logged):,} items have a value"
        shortfall += "" if metric == "value" else f" for {metric}"
        if scored < count_missing(logged, measures, metric):  # The few that are left would be no fair sample.
            raise NotApplicable(shortfall)
        cautions.append(shortfall)
    departures, conditions = list(task.departures), dict(task.conditions)
    if len(logged) < len(task.items):
        departures.append(f"only {len(logged):,} of the log's items are in the study")
    if len(logged) < min(len(task.items), len(items)):
        cautions.append(
            f"the study has only {len(logged):,} of its log's {len(task.items):,} items{WHOLE_TASK}"
        )
    if metric.startswith("pass@") and passing:
        conditions[f"metric behind {metric}"] = passing[0]
    window = task.model.get("window") if stored.is_text else None
    conditions |= {"window": str(window)} if window else {}
    sizes = (item.weights.get(BITS, 0) for item in logged.values())
    exceeds_window = any(size > window for size in sizes) if window else False
    asking = Asking(
        stored.shots,
        task.shot_draw,
        precision=task.model.get("dtype"),
        published_protocol="lm-eval" if stored.format == "lm-eval" else "",
        departures=tuple(departures),
        window=window,
        exceeds_window=exceeds_window,
        conditions=conditions,
        prompts={row: item.prompt_hash for row, item in logged.items() if item.prompt_hash},
        targets={row: item.target_hash for row, item in logged.items() if item.target_hash},
        is_from_log=True,
        is_from_table=stored.format == "table",
    )
    return Evaluation(
        subject,
        stored.task,
        metric,
        measures,
        asking,
        stored.is_text,
        task.totals if len(logged) == len(task.items) else {},  # They hold only for all items.
        items_file.items,
        items_file.categories,
        answers_of(logged, items, measures[metric], graded, keeps_text),
        raw_scores=graded.scores if graded else None,
        cautions=tuple(cautions),
        parameters=task.model.get("parameters"),
    )
