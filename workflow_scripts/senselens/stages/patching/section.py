"""The patching stage's section of the report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from senselens.report.cells import Cell, Number, whole, with_interval
from senselens.report.head_links import HeadLinks
from senselens.report.notes import with_reasons
from senselens.report.results import Results
from senselens.report.section import Finding, Note, Section, report_table
from senselens.report.table import Table
from senselens.report.wording import listed

from .plan import EFFECTS

STRONGEST = 8  # parts in the report's table, for each model and task


def top_heads(line: Any) -> list[str]:
    """Return the top heads of a line of patching_checks.csv, each as layer.head."""
    return [] if pd.isna(line.top_heads) else line.top_heads.split()


def verdict(line: Any) -> str:
    """Return whether the top heads of a line of patching_checks.csv restore more than random ones."""
    if not (line.gap_low > 0 or line.gap_high < 0):
        return "The model does not tell the texts apart, so no head is ranked"
    direction = "The model moves towards the wrong answer. " if line.gap < 0 else ""
    if not top_heads(line):
        return f"{direction}No head restores any of the gap"
    if pd.isna(line.difference):
        return f"{direction}The other pairs show no gap, so the heads are not confirmed"
    return direction + ("Confirmed" if line.difference_low > 0 else "Not shown to beat random heads")


OVER_100 = " Over 100% means that these heads alone shift the scores more than the edit does."


def findings(results: Results) -> Iterator[Finding]:
    """Yield a finding for each model and task whose top heads were confirmed on the other pairs."""
    for line in results.notable(results.table("patching_checks"), "checking_pairs").itertuples():
        if line.gap > 0 and line.difference_low > 0:
            top, random = (with_interval(line, name, digits=0, unit="%") for name in ("restored", "random"))
            heads, model = top_heads(line), results.label(line.task, line.model)
            named = f"{'heads' if len(heads) > 1 else 'head'} {listed(heads, 8)}"
            overshoot = OVER_100 if line.restored > 1 else ""
            yield Finding(
                f"Activation patching found heads that steer the answers of {model} on {line.task}",
                f"An edit that changes the correct answer shifts the model's scores. Patching only {named} "
                f"(layer.head) gives {top} of that shift, and as many random heads give {random}.{overshoot}",
                HeadLinks(results, line.model, line.task).for_finding(heads),
            )


def part_cell(results: Results, line: Any) -> Cell:
    """Return the name of the head or MLP in a line of patching.csv."""
    if line.part == "mlp":
        return f"MLP {line.layer}"
    return HeadLinks(results, line.model, line.task).for_cell([f"{line.layer}.{line.head:.0f}"], "head {}")


def tables(results: Results) -> Iterator[Table]:
    yield from report_table(
        "patching_checks",
        "Which heads flip the answer?",
        "A pair is two similar texts with different correct answers. Gap is how far the model's preference "
        "between those answers moves from one text to the other, in nats. Activation patching runs one text "
        "with some heads' output taken from the other. Half of the pairs choose the top heads (layer.head). "
        "The other half measure the percentage of the gap that those heads restore, and that the same "
        "number of random heads restore.",
        (
            results.name_cells(line)
            | {
                "Pairs to choose": whole(line.pairs),
                "Pairs to check": whole(line.checking_pairs),
                "Gap": with_interval(line, "gap", digits=2, scale=1),
                "Top heads restore": with_interval(line, "restored"),
                "Random heads restore": with_interval(line, "random"),
                "Top heads": HeadLinks(results, line.model, line.task).for_cell(top_heads(line)),
                "Verdict": verdict(line),
            }
            for line in results.table("patching_checks").itertuples()
        ),
    )
    effects = results.table("patching")
    yield from report_table(
        "patching",
        "The strongest heads and MLPs",
        "Effect is the percentage of the gap that one head or MLP restores when it alone is patched. "
        "Estimate is what attribution patching predicted for it. A part with a negative effect works against "
        "the rest of the model. If the gap is negative, the model moves towards the wrong answer.",
        (
            results.name_cells(line)
            | {
                "Part": part_cell(results, line),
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
