"""Accuracy and cross-entropy as heads are switched off, by order."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from senselens.files.roles import Input, Output
from senselens.report import panels
from senselens.report.panels import Panel, add_panels
from senselens.report.style import Looks, gallery, looks
from senselens.report.tables import read_tables, with_labels
from senselens.results.manifest import Manifest

CAPTION = (
    "Each line switches the attention heads off in another order. The dashed line is the mean of the random "
    "orders, and the grey band is their range. The black bar is the 95% interval of the first point's "
    "accuracy. The table “Does the order of heads matter?” says which orders differ from random ones."
)


def draw_curves(points: pd.DataFrame, measure: str, look: Looks, axes: Axes) -> None:
    """Draw accuracy or cross-entropy against the share of heads that are off, with a line for each order."""
    points = points.sort_values("fraction", kind="stable")
    for order, curve in points.groupby("order", sort=False):
        shares = curve["fraction"]
        if order == "random":
            axes.fill_between(
                shares, curve[f"{measure}_min"], curve[f"{measure}_max"], color="0.8", linewidth=0
            )
            axes.plot(shares, curve[measure], ".--", color="0.35", label="random")
        else:
            axes.plot(shares, curve[measure], markersize=3.5, label=order, **look[order])
    panels.percent_axis(axes, "x", "heads switched off")
    if measure == "accuracy":
        first = points.iloc[0]
        axes.vlines(first["fraction"], first["low"], first["high"], color="black", linewidth=2, zorder=3)
        panels.percent_axis(axes, "y", f"accuracy (n = {first['n']})")
    else:
        axes.set(ylabel="cross-entropy", ylim=(0, 1.05 * axes.get_ylim()[1]))


def pruning_figures(out: Output, tables: list[Input], manifest: Manifest) -> None:
    """Draw each model's pruning curves on each task."""
    table = with_labels(read_tables(tables)["pruning"], manifest)
    look = looks(order for order in table["order"] if order != "random")
    drawn = [
        Panel(f"{model} on {task}", partial(draw_curves, points, measure, look))
        for (task, model), points in table.groupby(["task", "label"], sort=False)
        if points["fraction"].nunique() > 1
        for measure in ("accuracy", "cross_entropy")
    ]
    with gallery(out) as figures:
        add_panels(figures, "curves", "Switching heads off", CAPTION, drawn)
