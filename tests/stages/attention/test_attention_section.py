"""The report's finding on heads, against planted scores."""

from planted_study import Planted


def test_the_strongest_induction_head_is_named(tmp_path):
    study = Planted(tmp_path)
    study.heads("m")
    (finding,) = study.report("attention").findings
    assert finding.startswith("m has 1 induction head among its 6.")
    assert "head 1.1 (layer.head), which puts 90% of its attention there." in finding
