"""The summary table as the figures and the report use it."""

from typing import Any

import pandas as pd

from senselens.report.exports import UNLIKE
from senselens.report.results import Results
from senselens.report.wording import model_label
from senselens.scoring.evaluation import KEY
from senselens.statistics.outcomes import PERPLEXITIES
from senselens.statistics.verdicts import WORSE

from .summary import BASELINES

LAST_SHOWN = 12
METRICS = ["acc", "acc_norm", "acc_pmi", "cross_entropy", *PERPLEXITIES, "flexible_match", *BASELINES]


def marks(line: Any, with_caution: bool = False) -> str:
    """What follows a figure that has a caution, or that cannot be set beside a published one."""
    caution = "†" if with_caution and pd.notna(line.caution) else ""
    return caution + (UNLIKE if pd.notna(getattr(line, "departures", None)) else "")


def headline_lines(summary: pd.DataFrame, accuracy: pd.DataFrame) -> pd.DataFrame:
    """One line per evaluation, with its `label`, its size and its other metrics. One that it lacks is NaN."""
    values = accuracy.pivot(index=KEY, columns="metric", values="value").reindex(columns=METRICS)
    lines = accuracy[[*KEY, "parameters"]].drop_duplicates(KEY).merge(summary, on=KEY).join(values, on=KEY)
    labels = [model_label(x.task, x.model, x.shots) for x in lines.itertuples()]
    return lines.assign(label=pd.Series(labels, dtype=object))


def latest(lines: pd.DataFrame) -> pd.DataFrame:
    """Without the checkpoints that have a later one in their series."""
    return lines[
        lines["series"].isna() | (lines["position"] == lines.groupby("series")["position"].transform("max"))
    ]


def in_detail(results: Results, lines: pd.DataFrame) -> pd.DataFrame:
    """Of a long run, only the lines of its first and last checkpoints, and of those where it got worse."""
    summary, changes = results.tables["summary"], results.tables["changes"]
    places = summary.groupby("series")["position"]
    is_middle = (places.rank(method="dense") > 1) & (
        places.rank(method="dense", ascending=False) > LAST_SHOWN
    )
    worse = changes[changes["verdict"] == WORSE]
    largest = worse.loc[worse["difference"].abs().sort_values(ascending=False, kind="stable").index[:1]]
    breaks = pd.concat([largest, worse.drop_duplicates("model").tail(LAST_SHOWN)])
    hidden = set(summary.loc[is_middle, "model"]) - {*breaks["model"], *breaks["reference"]}
    return lines[~lines["model"].isin(hidden)]
