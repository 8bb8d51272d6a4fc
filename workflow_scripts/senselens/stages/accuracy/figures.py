"""Accuracy against chance and the baselines, against shots, and against model size."""

from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from senselens.files import read_csv
from senselens.report import panels
from senselens.report.panels import Panel, add_panels
from senselens.report.style import PALETTE, Looks, gallery, looks

from .baselines import BASELINES
from .curves import add_curves
from .headline import headline_runs, latest

BASELINE_MARKERS = dict(zip(BASELINES, "s<>x", strict=True))
CHANCE = (
    "Each dot is an accuracy, with its 95% interval. The dotted line is chance, and the grey marks are "
    f"what rules that need no reasoning get on the same items. {panels.TUNED} "
    "A † marks a result that has a caution in the table. Of a series, only the last checkpoint is drawn."
)
SHOTS = (
    "Accuracy, with 95% intervals, as solved examples are put before each question. Points are shifted "
    "sideways a little, to keep them apart. Where a task has no training file, the few-shot points are "
    "measured on half of the items only."
)
SIZE = (
    "Accuracy, with 95% intervals, by number of parameters on a logarithmic axis. Hollow marks are "
    "fine-tuned on the task. Models differ in more than size, so no line joins them. A served model has "
    "no known size, and is not drawn."
)


def metric_label(runs: pd.DataFrame) -> str:
    return f"accuracy ({', or '.join(runs['metric'].unique())})"


def against_chance(runs: pd.DataFrame, axes: Axes) -> None:
    names = list(runs["label"])
    rows = panels.name_rows(axes, names)
    axes.hlines(rows, runs["low"], runs["high"], color=PALETTE[0], linewidth=1.6)
    axes.plot(runs["value"], rows, "o", color=PALETTE[0], label="accuracy", zorder=3)
    if runs["chance"].notna().any():
        panels.chance_marks(axes, names, runs["chance"])
    for name, marker in BASELINE_MARKERS.items():
        if runs[name].notna().any():
            y = rows + panels.BELOW
            axes.plot(runs[name], y, marker, label=BASELINES[name], color="0.35", ms=4, mfc="none", mew=0.8)
    panels.percent_axis(axes, "x", metric_label(runs))


def chance_line(runs: pd.DataFrame, axes: Axes) -> None:
    """Draw chance for the run with the most items, because the other runs' items are among those."""
    if runs["chance"].notna().any():
        axes.axhline(runs.loc[runs["n"].idxmax(), "chance"], color="black", linestyle=":", label="chance")
    panels.percent_axis(axes, "y", metric_label(runs))


def against_shots(runs: pd.DataFrame, look: Looks, axes: Axes) -> None:
    models = runs.sort_values("shots", kind="stable").groupby("model", sort=False)
    for place, (model, own) in enumerate(models):
        x = own["shots"] + panels.dodge(place, len(models), runs["shots"])
        name = panels.legend_label(model)
        panels.whiskers(axes, x, own["value"], own["low"], own["high"], label=name, **look[model])
    axes.set(xticks=sorted(set(runs["shots"])), xlabel="shots")
    chance_line(runs, axes)


def size_label(size: float, _: int) -> str:
    scale, unit = (1e9, "B") if size >= 1e9 else (1e6, "M") if size >= 1e6 else (1e3, "k")
    return f"{size / scale:.3g}{unit}"


def against_size(runs: pd.DataFrame, look: Looks, axes: Axes) -> None:
    for (base, tuned), own in runs.groupby(["base", runs["base"] != runs["model"]], sort=False):
        style = look[base] | ({"markerfacecolor": "white"} if tuned else {"label": panels.legend_label(base)})
        if tuned and base not in set(runs["model"]):
            style["label"] = panels.legend_label(f"{base}, fine-tuned")
        panels.whiskers(axes, own["parameters"], own["value"], own["low"], own["high"], linestyle="", **style)
    least, most = runs["parameters"].min(), runs["parameters"].max()
    axes.set(xscale="log", xlabel="parameters", xlim=(least / 1.7, most * 1.7))
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if most > 50 * least else (1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(size_label))
    chance_line(runs, axes)


def draw(out: Path, summary: Path, accuracy: Path, bases: dict[str, str]) -> None:
    runs = latest(headline_runs(read_csv(summary), read_csv(accuracy)))
    runs = runs.assign(label=runs["label"].where(runs["caution"].isna(), runs["label"] + " †"))
    runs = runs.assign(base=[bases.get(model, model) for model in runs["model"]])
    look = looks(runs["base"])
    by_chance = [
        Panel(task, partial(against_chance, own), panels.rows_height(list(own["label"])))
        for task, own in runs.groupby("task", sort=False)
    ]
    pretrained = runs[runs["base"] == runs["model"]]
    by_shots = [
        Panel(task, partial(against_shots, own, look))
        for task, own in pretrained.groupby("task", sort=False)
        if own["shots"].nunique() > 1
    ]
    by_size = [
        Panel(f"{task}, {shots}-shot", partial(against_size, own, look))
        for (task, shots), own in runs.dropna(subset="parameters").groupby(["task", "shots"], sort=False)
        if own.drop_duplicates("base")["parameters"].nunique() > 1
    ]
    with gallery(out) as figures:
        add_curves(figures, read_csv(summary))
        add_panels(figures, "against_chance", "Accuracy against chance", CHANCE, by_chance, in_report=6)
        add_panels(figures, "against_shots", "Accuracy against shots", SHOTS, by_shots)
        add_panels(figures, "against_size", "Accuracy against model size", SIZE, by_size)
