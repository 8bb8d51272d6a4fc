"""The curves over the steps of training: their points, and their figures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.markers import MarkerStyle
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.transforms import Affine2D

from senselens.grouping import group_by
from senselens.report import panels
from senselens.report.panels import Panel, add_panels
from senselens.report.style import Gallery, Looks, looks
from senselens.results.subjects import Checkpoint, Subject
from senselens.statistics.intervals import Estimate
from senselens.statistics.metrics import BITS
from senselens.verdicts.breaks import Break
from senselens.verdicts.headlines import Headline
from senselens.verdicts.index import Scope
from senselens.verdicts.progress import need_tokens
from senselens.verdicts.study import Verdicts

MOST_MARKERS = 15  # points of a curve. A longer one is a plain line.
MOST_LEVELS = 4  # single models, which are drawn as horizontal lines. If there are more, none is drawn.
PANEL_HEIGHT = 2.2  # inches
DROP_MARKER = MarkerStyle("v", transform=Affine2D().translate(0, 0.8))  # It stands above its point.
DROP_COLOUR = "#9a4300"  # as on the page
LINES = (
    "Each line is a training run, and its band is the 95% interval of each checkpoint. With several seeds, "
    "the thick line is their mean, and each thin line is one seed. A dashed line is another model. ▼ marks a "
    "break or a spike, and a cross marks a checkpoint with a caution. A change can be real even if the bands "
    "overlap, because all checkpoints answer the same items. The table of changes tests that. A final model "
    "is drawn after the last step, and a later stage of training continues the steps of the stage before."
)
BITS_PER_BYTE = (
    "Lower is better. This is the number of bits that the model needs for each byte of the right answer, or "
    "of held-out text. It improves long before accuracy does, and can be compared across tokenizers. A band "
    "is the 95% interval, a thin line is one seed, and ▼ marks a break or a spike."
)


@dataclass(frozen=True)
class CurvePoint:
    """One subject on a task, on a mean, or on one category or domain."""

    headline: Headline
    other_metrics: Mapping[str, Estimate] = field(default_factory=dict)
    is_one_seed: bool = False  # whether it is one seed of a group whose mean is drawn too
    score_drop: Break | None = None  # the break or spike that begins here, by its score
    bits_drop: Break | None = None  # and by its bits per byte

    @property
    def score(self) -> Estimate | None:
        """Its accuracy, or its value in a metric with a scale of its own, such as a judge's 1 to 10."""
        return None if self.headline.metric == BITS else self.headline.estimate

    @property
    def bits(self) -> Estimate | None:
        return self.headline.bits

    @property
    def curve(self) -> str:
        """The label of the curve that it lies on."""
        scope = self.headline.scope
        return self.headline.subject.whole_run.label(scope.task, scope.study_shots)

    @property
    def colour_of(self) -> str:
        """The label of the curve whose colour it has. A seed takes that of its group."""
        group, scope = self.headline.subject.shown_as_group, self.headline.scope
        return group.mean.label(scope.task, scope.study_shots) if group else self.curve

    @property
    def checkpoint(self) -> Checkpoint | None:
        """Its place in its run. A single model has none, and is drawn as a horizontal line."""
        return self.headline.subject.checkpoint

    def position(self, by_tokens: bool = False) -> float | None:
        """Return where it lies on the axis of steps or of tokens, or None for a single model."""
        if not self.checkpoint:
            return None
        return self.checkpoint.token_position if by_tokens else self.checkpoint.position


class Dot(NamedTuple):
    """What is drawn of a point."""

    curve: str
    position: float | None
    estimate: Estimate
    has_caution: bool = False
    is_faint: bool = False  # whether its curve is drawn thin, and without a band or a label
    is_drop: bool = False  # whether a break or a spike begins here


def curve_points(verdicts: Verdicts) -> Iterator[CurvePoint]:
    """Yield the points to draw.

    A fine-tune or a seed group that has a curve gets no horizontal line for its final figure.
    """
    with_curve = {run.name for run in verdicts.checkpoints}
    other_metrics = {id(headline): estimates.metrics for headline, estimates in verdicts.by_task}
    drops = {(drop.first_bad, drop.scope.key): drop for drop in verdicts.breaks}
    for headline in (*verdicts.headlines, *verdicts.category_headlines):
        subject, group, key = headline.subject, headline.subject.shown_as_group, headline.scope.key
        repeats_its_curve = (subject.fine_tune or subject.is_seed_mean) and subject.name in with_curve
        is_seed_without_steps = group and not subject.checkpoint
        if not (repeats_its_curve or is_seed_without_steps):
            yield CurvePoint(
                headline,
                other_metrics.get(id(headline), {}),
                is_one_seed=bool(group and group.name in with_curve),
                score_drop=drops.get((subject, key)),
                bits_drop=drops.get((subject, key._replace(in_units=True))),
            )


