"""One HTML page for exploring attention maps, which needs no network and no other file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from senselens.files import write_provenance, write_text
from senselens.files.roles import Input, Output
from senselens.report.section import packed, render_html
from senselens.results.manifest import Manifest

from .result_files import SCORE_NAMES, ItemMaps, read_maps, read_scores, visible

MAX_MEGABYTES = 25.0  # of packed maps
LEVELS = 255
TOLERANCE = 0.002  # half a level


def pack(weights: NDArray) -> str:
    """Return the weights as one byte each, compressed and in base64."""
    levels = b"".join(np.rint(layer.clip(0, 1) * LEVELS).astype(np.uint8).tobytes() for layer in weights)
    return packed(levels)


def entry(item: ItemMaps) -> dict[str, Any]:
    """Return one item's maps as viewer.js reads them."""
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


def smallest_that_fit(sizes: list[int], room: float) -> set[int]:
    """Return the places of the smallest sizes, as many as fit into `room` together."""
    order = np.argsort(sizes, kind="stable")
    return set(order[np.cumsum(sorted(sizes)) <= room].tolist())


def build_viewer(out: Output, attention: list[Input], heads: list[Input], manifest: Manifest) -> None:
    """Write the viewer. Its provenance lists each model's tasks, so the report links only to what it has."""
    entries = [entry(item) for item in read_maps(attention, manifest)]
    fitting = smallest_that_fit([len(item["packed"]) for item in entries], MAX_MEGABYTES * 1e6)
    shown = [item for place, item in enumerate(entries) if place in fitting]
    data = {
        "items": shown,
        "scores": [
            [model, {score: values.ravel().round(6).tolist() for score, values in grids.items()}]
            for model, grids in read_scores(heads).items()
        ],
        "levels": LEVELS,
    }
    page = render_html(
        __file__,
        data=data,
        left_out=[item for place, item in enumerate(entries) if place not in fitting],
        score_names=SCORE_NAMES,
        max_megabytes=MAX_MEGABYTES,
        tolerance=TOLERANCE,
    )
    shown_tasks: dict[str, list[str]] = {}
    for model, task in dict.fromkeys((item["model"], item["task"]) for item in shown):
        shown_tasks.setdefault(model, []).append(task)
    write_provenance(out, shown_tasks=shown_tasks)
    write_text(out, page)
