"""The patching stage's section of the report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.cells import Number, whole, with_interval
from senselens.report.notes import with_reasons
from senselens.report.results import Results
from senselens.report.section import Finding, Note, Section, report_table
from senselens.report.table import Table
from senselens.report.wording import listed

from .plan import EFFECTS

STRONGEST = 8  # parts in the report's table, for each model and task


def top_heads(line: Any) -> list[str]:
    return [] if pd.isna(line.top_heads) else line.top_heads.split()


def verdict(line: Any) -> str:
    if not (line.gap_low > 0 or line.gap_high < 0):
        return "It does not tell the texts apart, so nothing is ranked"
    direction = "It moves the wrong way. " if line.gap < 0 else ""
    if not top_heads(line):
        return f"{direction}No head restores any of the gap"
    if pd.isna(line.difference):
        return f"{direction}The other pairs show no gap, so the heads are not confirmed"
    return direction + ("Confirmed" if line.difference_low > 0 else "No better than random heads")


def findings(results: Results) -> Iterator[Finding]:
    for line in results.notable(results.table("patching_checks"), "checking_pairs").itertuples():
        if line.gap > 0 and line.difference_low > 0:
            top, random = (with_interval(line, name, digits=0, unit="%") for name in ("restored", "random"))
            yield Finding(
                line.task,
                f"In {results.label(line.task, line.model)}, the output of {listed(top_heads(line), 8)} "
                f"(layer.head) carries {top} of what flips the answer. As many random heads carry {random}.",
            )


def tables(results: Results) -> Iterator[Table]:
    yield from report_table(
        "patching_checks",
        "Which heads flip the answer?",
        "A pair is two texts that differ a little and have different right answers. The gap is how far the "
        "model moves between those answers, in nats. Patching runs one text with some heads' output taken "
        "from the other. Half of the pairs choose the top heads (layer.head). The other half measure the "
        "percentage of the gap that they restore together, against as many random heads.",
        (
            results.name_cells(line)
            | {
                "Pairs to choose": whole(line.pairs),
                "Pairs to check": whole(line.checking_pairs),
                "Gap": with_interval(line, "gap", digits=2, scale=1),
                "Top heads restore": with_interval(line, "restored"),
                "Random heads restore": with_interval(line, "random"),
                "Top heads": ", ".join(top_heads(line)),
                "Verdict": verdict(line),
            }
            for line in results.table("patching_checks").itertuples()
        ),
    )
    effects = results.table("patching")
    yield from report_table(
        "patching",
        "The strongest heads and MLPs",
        "The percentage of the gap that each restores alone, when it is patched exactly, and what "
        "attribution had estimated. A negative one works against the model's own move. If the gap is "
        "negative, that move is towards the wrong answer.",
        (
            results.name_cells(line)
            | {
                "Part": f"MLP {line.layer}" if line.part == "mlp" else f"head {line.layer}.{line.head:.0f}",
                "Effect": Number(line.effect, line.low, line.high),
                "Estimate": Number(line.attribution),
            }
            for _, lines in effects[effects["method"] == "exact"].groupby(["task", "model"], sort=False)
            for line in lines.sort_values("effect", key=abs, ascending=False).head(STRONGEST).itertuples()
        ),
    )


def notes(results: Results) -> Iterator[Note]:
    for result in results.find(EFFECTS):
        if reasons := with_reasons(result.record["left_out"]):
            yield Note(
                "patching",
                result.task,
                f"Pairs left out: {reasons}.",
                results.label(result.task, result.model),
            )


def build_section(results: Results) -> Section:
    return Section(
        "Patching", list(findings(results)), list(tables(results)), results.find(EFFECTS), notes(results)
    )
