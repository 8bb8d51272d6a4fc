"""What the accuracy tables say, in plain sentences."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.results import Results
from senselens.report.section import Finding
from senselens.report.wording import corrected_p, counted, direction, interval, listed, percent, series_name

from .plan import SCORES
from .runs import BASELINES, BEATS_ALL, BEATS_CHANCE, BELOW, UNCLEAR, Standing, standings

SPELLED_OUT = 2  # up to so many runs of a task get a sentence each
GROUPS = {
    BEATS_ALL: "Above chance and every no-reasoning baseline measured",
    BEATS_CHANCE: "Above chance, but not shown to beat every baseline",
    UNCLEAR: "Cannot be told from chance",
    BELOW: "Below chance",
}


def run_sentence(run: Any, name: str, standing: Standing) -> str:
    chance = f"chance ({percent(run.chance)})"
    unbeaten = (
        f"{BASELINES[baseline]} ({percent(getattr(run, baseline))})" for baseline in standing.unbeaten
    )
    measured = "" if standing.tested == len(BASELINES) else " measured (the choices alone were not)"
    verdict = {
        BEATS_ALL: f"beats {chance} and every no-reasoning baseline{measured}",
        BEATS_CHANCE: f"beats {chance}, but is not shown to beat {listed(unbeaten, last='or')}",
        UNCLEAR: f"cannot be told from {chance}",
        BELOW: f"is below {chance}",
    }[standing.verdict]
    accuracy = interval(run.acc, run.low, run.high, unit="%")
    return f"{name} gets {accuracy} of {counted(run.n, 'item')} right, which {verdict}."


def against_baselines(results: Results, runs: list[Any], found: dict[Any, Standing]) -> Iterator[str]:
    """`runs` are one task's, the most accurate first."""
    standing = [found[run.task, run.model, run.shots] for run in runs]
    names = [results.run_name(SCORES, run) for run in runs]
    if len(runs) <= SPELLED_OUT:
        yield from map(run_sentence, runs, names, standing)
        return
    yield f"The highest of {len(runs)} results: {run_sentence(runs[0], names[0], standing[0])}"
    for verdict, heading in GROUPS.items():
        group = [name for name, own in zip(names, standing, strict=True) if own.verdict == verdict]
        if group:
            yield f"{heading}: {f'all {len(runs)}' if len(group) == len(runs) else listed(group, 3)}."


def between_models(tests: pd.DataFrame, best: Any) -> Iterator[str]:
    lines = list(tests.itertuples())
    if len(lines) == 1:
        (line,) = lines
        first, second = (series_name(line.task, model) for model in (line.model_a, line.model_b))
        first, second = (first, second) if line.difference >= 0 else (second, first)
        setting = f"With {counted(line.shots, 'shot')}, the" if line.shots else "The"
        verdict = "is real" if direction(line) else "may be noise"
        lead = f"{setting} {100 * abs(line.difference):.1f}-point lead of {first} over {second} {verdict}"
        yield f"{lead} ({corrected_p(line)})." if line.difference else f"{first} and {second} are level."
    elif lines:
        real = sum(bool(direction(line)) for line in lines)
        rest = "" if real == len(lines) else "; the rest may be noise" if real else "; all may be noise"
        yield f"Of {len(lines)} differences between models, {real} {'is' if real == 1 else 'are'} real{rest}."
        close = [
            series_name(line.task, line.model_b if line.model_a == best.model else line.model_a)
            for line in lines
            if line.shots == best.shots and best.model in (line.model_a, line.model_b) and not direction(line)
        ]
        if close and real:
            yield f"{series_name(best.task, best.model)} cannot be told from {listed(close, 3, 'or')}."


def from_shots(tests: pd.DataFrame) -> Iterator[str]:
    lines = list(tests.itertuples())
    for sign, verb in ((1, "help"), (-1, "hurt")):
        changed = [
            f"{line.model} ({100 * line.difference:+.1f} points with {line.shots})"
            for line in lines
            if direction(line) == sign
        ]
        if changed:
            yield f"Shots {verb} {listed(changed, 3)}."
    if unclear := sum(not direction(line) for line in lines):
        cases = "" if unclear == len(lines) else f" in the other {counted(unclear, 'case')}"
        yield f"What shots change may be noise{cases}."


def findings(results: Results, every_run: pd.DataFrame, compared: pd.DataFrame) -> Iterator[Finding]:
    baselines = results.tables["baselines"]
    found = standings(baselines)
    for task, own in every_run.groupby("task", sort=False):
        runs = list(own.sort_values("acc", ascending=False, kind="stable").itertuples())
        sentences = [
            *against_baselines(results, runs, found),
            *between_models(compared[compared["task"] == task], runs[0]),
            *from_shots(baselines[(baselines["task"] == task) & (baselines["baseline"] == "zero_shot")]),
        ]
        yield Finding(task, " ".join(sentences))
    for task in results.tables["predictions"]["task"].unique():
        if task not in set(every_run["task"]):
            yield Finding(task, "The items have no answers, so there are predictions and no accuracy.")
