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

from senselens.reporting.attention_files import SCORE_NAMES, Scores
from senselens.reporting.lettering import heading
from senselens.reporting.style import DIVERGING, SEQUENTIAL, looks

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


def head_map(axes: Axes, values: NDArray, low: float, high: float, colours: str) -> AxesImage:
    image = axes.imshow(values, colours, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    axes.grid(False)
    axes.set_xlabel("Head")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return image


def scores_figure(model: str, scores: Scores) -> tuple[Figure, str, str]:
    figure, title = Figure((WIDTH, 3.0)), f"Head scores of {model}"
    panels = figure.subplots(1, len(scores), sharey=True)
    for axes, (score, values) in zip(panels, scores.items(), strict=True):
        image = head_map(axes, values, 0, 1, SEQUENTIAL)
        axes.set_title(
            f"{SCORE_NAMES[score].capitalize()}\ntop: {head_name(peak(values))} ({values.max():.2f})"
        )
    panels[0].set_ylabel("Layer")
    figure.colorbar(image, ax=panels, label="Mean attention", pad=0.015)
    figure.suptitle(heading(title, WIDTH))
    return figure, title, f"One cell per head; the highest is named as layer.head. {MEANING}"


def change_figure(model: str, base: str, after: Scores, before: Scores) -> tuple[Figure, str, str]:
    figure, title = Figure((WIDTH, 5.2)), f"How the heads changed from {base} to {model}"
    changes = {score: after[score] - before[score] for score in after}
    limit = max(LEAST_CHANGE, float(np.abs(list(changes.values())).max()))
    maps, scatters = figure.subplots(2, len(changes), sharey="row")
    for above, below, (score, change) in zip(maps, scatters, changes.items(), strict=True):
        image = head_map(above, change, -limit, limit, DIVERGING)
        most = (
            f"most: {head_name(peak(change))} ({change[peak(change)]:+.2f})" if change.any() else "no change"
        )
        above.set_title(f"{SCORE_NAMES[score].capitalize()}\n{most}")
        below.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        below.plot(before[score].ravel(), after[score].ravel(), "o", markersize=3, alpha=0.7)
        below.set(xlabel="Score before", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    maps[0].set_ylabel("Layer")
    scatters[0].set_ylabel("Score after")
    figure.colorbar(image, ax=maps, label="After − before", pad=0.015)
    figure.suptitle(heading(title, WIDTH))
    caption = (
        "Above, each head's score after fine-tuning less its score before: red rose, blue fell, and the "
        f"largest change is named as layer.head. Below, one dot per head; one on the line is unchanged. {MEANING}"
    )
    return figure, title, caption


def draw_losses(axes: Axes, arrays: Mapping[str, NDArray]) -> str:
    """Returns its part of the caption."""
    intact, without, controls = (
        arrays[f"loss{end}"] for end in ("", "_without_induction", "_without_random")
    )
    heads = [head_name(head) for head in arrays["induction_heads"]]
    count = f"{len(heads)} {{}}head" + "s" * (len(heads) > 1)
    names = ["All heads on", f"Top {count.format('induction ')} off", f"{count.format('random ')} off"]
    on, off, random = ({"label": name, "color": look["color"]} for name, look in looks(names).items())
    positions, length = np.arange(1, len(intact) + 1), len(intact) // 2
    axes.plot(positions, intact, zorder=3, **on)
    axes.plot(positions, without, linestyle="--", **off)
    axes.fill_between(positions, controls.min(0), controls.max(0), alpha=0.4, **random)
    axes.axvline(length + 0.5, color="0.4", linewidth=0.8)
    axes.set(xlabel="Position of the predicted token", ylabel="Loss (nats)", xlim=(0, len(intact)))
    axes.set_ylim(bottom=0)
    axes.set_title("Loss on the first copy, and on the second")
    axes.legend(loc="lower left")
    predictable = np.s_[..., length + 1 :]  # nothing announces the second copy's first token
    spread = controls[predictable].mean(-1)
    return (
        " Right: the loss on each token, averaged over other such sequences. On the second copy, after its "
        f"first token, it is {intact[predictable].mean():.2f} with all heads on, "
        f"{without[predictable].mean():.2f} without {', '.join(heads)}, and {spread.min():.2f} to "
        f"{spread.max():.2f} without as many other heads. The band spans those {len(controls)} random draws."
    )


def induction_figure(model: str, arrays: Mapping[str, NDArray]) -> tuple[Figure, str, str]:
    weights, head, predicts = arrays["top_map"], head_name(arrays["top_head"]), "loss" in arrays
    length, width = len(weights) // 2, WIDTH if predicts else 5.0
    figure, title = Figure((width, 4.2)), f"Induction in {model}"
    panels = figure.subplots(1, 1 + predicts, squeeze=False, width_ratios=[2, 3][: 1 + predicts])[0]
    image = panels[0].imshow(weights, vmin=0, vmax=1, interpolation="nearest")
    panels[0].grid(False)
    panels[0].set(title=f"Head {head}", xlabel="Position looked at", ylabel="Position that looks")
    for line in (panels[0].axhline, panels[0].axvline):
        line(length + 0.5, color="white", linewidth=0.5)
    figure.colorbar(image, ax=panels[0], label="Attention")
    figure.suptitle(heading(title, width))
    stripe = np.diagonal(weights, 1 - length)[2:].mean()
    caption = (
        f"A start token, {length} random tokens, and the same again. The map is of head {head}, which has the "
        "highest induction score. An induction head draws a stripe in the lower left quarter: from the second "
        f"copy, it looks at the token that came next in the first. Here the stripe holds {stripe:.0%} of the "
        "second copy's attention."
    )
    if predicts:
        return figure, title, caption + draw_losses(panels[1], arrays)
    return figure, title, caption + " A masked model predicts no next token, so no loss is drawn."
