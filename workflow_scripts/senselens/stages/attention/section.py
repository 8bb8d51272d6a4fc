"""The attention stage's section of the report."""

from collections.abc import Iterator

import pandas as pd

from senselens.interpret.archive import HEAD_SCORES
from senselens.report.cells import Number, plain
from senselens.report.results import Results
from senselens.report.section import Finding, Section, report_table
from senselens.report.table import Table
from senselens.report.wording import counted

from .plan import MAPS, VIEWER

STRONG_INDUCTION = 0.5


def top_head(heads: pd.DataFrame, score: str) -> Number:
    top = heads.loc[heads[score].idxmax()]
    return plain(top[score]).noted(f" (head {top['layer']}.{top['head']})")


def findings(results: Results) -> Iterator[Finding]:
    heads = results.notable(results.table("heads").drop(columns="base"))
    for model, own in list(heads.groupby("model", sort=False))[:1]:
        if count := (own["induction"] > STRONG_INDUCTION).sum():
            top = own.loc[own["induction"].idxmax()]
            yield Finding(
                results.label("", model),
                f"It has {counted(count, 'induction head')} among its {len(own)}. In a repeated text, such a "
                "head looks at the token that came next last time. The strongest, "
                f"head {top['head']} of layer {top['layer']}, gives it {top['induction']:.0%} of its "
                "attention.",
            )


def tables(results: Results) -> Iterator[Table]:
    yield from report_table(
        "heads",
        "The highest-scoring head of each kind",
        "Each cell is the share of a head's attention that goes to the place named. The head is given as "
        "layer.head, counting from 0. Induction is the token after an earlier copy of the current one. A low "
        "score means that the model has no such head.",
        (
            {"Model": results.label("", model)}
            | {x.replace("_", " ").capitalize(): top_head(heads, x) for x in HEAD_SCORES}
            for model, heads in results.table("heads").groupby("model", sort=False)
        ),
    )


def build_section(results: Results) -> Section:
    return Section(
        "Attention heads",
        list(findings(results)),
        list(tables(results)),
        results.find(MAPS),
        links=[("Attention viewer", viewer.path.name) for viewer in results.find(VIEWER)],
    )
