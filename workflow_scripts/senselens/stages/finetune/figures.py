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
    "The hollow mark is the base model, zero-shot. The filled mark is the fine-tuned model, with its 95% "
    "interval. The triangle is the fine-tuned model without the question. The upright bar is the frozen base "
    "model: it has no training, but its log-likelihoods are reweighted to fit the training items. Only the "
    "gain beyond the bar and the hollow mark is due to training. A cross marks a fine-tune that was no "
    "better than chance on its validation items."
)
SEEDS = "Each small dot is one seed. The diamond is their mean, and the bar one standard deviation each way."
STEPS = (
    "Each dot is a checkpoint's accuracy on the evaluation items, with its 95% interval. The dashed line is "
    "the base model. Step 0 can differ from it, because it already has the new head or the reweighted "
    "log-likelihoods. The ring marks the checkpoint that was kept. These items were not used to choose it."
)
CURVES = (
    "The validation items are held out of the training split, and choose the step that is kept. If their "
    "loss rises while the training loss falls, the model is overfitting. If it stays at the dotted line, the "
    "model is guessing. With the objective lm, the training loss is per token, so it has another scale."
)


def row_names(runs: pd.DataFrame) -> list[str]:
    return [f"{run.label} (at chance)" if run.at_chance else run.label for run in runs.itertuples()]


def draw_against_base(runs: pd.DataFrame, axes: Axes) -> None:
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


def draw_seeds(spread: pd.DataFrame, runs: pd.DataFrame, axes: Axes) -> None:
    for row, line in zip(panels.name_rows(axes, recipe_names(spread)), spread.itertuples(), strict=True):
        seed_runs = runs[
            (runs["task"] == line.task) & (runs["base"] == line.base) & (runs["recipe"] == line.recipe)
        ]
        axes.plot(
            seed_runs["accuracy"],
            np.full(len(seed_runs), row + panels.BELOW),
            ".",
            color="0.35",
            label="one seed",
        )
        axes.errorbar(line.accuracy, row, xerr=line.accuracy_sd, fmt="D", color=TUNED, label="mean")
    panels.percent_axis(axes, "x", "accuracy")


def draw_losses(run: Any, curve: pd.DataFrame, axes: Axes) -> None:
    for split, colour, marker in (("training", TUNED, "."), ("validation", VALIDATION, "s")):
        points = curve[curve["split"] == split]
        axes.plot(points["epoch"], points["loss"], color=colour, marker=marker, markersize=4, label=split)
    axes.axhline(run.chance_loss, color="black", linestyle=":", label="guessing")
    axes.axvline(run.best_epoch, color="0.5", linestyle="--", linewidth=0.9, label="step kept")
    axes.set(xlabel="epoch", ylabel="loss", xlim=(-0.02, None), ylim=(0, 1.05 * axes.get_ylim()[1]))
    if run.at_chance:
        axes.text(0.03, 0.05, "at chance", color=FLAG, weight="bold", transform=axes.transAxes)


def draw_steps(steps: pd.DataFrame, look: Looks, axes: Axes) -> None:
    dots = [
        Dot(line.label, line.step, Estimate(line.value, line.low, line.high, line.n))
        for line in steps.itertuples()
    ]
    dots += [
        Dot(line.base, None, Estimate(line.base_accuracy, np.nan, np.nan, line.n))
        for line in steps.itertuples()
    ]
    draw_curves(dots, look, axes)
    label_accuracy(axes, "accuracy", steps["chance"].iloc[0])
    best = steps[steps["step"] == steps["best_step"]]
    axes.plot(best["step"], best["value"], "o", color="black", ms=9, mfc="none", mew=1, label="step kept")


def finetune_figures(out: Output, tables: list[Input], manifest: Manifest) -> None:
    """Draw the gains from fine-tuning, their spread over seeds, and the training curves."""
    by_name = read_tables(tables)
    runs, spread, curves = with_labels(by_name["finetune"], manifest), by_name["seeds"], by_name["training"]
    gains = [
        Panel(task, partial(draw_against_base, on_task), panels.rows_height(row_names(on_task)))
        for task, on_task in runs.dropna(subset="accuracy").groupby("task", sort=False)
    ]
    spreads = [
        Panel(task, partial(draw_seeds, on_task, runs), panels.rows_height(recipe_names(on_task)))
        for task, on_task in spread.dropna(subset="accuracy_sd").groupby("task", sort=False)
    ]
    loss_curves = [
        Panel(f"{run.label} on {run.task}", partial(draw_losses, run, curves[curves["model"] == run.model]))
        for run in runs.itertuples()
    ]
    steps = by_name["steps"].merge(runs[["model", "label", "base", "base_accuracy", "best_step"]])
    look = looks([*steps["label"], *steps["base"]])
    stepwise = [
        Panel(task, partial(draw_steps, on_task, look), 2.2) for task, on_task in steps.groupby("task")
    ]
    with gallery(out) as figures:
        add_panels(figures, "against_base", "Before and after fine-tuning", GAIN, gains, in_report=4)
        add_panels(figures, "seeds", "Accuracy over seeds", SEEDS, spreads)
        add_panels(figures, "steps", "Accuracy during fine-tuning", STEPS, stepwise)
        add_panels(figures, "training", "Training and validation loss", CURVES, loss_curves)
