"""The patching stage's section of the report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.exports import Table
from senselens.report.notes import with_reasons
from senselens.report.results import Results
from senselens.report.section import Finding, Note, Section, name_cells, text_table
from senselens.report.wording import estimate, interval, listed, series_name, whole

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
    for line in results.notable(results.tables["patching_checks"], "checking_pairs").itertuples():
        if line.gap > 0 and line.difference_low > 0:
            yield Finding(
                line.task,
                f"In {series_name(line.task, line.model)}, the output of {listed(top_heads(line), 8)} "
                f"(layer.head) carries {estimate(line, 'restored', '.0f', unit='%')} of what flips the "
                f"answer. As many random heads carry {estimate(line, 'random', '.0f', unit='%')}.",
            )


def tables(results: Results) -> Iterator[Table]:
    yield from text_table(
        "patching_checks",
        "Which heads flip the answer?",
        "A pair is two texts that differ a little and have different right answers. The gap is how far the "
        "model moves between those answers, in nats. Patching runs one text with some heads' output taken "
        "from the other. Half of the pairs choose the top heads (layer.head). The other half measure the "
        "percentage of the gap that they restore together, against as many random heads.",
        (
            name_cells(line)
            | {
                "Pairs": " + ".join(whole(x) for x in (line.pairs, line.checking_pairs) if pd.notna(x)),
                "Gap": estimate(line, "gap", ".2f", 1),
                "Top heads restore": estimate(line, "restored"),
                "Random heads restore": estimate(line, "random"),
                "Top heads": ", ".join(top_heads(line)),
                "Verdict": verdict(line),
            }
            for line in results.tables["patching_checks"].itertuples()
        ),
        range(2, 6),
    )
    effects = results.tables["patching"]
    yield from text_table(
        "patching",
        "The strongest heads and MLPs",
        "The percentage of the gap that each restores alone, when it is patched exactly, and what "
        "attribution had estimated. A negative one works against the model's own move. If the gap is "
        "negative, that move is towards the wrong answer.",
        (
            name_cells(line)
            | {
                "Part": f"MLP {line.layer}" if line.part == "mlp" else f"head {line.layer}.{line.head:.0f}",
                "Effect": interval(line.effect, line.low, line.high),
                "Estimate": interval(line.attribution, None, None),
            }
            for _, lines in effects[effects["method"] == "exact"].groupby(["task", "model"], sort=False)
            for line in lines.sort_values("effect", key=abs, ascending=False).head(STRONGEST).itertuples()
        ),
        range(3, 5),
    )


def notes(results: Results) -> Iterator[Note]:
    for result in results.find(EFFECTS):
        if reasons := with_reasons(result.record["left_out"]):
            yield Note(
                "patching", result.task, f"Pairs left out: {reasons}.", series_name(result.task, result.model)
            )


def build_section(results: Results) -> Section:
    return Section(
        "Patching", list(findings(results)), list(tables(results)), results.find(EFFECTS), notes(results)
    )
