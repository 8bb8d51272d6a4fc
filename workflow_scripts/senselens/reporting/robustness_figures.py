"""Step: for each model, task-by-method heat maps of the robustness rates."""

from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from senselens.files import read_csv
from senselens.reporting import panels
from senselens.reporting.panels import Panel
from senselens.reporting.style import gallery
from senselens.reporting.wording import ANSWERS, with_series

IN_REPORT = 2  # models
GAP = 0.3  # between the groups of columns, in cells
RATES = {  # each one's title, and the column that counts its pairs
    "both_correct": ("Right both before and after", "n"),
    "kept_if_correct": ("Right after, of those right before", "n_correct_before"),
    "same_answer": ("Same choice before and after", "n"),
}
CAPTION = (
    "Each cell is a rate and its number of pairs; brighter is higher. Columns are grouped by what the edit "
    "does to the right answer. In the “same choice” map, high is good only where the answer stays: where it "
    "flips, high means that the model missed the edit. “None” marks a method that gave no valid pair for "
    "the task. An empty cell has no such pairs, or no known answer to count."
)
Column = tuple[str, str]  # what happens to the answer, and the method


def columns_of(table: pd.DataFrame) -> list[Column]:
    found = dict.fromkeys(zip(table["answer"], table["method"], strict=True))
    return sorted(found, key=lambda column: list(ANSWERS).index(column[0]))


def heat_map(
    rate: str, lines: pd.DataFrame, tasks: list[str], unsuited: set[tuple[str, str]], axes: Axes
) -> None:
    columns, cells = columns_of(lines), lines.set_index(["task", "answer", "method"]).to_dict("index")
    ticks, left = [], 0.0
    for answer, group in groupby(columns, key=lambda column: column[0]):
        methods = [method for _, method in group]
        values = np.full((len(tasks), len(methods)), np.nan)
        for y, x in np.ndindex(values.shape):
            cell, centre = cells.get((tasks[y], answer, methods[x])), (left + x + 0.5, y)
            if cell and pd.notna(cell[rate]):
                values[y, x] = cell[rate]
                text, colour = (
                    f"{cell[rate]:.0%}\nn={cell[RATES[rate][1]]}",
                    "w" if cell[rate] < 0.55 else "k",
                )
                axes.text(*centre, text, color=colour, ha="center", va="center", size=7.5, in_layout=False)
            elif (tasks[y], methods[x]) in unsuited:
                axes.text(*centre, "none", color="0.4", ha="center", va="center", size=7.5, in_layout=False)
        edges = left + np.arange(len(methods) + 1), np.arange(len(tasks) + 1) - 0.5
        axes.pcolormesh(*edges, values, vmin=0, vmax=1, edgecolor="0.9", linewidth=0.5)
        axes.text(edges[0].mean(), -0.56, f"answer\n{ANSWERS[answer]}", ha="center", va="bottom", size=8)
        ticks += list(edges[0][:-1] + 0.5)
        left += len(methods) + GAP
    names = [panels.label(method, max(11, 70 // len(columns))) for _, method in columns]
    axes.set_xticks(ticks, names, fontsize=7.5, rotation=0 if len(columns) <= 7 else 90)
    panels.name_rows(axes, tasks)
    axes.set_title(RATES[rate][0], fontsize=9.5, pad=28)
    axes.set_xlim(0, left - GAP)
    axes.set_frame_on(False)
    axes.grid(False)


def draw(out: Path, robustness: Path, pairs: Path) -> None:
    table, without = with_series(read_csv(robustness)), read_csv(pairs).dropna(subset="unsuited")
    unsuited = set(zip(without["task"], without["method"], strict=True))
    with gallery(out) as figures:
        for place, (model, lines) in enumerate(table.groupby("series", sort=False)):
            tasks = list(lines["task"].unique())
            height = 0.4 + max(panels.rows_height(tasks), 0.8 + 0.33 * len(tasks))
            maps = [
                [Panel("", partial(heat_map, rate, lines, tasks, unsuited), height)]
                for rate in RATES
                if lines[rate].notna().any()
            ]
            title = f"Robustness of {model}"
            figure = panels.lay_out(title, maps)
            figure.set_figwidth(7.4)
            figures.add(f"rates_{model.replace(' + ', '++')}", figure, title, CAPTION, place < IN_REPORT)
