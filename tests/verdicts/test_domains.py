"""Verdicts on each domain of text and each category of questions."""

import re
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


def two_mixes(change_on_math, change_elsewhere):
    world = TextWorld(np.random.default_rng(0))
    for seed in range(3):
        world.model(f"a.s{seed}", group="a")
    for seed in range(3):
        world.model(
            f"b.s{seed}", lambda name: change_on_math if name == "math" else change_elsewhere, group="b"
        )
    return findings(world.verdicts(MARGINS))[0]


@pytest.mark.parametrize(("sign", "verdict", "verb"), [(-1, "better", "fell"), (1, "worse", "rose")])
@pytest.mark.parametrize("change_elsewhere", [0, 0.15])
def test_the_domain_that_moves_the_whole_is_named(sign, verdict, verb, change_elsewhere):
    finding = two_mixes(sign * 0.6, sign * change_elsewhere)
    assert finding.startswith(f"b is {verdict} than a on text, especially on the domain math")
    overall, on_math = (
        float(re.search(rf"{place}, bits per byte {verb} by ([\d.]+)", finding)[1])
        for place in ("Overall", "On the domain math of text")
    )
    assert (overall, on_math) == pytest.approx(((0.6 + 4 * change_elsewhere) / 5, 0.6), abs=0.04)


def test_two_domains_that_move_the_whole_are_both_named():
    world = TextWorld(np.random.default_rng(0), wobble=0)
    world.model("a")
    world.model("b", lambda name: {"code": 0.5, "math": 0.45}.get(name, 0))
    assert "especially on the domains code and math." in findings(world.verdicts(MARGINS))[0]


def finding_on_questions(folder, **tasks):
    """Each task gives, by category, its number of items and how many more the new model gets right."""
    study = Planted(folder)
    study.order = ["old", "new"]
    for task, categories in tasks.items():
        names, old, new = [], [], []
        for name, (count, gain) in categories.items():
            old += range(len(names), len(names) + count // 2)
            new += range(len(names), len(names) + count // 2 + gain)
            names += [name] * count
        study.task(task, n=len(names), category=names.__getitem__)
        study.scores(task, "old", old)
        study.scores(task, "new", new)
    return study.report("accuracy").findings[0]


def test_the_category_that_moves_its_task_most_comes_before_a_small_one_that_moves_further(tmp_path):
    flat = dict.fromkeys(("art", "law", "music"), (600, 0))
    finding = finding_on_questions(tmp_path, t={"ethics": (60, -27), "algebra": (600, -120)} | flat)
    assert "especially on the categories algebra and ethics." in finding


def test_one_category_that_goes_the_other_way_does_not_make_the_rest_stand_out(tmp_path):
    alike = dict.fromkeys(("art", "law", "music", "physics"), (600, 90))
    finding = finding_on_questions(tmp_path, t=alike | {"ethics": (600, -120)})
    assert "but worse on the category ethics" in finding and "especially" not in finding


def test_the_category_behind_the_loss_of_each_task_gets_its_number(tmp_path):
    flat = dict.fromkeys(("art", "law", "music"), (200, 0))
    finding = finding_on_questions(
        tmp_path, t=flat | {"algebra": (200, -60)}, u=flat | {"ethics": (200, -80)}
    )
    assert "On the category algebra of t, accuracy fell by 30.0 points" in finding
    assert "On the category ethics of u, accuracy fell by 40.0 points" in finding


def test_no_domain_is_named_when_all_change_alike():
    finding = two_mixes(-0.2, -0.2)
    assert finding.startswith("b is better than a on text.") and "domain" not in finding


def test_luck_seldom_makes_one_of_many_domains_stand_out():
    draw, named = np.random.default_rng(0), 0
    for _ in range(20):
        world = TextWorld(draw, wobble=0, domains=[f"part{number}" for number in range(50)])
        world.model("a")
        world.model("b", lambda _: -0.1)
        named += "especially" in findings(world.verdicts(MARGINS))[0]
    assert named <= 2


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
