"""Probe scores over the grid and by layer, where attention goes, and the noise test."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from senselens.files import read_csv
from senselens.files.roles import Input, Output
from senselens.interpret.archive import normalised_entropy
from senselens.report import panels
from senselens.report.panels import Panel, add_panels
from senselens.report.style import PALETTE, Gallery, Looks, gallery, looks
from senselens.report.tables import read_tables, with_labels
from senselens.report.wording import counted
from senselens.results.manifest import Manifest

IN_REPORT = 2  # of the figures that show one model on one task
SCORES = {"s_p1": "s_p1 (usefulness)", "s_p2": "s_p2 (height)"}
PARAMETERS = {"k": "k", "depth": "depth", "size": "|S|"}
GRID = (
    "A model with random weights has a probe score of 0. A model whose attention shows the whole reasoning "
    "tree has 1. |S| is the number of statements. Bars are 95% intervals. An undefined score is not drawn. "
    f"{panels.TUNED}"
)
LAYERS = (
    "The probe at each layer sees that layer and those below, so a rise shows where the information "
    "appears. Bars are 95% intervals. The dashed control sees only each statement's position and length. "
    "If it is well above 0, those two already give the reasoning tree away."
)
MAPS = (
    "Left: the attention that each statement gets from the question, as a mean over heads and items. "
    "Right: each head's normalised entropy. A head with low size entropy watches values, and one with low "
    "position entropy watches places. Sizes are drawn only where the statements are numbers."
)
NOISE = (
    "Each dot is a random subset of the items. Accuracy lost is the fall when a statement that the answer "
    "does not need is negated. The subsets overlap, so the correlation r has no interval or p-value."
)


def draw_scores_by(lines: pd.DataFrame, column: str, measure: str, look: Looks, axes: Axes) -> None:
    """Draw a measure against a column of `lines`, with a curve for each model."""
    models = lines.dropna(subset=measure).sort_values(column, kind="stable").groupby("label", sort=False)
    for place, (name, curve) in enumerate(models):
        values = (curve[f"{measure}{end}"] for end in ("", "_low", "_high"))
        shifted = curve[column] + panels.dodge(place, len(models), lines[column])
        panels.whiskers(axes, shifted, *values, label=panels.legend_label(name), **look[name])
        if column == "layer":
            control = curve[f"{measure}_control"].iloc[0]
            axes.axhline(control, color=look[name]["color"], linestyle="--", linewidth=0.9)
    if not len(models):
        axes.text(0.5, 0.5, "undefined", ha="center", color="0.4", transform=axes.transAxes)
    elif column == "layer":
        axes.plot([], [], "--", color="0.4", linewidth=0.9, label="control, in its model's colour")
    steps = sorted(set(lines[column]))
    if len(steps) <= 8:
        axes.set_xticks(steps)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    margin = max(0.5, 0.08 * (steps[-1] - steps[0]))
    axes.set(xlabel=PARAMETERS.get(column, column), xlim=(steps[0] - margin, steps[-1] + margin))
    if measure == "accuracy":
        axes.set_ylim(-0.02, 1.02)
        panels.percent_axis(axes, "y", "accuracy")
    else:
        axes.set(ylabel=SCORES[measure], ylim=(min(-0.05, axes.get_ylim()[0]), 1.05))


def draw_grid(figures: Gallery, family: str, lines: pd.DataFrame, look: Looks) -> None:
    """Draw a family of tasks' accuracy and probe scores against each parameter that varies."""
    first = "k" if lines["k"].notna().any() else "depth"
    for varied, fixed in ((first, "size"), ("size", first)):
        drawn = [
            Panel(
                f"{PARAMETERS[fixed]} = {value:g}",
                partial(draw_scores_by, row_lines, varied, measure, look),
                2.2,
            )
            for value, row_lines in lines.groupby(fixed)
            if row_lines[varied].nunique() > 1
            for measure in ("accuracy", *SCORES)
        ]
        title = f"{family}: accuracy and probe scores against {PARAMETERS[varied]}"
        add_panels(figures, f"{family}_against_{varied}", title, GRID, drawn, columns=3, in_report=1)


