"""Accuracy and bits per byte over the steps of training."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from senselens.grouping import group_by
from senselens.report import panels
from senselens.report.panels import Panel, add_panels
from senselens.report.style import Gallery, Looks, looks
from senselens.results.subjects import Checkpoint
from senselens.statistics.intervals import Estimate
from senselens.statistics.metrics import BITS
from senselens.verdicts.headlines import Headline
from senselens.verdicts.progress import need_tokens
from senselens.verdicts.study import Verdicts

MOST_MARKERS, MOST_LEVELS = 15, 4
ACCURACY = (
    "Each line is a training run, and its band the 95% interval of each checkpoint by itself. For an entry "
    "with several runs it is their mean, the band allows for the seeds too, and a thin line is a seed. "
    "Checkpoints answer the same items, so a change can be real though the bands overlap: the table of "
    "changes tests that. A cross marks a checkpoint with a caution, and a dashed line another model. A final "
    "model follows the last step, and the steps of a later stage go on from those of the one before."
)
BITS_PER_BYTE = (
    "How many bits the model needs for each byte of the right answer, or of held-out text. Lower is "
    "better. It moves long before accuracy does, and can be compared across tokenizers. Bands "
    "are 95% intervals, and a thin line is one seed of its colour's mean."
)


@dataclass(frozen=True)
class CurvePoint:
    """One subject on a task, on a mean, or on one category or domain."""

    headline: Headline
    other_metrics: Mapping[str, Estimate] = field(default_factory=dict)
    is_one_seed: bool = False  # whether it is one seed of a group whose mean is drawn too

    @property
    def accuracy(self) -> Estimate | None:
        """Its accuracy, or what a task of another tool has in place of one, such as a judge's score."""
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
        """A model that is no checkpoint has none, and is drawn as a level."""
        return self.headline.subject.checkpoint

    def position(self, by_tokens: bool = False) -> float | None:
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


def curve_points(verdicts: Verdicts) -> Iterator[CurvePoint]:
    """Yield the points to draw. The steps of a fine-tune or of a seed group stand for its final figure."""
    with_curve = {run.name for run in verdicts.checkpoints}
    details = {id(headline): estimates.metrics for headline, estimates in verdicts.by_task}
    for headline in (*verdicts.headlines, *verdicts.category_headlines):
        subject, group = headline.subject, headline.subject.shown_as_group
        is_on_its_own_curve = (subject.fine_tune or subject.is_seed_mean) and subject.name in with_curve
        if not is_on_its_own_curve and not (group and not subject.checkpoint):
            yield CurvePoint(
                headline, details.get(id(headline), {}), bool(group and group.name in with_curve)
            )


def goes_by_tokens(points: Iterable[CurvePoint]) -> bool:
    """Return whether tokens are the fairer axis, because a step is not the same in each run."""
    return need_tokens(list({x.checkpoint.run: x.checkpoint for x in points if x.checkpoint}.values()))


def counts_epochs(point: CurvePoint) -> bool:
    return point.checkpoint is not None and point.checkpoint.run.unit == "epoch"


def curves_by_task(verdicts: Verdicts) -> list[tuple[str, list[CurvePoint]]]:
    """Return the title and the points of each panel. The average comes first, and the categories last."""
    points = list(curve_points(verdicts))
    if len({point.headline.subject for point in points if not point.checkpoint}) > MOST_LEVELS:
        points = [point for point in points if point.checkpoint]
    if len({x.headline.scope.task for x in points}) == 2:  # the average of one task would be a copy of it
        points = [point for point in points if point.headline.scope.kind != "average"]
    # Epochs and steps cannot share an axis.
    has_two_units = len({counts_epochs(x) for x in points if x.checkpoint}) > 1 and not goes_by_tokens(points)
    by_title = group_by(
        points,
        lambda x: x.headline.scope.key.title + (", by epoch" if has_two_units and counts_epochs(x) else ""),
    )
    return sorted(by_title.items(), key=lambda panel: panel[1][0].headline.scope.kind != "average")


def curve_looks(points: Sequence[CurvePoint]) -> Looks:
    """Return the colour and the marker of each curve."""
    of_groups = looks(point.colour_of for point in points)
    return {point.curve: of_groups[point.colour_of] for point in points}


