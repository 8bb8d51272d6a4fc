"""The curves of training runs in the page, where the reader can point at them. uPlot draws them."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from senselens.report.cells import Number
from senselens.report.curves import curves_by_task
from senselens.report.section import packed, render_html
from senselens.report.style import looks
from senselens.statistics.outcomes import BITS
from senselens.statistics.verdicts import WORSE

# The files of uPlot 1.6.32, as its makers publish them.
LIBRARY = Path(__file__).with_name("uplot")
RATES, LOSSES = ("acc", "acc_norm", "acc_pmi"), ("cross_entropy", "perplexity")
KEY = ["task", "model", "shots"]
Breaks = Mapping[tuple[str, str, int, bool], str]  # by task, model, shots and whether it is in bits


def breaks_in(summary: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """The changes in which a checkpoint is worse than the one before it in its run."""
    steps = summary.dropna(subset="series").drop_duplicates("model").sort_values("position")
    before = steps.set_index("model", drop=False).groupby("series")["model"].shift()
    return changes[(changes["verdict"] == WORSE) & (changes["model"].map(before) == changes["reference"])]


def point(line: Any, metric: str, breaks: Breaks) -> dict[str, Any]:
    """Its text is written here, so that it is rounded as the tables are."""
    form: dict[str, Any] = {"digits": 3, "scale": 1} if metric in (BITS, *LOSSES) else {"unit": "%"}
    cell = Number(line.value, line.low, line.high, **form)
    is_tested = metric in (BITS, line.metric)
    earlier = breaks.get((line.task, line.model, line.study_shots, metric == BITS)) if is_tested else None
    if pd.isna(line.position):
        step = ""
    else:  # a final model has no step, and a later stage of training counts its steps anew
        step = f"{line.unit} {line.step:,.0f}" if line.step == line.position else line.model
    numbers = {key: getattr(line, key) * cell.scale for key in ("value", "low", "high")} | {
        "x": line.position
    }
    return {key: round(x, 6) if math.isfinite(x) else None for key, x in numbers.items()} | {
        "step": step,
        "text": str(cell),
        "worse": f"worse than {earlier}" if earlier else "",
        "caution": line.caution if pd.notna(line.caution) and metric != BITS else "",
    }


def by_metric(lines: pd.DataFrame, accuracy: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """A task's lines by each metric, with its name for the menu. The headline comes first."""
    ends = ["value", "low", "high"]
    headline = lines.dropna(subset="value")
    for metric in headline["metric"].head(1):
        yield "accuracy", metric, headline
    in_bits = dict(zip(ends, (lines[BITS + end] for end in ("", "_low", "_high")), strict=True))
    yield "bits per byte", BITS, lines.assign(**in_bits).dropna(subset="value")
    for metric in (x for x in (*RATES, *LOSSES) if x not in set(headline["metric"])):
        own = accuracy.loc[accuracy["metric"] == metric, [*KEY, *ends]]
        yield metric, metric, lines.drop(columns=ends).merge(own, on=KEY).dropna(subset="value")


def charts_of(lines: pd.DataFrame, accuracy: pd.DataFrame, breaks: Breaks) -> Iterator[dict[str, Any]]:
    for name, metric, own in by_metric(lines, accuracy):
        if own["position"].nunique() < 2:
            continue
        is_loss, chance = metric in (BITS, *LOSSES), own["chance"].dropna()
        title = name if name != "accuracy" else "mean accuracy" if metric == "headline" else metric
        yield {
            "metric": name,
            "title": title + (", lower is better" if is_loss else ", in percent"),
            "chance": None if is_loss or chance.empty else 100 * chance.iloc[0],
            "curves": [
                {"name": label, "points": [point(x, metric, breaks) for x in points.itertuples()]}
                for label, points in own.groupby("line", sort=False)
            ],
        }


def chart_html(tables: Mapping[str, pd.DataFrame]) -> Markup | None:
    """From the accuracy stage's tables. It is None if no model has two steps."""
    by_task = curves_by_task(tables["summary"], tables["categories"])
    breaks = {
        (x.task, x.model, x.study_shots, x.metric == BITS): x.reference
        for x in breaks_in(tables["summary"], tables["changes"]).itertuples()
    }
    tasks = [
        {"name": task, "charts": charts}
        for task, lines in by_task
        if lines["position"].nunique() > 1 and (charts := list(charts_of(lines, tables["accuracy"], breaks)))
    ]
    if not tasks:
        return None
    look = looks(name for _, lines in by_task for name in lines["line"])
    data = {"tasks": tasks, "colours": [(name, own["color"]) for name, own in look.items()]}
    names = {"licence": "LICENSE", "script": "uPlot.iife.min.js", "style": "uPlot.min.css"}
    library = {key: Markup((LIBRARY / name).read_text(encoding="utf-8")) for key, name in names.items()}
    return render_html(__file__, packed=packed(json.dumps(data).encode()), library=library)
