"""The attention stage's figures. The report shows a few of them; the folder holds all."""

from pathlib import Path

import numpy as np

from senselens.files.roles import Input, Output
from senselens.report.style import gallery
from senselens.results.manifest import Manifest

from .head_figures import draw_change, draw_induction, draw_scores
from .layer_figure import draw_layer
from .result_files import read_maps, read_scores

TASKS_IN_REPORT = 2


def attention_figures(
    out: Output,
    attention: list[Input],
    heads: list[Input],
    induction: list[Input],
    layer: int | None,
    manifest: Manifest,
) -> None:
    """Draw one layer's maps, the head scores and the induction test."""
    bases = manifest.bases

    def base_models_first(paths: list[Path]) -> list[Path]:
        return sorted(paths, key=lambda path: path.stem in bases)

    scores = read_scores(base_models_first(heads))
    with gallery(out) as figures:
        shown_tasks: set[str] = set()  # the report has the first item of the first few tasks
        for item in read_maps(base_models_first(attention), manifest):
            in_report = item.task not in shown_tasks and len(shown_tasks) < TASKS_IN_REPORT
            draw_layer(figures, item, layer, scores.get(item.model, {}), in_report)
            shown_tasks.add(item.task)
        for place, path in enumerate(base_models_first(induction)):
            with np.load(path) as arrays:
                draw_induction(figures, manifest.subject(path.stem), arrays, in_report=place == 0)
        for place, model in enumerate(scores):
            remark = ""
            if model in bases and bases[model] not in scores:
                remark = f" Its base model, {bases[model]}, has no head scores, so the change is not drawn."
            draw_scores(figures, manifest.subject(model), scores[model], remark, in_report=place == 0)
        for place, model in enumerate(model for model in scores if bases.get(model) in scores):
            draw_change(figures, manifest.subject(model), bases[model], scores, in_report=place == 0)
