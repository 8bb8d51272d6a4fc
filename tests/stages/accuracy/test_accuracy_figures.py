"""Accuracy against chance, shots and size: what is plotted, and that it can be read."""

from itertools import combinations

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from drawn_figures import line, rows
from planted_study import HOSTILE
from senselens.report import style
from senselens.report.lettering import drawable

pytest_plugins = ["drawn_figures"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, or a collapsed layout
LONG = "meta-llama-3.1-8b-instruct-finetuned-on-our-own-data-step-90000-final"


def test_accuracy(figure_study, drawn):
    figure_study.scores("t", "small", range(10), size=10**6)
    figure_study.scores("t", "small", range(20), shots=5, half=True, size=10**6)
    figure_study.scores("t", "large", range(30), size=10**9)
    figure_study.scores("t", "served", range(36), size=None)
    figure_study.draw("accuracy")
    (chance,), (shots,), (size,) = (drawn[f"against_{name}"].axes for name in ("chance", "shots", "size"))
    accuracies = dict(zip(rows(chance), line(chance, "accuracy")[0], strict=True))
    assert accuracies == {"large": 0.75, "served": 0.9, "small": 0.25, "small, 5-shot": 0.5}
    assert line(chance, "accuracy")[1] == list(chance.get_yticks())
    assert line(chance, "the majority label")[0] == [0.25, 0.25, 0.25, 0.5]  # the half has only two labels
    assert chance.collections[0].get_segments()[0][:, 0] == pytest.approx([0.598, 0.858], abs=1e-3)
    assert line(shots, "small") == [pytest.approx([0, 5], abs=0.3), [0.25, 0.5]]
    assert [line(size, name) for name in ("small", "large")] == [[[1e6], [0.25]], [[1e9], [0.75]]]


def test_twelve_models_get_a_row_each_with_names_whole_apart_and_inside_the_figure(figure_study, drawn):
    models = [HOSTILE, LONG, "_hidden", "模型", *(f"model-{number}" for number in range(8))]
    for number, model in enumerate(models):
        for shots in (0, 5):
            figure_study.scores("t", model, range(3 * number + shots), shots, size=10**6 * (1 + number))
    figure_study.draw("accuracy")
    by_size = [f"{1 + number}M: {model}" for number, model in enumerate(models)]
    for figure, names in ((drawn["against_shots"], sorted(models)), (drawn["against_size"], by_size[::-1])):
        FigureCanvasAgg(figure)
        style.set_fonts(figure)
        figure.draw_without_rendering()
        texts = figure.axes[0].get_yticklabels()
        boxes = [text.get_window_extent() for text in texts]
        assert not any(a.overlaps(b) for a, b in combinations([*boxes, figure.axes[0].bbox], 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert ["".join(x.get_text().split()) for x in texts] == ["".join(drawable(x).split()) for x in names]
    expected = [(3 * models.index(model) + 5) / 40 for model in sorted(models)]
    assert line(drawn["against_shots"].axes[0], "5-shot")[0] == expected
