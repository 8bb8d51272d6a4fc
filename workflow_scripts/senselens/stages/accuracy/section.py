"""The accuracy stage's section of the report."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from senselens.files.paths import SCORES, path_regex
from senselens.report.cells import Cell, Number, plain, whole
from senselens.report.chart import chart_html
from senselens.report.exports import UNLIKE, Table
from senselens.report.results import Results
from senselens.report.section import RATES, Note, Section, name_cells, report_table
from senselens.report.wording import (
    comparison_cells,
    counted,
    difference,
    listed,
    model_label,
    needs,
    verdict_text,
    with_these_shots,
)
from senselens.statistics.outcomes import AVERAGE, BITS

from .findings import (
    PAIR,
    apart,
    by_measure,
    now_worse,
    on_comparisons,
    on_standing,
    on_suite,
    overall,
    real_changes,
)
from .headline import LAST_SHOWN, headline_lines, in_detail, latest, marks
from .lm_eval_table import lm_eval_metrics_table
from .opening import CAUTION, opening_tables, ranks
from .published import published_appendix
from .questions import questions_appendix
from .summary import BASELINES
from .text_tables import text_and_written_tables

MOST_REMARKS = 3  # of one kind, in the terminal


def text_or_nothing(value: Any) -> str:
    return "" if pd.isna(value) else str(value)


def headline_cell(line: Any) -> Number:
    cell = Number(line.value, line.low, line.high)
    return replace(cell, digits=3, scale=1) if line.metric == BITS else cell


def column_title(task: str, metric: str, lines: pd.DataFrame) -> str:
    own_shots = lines.loc[lines["shots"] != lines["study_shots"], "shots"]
    details = [*([] if metric == "acc" else [metric]), *(f"{shots}-shot" for shots in own_shots.unique())]
    return f"{task} ({', '.join(details)})" if details else task


def models_by_tasks(results: Results, summary: pd.DataFrame, evaluated: pd.DataFrame) -> Iterator[Table]:
    """The table that papers print."""
    alone = evaluated[evaluated["suite"].isna()].groupby("task", sort=False)  # a suite shows only its mean
    metrics = {task: own["metric"].mode()[0] for task, own in alone}
    titles = {task: column_title(task, metrics[task], own) for task, own in alone}
    in_bits, outside = (
        set(summary.loc[x, "task"]) for x in (summary["metric"] == BITS, summary["by_itself"] == 1)
    )
    has_average = (
        len(titles.keys() - outside) > 1 and AVERAGE not in titles and (summary["task"] == AVERAGE).any()
    )
    suites = list(summary.loc[summary["task"] == summary["suite"], "task"].unique())
    titles = {x: f"{x} ({BITS})" if x in in_bits else x for x in suites} | titles
    titles |= {AVERAGE: f"Average ({BITS})" if AVERAGE in in_bits else "Average"} if has_average else {}
    rows: dict[str, dict[str, Number]] = {}
    ranked = ranks(results)
    # A way of training stands for its runs, and for its own steps.
    summary = summary[summary["way"].isna() & (summary["runs"].isna() | summary["series"].isna())]
    for line in summary[summary["task"].isin(titles)].itertuples():
        is_alone = line.task not in metrics or titles.keys() - outside == {line.task} or len(titles) == 1
        cell = headline_cell(line) if is_alone else replace(headline_cell(line), low=None, high=None)
        if metrics.get(line.task, line.metric) != line.metric:
            cell = cell.noted(f" ({line.metric})")
        if results.is_held_out(SCORES, line):
            cell = cell.noted("*")
        cell = cell.noted(marks(line, with_caution=line.task not in suites))
        name = model_label(line.task, line.model, line.study_shots)
        row = rows.setdefault(name if pd.isna(line.runs) else f"{name} ({counted(line.runs, 'run')})", {})
        row[line.task] = replace(cell, rank=ranked.get((line.task, line.model, line.study_shots), ""))
        has_both = pd.notna(line.bits_per_byte) and line.metric != BITS
        if is_alone and has_both and (line.task not in suites or len(titles) == 1):
            row[BITS] = plain(line.bits_per_byte, 3)
    titles |= {BITS: "Bits per byte"} if any(BITS in row for row in rows.values()) else {}
    used = "".join(cell.note for row in rows.values() for cell in row.values())
    applies = {
        "“Model + recipe” is that model, fine-tuned on the task.": any(" + " in name for name in rows),
        "The average counts each task equally.": has_average,
        f"It leaves out {listed(sorted(outside))}.": has_average and outside,
        "core is the mean of its tasks' centred accuracies.": "core" in suites,
        f"A column of {BITS} has no percentages.": in_bits,
        "Fewer bits per byte are better.": BITS in titles or in_bits,
        "A mean over runs has their spread in its interval.": summary["runs"].notna().any(),
        "A * marks the held-out half of a task that has no training file.": "*" in used,
        CAUTION: "†" in used,
    }
    yield from report_table(
        "summary",
        "Accuracy by model and task",
        "Percentages, with 95% intervals in brackets. A task is scored by acc, the most probable choice, "
        "unless it names another metric: acc_norm is the most probable per character."
        + "".join(f" {sentence}" for sentence in applies if applies[sentence]),
        (
            {"Model": name} | {title: row.get(task, "") for task, title in titles.items()}
            for name, row in rows.items()
        ),
    )


def verdict_cells(lines: pd.DataFrame) -> dict[str, Cell]:
    line, bits = map(overall, by_measure(lines).values())
    return {
        "Accuracy": difference(line) if line else "",
        "Bits per byte": difference(bits) if bits else "",
        "Verdict on accuracy": verdict_text(line) if line else "" if bits else "no average",
        "On bits": verdict_text(bits) if bits else "",
        "Accuracy by task": real_changes(by_measure(lines)["accuracy"]),
        "Allows for": lines["noise"].iloc[0],
    }


def other_precision(lines: pd.DataFrame) -> str:
    differing = lines.dropna(subset=["precision", "reference_precision"]).query(
        "precision != reference_precision"
    )
    return "".join(f" (in {x})" for x in differing["reference_precision"].head(1))


def change_rows(changes: pd.DataFrame) -> Iterator[dict[str, Cell]]:
    for (model, reference, shots), lines in apart(changes, PAIR):
        task, line = lines["task"].iloc[0], overall(by_measure(lines)["accuracy"])
        yield {
            "Model": model_label(task, model, shots),
            "Against": model_label(task, reference) + other_precision(lines) + on_suite(lines),
            **verdict_cells(lines),
            "Fixed": whole(line.fixed) if line else "",
            "Broken": whole(line.broken) if line else "",
            "To settle accuracy": needs(line) if line else "",
        }


def trend_rows(trends: pd.DataFrame) -> Iterator[dict[str, Cell]]:
    for (series, shots), lines in apart(trends, ["series"]):
        first, (line, bits) = next(lines.itertuples()), map(overall, by_measure(lines).values())
        yield {
            "Run": model_label("", series, shots) + on_suite(lines),
            "Steps": first.steps,
            "Against": first.earlier_steps,
            **verdict_cells(lines),
            "Best by accuracy": line.best if line else "",
            "Best by bits": bits.best if bits else "",
        }


def tables(results: Results, evaluated: pd.DataFrame) -> Iterator[Table]:
    with_accuracy = evaluated[evaluated["metric"] != BITS]
    yield from models_by_tasks(results, results.tables["summary"], evaluated)
    yield from text_and_written_tables(results, evaluated)
    yield from lm_eval_metrics_table(results)
    suites = results.tables["suites"]
    yield from report_table(
        "suites",
        "The tasks of each suite",
        f"{RATES} The suite's figure is the mean of these scores. CORE centres each accuracy, so that its "
        "baseline is 0 and the best is 100. The share is the task's part in the variance of that mean. Of a "
        "series, only the last checkpoint is shown.",
        (
            {"Suite": x.suite, **name_cells(x), "n": whole(x.n), "Metric": x.metric}
            | {"Score": headline_cell(x), "Share of variance": Number(x.variance_share)}
            for x in suites[suites["model"].isin(latest(evaluated)["model"])].itertuples()
        ),
    )
    yield from report_table(
        "changes",
        "Changes between checkpoints and between models",
        "The change in the average, paired by item, with its 95% interval. Accuracy is in points, and fewer "
        "bits per byte are better. Better and worse mean that the change is larger than the margin, and has "
        "p < 0.05 after Holm's correction. The same means that the interval lies within the margin. "
        "A verdict that allows only for the items is about those weights, and not about the training.",
        change_rows(in_detail(results, results.tables["changes"])),
    )
    yield from report_table(
        "trends",
        "Does each run still improve?",
        "The mean of a run's last few checkpoints, less that of as many from before its last third.",
        trend_rows(results.tables["trends"]),
    )
    yield from report_table(
        "signal",
        "Which tasks tell the runs apart?",
        "The signal is the standard deviation of the final values, and the noise is that between seeds, "
        "between checkpoints or over items. At a ratio near 1, the task orders these runs by chance.",
        (
            {"Task": x.task, "Shots": whole(x.shots), "Metric": x.metric, "Noise from": x.noise}
            | {
                title: plain(value, 4) if x.metric == BITS else Number(value, digits=2)
                for title, value in (("Signal", x.signal), ("Noise", x.noise_sd))
            }
            | {"Ratio": plain(x.ratio, 1)}
            for x in results.tables["signal"].itertuples()
        ),
    )
    yield from report_table(
        "formats",
        "Lettered options against cloze",
        "Accuracy with the options listed under letters, less accuracy when each option's text is scored. It "
        "is in points, paired by item, with its 95% interval.",
        (
            {"Task": x.cloze, "Model": model_label(x.cloze, x.model, x.shots), "n": whole(x.n)}
            | comparison_cells(x)
            for x in results.tables["formats"].itertuples()
        ),
    )
    yield from report_table(
        "accuracy",
        "Accuracy against chance",
        f"{RATES} The verdict comes from tests against chance and each baseline, with Holm's "
        "correction over a task's results. A baseline is a rule that needs no reasoning, such as always "
        "taking the longest choice.",
        (
            name_cells(line)
            | {
                "n": results.n_cell(SCORES, line),
                "Accuracy": Number(line.value, line.low, line.high, note=marks(line)),
                "Chance": Number(line.chance),
                "Metric": line.metric,
                "Verdict": line.verdict + with_these_shots(line) if pd.notna(line.verdict) else "",
                "Caution": text_or_nothing(line.caution),
            }
            for line in with_accuracy.itertuples()
        ),
    )
    yield from report_table(
        "baselines",
        "Other metrics, and the no-reasoning baselines",
        "Rates are percentages. acc takes the most probable choice, acc_norm the most probable per "
        "character, and acc_pmi the one that the question raises most. The baselines always take the "
        "commonest label, the shortest choice or the longest, or show the model the choices alone, which "
        "go by the task's headline metric.",
        (
            name_cells(line)
            | {"n": results.n_cell(SCORES, line)}
            | {metric: Number(getattr(line, metric)) for metric in ("acc", "acc_norm", "acc_pmi")}
            | {"Cross-entropy": plain(line.cross_entropy), "Bits per byte": plain(line.bits_per_byte, 3)}
            | ({"Perplexity": plain(line.perplexity, 1)} if with_accuracy["perplexity"].notna().any() else {})
            | {name.replace("_", " ").capitalize(): Number(getattr(line, name)) for name in BASELINES}
            for line in with_accuracy.itertuples()
        ),
    )
    categories = results.tables["categories"]
    yield from report_table(
        "categories",
        "Accuracy by category",
        f"{RATES} Of a series, only the last checkpoint is shown.",
        (
            name_cells(x)
            | {"n": whole(x.n), "Accuracy": Number(x.value, x.low, x.high), "Category": x.category}
            for x in categories[categories["model"].isin(latest(evaluated)["model"])].itertuples()
            if x.metric != BITS
        ),
    )


def notes(results: Results, evaluated: pd.DataFrame) -> Iterator[Note]:
    if len(in_detail(results, evaluated)) < len(evaluated):
        yield Note(
            "accuracy",
            "",
            f"Of a long run, the detailed tables and the questions show the first and the last {LAST_SHOWN} "
            "checkpoints, and those where it got worse. The files in tables/ have all.",
        )
    for model in evaluated.loc[evaluated["deleted"] == 1, "model"].unique():
        yield Note("accuracy", "", "The checkpoint has been deleted, so its earlier scores are shown.", model)


def on_cautions(lines: pd.DataFrame) -> list[str]:
    """Return a sentence for each of the first few cautions, and one that names the others."""
    shown, others = lines[:MOST_REMARKS], lines[MOST_REMARKS:]
    sentences = [f"† {x.label} on {x.task}: {x.caution}." for x in shown.itertuples()]
    if len(others):
        names = listed(f"{x.label} on {x.task}" for x in others.itertuples())
        sentences.append(f"† Before you rely on a verdict, read the report's cautions for {names}.")
    return sentences


def on_skipped_scores(results: Results) -> list[str]:
    """Return a sentence for each reason why a model has no figure on a task."""
    cases: dict[str, list[str]] = {}
    for path, reason in results.skipped.items():
        if names := path_regex(SCORES).fullmatch(path.as_posix()):
            cases.setdefault(reason, []).append(f"{names['model']} on {names['task']}")
    sentences = [f"No figure for {listed(dict.fromkeys(x), 3)}: {reason}." for reason, x in cases.items()]
    if hidden := len(sentences[MOST_REMARKS:]):
        return [*sentences[:MOST_REMARKS], f"The report names {counted(hidden, 'more reason')}."]
    return sentences


def build_section(results: Results) -> Section:
    summary = results.tables["summary"]
    evaluated = headline_lines(summary, results.tables["accuracy"])
    with_accuracy = evaluated[evaluated["metric"] != BITS]
    unanswered = len(results.tables["predictions"].drop_duplicates(["task", "model", "shots"])) - len(
        with_accuracy
    )
    remarks = on_cautions(latest(evaluated).dropna(subset="caution"))
    means = latest(summary[summary["task"] == summary["suite"]]).dropna(subset="departures")
    remarks += (f"{UNLIKE} {x.task} is {x.departures}." for x in means.drop_duplicates("task").itertuples())
    remarks += on_skipped_scores(results)
    if unanswered:
        remarks.append(f"Predictions and no accuracy, for lack of answers: {counted(unanswered, 'result')}.")
    compared, opening = on_comparisons(results), list(opening_tables(results))
    for_programs = {
        name: json.loads(results.tables[name].to_json(orient="records", double_precision=15))
        for name in ("summary", "changes", "trends", "signal", "suites")
    }
    return Section(
        "Accuracy",
        [*compared, *on_standing(results, with_accuracy)],
        [*tables(results, in_detail(results, evaluated)), *opening],
        results.find(SCORES),
        notes(results, evaluated),
        appendices=[
            *questions_appendix(results),
            *published_appendix(results, latest(with_accuracy)),
        ],
        remark="\n".join(remarks),
        urgent=len(compared),
        has_answer=bool(compared),
        opening=[table.name for table in opening],
        chart=chart_html(results.tables),
        for_programs=for_programs | {"worse": now_worse(results.tables["changes"])},
    )