def has_several_steps(points: Iterable[CurvePoint]) -> bool:
    return len({point.checkpoint.position for point in points if point.checkpoint}) > 1


def draw_curves(dots: Sequence[Dot], look: Looks, axes: Axes, unit: str = "step") -> None:
    for curve, on_curve in group_by(dots, lambda dot: dot.curve).items():
        style, label = look[curve], panels.legend_label(curve)
        values, lows, highs, _ = zip(*(dot.estimate for dot in on_curve), strict=True)
        positions = [dot.position for dot in on_curve if dot.position is not None]
        if not positions:
            axes.axhline(values[0], color=style["color"], linestyle="--", linewidth=1, label=label)
            continue
        if on_curve[0].is_faint:
            axes.plot(positions, values, color=style["color"], linewidth=0.5, alpha=0.6)
            continue
        axes.fill_between(positions, lows, highs, color=style["color"], alpha=0.13, linewidth=0)
        axes.plot(positions, values, label=label, markersize=3.5 * (len(values) <= MOST_MARKERS), **style)
        if crosses := [(dot.position, dot.estimate.value) for dot in on_curve if dot.has_caution]:
            axes.plot(*zip(*crosses, strict=True), "x", color="black", markersize=5, label="see its caution")
    steps = [dot.position for dot in dots if dot.position is not None]
    first_step = min((step for step in steps if step > 0), default=1)
    are_spaced_by_factors = max(steps) > 100 * max(1, first_step) and median(steps) < max(steps) / 10
    if are_spaced_by_factors:
        axes.set_xscale("symlog", linthresh=first_step)
        axes.set_xlim(left=0.8 * min(steps))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=unit)


def label_accuracy(axes: Axes, metric: str, chance: float | None) -> None:
    if chance is not None:
        axes.axhline(chance, color="black", linestyle=":", label="chance")
    panels.percent_axis(axes, "y", "mean accuracy" if metric == "headline" else metric)


def chance_of(points: Sequence[CurvePoint]) -> float | None:
    return next((point.headline.chance for point in points if point.headline.chance is not None), None)


def draw_panel(points: Sequence[CurvePoint], in_bits: bool, look: Looks, axes: Axes) -> None:
    by_tokens = goes_by_tokens(points)
    dots = [
        Dot(
            point.curve,
            point.position(by_tokens),
            estimate,
            has_caution=not in_bits and bool(point.headline.caution),
            is_faint=point.is_one_seed,
        )
        for point in points
        if (estimate := point.bits if in_bits else point.accuracy)
    ]
    draw_curves(
        dots, look, axes, "tokens" if by_tokens else "epoch" if any(map(counts_epochs, points)) else "step"
    )
    if in_bits:
        axes.set(ylabel="bits per byte")
    elif own_metric := points[0].headline.scope.own_metric:
        axes.set(ylabel=own_metric)
    else:
        label_accuracy(axes, next(x.headline.metric for x in points if x.accuracy), chance_of(points))


def add_curves(figures: Gallery, verdicts: Verdicts) -> None:
    """Add the figures over training. A category of questions gets a panel only if a run broke on it."""
    broken = {(x.scope.task, x.scope.category) for x in verdicts.breaks if not x.is_spike}
    by_task = curves_by_task(verdicts)
    look = curve_looks([point for _, points in by_task for point in points])
    shown = [
        (title, points)
        for title, points in by_task
        for scope in [points[0].headline.scope]
        if not scope.category or scope.is_text or (scope.task, scope.category) in broken
    ]
    for name, title, caption, in_bits in (
        ("steps", "Accuracy over training", ACCURACY, False),
        ("steps_bits", "Bits per byte over training", BITS_PER_BYTE, True),
    ):
        drawn = [
            Panel(task, partial(draw_panel, points, in_bits, look), 2.2)
            for task, points in shown
            if has_several_steps(x for x in points if (x.bits if in_bits else x.accuracy))
        ]
        add_panels(figures, name, title, caption, drawn, columns=3 if len(drawn) > 4 else 2)
