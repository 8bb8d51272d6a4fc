"""The fine-tuning stage's section of the report."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.files import read_json
from senselens.models.folders import TRAINING_FILE
from senselens.paths import FINE_TUNED_MODEL
from senselens.report.exports import Table
from senselens.report.notes import COUNTS
from senselens.report.results import Results
from senselens.report.section import RATES, Finding, Note, Section, name_cells, text_table
from senselens.report.wording import (
    corrected_p,
    counted,
    direction,
    estimate,
    hundredths,
    interval,
    listed,
    number,
    p_value,
    percent,
    series_name,
    whole,
)
from senselens.stages.accuracy.plan import SCORES

SPELLED_OUT = 2  # up to so many runs of a task get a sentence each


def tuning_sentence(results: Results, run: Any) -> str:
    verdict = {1: "a real gain", -1: "a real loss", 0: "which may be noise"}[direction(run)]
    sentence = (
        f"{results.run_name(SCORES, run)} goes from {percent(run.base_accuracy)} to {percent(run.accuracy)}: "
        f"{estimate(run, 'difference', '+.1f', unit=' points')}, {verdict} ({corrected_p(run)})."
    )
    if run.low <= run.chance <= run.high:
        sentence += f" Its interval holds chance ({percent(run.chance)})."
    if run.base_acc_norm > run.base_accuracy:
        sentence += f" Scored per character, its base model already gets {percent(run.base_acc_norm)}."
    return sentence


def findings(results: Results) -> Iterator[Finding]:
    for task, own in results.tables["finetune"].groupby("task", sort=False):
        measured = own.dropna(subset="accuracy").sort_values("difference", ascending=False, kind="stable")
        runs = list(measured.itertuples())
        if not runs:
            sentences = ["The evaluation items have no answers, so the gain cannot be measured."]
        elif len(runs) <= SPELLED_OUT:
            sentences = [tuning_sentence(results, run) for run in runs]
        else:
            signs = [direction(run) for run in runs]
            sentences = [
                f"Of {len(runs)} runs, {signs.count(1)} gave a real gain, {signs.count(-1)} a real loss, and "
                f"{signs.count(0)} a change that may be noise.",
                f"The best change: {tuning_sentence(results, runs[0])}",
            ]
        flagged = [
            f"{series_name(task, run.model)} ({counted(run.validation_items, 'item')})"
            for run in own.itertuples()
            if run.at_chance
        ]
        if flagged:
            sentences.append(f"Flagged as at chance on held-out training items: {listed(flagged)}.")
        yield Finding(task, " ".join(sentences))


def tuning_verdict(run: Any) -> str:
    verdicts = {1: "real gain", -1: "real loss", 0: "may be noise"}
    verdict = "no answers" if pd.isna(run.accuracy) else verdicts[direction(run)]
    return f"{verdict}; at chance" if run.at_chance else verdict


def tables(results: Results) -> Iterator[Table]:
    yield from text_table(
        "finetune",
        "Accuracy before and after fine-tuning",
        f"{RATES} The base model is zero-shot, on the same items. p is from McNemar's exact test, with "
        "Holm's correction over a task's runs. A run at chance did no better than guessing on its held-out "
        "training items.",
        (
            name_cells(run)
            | {
                "n": results.n_cell(SCORES, run),
                "Base": hundredths(run.base_accuracy),
                "Fine-tuned": interval(run.accuracy, run.low, run.high),
                "Change": estimate(run, "difference", "+.1f"),
                "p": p_value(run.p_holm),
                "Cross-entropy": f"{number(run.base_cross_entropy)} to {number(run.cross_entropy)}",
                "Verdict": tuning_verdict(run),
            }
            for run in results.tables["finetune"].itertuples()
        ),
        range(2, 8),
    )
    yield from text_table(
        "seeds",
        "Fine-tuning over seeds",
        "Accuracy in percent: the mean over seeds, its standard deviation, and the lowest and highest.",
        (
            {"Task": line.task, "Base": line.base, "Recipe": line.recipe, "Seeds": whole(line.seeds)}
            | {"Mean": hundredths(line.accuracy), "SD": hundredths(line.accuracy_sd)}
            | {"Lowest": hundredths(line.accuracy_min), "Highest": hundredths(line.accuracy_max)}
            for line in results.tables["seeds"].dropna(subset="accuracy_sd").itertuples()
        ),
        range(3, 8),
    )


def notes(results: Results) -> Iterator[Note]:
    for run in results.tables["finetune"].itertuples():
        name = series_name(run.task, run.model)
        counts = [
            (run.truncated, COUNTS["truncated"]),
            (run.also_in_evaluation, "Removed, as also evaluated"),
        ]
        for count, text in counts:
            if count > 0:
                yield Note("finetune", run.task, f"{text}: {counted(count, 'training item')}.", name)


def settings(results: Results) -> Iterator[tuple[str, Any]]:
    for model in results.find(FINE_TUNED_MODEL):
        record = read_json(Path(read_json(model.path)["folder"], TRAINING_FILE))
        sizes = {key: record[key] for key in ("training_items", "validation_items", "best_epoch")}
        yield model.model, (record["settings"] | sizes).items()


def build_section(results: Results) -> Section:
    measured = [] if "accuracy" in results.tables else results.find(SCORES)  # or else that stage lists them
    return Section(
        "Fine-tuning", findings(results), list(tables(results)), measured, notes(results), settings(results)
    )
