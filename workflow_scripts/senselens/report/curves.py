"""Accuracy and bits per byte over the steps of training."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from senselens.report import panels
from senselens.report.panels import Panel, add_panels
from senselens.report.style import Gallery, Looks, looks
from senselens.report.wording import model_label
from senselens.statistics.outcomes import AVERAGE, BITS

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


def unit_of(lines: pd.DataFrame) -> str:
    """What the positions of these lines count."""
    return "epoch" if "unit" in lines and (lines["unit"] == "epoch").any() else "step"


def curves(lines: pd.DataFrame, columns: list[str], look: Looks, axes: Axes) -> None:
    value, low, high = columns
    steps = lines["position"].dropna()
    for name, own in lines.groupby("line", sort=False):
        style, label = look[name], panels.legend_label(name)
        if own["position"].isna().all():
            axes.axhline(own[value].iloc[0], color=style["color"], linestyle="--", linewidth=1, label=label)
            continue
        axes.fill_between(own["position"], own[low], own[high], color=style["color"], alpha=0.13, linewidth=0)
        axes.plot(
            own["position"], own[value], label=label, markersize=3.5 * (len(own) <= MOST_MARKERS), **style
        )
        if value != BITS and len(flagged := own[own["caution"].notna()]):
            axes.plot(
                flagged["position"], flagged[value], "x", color="black", markersize=5, label="see its caution"
            )
    if steps.max() > 100 * max(1, steps[steps > 0].min()) and steps.median() < steps.max() / 10:
        axes.set_xscale("symlog", linthresh=steps[steps > 0].min())  # the steps are spaced by factors
        axes.set_xlim(left=0.8 * steps.min())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=unit_of(lines), ylabel="bits per byte")
    if value != BITS:
        if (chance := lines["chance"].dropna()).size:
            axes.axhline(chance.iloc[0], color="black", linestyle=":", label="chance")
        metric = lines["metric"].iloc[0]
        panels.percent_axis(axes, "y", "mean accuracy" if metric == "headline" else metric)


def with_domains(summary: pd.DataFrame, categories: pd.DataFrame) -> pd.DataFrame:
    """The summary, and a line like its own for each domain of held-out text."""
    domains = categories.dropna(subset="perplexity")
    figures = domains.rename(columns={"value": BITS, "low": f"{BITS}_low", "high": f"{BITS}_high"})
    key = ["task", "model", "shots"]
    lines = figures.merge(summary[[*key, "series", "position", "way", "study_shots", "unit"]], on=key)
    if lines.empty:
        return summary
    # A domain has no mean over seeds, so each seed gets its own curve.
    return pd.concat(
        [summary, lines.assign(task=lines["task"] + ": " + lines["category"], way=None)], ignore_index=True
    )


def curves_by_task(summary: pd.DataFrame, categories: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The lines to draw for each task, the average first. The column `line` names the curve of each."""
    in_epochs = summary.loc[summary["steps"].fillna("").str.startswith("epoch"), "series"].dropna()
    summary = summary.assign(unit=summary["series"].isin(in_epochs).map({True: "epoch", False: "step"}))
    summary = with_domains(
        summary.assign(value=summary["value"].where(summary["metric"] != BITS)), categories
    )
    # A fine-tuned model is one of its own steps, and a way of training stands for its runs.
    has_curve = summary["way"].isin(summary["series"]) | summary["series"].isna()
    summary = summary[~summary["model"].isin(summary["series"]) & ~(summary["way"].notna() & has_curve)]
    others = summary.loc[summary["series"].isna(), "model"].nunique()
    shown = summary if others <= MOST_LEVELS else summary.dropna(subset="series")
    names = (x.model if pd.isna(x.series) else x.series for x in shown.itertuples())
    shown = shown.assign(line=list(map(model_label, shown["task"], names, shown["study_shots"])))
    if shown["task"].nunique() == 2:  # the average of one task would be a copy of it
        shown = shown[shown["task"] != AVERAGE]
    titles = shown["task"]
    if shown.dropna(subset="series")["unit"].nunique() > 1:  # epochs and steps cannot share an axis
        titles = titles.where(shown["unit"] == "step", titles + ", by epoch")
    return sorted(shown.groupby(titles, sort=False), key=lambda found: found[1]["task"].iloc[0] != AVERAGE)


def add_curves(figures: Gallery, summary: pd.DataFrame, categories: pd.DataFrame) -> None:
    by_task = curves_by_task(summary, categories)
    look = looks(name for _, lines in by_task for name in lines["line"])
    for name, title, caption, columns in (
        ("steps", "Accuracy over training", ACCURACY, ["value", "low", "high"]),
        ("steps_bits", "Bits per byte over training", BITS_PER_BYTE, [BITS, f"{BITS}_low", f"{BITS}_high"]),
    ):
        drawn = [
            Panel(task, partial(curves, own, columns, look), 2.2)
            for task, lines in by_task
            if (own := lines.dropna(subset=columns[0]))["position"].nunique() > 1
        ]
        add_panels(figures, name, title, caption, drawn, columns=3 if len(drawn) > 4 else 2)
