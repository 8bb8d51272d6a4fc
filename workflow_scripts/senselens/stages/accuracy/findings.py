"""What the accuracy tables say, in a few plain sentences."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.section import Finding
from senselens.report.wording import SIGNIFICANCE_LEVEL, corrected_p, counted, direction, interval, listed

from .baselines import BASELINES, BEATS_ALL, BEATS_CHANCE, BELOW, UNCLEAR
from .headline import latest
from .summary import AVERAGE, BITS

MOST_MODELS = 3  # that get a sentence of each kind


def overall(lines: pd.DataFrame) -> Any:
    """The line that sums up one comparison: the average, or the task if there is only one."""
    is_average = lines["task"] == AVERAGE
    found = lines[~is_average] if (~is_average).sum() == 1 else lines[is_average]
    return next(found.itertuples(), None)


def change_verdict(line: Any) -> str:
    sign = direction(line) * (-1 if line.metric == BITS else 1)
    return {1: "better", -1: "worse", 0: "may be noise"}[sign]


def real_changes(lines: pd.DataFrame) -> str:
    """For example, "worse on piqa and boolq"."""
    tasks = [line for line in lines.itertuples() if line.task != AVERAGE]
    named = {word: [x.task for x in tasks if change_verdict(x) == word] for word in ("better", "worse")}
    return "; ".join(f"{word} on {listed(names)}" for word, names in named.items() if names)


def change_sentences(lines: pd.DataFrame) -> Iterator[str]:
    accuracy, bits = lines[lines["metric"] != BITS], lines[lines["metric"] == BITS]
    if line := overall(accuracy):
        size = (
            f"{interval(line.difference, line.low, line.high, '+.1f', unit=' points')}, {corrected_p(line)}"
        )
        if direction(line):
            yield f"Accuracy is {change_verdict(line)}: {size}."
        else:
            yield f"The change in accuracy may be noise: {size}."
            items = counted(line.n, "item")
            yield f"These {items} could have shown a change of about {100 * line.detectable:.1f} points."
    if len(accuracy) > 2 and (tasks := real_changes(accuracy)):
        yield f"By task, it is {tasks}."
    if (line := overall(bits)) and direction(line):
        size = interval(line.difference, line.low, line.high, "+.3f", 1)
        how = "more" if line.difference < 0 else "less"
        yield f"It finds the right answers {how} likely: {size} bits per byte."


def on_changes(summary: pd.DataFrame, changes: pd.DataFrame) -> Iterator[Finding]:
    final = changes[changes["model"].isin(latest(summary)["model"])]
    for (model, reference, shots), lines in list(final.groupby(["model", "reference", "shots"], sort=False))[
        :MOST_MODELS
    ]:
        if text := " ".join(change_sentences(lines)):
            yield Finding(f"{model} against {reference}" + (f", {shots}-shot" if shots else ""), text)


def standing_sentences(runs: pd.DataFrame) -> Iterator[str]:
    wordings = {
        BEATS_ALL: "It beats chance and every measured baseline on",
        UNCLEAR: "It cannot be told from chance on",
        BELOW: "It is below chance on",
    }
    for verdict, wording in wordings.items():
        if len(tasks := runs.loc[runs["verdict"] == verdict, "task"]):
            yield f"{wording} {listed(tasks, 8)}."
    for run in runs[runs["verdict"] == BEATS_CHANCE].itertuples():
        unbeaten = listed((BASELINES[name] for name in run.unbeaten.split()), last="or")
        yield f"On {run.task} it beats chance, but is not shown to beat {unbeaten}."
    for run in runs[runs["shots_p_holm"] < SIGNIFICANCE_LEVEL].itertuples():
        verb = "help" if run.shots_gain > 0 else "hurt"
        yield f"On {run.task}, shots {verb}: {100 * run.shots_gain:+.1f} points."
    for run in runs.dropna(subset="caution").itertuples():
        yield f"Caution on {run.task}: {run.caution}."


def findings(summary: pd.DataFrame, changes: pd.DataFrame, runs: pd.DataFrame) -> Iterator[Finding]:
    yield from on_changes(summary, changes)
    by_model = list(latest(runs).groupby("label", sort=False))
    by_model.sort(key=lambda found: (-len(found[1]), -found[1]["value"].mean()))
    for label, own in by_model[:MOST_MODELS]:
        if text := " ".join(standing_sentences(own)):
            yield Finding(label, text)
