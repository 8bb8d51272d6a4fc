"""The report's table of the metrics that only lm-eval's tasks have."""

from collections.abc import Iterator

import pandas as pd

from senselens.report.cells import Number, plain, whole
from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import name_cells, report_table
from senselens.scoring.graders import ACCURACIES
from senselens.statistics.outcomes import BITS

from .headline import METRICS, latest


def lm_eval_metrics_table(results: Results) -> Iterator[Table]:
    """Yield the table of those metrics of lm-eval's tasks that no other table shows, such as mcc and BLEU."""
    summary, lines = results.tables["summary"], results.tables["accuracy"]
    lines = lines[~lines["model"].isin(set(summary["model"]) - set(latest(summary)["model"]))]
    is_shown = lines["metric"].isin([*METRICS, *ACCURACIES, BITS, "chance"]) | (
        lines["metric"] == lines["headline"]
    )
    yield from report_table(
        "lm_eval_metrics",
        "More metrics of lm-eval's tasks",
        "Each is computed by the task's own code, and is on the scale that lm-eval prints. Only a mean over "
        "items has a 95% interval. Of a series, only the last checkpoint is shown.",
        (
            name_cells(x)
            | {"n": whole(x.n), "Metric": x.metric}
            | {
                "Value": plain(x.value, 3)
                if pd.isna(x.low)
                else Number(x.value, x.low, x.high, digits=3, scale=1)
            }
            for x in lines[~is_shown].itertuples()
        ),
    )
