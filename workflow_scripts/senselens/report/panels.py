"""Figures made of titled panels, laid out on as many pages as they need."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from senselens.report.lettering import label
from senselens.report.style import Gallery

WIDTH, LONE_WIDTH, PAGE_HEIGHT = 8.6, 6.4, 9.0  # inches
ROW, LINE = 0.26, 0.15  # inches: a row with a name of one line, and each further line
TITLE_LINE = 0.18  # inches
BELOW = 0.075  # inches, from the middle of a row down to its baselines' marks
ROW_CHARACTERS, LEGEND_CHARACTERS = 26, 44
TUNED = "A name with “+ recipe” is that model, fine-tuned on the task."


class Panel(NamedTuple):
    """One plot of a figure, which is drawn once the figure has made room for it."""

    title: str
    draw: Callable[[Axes], object]
    height: float = 2.5  # inches


def legend_label(name: str) -> str:
    """Return a name wrapped for the legend. Matplotlib would leave out one that starts with an underscore."""
    text = label(name, LEGEND_CHARACTERS)
    return f" {text}" if text.startswith("_") else text


def row_edges(names: Sequence[str], least: float = ROW) -> NDArray:
    """Return the edges of one row for each name, in inches from the top.

    A row is as tall as its wrapped name needs, and no lower than `least`.
    """
    heights = [max(least, ROW + LINE * label(name, ROW_CHARACTERS).count("\n")) for name in names]
    return np.cumsum([0, *heights])


def rows_height(names: Sequence[str], least: float = ROW) -> float:
    """Return the height in inches of a panel with a row for each name, with its title and its axis."""
    return 0.9 + float(row_edges(names, least)[-1])


def name_rows(axes: Axes, names: Sequence[str], least: float = ROW) -> NDArray:
    """Write the names down the vertical axis, and return the middle of each name's row."""
    edges = row_edges(names, least)
    rows = (edges[:-1] + edges[1:]) / 2
    axes.set_yticks(rows, [label(name, ROW_CHARACTERS) for name in names], fontsize=8)
    axes.set_ylim(edges[-1], 0)
    axes.grid(False, axis="y")
    return rows


def chance_marks(axes: Axes, names: Sequence[str], chance: ArrayLike) -> None:
    """Draw chance as a dotted line in each row, since rows may be measured on different items."""
    edges = row_edges(names)
    axes.vlines(chance, edges[:-1], edges[1:], color="black", linestyle=":", label="chance")


def percent_axis(axes: Axes, which: str, title: str) -> None:
    """Show the axis "x" or "y" in percent, and end it at 0 and 100. Call this after drawing."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:z.4g}%"))
    axis.set_label_text(title)
    low, high = axis.get_view_interval()
    axes.set(**{f"{which}lim": (max(low, -0.02), min(high, 1.02))})


def whiskers(
    axes: Axes, x: ArrayLike, value: ArrayLike, low: ArrayLike, high: ArrayLike, **look: Any
) -> None:
    """Draw points with a vertical bar for each interval."""
    axes.vlines(x, low, high, color=look["color"], linewidth=0.9, alpha=0.7)
    axes.plot(x, value, markersize=4.5, **look)


def layer_map(axes: Axes, values: NDArray, columns: str = "head", **look: Any) -> AxesImage:
    """Draw a heat map with a row for each layer. `columns` says what its columns are."""
    image = axes.imshow(values, aspect="auto", interpolation="nearest", **look)
    axes.set(xlabel=columns, ylabel="layer")
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return image


def dodge(place: int, count: int, steps: ArrayLike) -> float:
    """Return a small shift along x for one of `count` series, so that their intervals do not overlap."""
    gaps = np.diff(np.unique(steps))
    room = min(0.4 * gaps.min(), 0.12 * gaps.sum()) if gaps.size else 0.8
    return float((place - (count - 1) / 2) * room / max(count, 6))


def add_legend(figure: Figure) -> None:
    """Add one legend for all panels, below them. The figure grows to hold it."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries |= zip(names, handles, strict=True)
    if not entries:
        return
    widest = max(len(line) for name in entries for line in name.splitlines())
    columns = min(len(entries), max(1, int(figure.get_figwidth() / (0.55 + 0.07 * widest))))
    lines = math.ceil(len(entries) / columns) + sum(name.count("\n") for name in entries)
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=8
    )
    figure.set_figheight(figure.get_figheight() + 0.15 + lines * (0.03 + LINE))


def titled_figure(title: str, width: float, height: float) -> Figure:
    """Return an empty figure with `height` inches free below its title, however many lines that takes."""
    heading = label(title, int(8 * width))
    size = (width, height + 0.4 + TITLE_LINE * heading.count("\n"))
    figure = Figure(size, layout=ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.07))
    figure.suptitle(heading)
    return figure


def lay_out(title: str, rows: Sequence[Sequence[Panel]], lone_width: float = LONE_WIDTH) -> Figure:
    """Return a figure with these rows of panels drawn. `lone_width` is its width if it has one column."""
    columns = len(rows[0])
    titles = [[label(panel.title, {1: 48, 2: 34}.get(columns, 28)) for panel in row] for row in rows]
    heights = [max(panel.height for panel in row) for row in rows]
    more_lines = sum(max(text.count("\n") for text in row) for row in titles)
    figure = titled_figure(
        title, WIDTH if columns > 1 else lone_width, sum(heights) + TITLE_LINE * more_lines
    )
    grid = figure.add_gridspec(len(rows), columns, height_ratios=[height - 0.7 for height in heights])
    for row_number, row in enumerate(rows):
        for column, panel in enumerate(row):
            axes = figure.add_subplot(grid[row_number, column])
            axes.set_title(titles[row_number][column], fontsize=9.5)
            panel.draw(axes)
    add_legend(figure)
    return figure


def pages(panels: Sequence[Panel], columns: int) -> Iterator[list[Sequence[Panel]]]:
    """Yield the rows of panels of each page. A row that is taller than a page gets one to itself."""
    page: list[Sequence[Panel]] = []
    for start in range(0, len(panels), columns):
        row = panels[start : start + columns]
        if page and sum(max(panel.height for panel in each) for each in [*page, row]) > PAGE_HEIGHT:
            yield page
            page = []
        page.append(row)
    if page:
        yield page


def add_panels(
    figures: Gallery,
    name: str,
    title: str,
    caption: str,
    panels: Sequence[Panel],
    columns: int = 2,
    in_report: int = 2,
) -> None:
    """Add a figure of these panels, on as many pages as they need. Without panels, add nothing.

    The first `in_report` pages go into the report.
    """
    all_pages = list(pages(panels, columns))
    for place, rows in enumerate(all_pages, start=1):
        heading = title if len(all_pages) == 1 else f"{title} ({place} of {len(all_pages)})"
        stem = name if place == 1 else f"{name}_page{place}"
        figures.add(stem, lay_out(heading, rows), heading, caption, place <= in_report)
