"""All of the accuracy stage's tables, from its scores files."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import write_provenance
from senselens.report.tables import DIFFERENCE, frame, paired, with_holm, write_tables
from senselens.scoring import metrics

from .baselines import baseline_table
from .changes import changes_table, formats_table
from .plan import TaskRole
from .runs import Run, ScoresKey, read_runs
from .summary import category_table, summary_table


def between_models(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    for task, own in groupby(runs, key=lambda run: run.key.task):
        for a, b in combinations(own, 2):
            if a.key.shots == b.key.shots:
                names = {"task": task, "model_a": a.key.model, "model_b": b.key.model, "shots": a.key.shots}
                yield names | paired(a.outcomes["acc"], b.outcomes["acc"], a.groups)


def stacked(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat([part for part in parts if len(part)] or [pd.DataFrame()]).reindex(columns=columns)


def build(
    out: Mapping[str, Path],
    scores: Sequence[Path],
    kept: Sequence[Path],
    roles: dict[str, TaskRole],
    reference: str | None,
) -> None:
    """`out` has the path of each table."""
    runs, dropped = read_runs(scores, kept, roles)
    answered = [run for run in runs if not run.outcomes.empty]
    accuracies = [
        metrics.summarise(x.scores).assign(**x.key._asdict(), parameters=x.model.get("parameters"))
        for x in runs
    ]
    predictions = [metrics.predictions(x.scores).reset_index().assign(**x.key._asdict()) for x in runs]
    compared = frame(between_models(answered), ["task", "model_a", "model_b", *DIFFERENCE, "shots"])
    tables = {
        "summary": summary_table(answered),
        "changes": changes_table(answered, reference),
        "categories": category_table(answered),
        "formats": formats_table(answered),
        "accuracy": stacked(accuracies, [*ScoresKey._fields, *metrics.SUMMARY_COLUMNS, "parameters"]),
        "comparisons": with_holm(compared, ["task"]),
        "baselines": baseline_table(answered),
        "predictions": stacked(predictions, [*ScoresKey._fields, "row", "prediction", "confidence", "gold"]),
    }
    write_tables({out[name]: table for name, table in tables.items()})
    write_provenance(out["summary"], dropped=dropped, metrics={task: x.metric for task, x in roles.items()})