def map_with_scale(values: NDArray, x_title: str, top: float | None, axes: Axes) -> None:
    axes.figure.colorbar(panels.layer_map(axes, values, x_title, origin="lower", vmin=0, vmax=top))


def map_panels(path: Path) -> Iterator[Panel]:
    """Yield the maps of one features file: where attention goes, and each head's entropy."""
    kinds = [("by_rank", "size", "size rank (0 is the smallest)"), ("by_position", "position", "position")]
    with np.load(path) as arrays:
        for key, name, x_title in kinds:
            if key in arrays:
                pooled = arrays[key]  # [layer, head, statement]
                yield Panel(
                    f"Mean attention by {name}", partial(map_with_scale, pooled.mean(1), x_title, None)
                )
                entropy = normalised_entropy(pooled)
                yield Panel(f"{name.capitalize()} entropy", partial(map_with_scale, entropy, "head", 1))


def scatter(subsets: pd.DataFrame, score: str, against: str, axes: Axes) -> None:
    axes.plot(subsets[score], subsets[against], ".", color=PALETTE[0], alpha=0.35, markeredgewidth=0)
    axes.set_xlabel(SCORES[score])
    axes.set_ylabel(against.replace("_", " "))


def noise_panels(subsets: pd.DataFrame, correlations: pd.DataFrame) -> Iterator[Panel]:
    for line in correlations.sort_values("against", kind="stable").itertuples():
        if line.subsets:
            r = "r is undefined" if pd.isna(line.correlation) else f"r = {line.correlation:.2f}"
            title = f"{r}; subsets of {counted(line.subset_items, 'item')}"
            yield Panel(title, partial(scatter, subsets, line.score, line.against), 2.2)


def draw_noise(figures: Gallery, noise: pd.DataFrame, subsets: list[Path], manifest: Manifest) -> None:
    """Draw how accuracy goes with the probe scores over random subsets of the items."""
    shown = 0
    for path in sorted(subsets, key=lambda path: path.stem not in manifest.bases):
        task, model = path.parent.name, path.stem
        for shots, with_shots in read_csv(path).groupby("shots"):
            lines = noise[(noise["task"] == task) & (noise["model"] == model) & (noise["shots"] == shots)]
            drawn = list(noise_panels(with_shots, lines))
            title = f"Noise test: {manifest.label(task, model, shots)} on {task}"
            add_panels(figures, f"noise_{task}_{model}_k{shots}", title, NOISE, drawn, 2, shown < IN_REPORT)
            shown += bool(drawn)


def probing_figures(
    out: Output, tables: list[Input], features: list[Input], subsets: list[Input], manifest: Manifest
) -> None:
    """Draw the probe scores, where attention goes, and the noise test."""
    by_name = read_tables(tables)
    table, by_layer = (
        with_labels(by_name["probing"], manifest),
        with_labels(by_name["probing_layers"], manifest),
    )
    look = looks(table["label"])
    curves = [
        Panel(task, partial(draw_scores_by, on_task, "layer", score, look))
        for task, on_task in by_layer.groupby("task", sort=False)
        for score in SCORES
    ]
    tuned_first = sorted(features, key=lambda path: path.parts[-2] not in manifest.bases)
    with gallery(out) as figures:
        for family, lines in table.groupby("family", sort=False):
            draw_grid(figures, family, lines, look)
        add_panels(figures, "layers", "Probe scores by layer", LAYERS, curves, in_report=1)
        for place, path in enumerate(tuned_first):
            task, model, shots = path.parts[-3], path.parts[-2], int(path.stem[1:])
            title = f"Where attention goes: {manifest.label(task, model, shots)} on {task}"
            maps = list(map_panels(path))
            add_panels(figures, f"maps_{task}_{model}_k{shots}", title, MAPS, maps, 2, place < IN_REPORT)
        draw_noise(figures, by_name["noise"], subsets, manifest)
