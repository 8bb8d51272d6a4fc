"""Figures of a model's heads: their scores, the change from fine-tuning, and the induction test.

Each function returns a figure, its title and its caption.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from senselens.report.lettering import titled
from senselens.report.style import DIVERGING, SEQUENTIAL, looks

from .result_files import SCORE_NAMES, Scores

WIDTH = 11.0
LEAST_CHANGE = 0.05  # the colour scale is never finer, so that noise does not look like change
MEANING = (
    "A score is a head's mean attention, on random tokens repeated twice, to the previous token, the first "
    "token, the token itself (diagonal), its earlier copy (duplicate token) or the token after that copy "
    "(induction)."
)


def head_name(head: NDArray | tuple) -> str:
    return f"{head[0]}.{head[1]}"


def peak(values: NDArray) -> tuple:
    return np.unravel_index(np.abs(values).argmax(), values.shape)


def panels_of(
    title: str, width: float, height: float, rows: int, widths: list[float]
) -> tuple[Figure, NDArray]:
    figure = titled(title, width, height)
    tall = figure.get_figheight()
    edges = {
        "left": 0.7 / width,
        "right": 1 - 1.0 / width,
        "bottom": 0.55 / tall,
        "top": (height - 0.5) / tall,
    }
    spacing = {"wspace": 0.14, "hspace": 0.33, "width_ratios": widths}
    return figure, figure.subplots(rows, len(widths), squeeze=False, gridspec_kw=edges | spacing)


def colour_bar(axes: Axes, image: AxesImage, label: str) -> None:
    axes.figure.colorbar(image, axes.inset_axes((1.05, 0, 0.05, 1)), label=label)


def share_scale(panels: NDArray, label: str) -> None:
    panels[0].set_ylabel(label)
    for axes in panels[1:]:
        axes.tick_params(labelleft=False)


def head_map(axes: Axes, values: NDArray, low: float, high: float, colours: str) -> AxesImage:
    image = axes.imshow(values, colours, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    axes.grid(False)
    axes.set_xlabel("Head")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return image


def scores_figure(model: str, scores: Scores) -> tuple[Figure, str, str]:
    title = f"Head scores of {model}"
    figure, (panels,) = panels_of(title, WIDTH, 2.8, 1, [1] * len(scores))
    for axes, (score, values) in zip(panels, scores.items(), strict=True):
        image = head_map(axes, values, 0, 1, SEQUENTIAL)
        axes.set_title(
            f"{SCORE_NAMES[score].capitalize()}\ntop: {head_name(peak(values))} ({values.max():.2f})"
        )
    share_scale(panels, "Layer")
    colour_bar(axes, image, "Mean attention")
    return figure, title, f"One cell per head; the highest is named as layer.head. {MEANING}"


def change_figure(model: str, base: str, after: Scores, before: Scores) -> tuple[Figure, str, str]:
    title = f"How the heads changed from {base} to {model}"
    changes = {score: after[score] - before[score] for score in after}
    limit = max(LEAST_CHANGE, float(np.abs(list(changes.values())).max()))
    figure, (maps, scatters) = panels_of(title, WIDTH, 5.1, 2, [1] * len(changes))
    for above, below, (score, change) in zip(maps, scatters, changes.items(), strict=True):
        image = head_map(above, change, -limit, limit, DIVERGING)
        most = (
            f"most: {head_name(peak(change))} ({change[peak(change)]:+.2f})" if change.any() else "no change"
        )
        above.set_title(f"{SCORE_NAMES[score].capitalize()}\n{most}")
        below.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        below.plot(before[score].ravel(), after[score].ravel(), "o", markersize=3, alpha=0.7)
        below.set(xlabel="Score before", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    share_scale(maps, "Layer")
    share_scale(scatters, "Score after")
    colour_bar(above, image, "After − before")
    caption = (
        "Above, each head's score after fine-tuning less its score before: red rose, blue fell, and the "
        "largest change is named as layer.head. Below, one dot per head; one on the line is unchanged. "
        f"{MEANING}"
    )
    return figure, title, caption


def draw_losses(axes: Axes, arrays: Mapping[str, NDArray]) -> str:
    """Returns its part of the caption."""
    intact, without, controls = (
        arrays[f"loss{end}"] for end in ("", "_without_induction", "_without_random")
    )
    heads = [head_name(head) for head in arrays["induction_heads"]]
    noun = "head" if len(heads) == 1 else "heads"
    on, off, random = (look["color"] for look in looks(["on", "off", "random"]).values())
    positions, length = np.arange(1, len(intact) + 1), len(intact) // 2
    # One random draw that hits a vital head breaks the whole model, so the range alone would hide the rest.
    least, lower, median, upper, most = np.quantile(controls, [0, 0.25, 0.5, 0.75, 1], axis=0)
    axes.plot(positions, intact, color=on, zorder=3, label="All heads on")
    axes.plot(positions, without, "--", color=off, zorder=3, label=f"Top {len(heads)} induction {noun} off")
    axes.plot(positions, median, color=random, label=f"{len(heads)} random {noun} off: median")
    axes.fill_between(
        positions, lower, upper, color=random, alpha=0.35, lw=0, label="Middle half of the draws"
    )
    axes.fill_between(positions, least, most, color=random, alpha=0.08, lw=0, label="All draws")
    axes.axvline(length + 0.5, color="0.4", linewidth=0.8)
    axes.set(xlabel="Position of the predicted token", ylabel="Loss (nats)", xlim=(0, len(intact)))
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])  # room for the legend
    axes.set_title("Loss on the first copy, and on the second")
    axes.legend(loc="upper center", ncols=2, fontsize="small", framealpha=1)
    predictable = np.s_[..., length + 1 :]  # the second copy's first token cannot be predicted
    draws, ablated = controls[predictable].mean(-1), without[predictable].mean()
    return (
        " Right: the loss on each token, averaged over other such sequences. On the second copy, after its "
        f"first token, it is {intact[predictable].mean():.2f} with all heads on, and {ablated:.2f} without "
        f"{noun} {', '.join(heads)}. Without as many others, its median over {len(draws)} random draws is "
        f"{np.median(draws):.2f} (from {draws.min():.2f} to {draws.max():.2f}; at least {ablated:.2f} in "
        f"{np.sum(draws >= ablated)} of them)."
    )


def induction_figure(model: str, arrays: Mapping[str, NDArray]) -> tuple[Figure, str, str]:
    weights, head, predicts = arrays["top_map"], head_name(arrays["top_head"]), "loss" in arrays
    title, length = f"Induction in {model}", len(weights) // 2
    width, widths = (WIDTH, [3.1, 0.7, 5.0]) if predicts else (4.8, [1.0])
    figure, (panels,) = panels_of(title, width, 4.1, 1, widths)
    image = panels[0].imshow(weights, vmin=0, vmax=1, interpolation="nearest")
    panels[0].grid(False)
    panels[0].set(title=f"Head {head}", xlabel="Position looked at", ylabel="Position that looks")
    for line in (panels[0].axhline, panels[0].axvline):
        line(length + 0.5, color="white", linewidth=0.5)
    colour_bar(panels[0], image, "Attention")
    stripe = np.diagonal(weights, 1 - length)[2:].mean()
    caption = (
        f"A start token, {length} random tokens, and the same again. The map is of head {head}, which has "
        "the highest induction score. An induction head draws a stripe in the lower left quarter: from the "
        "second copy, it looks at the token that came next in the first. Here the stripe holds "
        f"{stripe:.0%} of the second copy's attention."
    )
    if predicts:
        panels[1].remove()  # room for the colour bar
        return figure, title, caption + draw_losses(panels[2], arrays)
    return figure, title, caption + " A masked model predicts no next token, so no loss is drawn."
