"""All heads of one layer on one item, with its tokens along the edges."""

import math

import numpy as np
from matplotlib.colors import PowerNorm
from numpy.typing import NDArray

from senselens.errors import UserError
from senselens.report.lettering import drawable
from senselens.report.panels import titled_figure
from senselens.report.style import PALETTE, Gallery

from .result_files import SCORE_NAMES, ItemMaps, Scores, visible

MAX_TOKENS = 40
MAX_LETTERS = 14
LEAST_SCORE = 0.5  # a head is named after its highest score if that is at least this
TOKEN_POINTS = 7.5
CELL, LEAST_PANEL, GAP, MARGIN, BAR = 0.105, 2.0, 0.3, 1.3, 1.0  # inches


def token_label(token: str) -> str:
    label = drawable(visible(token)).replace(" ", "·")
    return label if len(label) <= MAX_LETTERS else label[: MAX_LETTERS - 1] + "…"


def excerpt(weights: NDArray) -> tuple[NDArray, list[int | None]]:
    """Return [head, query, key] weights cut to MAX_TOKENS, and the token at each place. The future is NaN.

    A long item keeps its first token, where idle heads rest, and its end, where the answer is. The tokens
    between (None) get an empty row and one column with their sum, so that every row still adds up to 1.
    """
    count = weights.shape[-1]
    places: list[int | None] = list(range(count))
    causal, shown = not np.triu(weights, 1).any(), weights.astype(float)
    if count > MAX_TOKENS:
        resume = count - MAX_TOKENS + 2
        starts = [0, 1, *range(resume, count)]
        shown = np.add.reduceat(shown[:, starts], starts, axis=-1)
        shown[:, 1] = np.nan
        places = [0, None, *range(resume, count)]
    if causal:
        shown[:, ~np.tri(len(places), dtype=bool)] = np.nan
    return shown, places


def head_title(layer: int, head: int, scores: Scores) -> str:
    """Return, for example, "6.1", or "6.1  induction 0.90" if the head has a high score of some kind."""
    value, score = max(((values[layer, head], name) for name, values in scores.items()), default=(0, ""))
    return f"{layer}.{head}" + (f"  {SCORE_NAMES[score]} {value:.2f}" if value >= LEAST_SCORE else "")


def draw_layer(figures: Gallery, item: ItemMaps, layer: int | None, scores: Scores, in_report: bool) -> None:
    """Draw all heads of one layer on one item. By default, that is the middle layer."""
    layers = len(item.weights)
    layer = layers // 2 if layer is None else layer
    if not 0 <= layer < layers:
        raise UserError(
            f"attention.layer is {layer}, but {item.model} has layers 0 to {layers - 1}. "
            "Choose one of those, leave it unset, or leave the model out with attention.models."
        )
    shown, places = excerpt(item.weights[layer])
    skipped = len(item.tokens) - len(places) + 1
    labels = [f"({skipped} tokens)" if at is None else token_label(item.tokens[at]) for at in places]
    panel = max(LEAST_PANEL, CELL * len(places))
    columns = (math.ceil if panel < 3 else round)(math.sqrt(len(shown)))
    rows = math.ceil(len(shown) / columns)
    title = f"Layer {layer} of {item.model_label} on {item.task}, {item.label}"
    figure = titled_figure(title, MARGIN + columns * (panel + GAP) + BAR, MARGIN + rows * (panel + GAP))
    for head, weights in enumerate(shown):
        axes = figure.add_subplot(rows, columns, head + 1)
        image = axes.imshow(
            weights, norm=PowerNorm(0.5, 0, 1), interpolation="nearest", interpolation_stage="rgba"
        )
        axes.set_axis_off()  # the tokens are plain texts, which are much faster to draw than ticks
        axes.set_title(head_title(layer, head, scores), loc="left", y=1, pad=3)
        for index, (at, label) in enumerate(zip(places, labels, strict=True)):
            font = {"size": TOKEN_POINTS, "color": PALETTE[0] if at in item.choice else "0.1"}
            if head % columns == 0:
                axes.text(-0.8, index, label, font, ha="right", va="center_baseline")
            if head + columns >= len(shown):
                axes.text(index, len(places) - 0.2, label, font, ha="center", va="top", rotation=90)
    figure.colorbar(image, ax=figure.axes, label="attention", ticks=[0, 0.05, 0.25, 0.5, 1], shrink=1 / rows)
    figure.supxlabel("token looked at")
    figure.supylabel("token that looks")

    caption = (
        "Each panel is a head, named layer.head. A row shows where its token looks, and adds up to 1. The "
        "colours follow the square root of the weight. A dot stands for a space."
    )
    if item.choice:
        caption += " The tokens in blue are the correct choice, or the first choice if the item has no label."
    if scores:
        caption += f" A head whose highest head score is at least {LEAST_SCORE} is marked with it."
    if None in places:
        caption += (
            f" Of {len(item.tokens)} tokens, the first and the last {len(places) - 2} are shown. The "
            f"{skipped} between have no rows, and share one column that holds the sum of their weights."
        )
    name = f"layer_{item.task}_{item.model}_{'-'.join(item.label.split()[:2])}"
    figures.add(name, figure, title, caption, in_report)
