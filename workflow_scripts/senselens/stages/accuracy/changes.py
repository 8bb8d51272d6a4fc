"""Paired tests of a checkpoint against the one before, and of one format against the other."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from senselens.report.tables import DIFFERENCE, frame, paired, with_holm
from senselens.stats import Mean, mean_difference

from .runs import Run
from .summary import AVERAGE, BITS, ByTask, averaged_tasks, by_model, pooled, shared_metric

COLUMNS = ["model", "reference", "shots", "task", "metric", *DIFFERENCE[:-1], "p_holm", "n", "detectable"]


def wanted_pairs(runs: Sequence[Run], reference: str | None) -> list[tuple[str, str]]:
    """Each model with what it is compared with. A reference that the user names is compared with all."""
    series = {run.key.model: run.model.get("series") for run in runs}
    if reference and runs and reference not in series:
        print(f"Warning: {reference}, the reference, has no accuracy, so no model is compared with it.")
    groups: dict[str, list[str]] = {}  # each series, and each other model by itself
    for model, name in series.items():
        groups.setdefault(name or model, []).append(model)
    pairs = []
    for models in groups.values():
        other = reference or next(iter(groups.values()))[-1]
        for before, model in zip([None, *models], models, strict=False):
            pairs += [(model, before)] if before else []
            if reference or model == models[-1] or not (before or series[other]):
                pairs.append((model, other))
    # Two neighbours of which the later is the reference are compared once.
    return [(a, b) for a, b in dict.fromkeys(pairs) if a != b and not (b == reference and (b, a) in pairs)]


def difference(first: pd.Series, second: pd.Series, groups: pd.Series | None) -> Mean:
    rows = first.index.intersection(second.index)
    return mean_difference(first[rows], second[rows], None if groups is None else groups[rows])


def cells(found: Mean, metric: str) -> dict[str, Any]:
    value, low, high, n = found.estimate()
    test = {"difference": value, "low": low, "high": high, "p": found.p, "n": n}
    return {"metric": metric, **test, "detectable": found.detectable(is_rate=metric != BITS)}


def change_lines(new: ByTask, old: ByTask, averaged: Sequence[str]) -> Iterator[dict[str, Any]]:
    tasks = [task for task in new if task in old]
    accuracy = {task: difference(new[task].right, old[task].right, new[task].groups) for task in tasks}
    for task in tasks:
        test = paired(new[task].right, old[task].right, new[task].groups)  # exact, where there are no groups
        yield {"task": task, **cells(accuracy[task], shared_metric([new[task], old[task]])), **test}
    if found := pooled(accuracy, new, averaged):
        metric = shared_metric(side[task] for side in (new, old) for task in averaged)
        yield {"task": AVERAGE, **cells(found, metric)}
    bits = {
        task: difference(new[task].outcomes[BITS], old[task].outcomes[BITS], new[task].groups)
        for task in tasks
        if BITS in new[task].outcomes and BITS in old[task].outcomes
    }
    yield from ({"task": task, **cells(change, BITS)} for task, change in bits.items())
    if found := pooled(bits, new, averaged):
        yield {"task": AVERAGE, **cells(found, BITS)}


def changes_table(runs: Sequence[Run], reference: str | None) -> pd.DataFrame:
    """Holm's correction runs over the tasks of one comparison and measure. An average is a test apart."""
    found, averaged = by_model(runs), averaged_tasks(runs)
    lines = [
        {"model": model, "reference": other, "shots": shots, **line}
        for model, other in wanted_pairs(runs, reference)
        for shots in sorted({shots for name, shots in found if name == model and (other, shots) in found})
        for line in change_lines(found[model, shots], found[other, shots], averaged)
    ]
    table = frame(lines, COLUMNS)
    table = table.assign(in_bits=table["metric"] == BITS, is_average=table["task"] == AVERAGE)
    return with_holm(table, ["model", "reference", "shots", "in_bits", "is_average"])[COLUMNS]


def formats_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A task with lettered options, less the same task as cloze."""
    lines = []
    for own in by_model(runs).values():
        for pair in combinations(own.values(), 2):
            cloze, letters = sorted(pair, key=lambda run: run.role.lettered)
            if letters.role.lettered > cloze.role.lettered and letters.role.questions == cloze.role.questions:
                names = {"letters": letters.key.task, "cloze": cloze.key.task, "cloze_metric": cloze.metric}
                lines.append(
                    {"model": cloze.key.model, "shots": cloze.key.shots, **names}
                    | paired(letters.right, cloze.right, cloze.groups)
                )
    return with_holm(
        frame(lines, ["model", "shots", "letters", "cloze", "cloze_metric", *DIFFERENCE]), ["model", "shots"]
    )
