"""One HTML page for exploring attention maps, which needs no network and no other file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from senselens.files import write_text
from senselens.files.roles import Input, Output
from senselens.report.section import packed, render_html
from senselens.results.manifest import Manifest

from .result_files import SCORE_NAMES, ItemMaps, read_maps, read_scores, visible

MAX_MEGABYTES = 25.0  # of packed maps
LEVELS = 255
TOLERANCE = 0.002  # half a level


def pack(weights: NDArray) -> str:
    """Each weight as a byte; deflated, in base64."""
    levels = b"".join(np.rint(layer.clip(0, 1) * LEVELS).astype(np.uint8).tobytes() for layer in weights)
    return packed(levels)


def entry(item: ItemMaps) -> dict[str, Any]:
    return {
        "task": item.task,
        "model": item.model,
        "name": item.model_label,
        "label": item.label,
        "tokens": [visible(token) for token in item.tokens],
        "choice": [item.choice.start, item.choice.stop],
        "layers": item.weights.shape[0],
        "heads": item.weights.shape[1],
        "packed": pack(item.weights),
    }


def fitting(sizes: list[int], room: float) -> set[int]:
    """The places of as many sizes as there is room for."""
    order = np.argsort(sizes, kind="stable")
    return set(order[np.cumsum(sorted(sizes)) <= room].tolist())


def build_viewer(out: Output, attention: list[Input], heads: list[Input], manifest: Manifest) -> None:
    scores = read_scores(heads)
    entries = [entry(item) for item in read_maps(attention, manifest)]
    kept = fitting([len(item["packed"]) for item in entries], MAX_MEGABYTES * 1e6)
    data = {
        "items": [item for place, item in enumerate(entries) if place in kept],
        "scores": [
            [model, {score: values.ravel().round(6).tolist() for score, values in grids.items()}]
            for model, grids in scores.items()
        ],
        "levels": LEVELS,
    }
    page = render_html(
        __file__,
        data=data,
        left_out=[item for place, item in enumerate(entries) if place not in kept],
        score_names=SCORE_NAMES,
        max_megabytes=MAX_MEGABYTES,
        tolerance=TOLERANCE,
    )
    write_text(out, page)
