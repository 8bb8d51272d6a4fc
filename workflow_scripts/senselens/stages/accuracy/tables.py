"""Accuracy with its baselines, paired tests between models, and every prediction."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from scipy.stats import binomtest

from senselens.files import read_csv, read_provenance
from senselens.paths import wildcards_of
from senselens.report.tables import DIFFERENCE, frame, paired, with_holm, write_tables
from senselens.scoring import metrics
from senselens.stats import rate

from .plan import SCORES


class ScoresKey(NamedTuple):
    task: str
    model: str
    shots: int


Outcomes = dict[ScoresKey, pd.DataFrame]


def scores_key(path: Path) -> ScoresKey:
    names = wildcards_of(SCORES, path)
    return ScoresKey(names["task"], names["model"], int(names["shots"]))


def between_models(found: Outcomes) -> Iterator[dict[str, Any]]:
    for a, b in combinations(found, 2):
        if (a.task, a.shots) == (b.task, b.shots):
            names = {"task": a.task, "model_a": a.model, "model_b": b.model, "shots": a.shots}
            yield names | paired(found[a]["acc"], found[b]["acc"])


def against_chance(outcomes: pd.DataFrame) -> dict[str, Any]:
    """The exact binomial test, which is cautious if items differ in their number of choices."""
    chance, accuracy = outcomes["chance"].mean(), rate(outcomes["acc"])
    p = binomtest(int(outcomes["acc"].sum()), accuracy.n, chance).pvalue
    return dict(zip(DIFFERENCE, (*(bound - chance for bound in accuracy[:3]), p, accuracy.n), strict=True))


def against_baselines(found: Outcomes) -> Iterator[dict[str, Any]]:
    for key, outcomes in found.items():
        yield {**key._asdict(), "baseline": "chance", **against_chance(outcomes)}
        others = {name: outcomes[name] for name in metrics.BASELINES if name != "chance" and name in outcomes}
        if key.shots and key._replace(shots=0) in found:
            others["zero_shot"] = found[key._replace(shots=0)]["acc"]
        for name, right in others.items():
            yield {**key._asdict(), "baseline": name, **paired(outcomes["acc"], right)}


def build(accuracy: Path, comparisons: Path, baselines: Path, predictions: Path, scores: list[Path]) -> None:
    found: Outcomes = {}
    summaries, answers = [], []
    for path in scores:
        key, table = scores_key(path), read_csv(path)
        size = {"parameters": read_provenance(path)["model"].get("parameters")}
        summaries += [key._asdict() | line | size for line in metrics.summarise(table).to_dict("records")]
        answers += [
            key._asdict() | line for line in metrics.predictions(table).reset_index().to_dict("records")
        ]
        if not (outcomes := metrics.outcomes(table)).empty:
            found[key] = outcomes
    compared = frame(between_models(found), ["task", "model_a", "model_b", *DIFFERENCE, "shots"])
    tested = frame(against_baselines(found), [*ScoresKey._fields, "baseline", *DIFFERENCE])
    tables = {
        accuracy: frame(summaries, [*ScoresKey._fields, *metrics.SUMMARY_COLUMNS, "parameters"]),
        comparisons: with_holm(compared, ["task"]),
        baselines: with_holm(tested, ["task", "baseline"]),
        predictions: frame(answers, [*ScoresKey._fields, "row", "prediction", "confidence", "gold"]),
    }
    write_tables(tables)
