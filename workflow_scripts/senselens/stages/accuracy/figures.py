"""Accuracy against chance and the baselines, against shots, and against model size."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from senselens.files.roles import Input, Output
from senselens.files.typed import read_typed
from senselens.report import panels
from senselens.report.curves import add_curves
from senselens.report.panels import Panel, add_panels
from senselens.report.style import PALETTE, Looks, gallery, looks
from senselens.verdicts.baselines import BASELINES
from senselens.verdicts.study import Verdicts
from senselens.verdicts.tables import table_of

from .setting_figures import add_setting_figures
from .shown import last_on_each_task

MOST_IN_A_LEGEND = 6  # models; more get a row each
BASELINE_MARKERS = dict(zip(BASELINES, "s<>x", strict=True))
CHANCE = (
    "Each dot is an accuracy, with its 95% interval. Where known, a dotted line is chance, and grey marks "
    f"are baselines, such as always giving the most common label, on the same items. {panels.TUNED} "
    "A † marks a result that has a caution in the table. A training run is shown by its last checkpoint."
)
SHOTS = (
    "Accuracy, with 95% intervals, by the number of few-shot examples. Points are shifted "
    "a little, to keep them apart. Where a task has no training file, the few-shot points are "
    "measured on half of the items only."
)
SIZE = (
    "Accuracy, with 95% intervals, by number of parameters. A hollow mark is fine-tuned on the task. Models "
    "differ in more than size, so no line joins them. A served model has no known size, and is not drawn."
)


def metric_label(lines: pd.DataFrame) -> str:
    """Return the label of the axis, such as "accuracy (acc, or acc_norm)"."""
    return f"accuracy ({', or '.join(lines['metric'].unique())})"


def against_chance(lines: pd.DataFrame, axes: Axes) -> None:
    """Draw a row for each accuracy, with chance and the baselines."""
    names = list(lines["label"])
    rows = panels.name_rows(axes, names)
    axes.hlines(rows, lines["low"], lines["high"], color=PALETTE[0], linewidth=1.6)
    axes.plot(lines["value"], rows, "o", color=PALETTE[0], label="accuracy", zorder=3)
    if lines["chance"].notna().any():
        panels.chance_marks(axes, names, lines["chance"])
    for name, marker in BASELINE_MARKERS.items():
        if lines[name].notna().any():
            y = rows + panels.BELOW
            axes.plot(lines[name], y, marker, label=BASELINES[name], color="0.35", ms=4, mfc="none", mew=0.8)
    panels.percent_axis(axes, "x", metric_label(lines))


def row_panel(title: str, lines: pd.DataFrame) -> Panel:
    return Panel(title, partial(against_chance, lines), panels.rows_height(list(lines["label"])))


def chance_panels(lines: pd.DataFrame) -> Iterator[Panel]:
    """Yield a panel for each task. Tasks with one result share a panel, so that none has a single point."""
    is_alone = lines.groupby("task")["task"].transform("size") == 1
    if len(alone := lines[is_alone]) > 1:
        names = alone["plain_label"]
        if names.nunique() == 1:
            yield row_panel(names.iloc[0], alone.assign(label=alone["task"] + alone["mark"]))
        else:
            yield row_panel("", alone.assign(label=alone["task"] + ": " + alone["label"]))
    yield from (row_panel(task, on_task) for task, on_task in lines[~is_alone].groupby("task", sort=False))


def shots_in_rows(lines: pd.DataFrame, look: Looks, axes: Axes) -> None:
    """Draw a row for each model, with a mark for each number of shots. This suits many models."""
    names = list(lines["model"].unique())
    rows = pd.Series(panels.name_rows(axes, names), names)
    for place, (shots, at_shots) in enumerate(by_shots := lines.groupby("shots")):
        place_in_row = (place + 0.5) / len(by_shots) - 0.5  # between -0.5 and 0.5
        y = rows[at_shots["model"]] + 0.8 * panels.ROW * place_in_row
        style = look[f"{shots}-shot"]
        axes.hlines(y, at_shots["low"], at_shots["high"], color=style["color"], linewidth=0.9)
        axes.plot(at_shots["value"], y, linestyle="", markersize=4, label=f"{shots}-shot", **style)
    panels.percent_axis(axes, "x", metric_label(lines))


def chance_line(lines: pd.DataFrame, axes: Axes) -> None:
    """Draw chance for the model with the most items, because the others' items are among those."""
    if lines["chance"].notna().any():
        axes.axhline(lines.loc[lines["n"].idxmax(), "chance"], color="black", linestyle=":", label="chance")
    panels.percent_axis(axes, "y", metric_label(lines))


def against_shots(lines: pd.DataFrame, look: Looks, axes: Axes) -> None:
    """Draw a line for each model over the numbers of shots."""
    models = lines.sort_values("shots", kind="stable").groupby("model", sort=False)
    for place, (model, of_model) in enumerate(models):
        x = of_model["shots"] + panels.dodge(place, len(models), lines["shots"])
        name = panels.legend_label(model)
        panels.whiskers(
            axes, x, of_model["value"], of_model["low"], of_model["high"], label=name, **look[model]
        )
    axes.set(xticks=sorted(set(lines["shots"])), xlabel="shots")
    chance_line(lines, axes)


