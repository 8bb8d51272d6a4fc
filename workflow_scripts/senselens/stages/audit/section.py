"""The audit's section of the report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.files.paths import FLAGGED
from senselens.report.cells import Cell, Number, PValue, whole, with_interval
from senselens.report.results import Results
from senselens.report.section import (
    RATES,
    Note,
    Section,
    report_table,
)
from senselens.report.table import Table
from senselens.report.wording import VERDICTS, counted

from .findings import FlaggedRows, flagged_rows, number_form, on_flags, on_leak, on_no_flags, on_verdicts
from .plan import COPIES, FLAGS, IN_CORPUS, LEAKS, SCANNED


def scanned_counts(results: Results) -> dict[str, int]:
    """Return how much of the training text was read, or nothing if the study names none."""
    return next((result.record["scanned"] for result in results.find(SCANNED)), {})


def on_scan(results: Results) -> str:
    """Return the sentences that say how much of the training text was read, and what was not."""
    if not (counts := scanned_counts(results)):
        return ""
    files, documents, words = (counted(counts[f"{noun}s"], noun) for noun in ("file", "document", "word"))
    sentences = [f"Scanned for leaks: {files}, with {documents} and {words}."]
    if counts["files_read_in_part"]:
        sentences.append(f"Read only in part: {counted(counts['files_read_in_part'], 'file')}.")
    if counts["empty_files"]:
        sentences.append(f"Empty: {counted(counts['empty_files'], 'more file')}.")
    return " ".join([*sentences, *results.find(SCANNED)[0].record["warnings"]])


def flags_table(results: Results, rows: FlaggedRows) -> Iterator[Table]:
    """Yield the table that counts each task's items with each flag."""
    scans = [scan.record for scan in results.find(LEAKS)]
    too_short: dict[str, int] = next((scan["too_short"] for scan in scans if scan["documents"]), {})

    def line(task: str) -> dict[str, Cell]:
        counts = {flag: whole(len(rows.get(flag, {}).get(task, ()))) for flag in FLAGS}
        if not scans:
            return {"Task": task, **counts, IN_CORPUS: "not checked"}
        return {"Task": task, **counts, "Too short to look for": whole(too_short.get(task, 0))}

    on_corpus = (
        "A very short item could be a common phrase, so it is not looked for in the training text. "
        f"{on_scan(results)}"
        if scans
        else "To check for leaks, name the training text in the config's audit.corpus."
    )
    yield from report_table(
        "audit_flags",
        "Flagged items",
        "Each cell counts items. A suspect answer is a label that most models disagree with. Read the item "
        f"before you change it, because models share their mistakes. {on_corpus}",
        (line(result.task) for result in results.find(FLAGGED)),
    )


def score_row(results: Results, line: Any) -> dict[str, Cell]:
    form = number_form(line)
    return results.name_cells(line) | {
        "Flag": line.flag,
        "Flagged": whole(line.flagged),
        "n": whole(line.n),
        "With": Number(line.value, line.low, line.high, **form),
        "Without": Number(line.value_without, line.low_without, line.high_without, **form),
        "Against": "" if pd.isna(line.compared_with) else results.label(line.task, line.compared_with),
        "Extra gain": with_interval(line, "extra_gain", sign="+", **form),
        "p": PValue(line.p_holm),
    }


def tables(results: Results, rows: FlaggedRows) -> Iterator[Table]:
    yield from flags_table(results, rows)
    yield from report_table(
        "audit",
        "Scores with and without the flagged items",
        f"{RATES} A score always rises without the suspect answers, because the models got them wrong. "
        "Leaked items may simply be easier, so the model is compared with another one. Extra gain is its "
        "lead on the flagged items, minus its lead on the other items. p is corrected for the number of a "
        "model's tests (Holm), and the interval is not.",
        (score_row(results, line) for line in results.table("audit").itertuples() if line.flagged),
    )
    yield from report_table(
        "audit_verdicts",
        "Verdicts that change without the flagged items",
        "A verdict can also turn into “may be noise” just because fewer items are left.",
        (
            results.name_cells(line)
            | {"Against": results.label(line.task, line.reference), "Metric": line.metric, "Flag": line.flag}
            | {"With": VERDICTS[line.verdict], "Without": VERDICTS[line.verdict_without]}
            for line in results.table("audit_verdicts").itertuples()
        ),
    )


def notes(results: Results) -> Iterator[Note]:
    for result in (*results.find(SCANNED), *results.find(LEAKS), *results.find(COPIES)):
        yield from (Note("audit", result.task, text) for text in result.record["warnings"])
    for result in results.find(FLAGGED):
        if not result.record["voters"]:
            yield Note("audit", result.task, "No model beats chance, so the labels could not be checked.")


def build_section(results: Results) -> Section:
    rows = flagged_rows(results)
    tested = list(results.table("audit").dropna(subset="p_holm").sort_values("p_holm").itertuples())
    urgent = [
        *(on_leak(results, line) for line in tested if line.raised),
        *on_flags(rows, has_question_list=len(results.table("predictions")) > 0),
        *on_verdicts(results, rows),
    ]
    if not urgent and results.find(FLAGGED):
        urgent = [on_no_flags(has_corpus=bool(results.find(SCANNED)))]
    others = [on_leak(results, line) for line in tested if not line.raised][:2]
    return Section(
        "Audit",
        [*urgent, *others],
        list(tables(results, rows)),
        notes=notes(results),
        settings=[("audit corpus", scanned_counts(results).items())],
        remark=on_scan(results),
        urgent=len(urgent),
        for_programs={"corpus": scanned_counts(results)} if results.find(SCANNED) else {},
    )
