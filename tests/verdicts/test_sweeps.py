"""Sweeps: runs that are matched by tokens, seed noise for single runs, the ranking and the signal."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from senselens.report.chart import axes_of
from senselens.report.curves import curve_points
from senselens.report.findings.ranking import ranking_tables
from senselens.report.style import gallery
from senselens.results.positions import token_positions_of
from senselens.results.subjects import Run
from senselens.stages.accuracy.setting_figures import add_setting_figures
from senselens.verdicts.study import judge_study
from simulated import MARGINS, TextWorld, World, fails_gate, findings


def quiet_world():
    return TextWorld(np.random.default_rng(0), wobble=0, by_item=0.005, domains=["all"])


def add_run(world, name, batch, steps, has_tokens=True, is_finished=True, group=None, offset=0):
    """The loss depends on the tokens alone. A step has 1,000 of them for each row of the batch."""
    run, tokens = Run(name, is_finished=is_finished), 1000 * batch * has_tokens
    world.series(run, steps, lambda step, _: offset + 100 / (step * batch) ** 0.5, group, tokens)


def across(verdicts):
    lines = (x for x in verdicts.changes if x.subject.run_or_group_name != x.reference.run_or_group_name)
    return {
        (x.subject.name, x.reference.name): (round(x.difference.difference, 2), x.is_gated) for x in lines
    }


@pytest.mark.parametrize("has_tokens", [False, True])
def test_finished_runs_are_compared_at_their_ends(has_tokens):
    world = quiet_world()
    add_run(world, "small", 8, range(100, 801, 100), has_tokens)
    add_run(world, "large", 16, range(100, 401, 100), has_tokens)
    assert across(world.verdicts(MARGINS)) == {("large@400", "small@800"): (0, True)}


def test_an_unfinished_run_meets_the_reference_at_equal_tokens_and_its_curve_goes_by_them():
    world = quiet_world()
    add_run(world, "large", 32, range(100, 401, 100))
    add_run(world, "small", 8, range(100, 901, 100), is_finished=False)
    verdicts = world.verdicts(MARGINS)
    assert across(verdicts) == {
        ("small@800", "large@200"): (0, True),
        ("small@900", "large@400"): (pytest.approx(0.29, abs=0.015), False),
    }
    assert not fails_gate(verdicts) and axes_of(list(curve_points(verdicts))) == ["tokens", "steps"]
    assert any("They were trained on 6,400,000 tokens." in x for x in findings(verdicts))


@pytest.mark.parametrize(("is_finished", "has_tokens"), [(True, False), (True, True), (False, True)])
def test_groups_of_seeds_are_matched_in_the_same_way(is_finished, has_tokens):
    world = quiet_world()
    for seed in range(3):
        add_run(world, f"small.{seed}", 8, range(100, 1601, 100), has_tokens, group="small")
        steps = range(100, 801 if is_finished else 501, 100)
        add_run(world, f"large.{seed}", 16, steps, has_tokens, is_finished, group="large")
    assert across(world.verdicts(MARGINS)) == {("large", "small"): (0, True)}


def test_tokens_are_estimated_only_for_the_axis():
    assert token_positions_of([100, 200, 300, 400], [None, 4000, 10_000, None]) == [
        2000,
        4000,
        10_000,
        16_000,
    ]
    assert token_positions_of([100, 200], [None, None]) == [None, None]


def sweep(with_seeds=True):
    """Three seeds span 0.074. Two single runs differ by 0.011, and a third is far behind."""
    world = quiet_world()
    for seed, offset in enumerate([0, 0.03, 0.074] if with_seeds else []):
        add_run(world, f"base.{seed}", 8, (100, 200), group="base", offset=offset)
    for name, offset in {"good": 0, "close": 0.013, "bad": 0.9}.items():
        add_run(world, name, 8, (100, 200), offset=offset)
    settings = {"base": {"lr": 0.001}, "good": {"lr": 0.003}, "close": {"lr": 0.01}, "bad": {"lr": 0.1}}
    manifest = replace(
        world.manifest(MARGINS), settings={x: y | {"data": "web"} for x, y in settings.items()}
    )
    return judge_study(world.evaluations, manifest)[0]


def test_single_runs_get_the_seed_noise_of_an_entry_that_has_several():
    def pairs(verdicts):
        return {(x.subject.entry_name, x.reference.entry_name): x.difference for x in verdicts.all_pairs}

    assert pairs(sweep(with_seeds=False))["good", "close"].verdict == "better"
    close, far = pairs(sweep())["good", "close"], pairs(sweep())["good", "bad"]
    assert (close.verdict, close.noise, far.verdict) == ("unclear", "seeds", "better")
    half_width = stats.t.ppf(0.975, 2) * np.std([0, 0.03, 0.074], ddof=1) * 2**0.5
    assert close.high - close.difference == pytest.approx(half_width, rel=0.05)


def test_more_than_two_entries_lead_with_a_ranking_and_a_numeric_setting_gets_a_plot(tmp_path):
    verdicts = sweep()
    first = findings(verdicts)[0]
    assert first.startswith("good is the best of 4 on text, but close and base are not shown to be worse.")
    assert "bad is worse, by 0.9" in first
    (table,) = ranking_tables(verdicts)
    assert [(row[0], row[1], row[-1]) for row in table.rows] == [
        ("good", "0.003", "best"),
        ("close", "0.01", "tied"),
        ("base", "0.001", "tied"),
        ("bad", "0.1", "worse"),
    ]
    with gallery(tmp_path / "figures") as figures:
        add_setting_figures(figures, verdicts)
    assert [path.name for path in tmp_path.glob("figures/*.png")] == ["setting_lr.png"]


def test_the_signals_interval_covers_the_true_ratio_and_two_setups_give_no_advice():
    draw, covered = np.random.default_rng(0), []
    for _ in range(40):
        world = World(draw, own=0.1, by_item=0, sizes=(20,))
        for name in "ab":
            world.group_of_seeds(name, 3, level=0.2 * draw.normal(), taste=0)
        verdicts = world.verdicts()
        signal = next(x for x in verdicts.signals if x.scope.in_units)
        covered.append(signal.ratio_low < (0.2**2 + 0.1**2 / 3) ** 0.5 / 0.1 < signal.ratio_high)
    assert np.mean(covered) >= 0.85 and signal.ratio_high > 10 * signal.ratio
