"""The curves of training runs in the page, where the reader can point at them. uPlot draws them."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from senselens.grouping import group_by
from senselens.report.cells import Number
from senselens.report.curves import (
    CurvePoint,
    chance_of,
    curve_looks,
    curves_by_task,
    goes_by_tokens,
    has_several_steps,
    mixes_epochs_and_steps,
)
from senselens.report.findings.breaks import most_precise
from senselens.report.section import packed, render_html
from senselens.results.subjects import Subject
from senselens.statistics.intervals import Estimate
from senselens.statistics.metrics import BITS, LOSSES, Direction
from senselens.verdicts.breaks import Break
from senselens.verdicts.study import Verdicts

# The files of uPlot 1.6.32, as its makers publish them.
LIBRARY = Path(__file__).with_name("uplot")
OTHER_METRICS = ("acc", "acc_norm", "acc_pmi", "cross_entropy", "perplexity")  # that the menu offers
Plotted = list[tuple[CurvePoint, Estimate]]


def drop_text(drop: Break) -> str:
    """Return what the chart says beside its ▼."""
    if drop.is_spike:
        return "a spike"
    return (
        f"a break, recovered by {drop.recovered_at.name}" if drop.recovered_at else "a break, not recovered"
    )


def readout_step(subject: Subject) -> str:
    """Return a checkpoint's place for readers, such as "step 1,000". A single model has none."""
    if not (checkpoint := subject.checkpoint):
        return ""
    # A final model has no step, and a later stage of training counts its steps anew.
    return (
        f"{checkpoint.run.unit} {checkpoint.step:,}"
        if checkpoint.step == checkpoint.position
        else subject.name
    )


def point_data(point: CurvePoint, estimate: Estimate, metric: str) -> dict[str, Any]:
    """Return a point for the page's script.

    Its text is written here, so that it is rounded as the tables are.
    """
    headline = point.headline
    is_rate = metric not in LOSSES and not headline.scope.own_metric
    form: dict[str, Any] = {"unit": "%"} if is_rate else {"digits": 3, "scale": 1}
    cell = Number(estimate.value, estimate.low, estimate.high, **form)
    drop = {headline.metric: point.score_drop, BITS: point.bits_drop}.get(metric)  # No other is tested.
    numbers = {end: getattr(estimate, end) * cell.scale for end in ("value", "low", "high")}
    return {end: round(number, 6) if math.isfinite(number) else None for end, number in numbers.items()} | {
        "x": point.position(),
        "tokens": point.position(by_tokens=True),
        "step": readout_step(headline.subject),
        "text": str(cell),
        "drop": drop_text(drop) if drop else "",
        "caution": "" if metric == BITS else headline.caution,
    }


def by_metric(points: Sequence[CurvePoint]) -> Iterator[tuple[str, str, Plotted]]:
    """Yield each metric's name for the menu, the metric, and the points that have it.

    The headline metric is first, and bits per byte follow.
    """
    scores = [(point, point.score) for point in points if point.score]
    if scores:
        headline = scores[0][0].headline
        yield headline.scope.measure, headline.metric, scores
    yield "bits per byte", BITS, [(point, point.bits) for point in points if point.bits]
    headline_metrics = {point.headline.metric for point, _ in scores}
    for metric in OTHER_METRICS:
        if metric not in headline_metrics:
            having = (point for point in points if metric in point.other_metrics)
            yield metric, metric, [(point, point.other_metrics[metric]) for point in having]


def chart_title(name: str, metric: str, direction: Direction | None) -> str:
    """Return, for example, "acc_norm, in percent" or "bits per byte, lower is better"."""
    title = {"headline": "mean accuracy", BITS: name}.get(metric, metric)
    if direction:
        return title if direction == "unknown" else f"{title}, {direction} is better"
    return f"{title}, lower is better" if metric in LOSSES else f"{title}, in percent"


def charts_of(points: Sequence[CurvePoint]) -> Iterator[dict[str, Any]]:
    """Yield a chart for each metric that these points of one task have at several steps."""
    chance = chance_of(points)
    for name, metric, plotted in by_metric(points):
        if not has_several_steps(point for point, _ in plotted):
            continue
        headline = plotted[0][0].headline
        yield {
            "metric": name,
            "isMain": metric in (headline.metric, BITS),
            "title": chart_title(name, metric, headline.scope.direction),
            "chance": None if metric in LOSSES or chance is None else 100 * chance,
            "curves": [
                {
                    "name": curve,
                    "isFaint": on_curve[0][0].is_one_seed,
                    "points": [point_data(point, estimate, metric) for point, estimate in on_curve],
                }
                for curve, on_curve in group_by(plotted, lambda pair: pair[0].curve).items()
            ],
        }


def axes_of(points: Sequence[CurvePoint]) -> list[str]:
    """Return the options of the menu "Axis": steps, tokens or both. The first is the default."""
    if goes_by_tokens(points):
        return ["tokens"] if mixes_epochs_and_steps(points) else ["tokens", "steps"]
    have_tokens = all(point.checkpoint.token_position is not None for point in points if point.checkpoint)
    return ["steps", "tokens"] if have_tokens else ["steps"]


def broken_curve(verdicts: Verdicts) -> str:
    """Return the title of the curve with the largest break that has not recovered, to open with."""
    breaks = verdicts.failures.breaks
    return most_precise(breaks, verdicts)[0].scope.key.title if breaks else ""


def chart_html(verdicts: Verdicts) -> Markup | None:
    """Return the chart, or None if no run has two checkpoints."""
    by_task = curves_by_task(verdicts)
    tasks = [
        {"name": task, "charts": charts} for task, points in by_task if (charts := list(charts_of(points)))
    ]
    if not tasks:
        return None
    every_point = [point for _, points in by_task for point in points]
    colours = [(curve, style["color"]) for curve, style in curve_looks(every_point).items()]
    data = {
        "tasks": tasks,
        "colours": colours,
        "axes": axes_of(every_point),
        "firstTask": broken_curve(verdicts),
    }
    files = {"licence": "LICENSE", "script": "uPlot.iife.min.js", "style": "uPlot.min.css"}
    library = {key: Markup((LIBRARY / name).read_text(encoding="utf-8")) for key, name in files.items()}
    return render_html(__file__, packed=packed(json.dumps(data).encode()), library=library)
