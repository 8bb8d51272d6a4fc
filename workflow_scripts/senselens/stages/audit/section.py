"""The audit's section of the report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.files import read_csv
from senselens.files.paths import FLAGGED
from senselens.report.cells import Number, PValue, whole, with_interval
from senselens.report.results import Results
from senselens.report.section import (
    RATES,
    Finding,
    Note,
    Section,
    questions_address,
    report_table,
)
from senselens.report.table import Table
from senselens.report.wording import VERDICTS, counted, listed
from senselens.statistics.metrics import BITS

from .plan import COPIES, DUPLICATE, IN_CORPUS, IN_TRAINING, LEAKS, NO_QUESTION, SCANNED, SUSPECT

MEANINGS = {
    IN_CORPUS: "In the training text",
    DUPLICATE: "Copies of earlier items",
    IN_TRAINING: "Copies of training items",
    NO_QUESTION: "Answered from the choices alone",
    SUSPECT: "Worth reading, as the answer may be wrong",
}
READING_LIST = (
    "The suspect answers are a ranked reading list, and no more: models share their mistakes. They are items "
    "that the models got wrong, so the score always rises without them."
)


def form(line: Any) -> dict[str, Any]:
    return {"digits": 3, "scale": 1} if line.metric == BITS else {}


def on_leak(results: Results, line: Any) -> Finding:
    extra = with_interval(line, "extra_gain", sign="+", **form(line))
    unit = "bits" if form(line) else "points"
    value, without = (Number(x, **form(line)) for x in (line.value, line.value_without))
    verdict = "The leak raised its score" if line.raised else "The leak is not shown to have raised its score"
    return Finding(
        f"{results.label(line.task, line.model)} on {line.task}",
        f"{verdict}. It gets {value}, and {without} without the {line.flagged} items flagged {line.flag}. "
        f"Against {line.compared_with}, its gain on those items less that on the rest is {extra} {unit}.",
    )


def flag_counts(results: Results) -> pd.DataFrame:
    """By task and flag."""
    counts = {x.task: read_csv(x.path)["flag"].value_counts() for x in results.find(FLAGGED)}
    return pd.DataFrame(counts, index=list(MEANINGS)).fillna(0).T


def on_flags(counts: pd.DataFrame, has_list: bool) -> Finding:
    parts = [
        f"{MEANINGS[flag]}: {counted(own.sum(), 'item')} of {listed(own.index[own > 0])}."
        for flag, own in counts.items()
        if own.sum()
    ]
    links = [(f"See {flag}.", questions_address(flag=flag)) for flag in counts.columns[counts.any()]]
    return Finding(
        "Flagged items", " ".join(parts) or "No item is flagged.", tuple(links if has_list else ())
    )


def on_verdicts(changed: pd.DataFrame) -> Finding:
    subject = "Verdicts without the flagged items"
    if (changed := changed[changed["flag"] != SUSPECT]).empty:
        return Finding(subject, "None changes. The suspect answers are kept in for this.")
    x = next(changed.itertuples())
    return Finding(
        subject,
        f"{len(changed)} would change. For example, without those flagged {x.flag}, "
        f"{x.model} against {x.reference} on {x.task} goes from “{VERDICTS[x.verdict]}” to "
        f"“{VERDICTS[x.verdict_without]}”.",
    )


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


def tables(results: Results, counts: pd.DataFrame) -> Iterator[Table]:
    scans, lines = results.find(LEAKS), results.table("audit")
    too_short: dict[str, int] = next((x.record["too_short"] for x in scans if x.record["documents"]), {})
    yield from report_table(
        "audit_flags",
        "Flagged items",
        f"The list of questions shows each flagged item with its evidence. {READING_LIST} A very short "
        "item cannot be told from a common phrase, so it is not looked for in the training text. "
        f"{on_scan(results)}".rstrip(),
        (
            {"Task": task, **{flag: whole(count) for flag, count in own.items()}}
            | (
                {"Too short to look for": whole(too_short.get(task, 0))}
                if scans
                else {IN_CORPUS: "no corpus"}
            )
            for task, own in counts.iterrows()
        ),
    )
    yield from report_table(
        "audit",
        "Scores with and without the flagged items",
        f"{RATES} Flagged items may simply be easier. So the extra gain is the gain over another model "
        "on the flagged items, less its gain on the rest. p has Holm's correction over a model's lines.",
        (
            results.name_cells(x)
            | {"Flag": x.flag, "Flagged": whole(x.flagged), "n": whole(x.n)}
            | {"With": Number(x.value, x.low, x.high, **form(x))}
            | {"Without": Number(x.value_without, x.low_without, x.high_without, **form(x))}
            | {"Against": "" if pd.isna(x.compared_with) else x.compared_with}
            | {"Extra gain": with_interval(x, "extra_gain", sign="+", **form(x)), "p": PValue(x.p_holm)}
            for x in lines[lines["flagged"] > 0].itertuples()
        ),
    )
    yield from report_table(
        "audit_verdicts",
        "Verdicts that change without the flagged items",
        "A verdict can also become unclear just because fewer items are left.",
        (
            results.name_cells(x)
            | {"Against": x.reference, "Metric": x.metric, "Flag": x.flag}
            | {"With": VERDICTS[x.verdict], "Without": VERDICTS[x.verdict_without]}
            for x in results.table("audit_verdicts").itertuples()
        ),
    )


def notes(results: Results) -> Iterator[Note]:
    for result in (*results.find(SCANNED), *results.find(LEAKS), *results.find(COPIES)):
        yield from (Note("audit", result.task, text) for text in result.record["warnings"])
    for result in results.find(FLAGGED):
        if not result.record["voters"]:
            yield Note("audit", result.task, "No model beats chance, so no answer can be called suspect.")


def build_section(results: Results) -> Section:
    counts = flag_counts(results)
    tested = results.table("audit").dropna(subset="p_holm").sort_values("p_holm")
    raised = [on_leak(results, x) for x in tested[tested["raised"] == 1].itertuples()]
    others = [on_leak(results, x) for x in tested[tested["raised"] == 0].head(2).itertuples()]
    urgent = [
        *raised,
        on_flags(counts, has_list=len(results.table("predictions")) > 0),
        *([on_verdicts(results.table("audit_verdicts"))] if counts.any(axis=None) else []),
    ]
    return Section(
        "Audit",
        [*urgent, *others],
        list(tables(results, counts)),
        notes=notes(results),
        settings=[("audit corpus", scanned_counts(results).items())],
        remark=on_scan(results),
        urgent=len(urgent),
        for_programs={"corpus": scanned_counts(results)} if results.find(SCANNED) else {},
    )
