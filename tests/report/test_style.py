"""The folder of figures."""

from matplotlib.figure import Figure

from senselens.report import style


def test_a_figure_never_replaces_another(tmp_path):
    with style.gallery(tmp_path / "figures") as figures:
        for name in ("a", "a", "A"):  # some file systems ignore case
            figures.add(name, Figure((1, 1), layout="none"), "", "")
    assert {path.name for path in (tmp_path / "figures").glob("*.png")} == {"a.png", "a+.png", "A++.png"}