def goes_by_tokens(points: Iterable[CurvePoint]) -> bool:
    """Return whether tokens are the fairer axis, because a step is not the same in each run."""
    one_of_each_run = {point.checkpoint.run: point.checkpoint for point in points if point.checkpoint}
    return need_tokens(list(one_of_each_run.values()))


def counts_epochs(point: CurvePoint) -> bool:
    return point.checkpoint is not None and point.checkpoint.run.unit == "epoch"


def mixes_epochs_and_steps(points: Iterable[CurvePoint]) -> bool:
    return len({counts_epochs(point) for point in points if point.checkpoint}) > 1


def without_average_of_one_task(points: Sequence[CurvePoint]) -> list[CurvePoint]:
    """Return the points without the average's, if these only repeat those of one task.

    That can be so in a study of several tasks too, since held-out text and suites stay out of the average.
    """

    def values_of(headlines: Iterable[Headline]) -> set[tuple[Subject, int, float]]:
        return {(line.subject, line.estimate.n, round(line.estimate.value, 9)) for line in headlines}

    by_kind = group_by((point.headline for point in points), lambda headline: headline.scope.kind)
    average = values_of(by_kind.get("average", ()))
    by_task = group_by(by_kind.get("task", ()), lambda headline: headline.scope.task)
    is_copy = any(average <= values_of(headlines) for headlines in by_task.values())
    return [point for point in points if not (is_copy and point.headline.scope.kind == "average")]


def curves_by_task(verdicts: Verdicts) -> list[tuple[str, list[CurvePoint]]]:
    """Return the title and the points of each panel. The average comes first, and the categories last."""
    points = list(curve_points(verdicts))
    if len({point.headline.subject for point in points if not point.checkpoint}) > MOST_LEVELS:
        points = [point for point in points if point.checkpoint]
    points = without_average_of_one_task(points)
    needs_two_axes = mixes_epochs_and_steps(points) and not goes_by_tokens(points)

    def title_of(point: CurvePoint) -> str:
        return point.headline.scope.key.title + (
            ", by epoch" if needs_two_axes and counts_epochs(point) else ""
        )

    by_title = group_by(points, title_of)
    return sorted(by_title.items(), key=lambda panel: panel[1][0].headline.scope.kind != "average")


def curve_looks(points: Sequence[CurvePoint]) -> Looks:
    """Return the colour and the marker of each curve."""
    of_groups = looks(point.colour_of for point in points)
    return {point.curve: of_groups[point.colour_of] for point in points}


def has_several_steps(points: Iterable[CurvePoint]) -> bool:
    return len({point.checkpoint.position for point in points if point.checkpoint}) > 1


def mark_dots(dots: Sequence[Dot], marker: str | MarkerStyle, label: str, axes: Axes, **look: Any) -> None:
    if dots:
        positions, values = [dot.position for dot in dots], [dot.estimate.value for dot in dots]
        axes.plot(np.array(positions), values, linestyle="", marker=marker, label=label, zorder=3, **look)


def set_step_axis(steps: Sequence[float], unit: str, axes: Axes) -> None:
    """Label the axis of steps. It is logarithmic if they grow by factors, as 1, 2, 4, 8 … do."""
    first_step = min((step for step in steps if step > 0), default=1)
    are_spaced_by_factors = max(steps) > 100 * max(1, first_step) and median(steps) < max(steps) / 10
    if are_spaced_by_factors:
        axes.set_xscale("symlog", linthresh=first_step)
        axes.set_xlim(left=0.8 * min(steps))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=unit)


