"""The robustness stage's section of the report."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from senselens.files.paths import PAIR_ANSWERS, PAIRS
from senselens.report.cells import Cell, Number, whole, with_interval
from senselens.report.notes import with_reasons
from senselens.report.results import FEWEST_FOR_A_FINDING, Results
from senselens.report.section import RATES, Finding, Note, Section, report_table
from senselens.report.table import Table
from senselens.report.tables import with_labels
from senselens.report.wording import counted
from senselens.tasks.pairs import ANSWERS

from .failures import failures_html

KEPT = {
    "same": "When an edit does not change the meaning ({method}), it keeps {rate} of {count}.",
    "flipped": "When an edit flips the right answer ({method}), it follows in {rate} of {count}.",
}
LOWER = (
    " Under “Kept if right” there are lower rates, which say little: each rests on fewer than "
    f"{FEWEST_FOR_A_FINDING} right answers, or its model is untrained or nearly always gives one answer."
)


def telling_rates(results: Results) -> pd.DataFrame:
    """A model that nearly always gives one answer keeps it under any edit, so its rates are left out."""
    rates = with_labels(results.table("robustness"), results.manifest)
    return results.notable(rates[~rates["one_answer"].astype(bool)], "n_correct_before")


def why_no_finding(results: Results) -> str:
    rates = results.table("robustness")
    if len(telling_rates(results)):
        return "Where there are enough pairs to judge, each model follows every edit that flips the answer."
    if (most := rates["n_correct_before"].max()) < FEWEST_FOR_A_FINDING:
        return (
            f"There is no finding. One takes {FEWEST_FOR_A_FINDING} pairs of one method that a model gets "
            f"right before the edit, with a known answer after it. The most here is {most}."
        )
    return "There is no finding: each model with enough pairs is untrained or nearly always gives one answer."


def findings(results: Results) -> Iterator[Finding]:
    rates, lines = results.table("robustness"), telling_rates(results)
    for answer, wording in KEPT.items():
        own = lines[lines["answer"] == answer].sort_values("kept_if_correct", kind="stable")
        for worst in own[own["kept_if_correct"] < 1].head(1).itertuples():
            rate, count = with_interval(worst, "kept_if_correct", digits=0, unit="%"), worst.n_correct_before
            text = wording.format(method=worst.method, rate=rate, count=counted(count, "right answer"))
            every = rates.loc[rates["answer"] == answer, "kept_if_correct"]
            if every.min() < worst.kept_if_correct:
                text += LOWER
            elif every.count() > 1:
                text += f" That is the lowest of the {every.count()} rates under “Kept if right”."
            yield Finding(f"{worst.label} on {worst.task}", text)
    if len(same := lines[lines["answer"] == "same"]) and (same["kept_if_correct"] == 1).all():
        yield Finding("Rewording", "Where there are enough pairs to judge, no right answer is lost.")


def beside_alone(line: Any, rate: str) -> Number:
    alone = Number(getattr(line, f"alone_{rate}"), digits=0)
    return with_interval(line, rate, digits=0, note="" if pd.isna(getattr(line, rate)) else f" ({alone})")


def format_row(results: Results, lines: pd.DataFrame) -> dict[str, Cell]:
    first, *_ = lines.itertuples()
    worst, *_, best = lines.sort_values("accuracy", kind="stable").itertuples()
    return results.name_cells(first) | {
        "n": whole(first.n),
        "Original": Number(first.accuracy, first.low, first.high),
        "Spread": Number(first.spread),
        "Worst": Number(worst.accuracy, note=f" ({worst.format})"),
        "Best": Number(best.accuracy, note=f" ({best.format})"),
        "Ranking": {True: "survives", False: "changes"}.get(first.ranking_survives, ""),
    }


def tables(results: Results) -> Iterator[Table]:
    rates = results.table("robustness")
    advice = {
        "same": "High is good, but a model that ignores the question is perfectly consistent too.",
        "flipped": "A model that follows the edit changes its choice, so a high Same choice is bad.",
        "unknown": "No right answer is known after the edit, so this shows only whether the model reacts.",
    }
    for answer, happens in ANSWERS.items():
        shown = (
            {"Both right": "both_correct", "Kept if right": "kept_if_correct"} if answer != "unknown" else {}
        )
        shown["Same choice"] = "same_answer"
        yield from report_table(
            f"robustness_{answer}",
            f"Robustness where the answer {'is unknown' if answer == 'unknown' else happens}",
            f"{RATES} A pair is an item before and after an edit, and the method names the edit. In "
            f"parentheses is what the model gets from the choices alone. {advice[answer]} Right before "
            "counts pairs. Margin is the mean change, in nats, in the lead of the choice that "
            f"{'was' if answer == 'unknown' else 'is'} right over the best other one. A † marks a model "
            "that nearly always gives one answer, so that its rates say nothing about robustness.",
            (
                results.name_cells(line)
                | {"Method": f"{line.method} †" if line.one_answer else line.method, "n": whole(line.n)}
                | {"Right before": whole(round(line.accuracy_before * line.n, 0))}
                | {title: beside_alone(line, rate) for title, rate in shown.items()}
                | {"Margin": with_interval(line, "margin_change", digits=2, scale=1, sign="+")}
                for line in rates[rates["answer"] == answer].itertuples()
            ),
        )
    yield from report_table(
        "option_order",
        "Rotating the lettered options",
        f"{RATES} Each item is asked with letters, once for each rotation of its options. Favourite is how "
        "often the model picks its favourite letter. Bias is how much more often that is than for a model "
        "without a bias, in points.",
        (
            results.name_cells(x)
            | {
                "n": whole(x.n),
                "Mean accuracy": Number(x.accuracy),
                "Right under all": with_interval(x, "right_under_all"),
                "Favourite": Number(x.letter_share, digits=0, note=f" ({x.favourite_letter})"),
                "Bias": with_interval(x, "letter_bias", sign="+"),
            }
            for x in results.table("option_order").itertuples()
        ),
    )
    yield from report_table(
        "prompt_formats",
        "Spellings of the prompt",
        "Accuracy in percent, on the same items. The ranking survives if no model is above another under one "
        "spelling and below it under another. Models that are close can change places by chance.",
        map(
            partial(format_row, results),
            (lines for _, lines in results.table("prompt_formats").groupby(["task", "model"], sort=False)),
        ),
    )
    yield from report_table(
        "pairs",
        "Pairs",
        "Coverage is the percentage of the items tried that gave a valid pair. With low coverage, the "
        "pairs are a special part of the task.",
        (
            {"Task": line.task, "Method": line.method, "Tried": whole(line.tried)}
            | {"Pairs": whole(line.pairs), "Coverage": Number(line.coverage)}
            for line in results.table("pairs").itertuples()
        ),
    )


def notes(results: Results) -> Iterator[Note]:
    for pairs in results.find(PAIRS):
        record, task, method = pairs.record, pairs.task, pairs.path.stem
        if record["unsuited"]:
            yield Note("robustness", task, record["unsuited"])
        elif reasons := with_reasons(record["skipped"]):
            skipped = f"{sum(record['skipped'].values())} of {record['tried']}"
            yield Note("robustness", task, f"{method} skipped {skipped} tried: {reasons}.")
        if record.get("fallbacks"):
            made = f"{record['fallbacks']} of {counted(record['pairs'], 'pair')}"
            yield Note("robustness", task, f"{method} made {made} with its fallback edit.")


def build_section(results: Results) -> Section:
    records = [pairs.record for pairs in results.find(PAIRS)]
    has_rates = not results.table("robustness").empty
    found = list(findings(results)) if has_rates else []
    return Section(
        "Robustness",
        found,
        list(tables(results)),
        results.find(PAIR_ANSWERS),
        notes(results),
        settings=[("pairs", [fact for x in records for fact in (x["settings"] | x["tools"]).items()])],
        html=failures_html(results),
        remark=why_no_finding(results) if has_rates and not found else "",
    )
