"""The robustness stage's section of the report."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from senselens.files import read_provenance
from senselens.files.paths import PAIR_ANSWERS, PAIRS
from senselens.report.cells import Cell, Number, whole, with_interval
from senselens.report.notes import with_reasons
from senselens.report.results import FEWEST_FOR_A_FINDING, Results
from senselens.report.section import RATES, Finding, Note, Section, report_table
from senselens.report.table import Table
from senselens.report.tables import with_labels
from senselens.report.wording import counted
from senselens.tasks.pairs import Answer

from .failures import CORRECT_ANSWER, failures_html
from .pairs.methods import METHODS

ADVICE = {  # on each table of rates, by what the edit does to the correct answer
    "same": "High rates are good, but a model that ignores the question keeps all its answers too.",
    "flipped": "A model that reads the edit changes its choice, so a high rate of Same choice is bad.",
    "unknown": "The table shows only whether the model reacts to the edit.",
}


def reliable_rates(results: Results) -> pd.DataFrame:
    """Return the rates that can give a finding.

    A model that nearly always gives one answer keeps it under any edit, so its rates are left out.
    """
    rates = with_labels(results.table("robustness"), results.manifest)
    return results.notable(rates[~rates["one_answer"].astype(bool)], "n_correct_before")


def why_no_finding(results: Results) -> str:
    """Return the sentences that stand in the place of the findings, if there are none."""
    rates = results.table("robustness")
    if len(reliable_rates(results)):
        return "Where there are enough pairs, each model follows every edit that changes the correct answer."
    if (most := rates["n_correct_before"].max()) < FEWEST_FOR_A_FINDING:
        return (
            f"There are too few pairs for a finding. A method needs {FEWEST_FOR_A_FINDING} pairs that a "
            f"model gets right before the edit, and whose answer is known after it. The most here is {most}."
        )
    return "There is no finding: each model with enough pairs is untrained or nearly always gives one answer."


def edit_text(results: Results, line: Any) -> str:
    """Return what a line's method does, such as "an adverb is added (method addition)".

    A user's sheet may have the name of a built-in method, so it is only named.
    """
    method = METHODS.get(line.method)
    if method and "source" not in read_provenance(results.pair_files[line.task, line.method]):
        return f"{method.EDIT} (method {line.method})"
    return f"an item is edited as in the sheet {line.method}"


def on_lowest_rate(results: Results, worst: Any) -> Finding:
    """Return a finding on the lowest reliable rate among the edits of one kind: `same` or `flipped`."""
    rate, count = with_interval(worst, "kept_if_correct", digits=0, unit="%"), worst.n_correct_before
    model, edit = f"{worst.label} on {worst.task}", edit_text(results, worst)
    if worst.answer == "same":
        title = f"Rewording costs {model} some right answers"
        text = f"It keeps {rate} of {counted(count, 'right answer')} when {edit}."
    else:
        title = f"{model} misses some edits that change the correct answer"
        text = f"When {edit}, it finds the new answer in {rate} of the {count:,} pairs that it had right."
    table = results.table("robustness")
    all_rates = table.loc[table["answer"] == worst.answer, "kept_if_correct"]
    if all_rates.min() < worst.kept_if_correct:
        text += " Lower rates in the table rest on too few pairs, or on a model that always gives one answer."
    elif all_rates.count() > 1:
        text += f" That is the lowest of the {all_rates.count()} rates in the table."
    return Finding(title, text)


def findings(results: Results) -> Iterator[Finding]:
    """Yield a finding on the edits that keep the correct answer, and one on those that change it."""
    reliable = reliable_rates(results).sort_values("kept_if_correct", kind="stable")
    same, flipped = (reliable[reliable["answer"] == answer] for answer in ("same", "flipped"))
    for lines in (same, flipped):
        for worst in lines[lines["kept_if_correct"] < 1].head(1).itertuples():
            yield on_lowest_rate(results, worst)
    if len(same) and (same["kept_if_correct"] == 1).all():
        yield Finding(
            "Under rewording, no right answer is lost", "This holds where a method has enough pairs to judge."
        )


def rate_cell(line: Any, rate: str) -> Number:
    """Return a rate with its interval, and in parentheses the same rate from the choices alone."""
    alone = Number(getattr(line, f"alone_{rate}"), digits=0)
    return with_interval(line, rate, digits=0, note="" if pd.isna(getattr(line, rate)) else f" ({alone})")


def format_row(results: Results, lines: pd.DataFrame) -> dict[str, Cell]:
    """Return the row of one model on one task, from its lines of prompt_formats.csv."""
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


def rates_table(results: Results, answer: Answer) -> Iterator[Table]:
    """Yield the rates of the pairs whose correct answer is the same, flipped or unknown after the edit."""
    rates, columns, on_kept = results.table("robustness"), {"Same choice": "same_answer"}, ""
    if answer != "unknown":
        columns = {"Both right": "both_correct", "Kept if right": "kept_if_correct"} | columns
        on_kept = (
            " Kept if right is the share of the right answers that are still right after the edit. It is not "
            f"reliable for an untrained model, or with fewer than {FEWEST_FOR_A_FINDING} right answers."
        )
    yield from report_table(
        f"robustness_{answer}",
        f"Edits after which the correct answer {CORRECT_ANSWER[answer]}",
        f"{ADVICE[answer]} {RATES} A pair is an item before and after an edit, and n and Right before count "
        f"pairs.{on_kept} In parentheses is the rate from the choices alone, without the question. Margin is "
        f"the mean change, in nats, in the lead of the choice that {'was' if answer == 'unknown' else 'is'} "
        "correct. † marks a model that nearly always gives one answer, so its rates mean nothing.",
        (
            results.name_cells(line)
            | {"Method": f"{line.method} †" if line.one_answer else line.method, "n": whole(line.n)}
            | {"Right before": whole(round(line.accuracy_before * line.n, 0))}
            | {title: rate_cell(line, rate) for title, rate in columns.items()}
            | {"Margin": with_interval(line, "margin_change", digits=2, scale=1, sign="+")}
            for line in rates[rates["answer"] == answer].itertuples()
        ),
    )


def tables(results: Results) -> Iterator[Table]:
    for answer in CORRECT_ANSWER:
        yield from rates_table(results, answer)
    yield from report_table(
        "option_order",
        "Rotating the lettered options",
        f"{RATES} Each item is asked with letters, once for each rotation of its options. Favourite is how "
        "often the model picks the letter that it likes best. Bias is how many points that lies above an "
        "even share of the letters.",
        (
            results.name_cells(line)
            | {
                "n": whole(line.n),
                "Mean accuracy": Number(line.accuracy),
                "Right under all": with_interval(line, "right_under_all"),
                "Favourite": Number(line.letter_share, digits=0, note=f" ({line.favourite_letter})"),
                "Bias": with_interval(line, "letter_bias", sign="+"),
            }
            for line in results.table("option_order").itertuples()
        ),
    )
    yield from report_table(
        "prompt_formats",
        "Formats of the prompt",
        "Accuracy is in percent, on the same items with small changes to the prompt, such as QUESTION: for "
        "Question:. Spread is the best minus the worst. The ranking survives if no two models change places "
        "between formats. Models that are close can change places by chance.",
        map(
            partial(format_row, results),
            (lines for _, lines in results.table("prompt_formats").groupby(["task", "model"], sort=False)),
        ),
    )
    yield from report_table(
        "pairs",
        "Pairs",
        "Coverage is the percentage of the tried items that a method could edit. If it is low, the pairs "
        "may not be typical of the task.",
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
            share = f"{record['fallbacks']} of {counted(record['pairs'], 'pair')}"
            yield Note("robustness", task, f"{method} made {share} with its fallback edit.")


def build_section(results: Results) -> Section:
    records = [pairs.record for pairs in results.find(PAIRS)]
    has_rates = not results.table("robustness").empty
    on_rates = list(findings(results)) if has_rates else []
    return Section(
        "Robustness",
        on_rates,
        list(tables(results)),
        results.find(PAIR_ANSWERS),
        notes(results),
        settings=[
            ("pairs", [fact for record in records for fact in (record["settings"] | record["tools"]).items()])
        ],
        html=failures_html(results),
        remark=why_no_finding(results) if has_rates and not on_rates else "",
    )
