"""The report's findings on probes, against planted scores."""

import pytest

from planted_study import Planted


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    return planted


def test_the_best_probe_gives_the_finding(study):
    for task, score in {"kth-k1-s4": 0.9, "kth-k2-s4": 0.12}.items():
        study.task(task)
        study.probes(task, study.name_fine_tune(task, "m", "scratch"), score)
    study.probes("kth-k2-s4", "m", 0.08, control=0.4)
    (probe,) = study.report("probing").findings
    assert probe.startswith("The attention of m + scratch shows") and "On kth-k1-s4" in probe
    assert "0.90 [0.85, 0.95]. A model with random weights scores 0," in probe


def test_a_probe_score_below_its_control_is_no_evidence(study):
    study.task("kth-k2-s4")
    study.probes("kth-k2-s4", "m", 0.3, control=0.9)
    assert not study.report("probing").findings
