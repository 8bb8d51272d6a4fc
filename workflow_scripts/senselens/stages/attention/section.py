"""The attention stage's section of the report."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from senselens.report.exports import Table
from senselens.report.results import Results
from senselens.report.section import Finding, Section, render_html, text_table
from senselens.report.wording import counted, series_name

from .archive import HEAD_SCORES
from .plan import EXPLANATIONS, MAPS


def top_head(heads: pd.DataFrame, score: str) -> str:
    if heads[score].isna().all():
        return "n/a"
    top = heads.loc[heads[score].idxmax()]
    return f"{top['layer']}.{top['head']} ({top[score]:.2f})"


def findings(results: Results) -> Iterator[Finding]:
    for model, heads in results.tables["heads"].groupby("model", sort=False):
        yield Finding(
            model,
            f"Of {counted(len(heads), 'head')}, head {top_head(heads, 'induction')} scores highest for "
            f"induction, and head {top_head(heads, 'previous_token')} for the previous token.",
        )


def tables(results: Results) -> Iterator[Table]:
    yield from text_table(
        "heads",
        "The highest-scoring head of each kind",
        "Each cell is layer.head, counting from 0, and the share of that head's attention that goes to the "
        "place named. Induction is the token after an earlier copy of the current one. A low score means "
        "that the model has no such head.",
        (
            {"Model": model} | {x.replace("_", " ").capitalize(): top_head(heads, x) for x in HEAD_SCORES}
            for model, heads in results.tables["heads"].groupby("model", sort=False)
        ),
        range(1, 6),
    )


def build_section(results: Results) -> Section:
    shown = list(tables(results))
    pages = [(folder, sorted(folder.path.glob("row*.html"))) for folder in results.find(EXPLANATIONS)]
    links = [
        (
            f"{x.task}, {page.stem.replace('row', 'row ')}: {series_name(x.task, x.model)}",
            quote(f"explanations/{x.task}/{x.model}/{page.name}"),
        )
        for x, found in pages
        for page in found
    ]
    html = render_html(str(Path(__file__).with_stem("links")), links=links) if shown else None
    return Section("Attention heads", findings(results), shown, results.find(MAPS), html=html)
