"""Figures of a model's heads: their scores, the change from fine-tuning, and the induction test."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from senselens.report.panels import Panel, add_panels, layer_map, titled_figure
from senselens.report.style import DIVERGING, PALETTE, Gallery
from senselens.results.subjects import Subject

from .result_files import SCORE_NAMES, Scores

WIDTH = 11.0  # inches, for the five scores side by side
LEAST_CHANGE = 0.05  # the colour scale is never finer, so that noise does not look like change
MEANING = (
    "A score is the share of a head's attention that goes to one token: the previous one, the first one, the "
    "token itself (diagonal), its earlier copy (duplicate token) or the token after that copy (induction). "
    "It is measured on random tokens that are repeated once."
)


def head_name(head: NDArray | tuple) -> str:
    return f"{head[0]}.{head[1]}"


def peak(values: NDArray) -> tuple:
    """Return the layer and the head whose value is farthest from 0."""
    return np.unravel_index(np.abs(values).argmax(), values.shape)


def draw_scores(figures: Gallery, model: Subject, scores: Scores, remark: str, in_report: bool) -> None:
    """Draw a map of a model's heads for each kind of head score. `remark` ends the caption."""
    title = f"Head scores of {model.label()}"
    figure = titled_figure(title, WIDTH, 2.8)
    for axes, (score, values) in zip(figure.subplots(1, len(scores)), scores.items(), strict=True):
        image = layer_map(axes, values, vmin=0, vmax=1)
        top = f"top: {head_name(peak(values))} ({values.max():.2f})"
        axes.set_title(f"{SCORE_NAMES[score].capitalize()}\n{top}")
        axes.label_outer()
    figure.colorbar(image, label="mean attention")
    caption = f"Each cell is a head, and the highest is named as layer.head. {MEANING}{remark}"
    figures.add(f"scores_{model.name}", figure, title, caption, in_report)


def draw_change(
    figures: Gallery, model: Subject, base: str, scores: dict[str, Scores], in_report: bool
) -> None:
    """Draw how fine-tuning changed each head's scores."""
    title = f"How the heads changed from {base} to {model.label()}"
    before, after = scores[base], scores[model.name]
    changes = {score: after[score] - before[score] for score in after}
    limit = max(LEAST_CHANGE, float(np.abs(list(changes.values())).max()))
    figure = titled_figure(title, WIDTH, 5.1)
    maps, scatters = figure.subplots(2, len(changes), sharey="row")
    for above, below, (score, change) in zip(maps, scatters, changes.items(), strict=True):
        image = layer_map(above, change, cmap=DIVERGING, vmin=-limit, vmax=limit)
        most = f"most: {head_name(peak(change))} ({change[peak(change)]:+z.2f})"
        above.set(
            title=f"{SCORE_NAMES[score].capitalize()}\n{most if change.any() else 'no change'}", ylabel=""
        )
        below.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        below.plot(before[score].ravel(), after[score].ravel(), "o", markersize=3, alpha=0.7)
        below.set(xlabel="score before", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    maps[0].set_ylabel("layer")
    scatters[0].set_ylabel("score after")
    figure.colorbar(image, label="after − before")
    caption = (
        "The maps show each head's score after fine-tuning minus its score before. Red is a rise and blue a "
        "fall, and the largest change is named as layer.head. Below them, each dot is a head. A head on the "
        "line has not changed. "
        f"{MEANING}"
    )
    figures.add(f"change_{model.name}", figure, title, caption, in_report)


def stripe_map(weights: NDArray, axes: Axes) -> None:
    """Draw one head's attention on a sequence that is repeated once."""
    image = axes.imshow(weights, vmin=0, vmax=1, interpolation="nearest")
    axes.grid(False)
    axes.set(xlabel="position looked at", ylabel="position that looks")
    for line in (axes.axhline, axes.axvline):
        line(len(weights) // 2 + 0.5, color="white", linewidth=0.5)
    axes.figure.colorbar(image, label="attention")


def loss_curves(arrays: Mapping[str, NDArray], axes: Axes) -> None:
    """Draw the loss at each position, with all heads on and with induction heads or random heads off."""
    count, length = len(arrays["induction_heads"]), len(arrays["loss"])
    noun, positions = "head" if count == 1 else "heads", np.arange(1, length + 1)
    on, off, random = PALETTE[:3]
    # One random draw that hits a vital head breaks the whole model, so the range alone would hide the rest.
    least, lower, median, upper, most = np.quantile(
        arrays["loss_without_random"], np.linspace(0, 1, 5), axis=0
    )
    without = arrays["loss_without_induction"]
    axes.plot(positions, arrays["loss"], color=on, zorder=3, label="All heads on")
    axes.plot(positions, without, "--", color=off, zorder=3, label=f"Top {count} induction {noun} off")
    axes.plot(positions, median, color=random, label=f"{count} random {noun} off: median")
    axes.fill_between(
        positions, lower, upper, color=random, alpha=0.35, lw=0, label="Middle half of the draws"
    )
    axes.fill_between(positions, least, most, color=random, alpha=0.08, lw=0, label="All draws")
    axes.axvline(length // 2 + 0.5, color="0.4", linewidth=0.8)
    axes.set(xlabel="position of the predicted token", ylabel="loss (nats)", xlim=(0, length), ylim=(0, None))


def loss_caption(arrays: Mapping[str, NDArray]) -> str:
    start = len(arrays["loss"]) // 2 + 1  # the second copy's first token cannot be predicted
    intact, ablated, draws = (
        arrays[name][..., start:].mean(-1)
        for name in ("loss", "loss_without_induction", "loss_without_random")
    )
    heads = [head_name(head) for head in arrays["induction_heads"]]
    noun = "head" if len(heads) == 1 else "heads"
    return (
        " The curves show the loss on each token, as a mean over other such sequences. On the second copy, "
        f"after its first token, it is {intact:.2f} with all heads on, and {ablated:.2f} without "
        f"{noun} {', '.join(heads)}. Without the same number of random heads, its median over {len(draws)} "
        f"draws is {np.median(draws):.2f}, and it ranges from {draws.min():.2f} to {draws.max():.2f}. "
        f"It reaches {ablated:.2f} in {np.sum(draws >= ablated)} of those draws."
    )


def draw_induction(figures: Gallery, model: Subject, arrays: Mapping[str, NDArray], in_report: bool) -> None:
    weights, head = arrays["top_map"], head_name(arrays["top_head"])
    length = len(weights) // 2
    stripe = np.diagonal(weights, 1 - length)[2:].mean()
    panels = [Panel(f"Head {head}", partial(stripe_map, weights), 3.4)]
    caption = (
        f"The text is a start token, {length} random tokens, and the same tokens again. The map is of head "
        f"{head}, which has the highest induction score. An induction head draws a stripe in the lower left "
        "quarter: from the second copy, it looks at the token that came next in the first. Here the "
        f"stripe holds {stripe:.0%} of the second copy's attention."
    )
    if "loss" in arrays:
        panels.append(Panel("Loss on the first and second copy", partial(loss_curves, arrays)))
        caption += loss_caption(arrays)
    else:
        caption += " A masked model predicts no next token, so no loss is drawn."
    title = f"Induction in {model.label()}"
    add_panels(figures, f"induction_{model.name}", title, caption, panels, in_report=in_report)
