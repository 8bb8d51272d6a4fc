"""Runs, and how each stands against chance and the baselines. A run is a model on a task, with k shots."""

from typing import Any, NamedTuple

import pandas as pd

from senselens.report.wording import direction, with_series

BASELINES = {
    "majority": "the majority label",
    "shortest": "the shortest choice",
    "longest": "the longest choice",
    "choices_alone": "the choices alone",
}
RUN = ["task", "model", "shots"]
METRICS = ["acc_norm", "acc_pmi", "cross_entropy", "chance", *BASELINES]
BEATS_ALL = "beats chance and measured baselines"
BEATS_CHANCE = "beats chance, not all baselines"
UNCLEAR = "may be chance"
BELOW = "below chance"


def accuracy_runs(accuracy: pd.DataFrame) -> pd.DataFrame:
    """`low`, `high` and `n` belong to `acc`. A metric that a run lacks is NaN."""
    runs = accuracy[accuracy["metric"] == "acc"].rename(columns={"value": "acc"}).drop(columns="metric")
    values = accuracy.pivot(index=RUN, columns="metric", values="value").reindex(columns=METRICS)
    return with_series(runs.join(values, on=RUN).reset_index(drop=True))


class Standing(NamedTuple):
    verdict: str
    unbeaten: list[str]  # the no-reasoning baselines that the run is not shown to beat
    tested: int  # how many of them were measured: the choices alone need not be


def standings(baselines: pd.DataFrame) -> dict[tuple[Any, ...], Standing]:
    """By task, model and shots."""
    found = {}
    for run, tests in baselines.groupby(RUN, sort=False):
        signs = {test.baseline: direction(test) for test in tests.itertuples()}
        unbeaten = [name for name in BASELINES if signs.get(name, 1) < 1]
        verdicts = {1: BEATS_CHANCE if unbeaten else BEATS_ALL, 0: UNCLEAR, -1: BELOW}
        found[run] = Standing(verdicts[signs["chance"]], unbeaten, len(signs.keys() & BASELINES))
    return found
