"""The figures of the stages: what they plot, and that any name can be drawn."""

import numpy as np
import pytest

from drawn_figures import line, rows
from planted_study import HOSTILE
from senselens.files import read_json

pytest_plugins = ["drawn_figures"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, or a collapsed layout


@pytest.mark.parametrize("stage", ["accuracy", "finetune", "robustness", "pruning", "probing"])
def test_no_results_make_an_empty_gallery(figure_study, stage):
    folder = figure_study.draw(stage)
    assert [path.name for path in folder.iterdir()] == ["captions.json"]
    assert read_json(folder / "captions.json") == []


def test_a_task_without_answers_has_training_curves_only(figure_study, drawn):
    figure_study.task("t", 8, gold=lambda row: None)
    figure_study.scores("t", "m", [])
    figure_study.tuned("t", "m", [])
    figure_study.draw("accuracy")
    figure_study.draw("finetune")
    assert list(drawn) == ["training"]


def test_no_figure_has_one_point(figure_study, drawn):
    figure_study.scores("t", "m", range(30))
    figure_study.answers("t", "m", figure_study.pairs("t", "addition"), {})
    figure_study.draw("accuracy")
    figure_study.draw("robustness")
    assert not drawn
    figure_study.task("u", 40)
    figure_study.scores("u", "m", range(20))
    figure_study.draw("accuracy")
    (axes,) = drawn["against_chance"].axes
    assert (axes.get_title(), rows(axes), line(axes, "accuracy")[0]) == ("m", ["t", "u"], [0.75, 0.5])


def test_fine_tuning(figure_study, drawn):
    figure_study.scores("t", "m", range(20))
    figure_study.tuned("t", "m", range(30), seed=0)
    figure_study.tuned("t", "m", range(10), seed=1, at_chance=True)
    figure_study.draw("finetune")
    (gain,), (seeds,), curves = (drawn[name].axes for name in ("against_base", "seeds", "training"))
    assert rows(gain) == ["m + quick+seed0", "m + quick+seed1 (at chance)"]
    names = ("base model", "fine-tuned", "fine-tuned, at chance")
    assert [line(gain, name)[0] for name in names] == [[0.5, 0.5], [0.75], [0.25]]
    assert line(seeds, "one seed")[0] == [0.75, 0.25]
    assert line(curves[0], "validation") == [[1, 2, 3], [1.2, 0.9, 1.5]]
    assert line(curves[0], "step kept")[0] == [2, 2]
    assert [[text.get_text() for text in axes.texts] for axes in curves] == [[], ["at chance"]]


def test_robustness_keeps_the_kinds_of_answer_apart(figure_study, drawn):
    figure_study.task("u", 40)
    figure_study.pairs("u", "addition", count=0, unsuited="It needs words.")
    pairs = figure_study.pairs("t", "swap", "flipped") + figure_study.pairs("t", "addition")
    figure_study.answers(
        "t", "m", pairs + figure_study.pairs("t", "subtraction", "unknown"), {"swap": 4, "addition": 10}
    )
    figure_study.answers("u", "m", figure_study.pairs("u", "swap", count=20), {"swap": 10})
    figure_study.draw("robustness")
    both, _, same = drawn["rates_m"].axes
    assert [text.get_text() for text in same.get_xticklabels()] == ["addition", "swap", "swap", "subtraction"]
    assert [mesh.get_array().tolist() for mesh in both.collections] == [
        [[0.75, None], [None, 0.5]],
        [[0.1], [None]],
    ]
    assert [mesh.get_array().tolist() for mesh in same.collections][1:] == [[[0.9], [None]], [[1], [None]]]
    assert [text.get_text() for text in both.texts][:4] == ["75%\nn=40", "none", "50%\nn=20", "same\nlabel"]


def test_pruning_draws_the_random_order_as_a_band(figure_study, drawn):
    figure_study.pruning("t", "m")
    figure_study.draw("pruning")
    accuracy, loss = drawn["curves"].axes
    assert line(accuracy, "random") == [[0, 0.2, 0.5, 0.8], pytest.approx([0.9, 0.82, 0.7, 0.58])]
    band = accuracy.collections[0].get_paths()[0].vertices
    assert sorted(set(band[band[:, 0] == 0.5, 1])) == pytest.approx([0.65, 0.75])
    assert line(loss, "most-important")[1] == pytest.approx([0.2, 0.38, 0.65, 0.92])


def test_probing_joins_one_recipe_s_models_into_a_series(figure_study, drawn):
    for task, score in {
        "kth-k10-s16": 0.3,
        "kth-k1-s16": 0.9,
        "kth-k1-s4": 0.6,
        "deduction-d1-s4": 0.5,
    }.items():
        figure_study.task(task, 4)
        figure_study.probes(task, figure_study.name_fine_tune(task, "m", "scratch"), score, control=0.2)
    by_rank = np.full((2, 3, 4), 0.25)
    by_rank[1, 2] = [0, 1, 0, 0]
    figure_study.features("kth-k1-s4", "m", by_rank=by_rank, by_position=np.full((2, 3, 4), 0.25))
    figure_study.draw("probing")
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


def test_any_name_is_saved_as_png_and_pdf(figure_study):
    figure_study.answers("t", HOSTILE, figure_study.pairs("t", "$^$") + figure_study.pairs("t", "typo"), {})
    folder = figure_study.draw("robustness")
    (caption,) = read_json(folder / "captions.json")
    assert caption["title"] == f"Robustness of {HOSTILE}"
    assert (folder / caption["file"]).read_bytes().startswith(b"\x89PNG")
    assert (folder / caption["file"]).with_suffix(".pdf").read_bytes().startswith(b"%PDF")
