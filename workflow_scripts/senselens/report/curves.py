"""Accuracy and bits per byte over the steps of training."""

from collections.abc import Iterator, Mapping, Sequence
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
from senselens.statistics.intervals import Estimate
from senselens.verdicts.headlines import Headline
from senselens.verdicts.study import Verdicts

MOST_MARKERS, MOST_LEVELS = 15, 4
ACCURACY = (
    "Each line is a training run, and its band the 95% interval of each checkpoint by itself. For an entry "
    "with several runs it is their mean, and the band allows for the seeds too. Checkpoints "
    "answer the same items, so a change can be real though the bands overlap: the table of changes tests "
    "that. A cross marks a checkpoint with a caution, and a dashed line another model. A final model "
    "follows the last step, and the steps of a later stage go on from those of the one before."
)
BITS_PER_BYTE = (
    "How many bits the model needs for each byte of the right answer, or of held-out text. Lower is "
    "better. It moves long before accuracy does, and can be compared across tokenizers. Bands "
    "are 95% intervals."
)


@dataclass(frozen=True)
class CurvePoint:
    """One subject on a task, on a mean, or on one domain of a text."""

    headline: Headline
    accuracy: Estimate | None
    bits: Estimate | None
    other_metrics: Mapping[str, Estimate] = field(default_factory=dict)
    domain: str | None = None

    @property
    def title(self) -> str:
        return self.headline.scope.task + (f": {self.domain}" if self.domain else "")

    @property
    def curve(self) -> str:
        """The label of the curve that it lies on."""
        return self.headline.subject.whole_run.label(
            self.headline.scope.task, self.headline.scope.study_shots
        )

    @property
    def position(self) -> float | None:
        """Its place on the axis of steps. A model that is no checkpoint has none, and is drawn as a level."""
        checkpoint = self.headline.subject.checkpoint
        return checkpoint.position if checkpoint else None

    @property
    def counts_epochs(self) -> bool:
        run = self.headline.subject.run
        return run is not None and run.unit == "epoch"


class Dot(NamedTuple):
    """What is drawn of a point."""

    curve: str
    position: float | None
    estimate: Estimate
    has_caution: bool = False


def curve_points(verdicts: Verdicts) -> Iterator[CurvePoint]:
    """Yield the points to draw. A seed group stands for its seeds, and a fine-tune's steps stand for it."""
    with_curve = {run.name for run in verdicts.checkpoints}
    details = {id(headline): estimates for headline, estimates in verdicts.by_task}
    for headline in verdicts.headlines:
        subject, group = headline.subject, headline.subject.shown_as_group
        is_on_its_own_curve = (subject.fine_tune or subject.is_seed_mean) and subject.name in with_curve
        is_in_groups_line = group and (group.name in with_curve or not subject.checkpoint)
        if not (is_on_its_own_curve or is_in_groups_line):
            other_metrics = details[id(headline)].metrics if id(headline) in details else {}
            yield CurvePoint(
                headline, None if headline.is_in_bits else headline.estimate, headline.bits, other_metrics
            )
    for headline, estimates in verdicts.by_task:  # a domain has no mean over seeds, so each seed gets a curve
        for category in estimates.categories if estimates.is_text else ():
            yield CurvePoint(headline, None, category.estimate, domain=category.name)


def curves_by_task(verdicts: Verdicts) -> list[tuple[str, list[CurvePoint]]]:
    """Return the title and the points of each panel. The average comes first."""
    points = list(curve_points(verdicts))
    if len({point.headline.subject for point in points if point.position is None}) > MOST_LEVELS:
        points = [point for point in points if point.position is not None]
    if len({point.title for point in points}) == 2:  # the average of one task would be a copy of it
        points = [point for point in points if point.headline.scope.kind != "average"]
    # Epochs and steps cannot share an axis.
    has_two_units = len({point.counts_epochs for point in points if point.position is not None}) > 1
    by_title = group_by(
        points, lambda x: x.title + (", by epoch" if has_two_units and x.counts_epochs else "")
    )
    return sorted(by_title.items(), key=lambda panel: panel[1][0].headline.scope.kind != "average")


def has_several_steps(positions: Sequence[float | None]) -> bool:
    return len(set(positions) - {None}) > 1


def draw_curves(dots: Sequence[Dot], look: Looks, axes: Axes, unit: str = "step") -> None:
    for curve, on_curve in group_by(dots, lambda dot: dot.curve).items():
        style, label = look[curve], panels.legend_label(curve)
        values, lows, highs, _ = zip(*(dot.estimate for dot in on_curve), strict=True)
        positions = [dot.position for dot in on_curve if dot.position is not None]
        if not positions:
            axes.axhline(values[0], color=style["color"], linestyle="--", linewidth=1, label=label)
            continue
        axes.fill_between(positions, lows, highs, color=style["color"], alpha=0.13, linewidth=0)
        axes.plot(positions, values, label=label, markersize=3.5 * (len(values) <= MOST_MARKERS), **style)
        if crosses := [(dot.position, dot.estimate.value) for dot in on_curve if dot.has_caution]:
            axes.plot(*zip(*crosses, strict=True), "x", color="black", markersize=5, label="see its caution")
    steps = [dot.position for dot in dots if dot.position is not None]
    first_step = min((step for step in steps if step > 0), default=1)
    if (
        max(steps) > 100 * max(1, first_step) and median(steps) < max(steps) / 10
    ):  # they are spaced by factors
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


def dots_of(points: Sequence[CurvePoint], in_bits: bool) -> list[Dot]:
    return [
        Dot(point.curve, point.position, estimate, has_caution=not in_bits and bool(point.headline.caution))
        for point in points
        if (estimate := point.bits if in_bits else point.accuracy)
    ]


def draw_panel(points: Sequence[CurvePoint], in_bits: bool, look: Looks, axes: Axes) -> None:
    draw_curves(
        dots_of(points, in_bits), look, axes, "epoch" if any(x.counts_epochs for x in points) else "step"
    )
    if in_bits:
        axes.set(ylabel="bits per byte")
    else:
        label_accuracy(axes, next(x.headline.metric for x in points if x.accuracy), chance_of(points))


def add_curves(figures: Gallery, verdicts: Verdicts) -> None:
    by_task = curves_by_task(verdicts)
    look = looks(point.curve for _, points in by_task for point in points)
    for name, title, caption, in_bits in (
        ("steps", "Accuracy over training", ACCURACY, False),
        ("steps_bits", "Bits per byte over training", BITS_PER_BYTE, True),
    ):
        drawn = [
            Panel(task, partial(draw_panel, points, in_bits, look), 2.2)
            for task, points in by_task
            if has_several_steps([dot.position for dot in dots_of(points, in_bits)])
        ]
        add_panels(figures, name, title, caption, drawn, columns=3 if len(drawn) > 4 else 2)