def size_label(size: float, _: int = 0) -> str:
    """Return a number of parameters as in "125M". Matplotlib also passes the tick's place."""
    scale, unit = (1e9, "B") if size >= 1e9 else (1e6, "M") if size >= 1e6 else (1e3, "k")
    return f"{size / scale:.3g}{unit}"


def against_size(lines: pd.DataFrame, look: Looks, axes: Axes) -> None:
    """Draw each model at its number of parameters. A fine-tune is a hollow mark in its base's colour."""
    for (base, is_tuned), of_base in lines.groupby(["base", lines["base"] != lines["model"]], sort=False):
        style = look[base] | (
            {"markerfacecolor": "white"} if is_tuned else {"label": panels.legend_label(base)}
        )
        if is_tuned and base not in set(lines["model"]):
            style["label"] = panels.legend_label(f"{base}, fine-tuned")
        sizes, values, lows, highs = (of_base[name] for name in ("parameters", "value", "low", "high"))
        panels.whiskers(axes, sizes, values, lows, highs, linestyle="", **style)
    least, most = lines["parameters"].min(), lines["parameters"].max()
    axes.set(xscale="log", xlabel="parameters", xlim=(least / 1.7, most * 1.7))
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if most > 50 * least else (1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(size_label))
    chance_line(lines, axes)


def shots_panels(lines: pd.DataFrame) -> Iterator[Panel]:
    """Yield a panel for each task that was asked with several numbers of shots."""
    by_model, by_shots = looks(lines["model"]), looks(f"{shots}-shot" for shots in sorted(lines["shots"]))
    for task, on_task in lines.groupby("task", sort=False):
        if on_task["shots"].nunique() > 1 and len(by_model) <= MOST_IN_A_LEGEND:
            yield Panel(task, partial(against_shots, on_task, by_model))
        elif on_task["shots"].nunique() > 1:
            height = panels.rows_height(list(on_task["model"].unique()))
            yield Panel(task, partial(shots_in_rows, on_task, by_shots), height)


def size_panels(lines: pd.DataFrame) -> Iterator[Panel]:
    """Yield a panel for each task and number of shots that has models of several sizes."""
    look = looks(lines["base"])
    for (task, shots), on_task in lines.groupby(["task", "shots"], sort=False):
        if on_task.drop_duplicates("base")["parameters"].nunique() < 2:
            continue
        if len(look) <= MOST_IN_A_LEGEND:
            yield Panel(f"{task}, {shots}-shot", partial(against_size, on_task, look))
        else:
            labels = [
                f"{size_label(line.parameters)}: {line.subject.label(task)}" for line in on_task.itertuples()
            ]
            ordered = on_task.assign(label=labels).sort_values("parameters", ascending=False, kind="stable")
            yield row_panel(f"{task}, {shots}-shot", ordered.assign(**dict.fromkeys(BASELINES)))


def drawn_lines(verdicts: Verdicts) -> pd.DataFrame:
    """Return each accuracy that is drawn. A run counts by its last checkpoint."""
    lines = (
        vars(estimates)
        | headline.estimate._asdict()
        | {name: estimates.value(name) for name in BASELINES}
        | {"model": subject.name, "base": subject.fine_tune.base if subject.fine_tune else subject.name}
        | {"metric": headline.metric, "chance": headline.chance, "mark": " †" if headline.caution else ""}
        | {"plain_label": str(subject.label(estimates.task, estimates.shots))}
        for headline, estimates in last_on_each_task(verdicts)
        for subject in [headline.subject]
        if not headline.is_in_units
    )
    numbers = ["value", "low", "high", "n", "chance", "parameters", *BASELINES]
    table = table_of(lines, f"task subject model base shots metric plain_label mark {' '.join(numbers)}")
    table = table.astype(dict.fromkeys(numbers, float) | {"shots": int})
    return table.assign(label=table["plain_label"] + table["mark"])


def accuracy_figures(out: Output, verdicts: Input) -> None:
    """Draw the curves over training, and the results against settings, chance, shots and model size."""
    study_verdicts = read_typed(verdicts, Verdicts)
    lines = drawn_lines(study_verdicts)
    by_chance, by_size = list(chance_panels(lines)), list(size_panels(lines.dropna(subset="parameters")))
    by_shots = list(shots_panels(lines[lines["base"] == lines["model"]]))
    title = "Accuracy against chance" if lines["chance"].notna().any() else "Accuracy on each task"
    with gallery(out) as figures:
        add_curves(figures, study_verdicts)
        add_setting_figures(figures, study_verdicts)
        add_panels(figures, "against_chance", title, CHANCE, by_chance, in_report=6)
        add_panels(figures, "against_shots", "Accuracy against shots", SHOTS, by_shots)
        add_panels(figures, "against_size", "Accuracy against model size", SIZE, by_size)
