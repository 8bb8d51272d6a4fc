"""The summary table as the figures and the report use it."""

import pandas as pd

from senselens.report.wording import series_name

from .baselines import BASELINES

RUN = ["task", "model", "shots"]
METRICS = ["acc", "acc_norm", "acc_pmi", "cross_entropy", "perplexity", *BASELINES]


def headline_runs(summary: pd.DataFrame, accuracy: pd.DataFrame) -> pd.DataFrame:
    """One line per run, with its `label`, its size and its other metrics. One that it lacks is NaN."""
    values = accuracy.pivot(index=RUN, columns="metric", values="value").reindex(columns=METRICS)
    sizes = accuracy.drop_duplicates(RUN).set_index(RUN)["parameters"]
    runs = summary.merge(accuracy[RUN].drop_duplicates().reset_index(), on=RUN).sort_values("index")
    labels = [series_name(x.task, x.model, x.shots) for x in runs.itertuples()]
    return runs.join(values, on=RUN).join(sizes, on=RUN).assign(label=labels).reset_index(drop=True)


def latest(lines: pd.DataFrame) -> pd.DataFrame:
    """Without the checkpoints that have a later one in their series."""
    return lines[lines["series"].isna() | (lines["step"] == lines.groupby("series")["step"].transform("max"))]
