"""Each part's effect, as layers by heads, with the MLPs in a last column."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from senselens.files.roles import Input, Output
from senselens.report.panels import Panel, add_panels, layer_map
from senselens.report.style import DIVERGING, gallery
from senselens.report.tables import read_tables, with_labels
from senselens.results.manifest import Manifest

CAPTION = (
    "Each cell is a head or an MLP. Its colour is the share of the gap between two texts that it restores, "
    "when its output is taken from the other text. Red parts push in the model's own direction, and blue "
    "ones push back. If the gap is negative, that direction is towards the wrong answer. A dot marks a part "
    "that was really patched. The others are estimated by attribution patching. The colour scale fits the "
    "heads, so an MLP may lie beyond it."
)


def effects_map(effects: pd.DataFrame, axes: Axes) -> None:
    """Draw the effects of one model on one task."""
    heads = int(effects["head"].max()) + 1
    column = effects["head"].fillna(heads + 1).astype(int)  # an empty column sets the MLPs apart
    grid = np.full((effects["layer"].max() + 1, heads + 2), np.nan)
    grid[effects["layer"], column] = effects["effect"]
    limit = np.abs(grid[:, :heads]).max() or 1
    image = layer_map(axes, grid, cmap=DIVERGING, vmin=-limit, vmax=limit)
    exact = effects["method"] == "exact"
    axes.plot(column[exact], effects.loc[exact, "layer"], ".", color="black", markersize=3)
    ticks = range(0, heads, -(-heads // 6))
    axes.set_xticks([*ticks, heads + 1], [*map(str, ticks), "MLP"])
    axes.figure.colorbar(image, format=PercentFormatter(1), label="share of the gap", extend="both")


def patching_figures(out: Output, tables: list[Input], manifest: Manifest) -> None:
    """Draw each model's effects on each task."""
    cases = with_labels(read_tables(tables)["patching"], manifest).groupby(["task", "label"], sort=False)
    drawn = [Panel(f"{model} on {task}", partial(effects_map, lines), 3.4) for (task, model), lines in cases]
    with gallery(out) as figures:
        add_panels(figures, "effects", "Patching", CAPTION, drawn)
