"""The summary table as the figures and the report use it."""

import pandas as pd

from senselens.report.wording import series_name

from .baselines import BASELINES

RUN = ["task", "model", "shots"]
METRICS = ["acc", "acc_norm", "acc_pmi", "cross_entropy", "perplexity", *BASELINES]


def headline_runs(summary: pd.DataFrame, accuracy: pd.DataFrame) -> pd.DataFrame:
    """One line per run, with its `label`, its size and its other metrics. One that it lacks is NaN."""
    values = accuracy.pivot(index=RUN, columns="metric", values="value").reindex(columns=METRICS)
    runs = accuracy[[*RUN, "parameters"]].drop_duplicates(RUN).merge(summary, on=RUN).join(values, on=RUN)
    labels = [series_name(x.task, x.model, x.shots) for x in runs.itertuples()]
    return runs.assign(label=pd.Series(labels, dtype=object))


def latest(lines: pd.DataFrame) -> pd.DataFrame:
    """Without the checkpoints that have a later one in their series."""
    return lines[lines["series"].isna() | (lines["step"] == lines.groupby("series")["step"].transform("max"))]
