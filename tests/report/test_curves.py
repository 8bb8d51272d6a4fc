"""The figures over the steps of training."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from drawn_figures import line
from senselens.files.typed import read_typed
from senselens.report import style
from senselens.report.curves import add_curves, curves_by_task
from senselens.results.manifest import TaskRole
from senselens.verdicts.study import Verdicts
from simulated import MARGINS, TextWorld
from stored_study import compare

pytest_plugins = ["drawn_figures"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, or a collapsed layout


def test_a_series_is_drawn_over_its_steps_with_a_band(figure_study, drawn):
    for step, right in {900: 12, 1000: 20, 2000: 30}.items():
        figure_study.scores("t", f"run@{step}", range(right), step=step)
    figure_study.draw("accuracy")
    (accuracy,), (bits,) = drawn["steps"].axes, drawn["steps_bits"].axes
    assert line(accuracy, "run") == [[900, 1000, 2000], [0.3, 0.5, 0.75]]
    band = accuracy.collections[0].get_paths()[0].vertices
    assert sorted(set(band[band[:, 0] == 2000, 1])) == pytest.approx([0.598, 0.858], abs=1e-3)
    assert line(bits, "run")[1] == pytest.approx(np.array([0.7, 0.5, 0.25]) / np.log(2) / 2)
    assert "against_chance" not in drawn  # it takes the last checkpoint, which would be one point


def test_a_break_is_marked_at_its_step_and_only_on_its_domain(drawn, tmp_path):
    world = TextWorld(np.random.default_rng(0), wobble=0.002)
    world.series("run", range(100, 1300, 100), lambda step, domain: 0.5 * (domain == "math" and step >= 800))
    add_curves(style.Gallery(tmp_path), world.verdicts(MARGINS))
    by_title = {axes.get_title(): axes for axes in drawn["steps_bits"].axes}
    steps, values = line(by_title["text: math"], "break or spike")
    assert (steps, values) == ([800], line(by_title["text: math"], "run")[1][7:8])
    assert "break or spike" not in by_title["text: web"].get_legend_handles_labels()[1]


def test_a_spike_in_accuracy_is_marked(figure_study, drawn):
    for step in range(12):
        figure_study.scores("t", f"run@{step}", range(4 if step == 6 else 30), step=step)
    figure_study.draw("accuracy")
    assert line(drawn["steps"].axes[0], "break or spike") == [[6], [0.1]]


@pytest.mark.parametrize(("is_averaged", "titles"), [(False, ["t", "u"]), (True, ["average", "t", "u"])])
def test_the_average_has_a_panel_only_if_it_is_of_several_tasks(figure_study, is_averaged, titles):
    figure_study.task("u", 40)
    figure_study.roles["u"] = TaskRole(in_average=is_averaged)
    for task in "tu":
        for step in (1, 2):
            figure_study.scores(task, f"run@{step}", range(10 * step), step=step)
    assert [title for title, _ in curves_by_task(figure_study.verdicts())] == titles


@pytest.mark.parametrize("metric", ["judge_score", "loss"])
def test_no_figure_calls_another_metric_accuracy(tmp_path, monkeypatch, metric):
    monkeypatch.chdir(tmp_path)
    lines = [("chat", item, step, metric, 2 + item % 5 + step / 7) for item in range(30) for step in (1, 2)]
    pd.DataFrame(lines, columns=["task", "item", "step", "metric", "value"]).to_csv("run.csv", index=False)
    compare("run.csv")
    added = []
    monkeypatch.setattr(style.Gallery, "add", lambda _, *arguments: added.append(arguments))
    add_curves(style.Gallery(tmp_path), read_typed(Path("results/verdicts/accuracy.json"), Verdicts))
    ((_, figure, title, caption, _),) = added
    assert figure.axes[0].get_ylabel() == metric
    assert "accuracy" not in f"{title} {caption}".lower()
