"""The accuracy stage's section of the report."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from senselens.paths import TABLE
from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import RATES, Note, Section, name_cells, text_table
from senselens.report.wording import (
    counted,
    direction,
    hundredths,
    interval,
    number,
    p_value,
    series_name,
    whole,
)

from .baselines import BASELINES
from .findings import change_verdict, findings, overall, real_changes
from .headline import headline_runs, latest
from .plan import SCORES
from .published import published_appendix
from .questions import questions_appendix
from .runs import scores_key
from .summary import AVERAGE, BITS


def text_or_nothing(value: Any) -> str:
    return "" if pd.isna(value) else str(value)


def models_by_tasks(results: Results, summary: pd.DataFrame, runs: pd.DataFrame) -> Iterator[Table]:
    """The table that papers print."""
    metrics = {task: own["metric"].mode()[0] for task, own in runs.groupby("task", sort=False)}
    titles = {task: task if metric == "acc" else f"{task} ({metric})" for task, metric in metrics.items()}
    has_average = len(titles) > 1 and AVERAGE not in titles and (summary["task"] == AVERAGE).any()
    titles |= {AVERAGE: "Average"} if has_average else {}
    rows: dict[str, dict[str, str]] = {}
    for line in summary[summary["task"].isin(titles)].itertuples():
        is_alone = len(titles) == 1 or line.task not in metrics
        cell = interval(line.value, line.low, line.high) if is_alone else hundredths(line.value)
        cell += f" ({line.metric})" if metrics.get(line.task, line.metric) != line.metric else ""
        cell += "*" * results.is_held_out(SCORES, line) + "†" * pd.notna(line.caution)
        rows.setdefault(series_name(line.task, line.model, line.shots), {})[line.task] = cell
    marks = "".join(cell for row in rows.values() for cell in row.values())
    yield from text_table(
        "summary",
        "Accuracy by model and task",
        "Percentages, with 95% intervals in brackets. A task is scored by acc, the most probable choice, "
        "unless it names another metric: acc_norm is the most probable per character."
        + " “Model + recipe” is that model, fine-tuned on the task." * any(" + " in name for name in rows)
        + " The average counts each task equally." * bool(has_average)
        + " A * marks the held-out half of a task that has no training file." * ("*" in marks)
        + " A † marks a result with a caution; see “Accuracy against chance”." * ("†" in marks),
        (
            {"Model": name} | {title: row.get(task, "") for task, title in titles.items()}
            for name, row in rows.items()
        ),
        range(1, 1 + len(titles)),
    )


def change_rows(changes: pd.DataFrame) -> Iterator[dict[str, str]]:
    for (model, reference, shots), lines in changes.groupby(["model", "reference", "shots"], sort=False):
        accuracy = lines[lines["metric"] != BITS]
        line, bits = overall(accuracy), overall(lines[lines["metric"] == BITS])
        verdict = change_verdict(line) if line else "no average"
        if line and not direction(line):
            verdict += f" (could show {hundredths(line.detectable)})"
        yield {
            "Model": series_name(lines["task"].iloc[0], model, shots),
            "Against": series_name(lines["task"].iloc[0], reference),
            "Accuracy": interval(line.difference, line.low, line.high, "+.1f") if line else "",
            "Bits per byte": interval(bits.difference, bits.low, bits.high, "+.3f", 1) if bits else "",
            "Verdict on accuracy": verdict,
            "On bits": change_verdict(bits) if bits else "",
            "Accuracy by task": real_changes(accuracy),
        }


def tables(results: Results, runs: pd.DataFrame) -> Iterator[Table]:
    yield from models_by_tasks(results, results.tables["summary"], runs)
    yield from text_table(
        "changes",
        "Changes between checkpoints and models",
        "The change in the average, paired by item, with its 95% interval. Accuracy is in points, and bits "
        "per byte measure how unlikely the model finds the right answers, so fewer are better. Better and "
        "worse mean p < 0.05; by task, after Holm's correction over the tasks. “Could show” is the change "
        "that these items would reveal four times out of five.",
        change_rows(results.tables["changes"]),
        range(2, 4),
    )
    yield from text_table(
        "formats",
        "Lettered options against cloze",
        "Accuracy with the options listed under letters, less accuracy when each option's text is scored. It "
        "is in points, paired by item, with its 95% interval.",
        (
            {"Task": x.cloze, "Model": series_name(x.cloze, x.model, x.shots), "n": whole(x.n)}
            | {"Letters less cloze": interval(x.difference, x.low, x.high, "+.1f"), "p": p_value(x.p_holm)}
            | {"Verdict": "real" if direction(x) else "may be noise"}
            for x in results.tables["formats"].itertuples()
        ),
        range(2, 5),
    )
    yield from text_table(
        "accuracy",
        "Accuracy against chance",
        f"{RATES} The verdict comes from tests against chance and each baseline, with Holm's "
        "correction over a task's results. A baseline is a rule that needs no reasoning, such as always "
        "taking the longest choice.",
        (
            name_cells(run)
            | {
                "n": results.n_cell(SCORES, run),
                "Accuracy": interval(run.value, run.low, run.high),
                "Chance": hundredths(run.chance),
                "Metric": run.metric,
                "Verdict": text_or_nothing(run.verdict),
                "Caution": text_or_nothing(run.caution),
            }
            for run in runs.itertuples()
        ),
        range(2, 6),
    )
    yield from text_table(
        "baselines",
        "Other metrics, and the no-reasoning baselines",
        "Rates are percentages. acc takes the most probable choice, acc_norm the most probable per "
        "character, and acc_pmi the one that the question raises most. The baselines always take the "
        "commonest label, the shortest choice or the longest, or show the model the choices alone.",
        (
            name_cells(run)
            | {"n": results.n_cell(SCORES, run)}
            | {metric: hundredths(getattr(run, metric)) for metric in ("acc", "acc_norm", "acc_pmi")}
            | {"Cross-entropy": number(run.cross_entropy), "Bits per byte": number(run.bits_per_byte, ".3f")}
            | ({"Perplexity": number(run.perplexity, ".1f")} if runs["perplexity"].notna().any() else {})
            | {name.replace("_", " ").capitalize(): hundredths(getattr(run, name)) for name in BASELINES}
            for run in runs.itertuples()
        ),
        range(2, 14),
    )
    categories = results.tables["categories"]
    yield from text_table(
        "categories",
        "Accuracy by category",
        f"{RATES} Of a series, only the last checkpoint is shown.",
        (
            name_cells(x)
            | {"n": whole(x.n), "Accuracy": interval(x.value, x.low, x.high), "Category": x.category}
            for x in categories[categories["model"].isin(latest(runs)["model"])].itertuples()
        ),
        range(2, 5),
    )


def notes(runs: pd.DataFrame, dropped: dict[str, str]) -> Iterator[Note]:
    for model in runs.loc[runs["deleted"] == 1, "model"].unique():
        yield Note("accuracy", "", "The checkpoint has been deleted, so its earlier scores are shown.", model)
    for path, reason in dropped.items():
        key = scores_key(Path(path))
        yield Note(
            "accuracy", key.task, f"The checkpoint has been deleted, and is left out: {reason}.", key.model
        )


def build_section(results: Results) -> Section:
    summary = results.tables["summary"]
    runs = headline_runs(summary, results.tables["accuracy"])
    unanswered = len(results.tables["predictions"].drop_duplicates(["task", "model", "shots"])) - len(runs)
    (record,) = (table.record for table in results.find(TABLE) if table.path.stem == "summary")
    remarks = [
        f"† {x.label} on {x.task}: {x.caution}."
        for x in latest(runs).dropna(subset="caution").head(3).itertuples()
    ]
    if unanswered:
        remarks.append(f"Predictions and no accuracy, for lack of answers: {counted(unanswered, 'run')}.")
    return Section(
        "Accuracy",
        list(findings(results, runs)),
        list(tables(results, runs)),
        results.find(SCORES),
        notes(runs, record["dropped"]),
        appendices=[
            *questions_appendix(results, record["metrics"]),
            *published_appendix(results, latest(runs)),
        ],
        remark="\n".join(remarks),
    )
