"""For each model, task-by-method heat maps of the robustness rates."""

from collections.abc import Callable
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from senselens.files.roles import Input, Output
from senselens.report import panels
from senselens.report.cells import half_up
from senselens.report.panels import Panel
from senselens.report.style import gallery
from senselens.report.tables import read_tables, with_labels
from senselens.results.manifest import Manifest

IN_REPORT = 2  # models
CELL = 0.33  # inches high
GAP = 0.3  # between the groups of columns, in cells
RATES = {  # each one's title, and the column that counts its pairs
    "both_correct": ("Right both before and after", "n"),
    "kept_if_correct": ("Right after, of those right before", "n_correct_before"),
    "same_answer": ("Same choice before and after", "n"),
}
CAPTION = (
    "Each cell has a rate and its number of pairs. Brighter is higher. The columns are grouped by what the "
    "edit does to the label, which is the correct answer. Where the label changes, a high rate of “same "
    "choice” means that the model missed the edit. “None” marks a method that could edit no item of the "
    "task. An empty cell has no such pairs, or no known label. † marks a model that nearly always gives one "
    "answer."
)
GROUP_TITLES = {"same": "same\nlabel", "flipped": "label\nchanges", "unknown": "label\nunknown"}
Column = tuple[str, str]  # what happens to the answer, and the method


def columns_of(table: pd.DataFrame) -> list[Column]:
    """Return the heat map's columns, grouped by what happens to the correct answer."""
    columns = dict.fromkeys(zip(table["answer"], table["method"], strict=True))
    return sorted(columns, key=lambda column: (list(GROUP_TITLES).index(column[0]), column[1]))


def heat_map(
    rate: str, lines: pd.DataFrame, tasks: list[str], unsuited: set[tuple[str, str]], axes: Axes
) -> None:
    """Draw one rate by task and method. `unsuited` has each task and method that gave no pair."""
    columns, cells = columns_of(lines), lines.set_index(["task", "answer", "method"]).to_dict("index")
    rows, right = panels.name_rows(axes, tasks, CELL), -GAP
    ticks: dict[float, str] = {}
    write: Callable[..., object] = partial(axes.text, ha="center", va="center", size=7.5, in_layout=False)
    for answer, group in groupby(columns, key=lambda column: column[0]):
        methods = [method for _, method in group]
        edges = right + GAP + np.arange(len(methods) + 1)
        right = edges[-1]
        if lines.loc[lines["answer"] == answer, rate].isna().all():
            continue
        values = np.full((len(tasks), len(methods)), np.nan)
        for y, x in np.ndindex(values.shape):
            cell = cells.get((tasks[y], answer, methods[x]))
            if cell and pd.notna(cell[rate]):
                values[y, x] = cell[rate]
                text = (
                    f"{half_up(cell[rate]):.0%}{'†' if cell['one_answer'] else ''}\nn={cell[RATES[rate][1]]}"
                )
                write(edges[x] + 0.5, rows[y], text, color="white" if cell[rate] < 0.55 else "black")
            elif (tasks[y], methods[x]) in unsuited:
                write(edges[x] + 0.5, rows[y], "none", color="0.4")
        axes.pcolormesh(edges, panels.row_edges(tasks, CELL), values, vmin=0, vmax=1, ec="0.9", lw=0.5)
        axes.text(edges.mean(), -0.02, GROUP_TITLES[answer], ha="center", va="bottom", size=8)
        ticks |= zip(edges[:-1] + 0.5, methods, strict=True)
    names = [panels.label(method, max(11, 70 // len(columns))) for method in ticks.values()]
    axes.set_xticks(list(ticks), names, fontsize=7.5, rotation=0 if len(columns) <= 7 else 90)
    axes.set_title(RATES[rate][0], fontsize=9.5, pad=28)
    axes.set_xlim(0, right)
    axes.set_frame_on(False)
    axes.grid(False)


def robustness_figures(out: Output, tables: list[Input], manifest: Manifest) -> None:
    """Draw each model's rates, by task and method."""
    by_name = read_tables(tables)
    table, without_pairs = (
        with_labels(by_name["robustness"], manifest),
        by_name["pairs"].dropna(subset="unsuited"),
    )
    unsuited = set(zip(without_pairs["task"], without_pairs["method"], strict=True))
    drawable = table[table.duplicated("label", keep=False)]  # one cell makes no map
    with gallery(out) as figures:
        for place, (model, lines) in enumerate(drawable.groupby("label", sort=False)):
            tasks = list(lines["task"].unique())
            height = 0.3 + panels.rows_height(tasks, CELL)
            maps = [
                [Panel("", partial(heat_map, rate, lines, tasks, unsuited), height)]
                for rate in RATES
                if lines[rate].notna().any()
            ]
            title = f"Robustness of {model}"
            figure = panels.lay_out(title, maps, lone_width=7.4)
            figures.add(f"rates_{model.replace(' + ', '++')}", figure, title, CAPTION, place < IN_REPORT)
