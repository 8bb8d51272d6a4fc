"""Verdicts on each domain of text and each category of questions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from planted_study import Planted
from senselens.files import read_csv
from senselens.report.curves import curve_looks, curves_by_task
from senselens.statistics.metrics import BITS
from simulated import MARGINS, TextWorld, fails_gate, findings


def ablation(gain_on_math=0.44, steps=(1, 2)):
    """Mix b is better on math, and a little worse on each other domain, so that the whole hardly moves."""
    world = TextWorld(np.random.default_rng(0), wobble=0.04)
    for name, gain in (("a", 0), ("b", gain_on_math)):
        for seed in range(3):
            level = lambda step, domain, gain=gain: gain * (-1 if domain == "math" else 0.15) - step  # noqa: E731
            world.series(f"{name}.s{seed}", steps, level, group=name)
    return world


def test_a_domain_that_goes_against_the_whole_gets_a_verdict_and_leads_the_finding():
    verdicts = ablation().verdicts(MARGINS)
    (whole,) = (x for x in verdicts.changes if x.subject.name == "b")
    of_domains = {x.scope.category: x.difference for x in verdicts.category_changes if x.subject.name == "b"}
    assert whole.difference.verdict == "unclear" and len(of_domains) == 5
    assert (of_domains["math"].verdict, of_domains["math"].noise) == ("better", "seeds")
    assert of_domains["math"].low < -0.44 < of_domains["math"].high
    assert findings(verdicts)[0].startswith(
        "b is worse than a on the domain code of text, but better on the domain math of text."
    )


def test_domains_are_corrected_for_their_number_and_leave_the_test_of_the_whole_as_it_is():
    world = ablation()
    verdicts = world.verdicts(MARGINS)
    least = min((x.difference for x in verdicts.category_changes if x.subject.name == "b"), key=lambda x: x.p)
    assert least.p_holm == pytest.approx(5 * least.p)
    world.evaluations = [replace(evaluation, categories={}) for evaluation in world.evaluations]
    assert world.verdicts(MARGINS).changes == verdicts.changes


def test_a_domain_has_a_mean_over_seeds_with_a_band_and_its_seeds_have_its_colour():
    world = ablation()
    verdicts, rows = world.verdicts(MARGINS), world.rows["math"]
    of_seeds = [
        np.average(x.measures[BITS].values[rows], weights=world.sizes[rows])
        for x in world.evaluations
        if x.subject.name in ("b.s0@2", "b.s1@2", "b.s2@2")
    ]
    points = dict(curves_by_task(verdicts))["text: math"]
    (mean,) = (point.bits for point in points if point.headline.subject.name == "b@2")
    assert mean.value == pytest.approx(np.mean(of_seeds))
    assert mean.high - mean.value > 1.96 * stats.sem(of_seeds)
    colours = {curve: look["color"] for curve, look in curve_looks(points).items()}
    assert colours["b.s0"] == colours["b.s2"] == colours["b"] != colours["a"] == colours["a.s1"]


def test_a_loss_on_one_domain_fails_the_gate():
    assert fails_gate(ablation(gain_on_math=-0.44).verdicts(MARGINS))
    assert not fails_gate(ablation(gain_on_math=0).verdicts(MARGINS))


def test_a_category_of_questions_needs_thirty_items_and_the_others_are_named(tmp_path):
    study = Planted(tmp_path)
    study.task("t", n=420, category=lambda row: "algebra" if row < 200 else "law" if row < 400 else "rare")
    study.order = ["old", "new"]
    study.scores("t", "old", {*range(150), *range(200, 250)})
    study.scores("t", "new", {*range(100), *range(200, 300)})
    page = study.report("accuracy")
    lines = read_csv(tmp_path / "tables/category_changes.csv").query("metric == 'acc'").set_index("category")
    assert lines["difference"].to_dict() == {"algebra": -0.25, "law": 0.25}
    assert lines["verdict"].to_dict() == {"algebra": "worse", "law": "better"}
    assert set(lines.reset_index()) == {*read_csv(tmp_path / "tables/changes.csv"), "category"}
    assert "On the category algebra of t, accuracy fell by 25.0 points" in page.findings[0]
    assert "they have under 30 items: rare." in " ".join(page.texts("#notes"))


def test_a_domain_that_one_model_lacks_is_named():
    world = TextWorld(np.random.default_rng(0))
    world.model("a")
    world.model("b")
    world.evaluations[1] = world.evaluations[1].without_rows(world.rows["code"])
    assert [gap.tasks for gap in world.verdicts(MARGINS).not_compared] == [("text: code",)]
