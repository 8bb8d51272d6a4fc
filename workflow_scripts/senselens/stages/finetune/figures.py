"""Each fine-tuned model against its base, the spread over seeds, and the training curves."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from senselens.files.roles import Input, Output
from senselens.report import panels
from senselens.report.curves import Dot, draw_curves, label_accuracy
from senselens.report.panels import Panel, add_panels
from senselens.report.style import PALETTE, Looks, gallery, looks
from senselens.report.tables import read_tables, with_labels
from senselens.results.manifest import Manifest
from senselens.statistics.intervals import Estimate

TUNED, VALIDATION, FLAG = PALETTE[0], PALETTE[1], PALETTE[3]
GAIN = (
    "The hollow mark is the base model, zero-shot, by the task's headline metric. The filled one is the "
    "model after fine-tuning, with its 95% interval, and the triangle is that model shown only the choices. "
    "The upright bar is the frozen base model, with its scores weighed anew on the training items. Only the "
    "gain beyond that bar and the hollow mark is due to training. "
    "A cross marks a run that was no better than chance on its held-out training items."
)
SEEDS = "Each small dot is one seed. The diamond is their mean, and the bar one standard deviation each way."
STEPS = (
    "Each saved step on the evaluation items, with its 95% interval. The dashed line is the base model. "
    "Step 0 can differ from it, because it has the new head or the fitted scores already. The ring marks "
    "the step that was kept. These items were not used to choose it."
)
CURVES = (
    "Validation items are held out of the training split, and choose the step that is kept. A validation "
    "loss that rises while the training loss falls is overfitting, and one that stays at the dotted line "
    "is guessing. Under the language-model objective the training loss is per token, and not on that scale."
)


def row_names(runs: pd.DataFrame) -> list[str]:
    return [f"{run.label} (at chance)" if run.at_chance else run.label for run in runs.itertuples()]


def against_base(runs: pd.DataFrame, axes: Axes) -> None:
    rows, flagged = panels.name_rows(axes, row_names(runs)), runs["at_chance"].to_numpy(bool)
    base, value, low, high = (runs[name] for name in ("base_accuracy", "accuracy", "low", "high"))
    axes.hlines(rows, base, value, color="0.7", linewidth=0.8)
    axes.plot(base, rows, "o", label="base model", color="0.3", ms=7, mfc="white", mew=1)
    kinds = [(~flagged, "o", TUNED, "fine-tuned"), (flagged, "X", FLAG, "fine-tuned, at chance")]
    for chosen, marker, colour, name in kinds:
        if chosen.any():
            axes.hlines(rows[chosen], low[chosen], high[chosen], color=colour, linewidth=1.6)
            axes.plot(value[chosen], rows[chosen], marker, color=colour, label=name)
    axes.plot(runs["choices_alone"], rows + panels.BELOW, "^", color=VALIDATION, ms=4, label="choices alone")
    if runs["frozen"].notna().any():
        axes.plot(runs["frozen"], rows, "|", color="0.3", ms=9, mew=1.4, label="frozen, rescored")
    panels.chance_marks(axes, row_names(runs), runs["chance"])
    panels.percent_axis(axes, "x", "accuracy")


def recipe_names(spread: pd.DataFrame) -> list[str]:
    return [f"{line.base} + {line.recipe}" for line in spread.itertuples()]


def over_seeds(spread: pd.DataFrame, runs: pd.DataFrame, axes: Axes) -> None:
    for row, line in zip(panels.name_rows(axes, recipe_names(spread)), spread.itertuples(), strict=True):
        own = runs[
            (runs["task"] == line.task) & (runs["base"] == line.base) & (runs["recipe"] == line.recipe)
        ]
        axes.plot(own["accuracy"], np.full(len(own), row + panels.BELOW), ".", color="0.35", label="one seed")
        axes.errorbar(line.accuracy, row, xerr=line.accuracy_sd, fmt="D", color=TUNED, label="mean")
    panels.percent_axis(axes, "x", "accuracy")


def losses(run: Any, curve: pd.DataFrame, axes: Axes) -> None:
    for split, colour, marker in (("training", TUNED, "."), ("validation", VALIDATION, "s")):
        own = curve[curve["split"] == split]
        axes.plot(own["epoch"], own["loss"], color=colour, marker=marker, markersize=4, label=split)
    axes.axhline(run.chance_loss, color="black", linestyle=":", label="guessing")
    axes.axvline(run.best_epoch, color="0.5", linestyle="--", linewidth=0.9, label="step kept")
    axes.set(xlabel="epoch", ylabel="loss", xlim=(-0.02, None), ylim=(0, 1.05 * axes.get_ylim()[1]))
    if run.at_chance:
        axes.text(0.03, 0.05, "at chance", color=FLAG, weight="bold", transform=axes.transAxes)


def over_steps(saved: pd.DataFrame, look: Looks, axes: Axes) -> None:
    dots = [Dot(x.label, x.step, Estimate(x.value, x.low, x.high, x.n)) for x in saved.itertuples()]
    dots += [Dot(x.base, None, Estimate(x.base_accuracy, np.nan, np.nan, x.n)) for x in saved.itertuples()]
    draw_curves(dots, look, axes)
    label_accuracy(axes, "accuracy", saved["chance"].iloc[0])
    kept = saved[saved["step"] == saved["best_step"]]
    axes.plot(kept["step"], kept["value"], "o", color="black", ms=9, mfc="none", mew=1, label="step kept")


def finetune_figures(out: Output, tables: list[Input], manifest: Manifest) -> None:
    """Draw the gains from fine-tuning, their spread over seeds, and the training curves."""
    found = read_tables(tables)
    runs, spread, curves = with_labels(found["finetune"], manifest), found["seeds"], found["training"]
    gains = [
        Panel(task, partial(against_base, own), panels.rows_height(row_names(own)))
        for task, own in runs.dropna(subset="accuracy").groupby("task", sort=False)
    ]
    spreads = [
        Panel(task, partial(over_seeds, own, runs), panels.rows_height(recipe_names(own)))
        for task, own in spread.dropna(subset="accuracy_sd").groupby("task", sort=False)
    ]
    trained = [
        Panel(f"{run.label} on {run.task}", partial(losses, run, curves[curves["model"] == run.model]))
        for run in runs.itertuples()
    ]
    saved = found["steps"].merge(runs[["model", "label", "base", "base_accuracy", "best_step"]])
    look = looks([*saved["label"], *saved["base"]])
    stepwise = [Panel(task, partial(over_steps, own, look), 2.2) for task, own in saved.groupby("task")]
    with gallery(out) as figures:
        add_panels(figures, "against_base", "Before and after fine-tuning", GAIN, gains, in_report=4)
        add_panels(figures, "seeds", "Accuracy over seeds", SEEDS, spreads)
        add_panels(figures, "steps", "Accuracy during fine-tuning", STEPS, stepwise)
        add_panels(figures, "training", "Training and validation loss", CURVES, trained)
