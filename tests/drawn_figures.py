"""Looks at what figures plot. A test module gets these fixtures by `pytest_plugins = ["drawn_figures"]`.

It is also imported for its functions, so it carries the mark PYTEST_DONT_REWRITE.
"""

import pytest

from planted_study import Planted
from senselens.report import style


@pytest.fixture
def figure_study(tmp_path):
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
    (match,) = [each for each in axes.lines if each.get_label() == label]
    return [list(values) for values in match.get_data()]


def rows(axes):
    return [text.get_text().replace("\n", " ") for text in axes.get_yticklabels()]
