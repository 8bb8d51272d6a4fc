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

from .verdicts import ADDED_NOTHING, AT_CHANCE

SPELLED_OUT = 2  # up to so many runs of a task get a sentence each
HELD_OUT = {
    ADDED_NOTHING: "Training added nothing on held-out training items, so the weights are the base model's",
    AT_CHANCE: "At chance on held-out training items",
}
VERDICTS = {1: "real gain", -1: "real loss", 0: "may be noise"}


def by_headline(results: Results) -> pd.DataFrame:
    """The runs, with the headline metric's figures in place of those of acc."""
    runs = results.tables["finetune"]
    headline = runs.filter(like="headline_").rename(columns=lambda name: name.removeprefix("headline_"))
    return runs.drop(columns=headline.columns, errors="ignore").join(headline)


def advice(runs: pd.DataFrame) -> str:
    worse = runs[(runs["objective"] == "head") & (runs["difference"] < 0)]
    if worse.empty:
        return ""
    names = listed(list(worse["model"]))
    return f"Below the base model: {names}. A new head starts from nothing. Try `recipe: auto`."


def tuning_sentence(results: Results, run: Any) -> str:
    verdict = {1: "a real gain", -1: "a real loss", 0: "which may be noise"}[direction(run)]
    before = percent(run.base_value) + ("" if run.metric == "acc" else f" ({run.metric})")
    sentence = (
        f"{results.run_name(SCORES, run)} goes from {before} to {percent(run.value)}: "
        f"{estimate(run, 'difference', '+.1f', unit=' points')}, {verdict} ({corrected_p(run)})."
    )
    if run.low <= run.chance <= run.high:
        sentence += f" Its interval holds chance ({percent(run.chance)})."
    elif run.low > run.chance and (run.choices_alone >= run.accuracy or run.choices_alone_p >= 0.05):
        sentence += (
            f" With the choices alone it gets {percent(run.choices_alone)}, so it may not read the question."
        )
    return sentence


def findings(results: Results) -> Iterator[Finding]:
    for task, own in by_headline(results).groupby("task", sort=False):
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
        for verdict, text in HELD_OUT.items():
            flagged = own[own["held_out"] == verdict].itertuples()
            if names := [
                f"{series_name(task, x.model)} ({counted(x.validation_items, 'item')})" for x in flagged
            ]:
                sentences.append(f"{text}: {listed(names)}.")
        sentences += filter(None, [advice(own)])
        yield Finding(task, " ".join(sentences))


def tuning_verdict(run: Any) -> str:
    verdict = "no answers" if pd.isna(run.accuracy) else VERDICTS[direction(run)]
    return verdict if pd.isna(run.held_out) else f"{verdict}; held-out items: {run.held_out}"


def tables(results: Results) -> Iterator[Table]:
    yield from text_table(
        "finetune",
        "Accuracy before and after fine-tuning",
        f"{RATES} The base model is zero-shot, on the same items, by the task's headline metric. p is from a "
        "paired test, with Holm's correction over a task's runs. Choices alone is the fine-tuned model "
        "without the question. The held-out items are a part of the training split.",
        (
            name_cells(run)
            | {
                "n": results.n_cell(SCORES, run),
                "Base": hundredths(run.base_value)
                + (f" ({run.metric})" if run.metric in ("acc_norm", "acc_pmi") else ""),
                "Fine-tuned": interval(run.value, run.low, run.high),
                "Choices alone": hundredths(run.choices_alone),
                "Change": estimate(run, "difference", "+.1f"),
                "p": p_value(run.p_holm),
                "Cross-entropy": f"{number(run.base_cross_entropy)} to {number(run.cross_entropy)}",
                "Verdict": tuning_verdict(run),
            }
            for run in by_headline(results).itertuples()
        ),
        range(2, 9),
    )
    yield from text_table(
        "transfer",
        "Other tasks after fine-tuning",
        f"{RATES} Each model is scored as a language model, on a task that it was not trained on. A gain is "
        "transfer, and a loss is forgetting. Holm's correction runs over a model's tasks.",
        (
            name_cells(line)
            | {"Metric": line.metric, "n": whole(line.n), "Base": hundredths(line.base_value)}
            | {"Fine-tuned": interval(line.value, line.low, line.high)}
            | {"Change": estimate(line, "difference", "+.1f"), "Verdict": VERDICTS[direction(line)]}
            for line in results.tables["transfer"].itertuples()
        ),
        range(3, 7),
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
        "Fine-tuning",
        findings(results),
        list(tables(results)),
        measured,
        notes(results),
        settings(results),
        remark=advice(by_headline(results)),
    )
