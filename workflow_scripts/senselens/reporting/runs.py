"""The accuracy table with one line for each run: a model on a task, with some number of shots."""

import pandas as pd

from senselens.reporting.wording import BASELINES, with_series

RUN = ["task", "model", "shots"]
METRICS = ["acc_norm", "acc_pmi", "cross_entropy", "chance", *BASELINES]


def accuracy_runs(accuracy: pd.DataFrame) -> pd.DataFrame:
    """`low`, `high` and `n` belong to `acc`. A metric that a run lacks is NaN."""
    runs = accuracy[accuracy["metric"] == "acc"].rename(columns={"value": "acc"}).drop(columns="metric")
    values = accuracy.pivot(index=RUN, columns="metric", values="value").reindex(columns=METRICS)
    return with_series(runs.join(values, on=RUN).reset_index(drop=True))