def draw_curves(dots: Sequence[Dot], look: Looks, axes: Axes, unit: str = "step") -> None:
    """Draw each curve with its band and its marks. Dots without a position become a horizontal line."""
    for curve, on_curve in group_by(dots, lambda dot: dot.curve).items():
        style, label = look[curve], panels.legend_label(curve)
        values, lows, highs, _ = zip(*(dot.estimate for dot in on_curve), strict=True)
        positions = [dot.position for dot in on_curve if dot.position is not None]
        if not positions:
            axes.axhline(values[0], color=style["color"], linestyle="--", linewidth=1, label=label)
        elif on_curve[0].is_faint:
            axes.plot(positions, values, color=style["color"], linewidth=0.5, alpha=0.6)
        else:
            axes.fill_between(positions, lows, highs, color=style["color"], alpha=0.13, linewidth=0)
            axes.plot(positions, values, label=label, markersize=3.5 * (len(values) <= MOST_MARKERS), **style)
    on_steps = [dot for dot in dots if dot.position is not None]
    with_caution = [dot for dot in on_steps if dot.has_caution and not dot.is_faint]
    mark_dots(with_caution, "x", "has a caution", axes, color="black", markersize=5)
    drops = [dot for dot in on_steps if dot.is_drop]
    mark_dots(drops, DROP_MARKER, "break or spike", axes, color=DROP_COLOUR, markersize=7, clip_on=False)
    set_step_axis([dot.position for dot in dots if dot.position is not None], unit, axes)


def label_accuracy(axes: Axes, metric: str, chance: float | None) -> None:
    """Label the vertical axis in percent, and draw chance as a dotted line."""
    if chance is not None:
        axes.axhline(chance, color="black", linestyle=":", label="chance")
    panels.percent_axis(axes, "y", "mean accuracy" if metric == "headline" else metric)


def chance_of(points: Sequence[CurvePoint]) -> float | None:
    return next((point.headline.chance for point in points if point.headline.chance is not None), None)


def draw_panel(points: Sequence[CurvePoint], in_bits: bool, look: Looks, axes: Axes) -> None:
    """Draw one task's curves, of bits per byte or else of its score."""
    by_tokens = goes_by_tokens(points)
    dots = [
        Dot(
            point.curve,
            point.position(by_tokens),
            estimate,
            has_caution=not in_bits and bool(point.headline.caution),
            is_faint=point.is_one_seed,
            is_drop=bool(point.bits_drop if in_bits else point.score_drop),
        )
        for point in points
        if (estimate := point.bits if in_bits else point.score)
    ]
    unit = "tokens" if by_tokens else "epoch" if any(map(counts_epochs, points)) else "step"
    draw_curves(dots, look, axes, unit)
    if in_bits:
        axes.set(ylabel="bits per byte")
    elif own_metric := points[0].headline.scope.own_metric:
        axes.set(ylabel=own_metric)
    else:
        metric = next(point.headline.metric for point in points if point.score)
        label_accuracy(axes, metric, chance_of(points))


def scores_title(scopes: Iterable[Scope]) -> str:
    """Return what a figure of these tasks' scores shows: "Accuracy", "Scores", or both."""
    are_accuracies = {not scope.own_metric for scope in scopes}
    if len(are_accuracies) > 1:
        return "Accuracy and other scores"
    return "Accuracy" if True in are_accuracies else "Scores"


def add_curves(figures: Gallery, verdicts: Verdicts) -> None:
    """Add the figures over training. A category of questions gets a panel only if a run broke on it."""
    broken = {(drop.scope.task, drop.scope.category) for drop in verdicts.breaks if not drop.is_spike}
    by_task = curves_by_task(verdicts)
    look = curve_looks([point for _, points in by_task for point in points])
    of_scores, of_bits, score_scopes = [], [], []
    for title, points in by_task:
        scope = points[0].headline.scope
        if scope.category and not scope.is_text and (scope.task, scope.category) not in broken:
            continue
        if has_several_steps(point for point in points if point.score):
            of_scores.append(Panel(title, partial(draw_panel, points, False, look), PANEL_HEIGHT))
            score_scopes.append(scope)
        if has_several_steps(point for point in points if point.bits):
            of_bits.append(Panel(title, partial(draw_panel, points, True, look), PANEL_HEIGHT))
    for name, measure, caption, task_panels in (
        ("steps", scores_title(score_scopes), LINES, of_scores),
        ("steps_bits", "Bits per byte", BITS_PER_BYTE, of_bits),
    ):
        columns = 3 if len(task_panels) > 4 else 2
        add_panels(figures, name, f"{measure} over training", caption, task_panels, columns)
