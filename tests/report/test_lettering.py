"""Users' text in the figures."""

import pytest

from senselens.report.lettering import drawable, font_for

pytest_plugins = ["drawn_figures"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, or a collapsed layout


def test_chinese_is_drawn_with_a_font_that_has_it(figure_study):
    if not font_for("模"):
        pytest.skip("no installed font has Chinese")
    assert drawable("模型") == "模型"
    figure_study.scores("t", "模型", range(30))
    figure_study.scores("t", "other", range(20))
    assert (
        figure_study.draw("accuracy") / "against_chance.pdf"
    ).exists()  # a missing glyph would be an error here
