"""The five stages' figures: what they plot, and that they can be read."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from planted_study import HOSTILE, Planted
from senselens.files import read_json
from senselens.report import panels, style
from senselens.report.lettering import drawable, font_for

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, or a collapsed layout
LONG = "meta-llama-3.1-8b-instruct-finetuned-on-our-own-data-step-90000-final"


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t", 40)
    return planted


@pytest.fixture
def drawn(monkeypatch):
    """The figures by name. They are not saved, which is the slow part."""
    figures = {}
    monkeypatch.setattr(style.Gallery, "add", lambda _, name, figure, *rest: figures.update({name: figure}))
    return figures


def line(axes, label):
    (found,) = [each for each in axes.lines if each.get_label() == label]
    return [list(values) for values in found.get_data()]


def rows(axes):
    return [text.get_text().replace("\n", " ") for text in axes.get_yticklabels()]


@pytest.mark.parametrize("stage", ["accuracy", "finetune", "robustness", "pruning", "probing"])
def test_no_results_make_an_empty_gallery(study, stage):
    folder = study.draw(stage)
    assert [path.name for path in folder.iterdir()] == ["captions.json"]
    assert read_json(folder / "captions.json") == []


def test_a_task_without_answers_has_training_curves_only(study, drawn):
    study.task("t", 8, gold=lambda row: None)
    study.scores("t", "m", [])
    study.tuned("t", "m", [])
    study.draw("accuracy")
    study.draw("finetune")
    assert list(drawn) == ["training"]


def test_accuracy(study, drawn):
    study.scores("t", "small", range(10), size=10**6)
    study.scores("t", "small", range(20), shots=5, half=True, size=10**6)
    study.scores("t", "large", range(30), size=10**9)
    study.scores("t", "served", range(36), size=None)
    study.draw("accuracy")
    (chance,), (shots,), (size,) = (drawn[f"against_{name}"].axes for name in ("chance", "shots", "size"))
    accuracies = dict(zip(rows(chance), line(chance, "accuracy")[0], strict=True))
    assert accuracies == {"large": 0.75, "served": 0.9, "small": 0.25, "small, 5-shot": 0.5}
    assert line(chance, "accuracy")[1] == list(chance.get_yticks())
    assert line(chance, "the majority label")[0] == [0.25, 0.25, 0.25, 0.5]  # the half has only two labels
    assert chance.collections[0].get_segments()[0][:, 0] == pytest.approx([0.598, 0.858], abs=1e-3)
    assert line(shots, "small") == [pytest.approx([0, 5], abs=0.3), [0.25, 0.5]]
    assert [line(size, name) for name in ("small", "large")] == [[[1e6], [0.25]], [[1e9], [0.75]]]


def test_twelve_models_get_a_row_each_with_names_whole_apart_and_inside_the_figure(study, drawn):
    models = [HOSTILE, LONG, "_hidden", "模型", *(f"model-{number}" for number in range(8))]
    for number, model in enumerate(models):
        for shots in (0, 5):
            study.scores("t", model, range(3 * number + shots), shots, size=10**6 * (1 + number))
    study.draw("accuracy")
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


def test_no_figure_has_one_point(study, drawn):
    study.scores("t", "m", range(30))
    study.answers("t", "m", study.pairs("t", "addition"), {})
    study.draw("accuracy")
    study.draw("robustness")
    assert not drawn
    study.task("u", 40)
    study.scores("u", "m", range(20))
    study.draw("accuracy")
    (axes,) = drawn["against_chance"].axes
    assert (axes.get_title(), rows(axes), line(axes, "accuracy")[0]) == ("m", ["t", "u"], [0.75, 0.5])


def test_fine_tuning(study, drawn):
    study.scores("t", "m", range(20))
    study.tuned("t", "m", range(30), seed=0)
    study.tuned("t", "m", range(10), seed=1, at_chance=True)
    study.draw("finetune")
    (gain,), (seeds,), curves = (drawn[name].axes for name in ("against_base", "seeds", "training"))
    assert rows(gain) == ["m + quick+seed0", "m + quick+seed1 (at chance)"]
    names = ("base model", "fine-tuned", "fine-tuned, at chance")
    assert [line(gain, name)[0] for name in names] == [[0.5, 0.5], [0.75], [0.25]]
    assert line(seeds, "one seed")[0] == [0.75, 0.25]
    assert line(curves[0], "validation") == [[1, 2, 3], [1.2, 0.9, 1.5]]
    assert line(curves[0], "step kept")[0] == [2, 2]
    assert [[text.get_text() for text in axes.texts] for axes in curves] == [[], ["at chance"]]


def test_robustness_keeps_the_kinds_of_answer_apart(study, drawn):
    study.task("u", 40)
    study.pairs("u", "addition", count=0, unsuited="It needs words.")
    pairs = study.pairs("t", "swap", "flipped") + study.pairs("t", "addition")
    study.answers("t", "m", pairs + study.pairs("t", "subtraction", "unknown"), {"swap": 4, "addition": 10})
    study.answers("u", "m", study.pairs("u", "swap", count=20), {"swap": 10})
    study.draw("robustness")
    both, _, same = drawn["rates_m"].axes
    assert [text.get_text() for text in same.get_xticklabels()] == ["addition", "swap", "swap", "subtraction"]
    assert [mesh.get_array().tolist() for mesh in both.collections] == [
        [[0.75, None], [None, 0.5]],
        [[0.1], [None]],
    ]
    assert [mesh.get_array().tolist() for mesh in same.collections][1:] == [[[0.9], [None]], [[1], [None]]]
    assert [text.get_text() for text in both.texts][:4] == ["75%\nn=40", "none", "50%\nn=20", "answer\nstays"]


def test_pruning_draws_the_random_order_as_a_band(study, drawn):
    study.pruning("t", "m")
    study.draw("pruning")
    accuracy, loss = drawn["curves"].axes
    assert line(accuracy, "random") == [[0, 0.2, 0.5, 0.8], pytest.approx([0.9, 0.82, 0.7, 0.58])]
    band = accuracy.collections[0].get_paths()[0].vertices
    assert sorted(set(band[band[:, 0] == 0.5, 1])) == pytest.approx([0.65, 0.75])
    assert line(loss, "most-important")[1] == pytest.approx([0.2, 0.38, 0.65, 0.92])


def test_probing_joins_one_recipe_s_models_into_a_series(study, drawn):
    for task, score in {
        "kth-k10-s16": 0.3,
        "kth-k1-s16": 0.9,
        "kth-k1-s4": 0.6,
        "deduction-d1-s4": 0.5,
    }.items():
        study.task(task, 4)
        study.probes(task, study.name_fine_tune(task, "m", "scratch"), score, control=0.2)
    by_rank = np.full((2, 3, 4), 0.25)
    by_rank[1, 2] = [0, 1, 0, 0]
    study.features("kth-k1-s4", "m", by_rank=by_rank, by_position=np.full((2, 3, 4), 0.25))
    study.draw("probing")
    _, useful, height = drawn["kth_against_k"].axes
    assert line(useful, "m + scratch") == [[1, 10], pytest.approx([0.9, 0.3])]
    assert line(height, "m + scratch") == [[10], pytest.approx([0.15])]  # undefined at k = 1
    assert line(drawn["kth_against_size"].axes[1], "m + scratch") == [[4, 16], pytest.approx([0.6, 0.9])]
    assert "deduction_against_depth" not in drawn
    layers = drawn["layers"].axes[0]
    assert line(layers, "m + scratch") == [[0, 1, 2], pytest.approx([0.5 / 3, 1 / 3, 0.5])]
    assert list(layers.lines[1].get_ydata()) == [0.2, 0.2]
    mean, entropy, *_ = (
        axes.images[0].get_array().data for axes in drawn["maps_kth-k1-s4_m_k0"].axes if axes.images
    )
    assert mean[1] == pytest.approx([1 / 6, 0.5, 1 / 6, 1 / 6])
    assert entropy == pytest.approx(np.array([[1, 1, 1], [1, 1, 0]]))
    noise = drawn["noise_kth-k1-s4_m+kth-k1-s4+scratch_k0"].axes
    assert [(x.get_ylabel(), x.get_title().split(";")[0]) for x in noise] == [
        ("accuracy", "r = 1.00"),
        ("accuracy lost", "r = -1.00"),
    ]


def test_any_name_is_saved_as_png_and_pdf(study):
    study.answers("t", HOSTILE, study.pairs("t", "$^$") + study.pairs("t", "typo"), {})
    folder = study.draw("robustness")
    (caption,) = read_json(folder / "captions.json")
    assert caption["title"] == f"Robustness of {HOSTILE}"
    assert (folder / caption["file"]).read_bytes().startswith(b"\x89PNG")
    assert (folder / caption["file"]).with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_pages_hold_every_panel_once():
    every = [panels.Panel(str(number), print, height) for number, height in enumerate([2, 12, 4, 4, 4, 2, 3])]
    found = list(panels.pages(every, 2))
    assert [len(page) for page in found] == [1, 2, 1]
    assert [panel for page in found for row in page for panel in row] == every


def test_a_figure_never_replaces_another(tmp_path):
    with style.gallery(tmp_path / "figures") as figures:
        for name in ("a", "a", "A"):  # some file systems ignore case
            figures.add(name, Figure((1, 1), layout="none"), "", "")
    assert {path.name for path in (tmp_path / "figures").glob("*.png")} == {"a.png", "a+.png", "A++.png"}


def test_chinese_is_drawn_with_a_font_that_has_it(study):
    if not font_for("模"):
        pytest.skip("no installed font has Chinese")
    assert drawable("模型") == "模型"
    study.scores("t", "模型", range(30))
    study.scores("t", "other", range(20))
    assert (study.draw("accuracy") / "against_chance.pdf").exists()  # a missing glyph would be an error here


def test_a_series_is_drawn_over_its_steps_with_a_band(study, drawn):
    for step, right in {900: 12, 1000: 20, 2000: 30}.items():
        study.scores("t", f"run@{step}", range(right), step=step)
    study.draw("accuracy")
    (accuracy,), (bits,) = drawn["steps"].axes, drawn["steps_bits"].axes
    assert line(accuracy, "run") == [[900, 1000, 2000], [0.3, 0.5, 0.75]]
    band = accuracy.collections[0].get_paths()[0].vertices
    assert sorted(set(band[band[:, 0] == 2000, 1])) == pytest.approx([0.598, 0.858], abs=1e-3)
    assert line(bits, "run")[1] == pytest.approx(np.array([0.7, 0.5, 0.25]) / np.log(2) / 2)
    assert "against_chance" not in drawn  # it takes the last checkpoint, which would be one point
