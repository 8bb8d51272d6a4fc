"""The attention stage's section of the report."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from senselens.files.paths import VIEWER
from senselens.interpret.archive import HEAD_SCORES
from senselens.report.cells import Cell, plain
from senselens.report.head_links import HeadLinks
from senselens.report.results import Results
from senselens.report.section import Finding, Section, report_table
from senselens.report.table import Table
from senselens.report.wording import counted

from .plan import MAPS

STRONG_INDUCTION = 0.5


def top_head(heads: pd.DataFrame, score: str) -> tuple[str, float]:
    """Return the head with the highest score of one kind, as layer.head, and that score."""
    top = heads.loc[heads[score].idxmax()]
    return f"{top['layer']}.{top['head']}", top[score]


def findings(results: Results) -> Iterator[Finding]:
    """Yield a finding on the first trained model, if it has induction heads."""
    table = results.notable(results.table("heads").drop(columns="base"))
    for model, heads in list(table.groupby("model", sort=False))[:1]:
        if count := (heads["induction"] > STRONG_INDUCTION).sum():
            head, score = top_head(heads, "induction")
            yield Finding(
                f"{results.label('', model)} has {counted(count, 'induction head')} among its {len(heads)}",
                "In a repeated text, an induction head looks at the token that came next last time. The "
                f"strongest is head {head} (layer.head), which puts {score:.0%} of its attention there.",
                HeadLinks(results, model).for_finding([head]),
            )


def model_row(results: Results, model: str, heads: pd.DataFrame) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"Model": results.label("", model)}
    links = HeadLinks(results, model)
    for kind in HEAD_SCORES:
        head, score = top_head(heads, kind)
        name = links.for_cell([head], each="head {}", around=" ({})")
        cells[kind.replace("_", " ").capitalize()] = replace(plain(score), note=name)
    return cells


def tables(results: Results) -> Iterator[Table]:
    by_model = results.table("heads").groupby("model", sort=False)
    yield from report_table(
        "heads",
        "The highest-scoring head of each kind",
        "Each cell is the share of a head's attention that goes to the token which the column names. Head "
        "6.1 is head 1 of layer 6, counting from 0. Diagonal is the token itself, Duplicate token is its "
        "earlier copy, and Induction is the token after that copy. A low score means that the model has no "
        "head of that kind.",
        (model_row(results, model, heads) for model, heads in by_model),
    )


def build_section(results: Results) -> Section:
    return Section(
        "Attention heads",
        list(findings(results)),
        list(tables(results)),
        results.find(MAPS),
        links=[("Attention viewer", viewer.path.name) for viewer in results.find(VIEWER)],
    )
