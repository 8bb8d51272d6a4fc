"""The curves of training runs in the page, where the reader can point at them. uPlot draws them."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from senselens.grouping import group_by
from senselens.report.cells import Number
from senselens.report.curves import (
    CurvePoint,
    chance_of,
    counts_epochs,
    curve_looks,
    curves_by_task,
    goes_by_tokens,
    has_several_steps,
)
from senselens.report.findings.breaks import most_precise
from senselens.report.section import packed, render_html
from senselens.results.subjects import Subject
from senselens.statistics.intervals import Estimate
from senselens.statistics.metrics import BITS, LOSSES
from senselens.verdicts.breaks import Break
from senselens.verdicts.index import MetricKey
from senselens.verdicts.study import Verdicts

# The files of uPlot 1.6.32, as its makers publish them.
LIBRARY = Path(__file__).with_name("uplot")
OTHER_METRICS = ("acc", "acc_norm", "acc_pmi", "cross_entropy", "perplexity")  # that the menu offers
Drops = Mapping[tuple[Subject, MetricKey], Break]  # by the first bad checkpoint and the figure
Plotted = list[tuple[CurvePoint, Estimate]]


def drop_text(drop: Break) -> str:
    if drop.is_spike:
        return "a spike"
    return (
        f"a break, recovered by {drop.recovered_at.name}" if drop.recovered_at else "a break, not recovered"
    )


def readout_step(subject: Subject) -> str:
    if not (checkpoint := subject.checkpoint):
        return ""
    # A final model has no step, and a later stage of training counts its steps anew.
    return (
        f"{checkpoint.run.unit} {checkpoint.step:,}"
        if checkpoint.step == checkpoint.position
        else subject.name
    )


def point_data(point: CurvePoint, estimate: Estimate, metric: str, drops: Drops) -> dict[str, Any]:
    """Return a point for the page's script.

    Its text is written here, so that it is rounded as the tables are.
    """
    headline = point.headline
    form: dict[str, Any] = (
        {"digits": 3, "scale": 1} if metric in LOSSES or headline.scope.own_metric else {"unit": "%"}
    )
    cell = Number(estimate.value, estimate.low, estimate.high, **form)
    is_tested = metric in (BITS, headline.metric)
    drop = drops.get(
        (headline.subject, headline.scope.key._replace(in_units=metric == BITS or headline.is_in_units))
    )
    numbers = {end: getattr(estimate, end) * cell.scale for end in ("value", "low", "high")}
    return {end: round(number, 6) if math.isfinite(number) else None for end, number in numbers.items()} | {
        "x": point.position(),
        "tokens": point.position(by_tokens=True),
        "step": readout_step(headline.subject),
        "text": str(cell),
        "worse": drop_text(drop) if drop and is_tested else "",
        "caution": "" if metric == BITS else headline.caution,
    }


def by_metric(points: Sequence[CurvePoint]) -> Iterator[tuple[str, str, Plotted]]:
    """Yield each metric's name for the menu, the metric, and the points that have it.

    The headline is first.
    """
    accuracies = [(point, point.accuracy) for point in points if point.accuracy]
    if accuracies:
        yield "accuracy", accuracies[0][0].headline.metric, accuracies
    yield "bits per byte", BITS, [(point, point.bits) for point in points if point.bits]
    headline_metrics = {point.headline.metric for point, _ in accuracies}
    for metric in (metric for metric in OTHER_METRICS if metric not in headline_metrics):
        yield metric, metric, [(x, x.other_metrics[metric]) for x in points if metric in x.other_metrics]


def charts_of(points: Sequence[CurvePoint], drops: Drops) -> Iterator[dict[str, Any]]:
    for name, metric, plotted in by_metric(points):
        if not has_several_steps(point for point, _ in plotted):
            continue
        is_loss, chance = metric in LOSSES, chance_of(points)
        title = name if name != "accuracy" else "mean accuracy" if metric == "headline" else metric
        unit = ", lower is better" if is_loss else ", in percent"
        if direction := plotted[0][0].headline.scope.direction:
            unit = "" if direction == "unknown" else f", {direction} is better"
        yield {
            "metric": name,
            "title": title + unit,
            "chance": None if is_loss or chance is None else 100 * chance,
            "curves": [
                {
                    "name": curve,
                    "isFaint": on_curve[0][0].is_one_seed,
                    "points": [point_data(*pair, metric, drops) for pair in on_curve],
                }
                for curve, on_curve in group_by(plotted, lambda pair: pair[0].curve).items()
            ],
        }


def axes_of(points: Sequence[CurvePoint]) -> list[str]:
    """Return what the curves can go by. The first is the default."""
    if goes_by_tokens(points):
        has_two_units = len({counts_epochs(point) for point in points if point.checkpoint}) > 1
        return ["tokens"] if has_two_units else ["tokens", "steps"]
    have_tokens = all(x.checkpoint.token_position is not None for x in points if x.checkpoint)
    return ["steps", "tokens"] if have_tokens else ["steps"]


def broken_curve(verdicts: Verdicts) -> str:
    """Return the title of the curve with the largest break that has not recovered, to open with."""
    breaks = verdicts.failures.breaks
    return most_precise(breaks, verdicts)[0].scope.key.title if breaks else ""


def chart_html(verdicts: Verdicts) -> Markup | None:
    """Return the chart, or None if no run has two checkpoints."""
    by_task = curves_by_task(verdicts)
    drops = {(drop.first_bad, drop.scope.key): drop for drop in verdicts.breaks}
    tasks = [
        {"name": task, "charts": charts}
        for task, points in by_task
        if (charts := list(charts_of(points, drops)))
    ]
    if not tasks:
        return None
    every_point = [point for _, points in by_task for point in points]
    colours = [(curve, style["color"]) for curve, style in curve_looks(every_point).items()]
    data = {"tasks": tasks, "colours": colours, "axes": axes_of(every_point), "first": broken_curve(verdicts)}
    names = {"licence": "LICENSE", "script": "uPlot.iife.min.js", "style": "uPlot.min.css"}
    library = {key: Markup((LIBRARY / name).read_text(encoding="utf-8")) for key, name in names.items()}
    return render_html(__file__, packed=packed(json.dumps(data).encode()), library=library)
