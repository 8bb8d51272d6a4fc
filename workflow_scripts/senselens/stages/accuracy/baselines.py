"""Each run against chance, and against the baselines that need no reasoning."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from scipy.stats import binomtest

from senselens.report.tables import DIFFERENCE, frame, paired, with_holm
from senselens.report.wording import direction
from senselens.stats import mean_difference, rate

from .runs import Run, ScoresKey

BASELINES = {
    "majority": "the majority label",
    "shortest": "the shortest choice",
    "longest": "the longest choice",
    "choices_alone": "the choices alone",
}
BEATS_ALL = "beats chance and measured baselines"
BEATS_CHANCE = "beats chance, not all baselines"
UNCLEAR = "may be chance"
BELOW = "below chance"


def against_chance(run: Run, right: pd.Series) -> dict[str, Any]:
    """The exact binomial test, which is cautious if items differ in their number of choices."""
    chance, accuracy = run.outcomes["chance"].mean(), rate(right, run.groups)
    if run.groups is None:
        p = binomtest(int(right.sum()), accuracy.n, chance).pvalue
    else:
        p = mean_difference(right, run.outcomes["chance"], run.groups).p
    return dict(zip(DIFFERENCE, (*(bound - chance for bound in accuracy[:3]), p, accuracy.n), strict=True))


def tests(runs: Sequence[Run], headline: bool) -> Iterator[dict[str, Any]]:
    right = {run.key: run.right if headline else run.outcomes["acc"] for run in runs}
    for run in runs:
        if "chance" in run.outcomes:
            yield {**run.key._asdict(), "baseline": "chance", **against_chance(run, right[run.key])}
        others = {name: run.outcomes[name] for name in BASELINES if name in run.outcomes}
        if run.key.shots and run.key._replace(shots=0) in right:
            others["zero_shot"] = right[run.key._replace(shots=0)]
        for name, other in others.items():
            yield {**run.key._asdict(), "baseline": name, **paired(right[run.key], other, run.groups)}


def baseline_table(runs: Sequence[Run], headline: bool = False) -> pd.DataFrame:
    """For `acc`, or for each task's headline metric."""
    return with_holm(
        frame(tests(runs, headline), [*ScoresKey._fields, "baseline", *DIFFERENCE]), ["task", "baseline"]
    )


def standings(runs: Sequence[Run]) -> dict[Any, dict[str, Any]]:
    """By run: its verdict, the baselines that it is not shown to beat, and what its shots change."""
    found = {}
    for key, lines in baseline_table(runs, headline=True).groupby(list(ScoresKey._fields), sort=False):
        by_name = {line.baseline: line for line in lines.itertuples()}
        unbeaten = [name for name in BASELINES if name in by_name and direction(by_name[name]) < 1]
        verdicts = {1: BEATS_CHANCE if unbeaten else BEATS_ALL, 0: UNCLEAR, -1: BELOW}
        verdict = verdicts[direction(by_name["chance"])] if "chance" in by_name else None
        found[key] = {"verdict": verdict, "unbeaten": " ".join(unbeaten)}
        if shots := by_name.get("zero_shot"):
            found[key] |= {"shots_gain": shots.difference, "shots_p_holm": shots.p_holm}
    return found
