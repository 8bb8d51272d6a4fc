"""Each model's score with and without the flagged items, and whether it gains more on them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.files import read_csv
from senselens.files.roles import Input, Output
from senselens.report.tables import frame, write_tables
from senselens.results.manifest import Manifest
from senselens.scoring.evaluation import read_evaluations
from senselens.statistics.estimate import estimate
from senselens.statistics.intervals import SIGNIFICANCE_LEVEL, Mean, average, holm, mean_difference
from senselens.statistics.outcomes import Outcomes

from .plan import FLAGS, IN_CORPUS, IN_TRAINING

COLUMNS = [
    *("task", "model", "flag", "flagged", "n", "value", "low", "high", "value_without", "low_without"),
    *("high_without", "value_flagged", "metric", "compared_with", "gain_flagged", "extra_gain"),
    *("extra_gain_low", "extra_gain_high", "p"),
]


def lead_on(ours: Outcomes, theirs: Outcomes, rows: pd.Index) -> Mean:
    """Return how much better our model is on these rows. For a loss, lower is better."""
    ours, theirs = ours.on(rows), theirs.on(rows)
    first, second = (ours, theirs) if ours.is_rate else (theirs, ours)
    return mean_difference(first.weighted, second.weighted, ours.groups, ours.is_rate)


def extra_gain(ours: Outcomes, theirs: Outcomes, flagged: pd.Index) -> dict[str, float]:
    """Return the cells that say how much more our model leads on the flagged items than on the rest.

    Flagged items may simply be easier. Then they are easier for the other model too, and this is 0.
    """
    shared = ours.values.index.intersection(theirs.values.index)
    inside, outside = (
        lead_on(ours, theirs, rows) for rows in (shared.intersection(flagged), shared.difference(flagged))
    )
    if min(inside.n, outside.n) < 5:
        return {}
    half = average([[inside], [outside._replace(value=-outside.value)]])
    extra = half._replace(value=2 * half.value, variance=4 * half.variance)
    return {"gain_flagged": inside.value, **extra.estimate().named("extra_gain"), "p": extra.p}


def lines_of(ours: Outcomes, theirs: Outcomes | None, flags: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield one model's line of audit.csv for each flag."""
    rows = ours.values.index
    for flag in FLAGS:
        flagged = rows.intersection(flags.loc[flags["flag"] == flag, "row"])
        line = {"flag": flag, "flagged": len(flagged), "metric": ours.metric, **estimate(ours)._asdict()}
        if len(unflagged := rows.difference(flagged)):
            value, low, high, _ = estimate(ours.on(unflagged))
            line |= {"value_without": value, "low_without": low, "high_without": high}
        if len(flagged):
            line["value_flagged"] = estimate(ours.on(flagged)).value
        # The other flags come from the models' own answers, or have nothing to do with their training.
        if theirs and len(flagged) and len(unflagged) and flag in (IN_CORPUS, IN_TRAINING):
            line |= extra_gain(ours, theirs, flagged)
        yield line


def audit_tables(
    out: list[Output], flags: list[Input], scores: list[Input], manifest: Manifest, pairs: dict[str, str]
) -> None:
    """Write audit.csv. --pairs has each audited model, with the model that it is compared with."""
    flagged = {path.stem: read_csv(path) for path in flags}
    outcomes_by_case = {
        (evaluation.task, evaluation.subject.name): evaluation.outcomes
        for evaluation in read_evaluations(scores, manifest, by_answers=True)
        if evaluation.measures
    }
    lines = (
        line | {"task": task, "model": model, "compared_with": pairs[model] if "p" in line else None}
        for (task, model), outcomes in outcomes_by_case.items()
        if model in pairs and task in flagged
        for line in lines_of(outcomes, outcomes_by_case.get((task, pairs[model])), flagged[task])
    )
    table = frame(lines, COLUMNS).astype(dict.fromkeys(("p", "extra_gain", "gain_flagged"), float))
    p_holm = table.groupby("model")["p"].transform(holm)
    is_raised = (p_holm < SIGNIFICANCE_LEVEL) & (table["extra_gain"] > 0) & (table["gain_flagged"] > 0)
    write_tables(
        out, audit=table.assign(p_holm=p_holm, raised=is_raised.astype("Int64").where(p_holm.notna()))
    )
