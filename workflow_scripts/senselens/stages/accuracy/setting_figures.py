"""Each entry's final figure against a numeric setting of a sweep, such as the learning rate."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from senselens.grouping import group_by
from senselens.report import panels
from senselens.report.findings.ranking import overall_rankings, setting_text
from senselens.report.panels import Panel, add_panels
from senselens.report.style import Gallery, Looks, looks
from senselens.verdicts.rankings import Place, Ranking
from senselens.verdicts.study import Verdicts

MOST_TICKS = 8  # up to this many values of a setting each get a tick
WIDE_RANGE = 8  # values that span more than this factor get a logarithmic axis
CAPTION = (
    "The best result has a ring. Each point is a model, a run's last checkpoint, or the mean over seeds. "
    "A line joins points whose other settings are equal. A bar is the 95% interval of the difference from "
    "the best, paired by item. A hollow mark is a run that is not yet trained as long as the others."
)


def numeric_setting(place: Place, name: str) -> float | None:
    """Return an entry's value of a setting, or None if it has none or that is no number."""
    value = place.settings.get(name)
    return None if isinstance(value, bool | str) else value


def other_settings(place: Place, name: str) -> str:
    """Return an entry's settings besides this one, as the label of its line."""
    return ", ".join(
        f"{key} {setting_text(value)}" for key, value in sorted(place.settings.items()) if key != name
    )


def draw_line(points: Sequence[tuple[float, Place]], label: str, style: dict[str, Any], axes: Axes) -> None:
    """Draw one line. Each point is an entry with its value of the setting, which is its x."""
    values = [place.headline.estimate.value for _, place in points]
    axes.plot([x for x, _ in points], values, markersize=4.5, label=panels.legend_label(label), **style)
    for (x, place), value in zip(points, values, strict=True):
        if gap := place.against_best:
            low, high = (value + end - gap.difference for end in (gap.low, gap.high))
            axes.vlines(x, low, high, color=style["color"], linewidth=0.9, alpha=0.7)
        if place.rank == "best":
            axes.plot(x, value, "o", color="black", markersize=11, markerfacecolor="none")
        if place.is_behind:
            axes.plot(x, value, markersize=4.5, markerfacecolor="white", **style)


def draw_setting(ranking: Ranking, name: str, look: Looks, axes: Axes) -> None:
    """Draw a ranking's entries against the setting of this name."""
    points = [(x, place) for place in ranking.places if (x := numeric_setting(place, name)) is not None]
    points.sort(key=lambda point: point[0])
    for label, line in group_by(points, lambda point: other_settings(point[1], name)).items():
        draw_line(line, label, look[label], axes)
    ticks = sorted({x for x, _ in points})
    if ticks[0] > 0 and ticks[-1] >= WIDE_RANGE * ticks[0]:
        axes.set_xscale("log")
    if len(ticks) <= MOST_TICKS:
        axes.set_xticks(ticks, list(map(setting_text, ticks)))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel=name)
    if ranking.scope.in_units:
        axes.set(ylabel=ranking.scope.measure)
    else:
        panels.percent_axis(axes, "y", "accuracy")


def setting_panels(rankings: Sequence[Ranking], name: str) -> Iterator[Panel]:
    """Yield a panel for each ranking in which the setting has at least two values."""
    look = looks(sorted(other_settings(place, name) for ranking in rankings for place in ranking.places))
    for ranking in rankings:
        if len({numeric_setting(place, name) for place in ranking.places} - {None}) > 1:
            scope = ranking.scope
            title = scope.task + (f", {scope.study_shots}-shot" if scope.study_shots else "")
            yield Panel(title, partial(draw_setting, ranking, name, look))


def add_setting_figures(figures: Gallery, verdicts: Verdicts) -> None:
    """Add a figure for each setting that is a number, and that has at least two values."""
    rankings = overall_rankings(verdicts)
    places = (place for ranking in rankings for place in ranking.places)
    for name in dict.fromkeys(name for place in places for name in place.settings):
        add_panels(
            figures,
            f"setting_{name}",
            f"Results by the setting {name}",
            CAPTION,
            list(setting_panels(rankings, name)),
        )
