"""The attention stage's section of the report."""

from collections.abc import Iterator
from urllib.parse import quote

import pandas as pd
from markupsafe import Markup

from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import Finding, Section, text_table
from senselens.report.wording import counted, series_name

from .archive import HEAD_SCORES
from .plan import EXPLANATIONS, MAPS, VIEWER

STRONG_INDUCTION = 0.5
EXPLANATION_LIST = Markup(
    "<details><summary>What decided an answer <small>pages in the folder explanations</small></summary>"
    '<ul class="explanations">{}</ul></details>'
)


def top_head(heads: pd.DataFrame, score: str) -> str:
    if heads[score].isna().all():
        return "n/a"
    top = heads.loc[heads[score].idxmax()]
    return f"{top['layer']}.{top['head']} ({top[score]:.2f})"


def findings(results: Results) -> Iterator[Finding]:
    heads = results.notable(results.tables["heads"].drop(columns="base"))
    for model, own in list(heads.groupby("model", sort=False))[:1]:
        if count := (own["induction"] > STRONG_INDUCTION).sum():
            top = own.loc[own["induction"].idxmax()]
            yield Finding(
                series_name("", model),
                f"It has {counted(count, 'induction head')} among its {len(own)}. In a repeated text, such a "
                "head looks at the token that came next last time. The strongest, "
                f"head {top['head']} of layer {top['layer']}, gives it {top['induction']:.0%} of its "
                "attention.",
            )


def tables(results: Results) -> Iterator[Table]:
    yield from text_table(
        "heads",
        "The highest-scoring head of each kind",
        "Each cell is layer.head, counting from 0, and the share of that head's attention that goes to the "
        "place named. Induction is the token after an earlier copy of the current one. A low score means "
        "that the model has no such head.",
        (
            {"Model": series_name("", model)}
            | {x.replace("_", " ").capitalize(): top_head(heads, x) for x in HEAD_SCORES}
            for model, heads in results.tables["heads"].groupby("model", sort=False)
        ),
        range(1, 6),
    )


def explanation_links(results: Results) -> Iterator[Markup]:
    for folder in results.find(EXPLANATIONS):
        for page in sorted(folder.path.glob("row*.html")):
            address = quote(f"explanations/{folder.task}/{folder.model}/{page.name}")
            text = f"{folder.task}, row {page.stem[3:]}: {series_name(folder.task, folder.model)}"
            yield Markup('<li><a href="{}">{}</a></li>').format(address, text)


def build_section(results: Results) -> Section:
    links = Markup().join(explanation_links(results))
    return Section(
        "Attention heads",
        list(findings(results)),
        list(tables(results)),
        results.find(MAPS),
        html=EXPLANATION_LIST.format(links) if links else None,
        links=[("Attention viewer", viewer.path.name) for viewer in results.find(VIEWER)],
    )
