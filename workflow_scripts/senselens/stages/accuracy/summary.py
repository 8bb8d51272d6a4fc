"""The table that papers print: each task's headline metric, and their average."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from senselens.report.tables import frame
from senselens.scoring.cautions import cautions
from senselens.scoring.metrics import estimate
from senselens.stats import Estimate, Mean, average, clustered_mean, rate_as_mean

from .baselines import standings
from .runs import Run

AVERAGE = "average"
BITS = "bits_per_byte"
COLUMNS = [
    *("model", "series", "step", "shots", "task", "metric", "value", "low", "high", "n"),
    *(BITS, f"{BITS}_low", f"{BITS}_high", "chance", "verdict", "unbeaten", "shots_gain", "shots_p_holm"),
    *("caution", "deleted"),
]
ByTask = Mapping[str, Run]


def by_model(runs: Iterable[Run]) -> dict[tuple[str, int], dict[str, Run]]:
    """For each model and number of shots, its runs by task."""
    found: dict[tuple[str, int], dict[str, Run]] = {}
    for run in runs:
        found.setdefault((run.key.model, run.key.shots), {})[run.key.task] = run
    return found


def averaged_tasks(runs: Iterable[Run]) -> list[str]:
    tasks = list(dict.fromkeys(run.key.task for run in runs if run.role.in_average))
    return [] if AVERAGE in tasks else tasks  # a user's task may have that name


def pooled(means: Mapping[str, Mean], runs: ByTask, tasks: Sequence[str]) -> Mean | None:
    """The average over `tasks`, or None if one is missing. Two formats of one task are not independent."""
    if not tasks or not means.keys() >= set(tasks):
        return None
    strata: dict[str, list[Mean]] = {}
    for task in tasks:
        strata.setdefault(runs[task].role.questions or task, []).append(means[task])
    return average(strata.values())


def shared_metric(runs: Iterable[Run]) -> str:
    names = {run.metric for run in runs}
    return names.pop() if len(names) == 1 else "headline"


def bits_cells(found: Estimate | None) -> dict[str, float]:
    return (
        {BITS: found.value, f"{BITS}_low": np.maximum(0, found.low), f"{BITS}_high": found.high}
        if found
        else {}
    )


def summary_lines(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    standing, tasks = standings(runs), averaged_tasks(runs)
    for (model, shots), own in by_model(runs).items():
        first = next(iter(own.values()))
        names = {"model": model, "shots": shots, "deleted": int(first.is_deleted)}
        names |= {key: first.model.get(key) for key in ("series", "step")}
        warned = {task: "; ".join(cautions(run.scores, run.items, shots)) for task, run in own.items()}
        for task, run in own.items():
            yield {
                **names,
                "task": task,
                "metric": run.metric,
                **estimate(run.outcomes, run.metric)._asdict(),
                **bits_cells(estimate(run.outcomes, BITS) if BITS in run.outcomes else None),
                "chance": run.outcomes["chance"].mean() if "chance" in run.outcomes else None,
                **standing.get(run.key, {}),
                "caution": warned[task],
            }
        if accuracy := pooled({task: rate_as_mean(x.right, x.groups) for task, x in own.items()}, own, tasks):
            bits = {
                task: clustered_mean(x.outcomes[BITS], x.groups)
                for task, x in own.items()
                if BITS in x.outcomes
            }
            mean_bits, found = pooled(bits, own, tasks), accuracy.estimate()
            flagged = [task for task in tasks if warned[task]]
            yield {
                **names,
                "task": AVERAGE,
                "metric": shared_metric(own[task] for task in tasks),
                **found._replace(low=max(0, found.low), high=min(1, found.high))._asdict(),
                **bits_cells(mean_bits.estimate() if mean_bits else None),
                "caution": f"see {', '.join(flagged)}" if flagged else "",
            }


def summary_table(runs: Sequence[Run]) -> pd.DataFrame:
    return frame(summary_lines(runs), COLUMNS).astype({"step": "Int64"})


def category_lines(runs: Iterable[Run]) -> Iterator[dict[str, Any]]:
    for run in runs:
        categories = pd.Series({item.row: item.category for item in run.items}).reindex(run.outcomes.index)
        if categories.any():
            for category, own in run.outcomes.groupby(categories.replace("", "(none)")):
                yield {
                    **run.key._asdict(),
                    "category": category,
                    "metric": run.metric,
                    **estimate(own, run.metric)._asdict(),
                }


def category_table(runs: Iterable[Run]) -> pd.DataFrame:
    return frame(category_lines(runs), ["task", "model", "shots", "category", "metric", *Estimate._fields])
