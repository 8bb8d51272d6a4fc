"""Breaks, spikes and the checkpoint to keep. tests/deployment/check_breaks.py has the error rates."""

import numpy as np
import pytest

from senselens.statistics.metrics import BITS
from senselens.verdicts.tables import breaks_table, trends_table
from simulated import MARGINS, TextWorld, World, fails_gate, findings, lasting_breaks


def text_run(count, level, seed=0, **noise):
    world = TextWorld(np.random.default_rng(seed), **noise)
    world.series("run", range(100, 100 * count + 1, 100), lambda step, domain: level(step // 100, domain))
    return world.verdicts(MARGINS)


def test_a_domain_that_breaks_while_the_others_improve_leads_the_finding():
    verdicts = text_run(30, lambda at, domain: 0.5 * (at > 18) if domain == "code" else -0.05 * at)
    (line,) = breaks_table(verdicts.breaks).itertuples()
    assert (line.series, line.task, line.category, line.metric) == ("run", "text", "code", BITS)
    assert (line.step, line.recovered) == (1900, 0) and line.low < 0.5 < line.high
    first = findings(verdicts)[0]
    assert first.startswith("run broke at step 1,900 on the domain code of text, and has not recov")
    assert "It still improves overall." in first and fails_gate(verdicts)


def test_the_trend_is_measured_since_the_break_and_the_best_checkpoint_lies_before_it():
    """One task of three falls by 30 points at step 28,500 of 40,000, and the run rises slowly."""
    world = World(np.random.default_rng(0), own=0.005, by_item=0.05, sizes=(1000,) * 3)
    for step in range(500, 40_001, 500):
        world.ease[0] -= 0.8 * (step == 28_500)
        world.series("run", [step], lambda step: step / 100_000)
    verdicts = world.verdicts(MARGINS)
    line = breaks_table(verdicts.breaks).query("task == 't0' and metric == 'acc'").iloc[0]
    assert (line.step, line.recovered) == (28_500, 0) and line.difference == pytest.approx(-0.3, abs=0.04)
    assert set(breaks_table(verdicts.breaks)["task"]) == {"t0", "average"}
    average = trends_table(verdicts.trends, verdicts.best_checkpoints).query("task == 'average'")
    assert set(average["verdict"]) == {"better"} and set(average["since"]) == {"run@28500"}
    assert set(average["last_against_best"]) == {"worse"}
    first = findings(verdicts)[0]
    assert first.startswith("run broke at step 28,500 on t0, and has not recovered. There, accuracy fell")
    assert "It still improves, counting from step 28,500." in first and "and is worse now" in first
    assert "getting worse" not in first and "not shown to be worse" not in first


@pytest.mark.parametrize(
    ("bad", "breaks", "fails"),
    [({12}, [], False), ({12, 13}, [], False), (range(12, 17), [1], False), (range(12, 25), [0], True)]
    + [(range(start, 25), [0], True) for start in (22, 23, 24)],
)
def test_a_spike_recovers_and_a_break_lasts(bad, breaks, fails):
    verdicts = text_run(24, lambda at, domain: 1.0 * (at in bad and domain == "math"))
    lines = breaks_table(verdicts.breaks).query("category == 'math'")
    assert list(lines["recovered"]) == breaks and set(lines["step"]) <= {100 * min(bad)}
    assert fails_gate(verdicts) == fails
    assert ("a spike at step 1,200 on the domain math" in findings(verdicts)[0]) == (not breaks)
    assert ("too early to tell" in findings(verdicts)[0]) == (min(bad) == 24)


def test_two_breaks_are_both_dated_and_one_that_recovers_does_not_hide_the_other():
    verdicts = text_run(40, lambda at, domain: (domain == "web") * (0.3 * (at >= 15) + (20 <= at < 26)))
    lines = breaks_table(verdicts.breaks).query("category == 'web'")
    assert list(zip(lines["step"], lines["recovered"], strict=True)) == [(1500, 0), (2000, 1)]


def test_a_slow_slide_is_one_break_that_is_dated_by_its_beginning():
    verdicts = text_run(
        40, lambda at, domain: (domain == "web") * 0.15 * np.clip(at - 20, 0, 10), wobble=0.01
    )
    (line,) = breaks_table(verdicts.breaks).query("category == 'web'").itertuples()
    assert (line.step, line.recovered) == (2100, 0)


def test_a_short_steep_run_gets_the_plain_fact_and_then_whether_it_is_unusual():
    """The curve bends so much that no test of the run can see the step up at the seventh checkpoint."""
    levels = [3, 1.2, 1.1, 0.4, 0.35, 0, 0.15, 0.15, 0.15]
    verdicts = text_run(
        9, lambda at, _: levels[at - 1], wobble=0, by_item=0.05, documents=60, domains=["all"]
    )
    assert not lasting_breaks(verdicts)
    first = findings(verdicts)[0]
    assert first.startswith("On text, run was best at step 600, by bits per byte, and is worse now.")
    assert "That is not shown to be unusual for this run." in first and " of 60 documents." in first
    assert "vary too much" not in first


def test_the_checkpoint_to_keep_allows_for_the_items_and_for_the_pick_but_not_for_the_wobble():
    def share_worse(**noise):
        runs = (text_run(12, lambda *_: 0, seed, domains=["all"], **noise) for seed in range(20))
        return np.mean([verdicts.best_checkpoints[0].is_last_worse for verdicts in runs])

    assert share_worse(wobble=0, by_item=0.3) <= 0.1
    assert share_worse(wobble=0.1, by_item=0.01) >= 0.7


def test_flat_runs_rarely_get_a_break_or_fail_the_gate():
    runs = [text_run(14, lambda *_: 0, seed) for seed in range(12)]
    assert sum(bool(lasting_breaks(verdicts)) or fails_gate(verdicts) for verdicts in runs) <= 1


@pytest.mark.parametrize(("jump", "fails"), [(0.06, False), (12, True)])
def test_a_drop_in_a_short_seed_counts_if_it_is_beyond_the_noise_between_seeds(jump, fails):
    world = TextWorld(np.random.default_rng(0), wobble=0, by_item=0.01, domains=["all"])
    for seed, offset in enumerate([0, 0.1, -0.1]):
        level = lambda step, _, seed=seed, offset=offset: offset + jump * (seed == 1 and step > 2)  # noqa: E731
        world.series(f"a.s{seed}", range(1, 5), level, group="a")
    verdicts = world.verdicts(MARGINS)
    assert fails_gate(verdicts) == fails
    assert any("The seed a.s1 of a got worse at step 3" in finding for finding in findings(verdicts)) == fails


def test_domains_that_break_at_different_steps_are_each_named_with_their_size():
    world, starts = TextWorld(np.random.default_rng(0), wobble=0.002), {"math": 10, "code": 20, "web": 30}
    world.series("run", range(1, 41), lambda step, domain: step >= starts.get(domain, 99))
    text = findings(world.verdicts(MARGINS))[0]
    assert all(f"at step {step} on the domain {domain} of text" in text for domain, step in starts.items())
    assert text.count("bits per byte)") == 2


@pytest.mark.parametrize("count", [7, 8, 9, 12])
def test_a_domain_that_turns_on_a_steep_curve_is_dated_and_measured_from_its_last_good_checkpoint(count):
    def level(step, domain):
        loss = 0.55 * (1 - 0.62 ** (step - 6)) if domain == "math" and step > 6 else 0
        return 1.5 / (min(step, 6) if domain == "math" else step) ** 0.5 + loss

    verdicts = text_run(count, level, wobble=0.003, by_item=0.02)
    (found,) = (x for x in verdicts.breaks if x.scope.category)
    assert (found.first_bad.position, found.scope.category, found.is_widespread) == (700, "math", False)
    assert found.difference.value == pytest.approx(level(7, "math") - level(6, "math"), abs=0.02)
    assert found.remaining == pytest.approx(level(count, "math") - level(6, "math"), abs=0.02)
    assert fails_gate(verdicts)


def test_a_spike_does_not_hide_the_trend():
    verdicts = text_run(12, lambda step, _: 1 / step**0.5 + 0.6 * (step == 7), wobble=0.003, by_item=0.02)
    assert findings(verdicts)[0].startswith("On text, run still improves.")
    assert all(x.is_spike for x in verdicts.breaks) and not fails_gate(verdicts)


def test_a_break_on_one_domain_says_so_if_the_others_lost_nearly_as_much():
    def level(step, domain):
        wobble = 0 if domain == "code" else 0.1 * (-1) ** step
        return 0.2 * (step >= 10) + wobble

    text = findings(text_run(12, level, wobble=0.003, by_item=0.02))[0]
    assert "on the domain code of text, and probably on most other domains too" in text


@pytest.mark.parametrize("power", [1, 2])
def test_overfitting_is_gradual_and_the_best_checkpoint_leads(power):
    verdicts = text_run(24, lambda at, domain: 0.6 * (abs(at - 10) / 14) ** power)
    first = findings(verdicts)[0]
    assert (
        first.startswith(("run was best at step 1,000", "run was best at step 1,100"))
        and "and is worse now." in first
    )
    assert "It got worse gradually on " in first and "broke" not in first
    assert fails_gate(verdicts)


def test_a_slide_in_one_domain_is_gradual_and_a_jump_after_a_slide_is_a_break():
    def finding(jump):
        def level(at, domain):
            return 0.05 * max(0, at - 10) + jump * (at > 18) if domain == "code" else -0.05 * at

        return findings(text_run(24, level))[0]

    assert finding(0).startswith("run got worse gradually on the domain code of text from step 1,200")
    assert finding(2).startswith("run broke at step 1,900 on the domain code")
    assert "also got worse gradually on the domain code of text from step 1,200" in finding(2)


def test_a_large_break_leads_although_a_small_one_came_first():
    verdicts = text_run(30, lambda at, domain: (0.4 * (at > 8) + 2 * (at > 20)) * (domain == "code"))
    first = findings(verdicts)[0]
    assert (
        first.startswith("run broke at step 2,100 on the domain code")
        and "also got worse at step 900" in first
    )


@pytest.mark.parametrize("count", [13, 16, 24])
def test_a_jump_stays_a_break_when_a_slide_follows_it(count):
    verdicts = text_run(count, lambda at, domain: 0.5 + 0.12 * (at - 8) if at >= 8 else 0)
    assert findings(verdicts)[0].startswith("run broke at step 800 on text")


def test_a_wide_gap_between_checkpoints_is_no_jump_in_a_slide():
    world = TextWorld(np.random.default_rng(0))
    world.series(
        "run", [*range(100, 1500, 100), 2000, 2100, 2200], lambda step, domain: abs(step - 1000) / 2000
    )
    first = findings(world.verdicts(MARGINS))[0]
    assert "got worse gradually" in first and "broke" not in first


@pytest.mark.parametrize("seed", range(10))
def test_a_narrow_gap_between_checkpoints_does_not_hide_a_jump_in_a_slide(seed):
    world = TextWorld(np.random.default_rng(seed))
    steps = [*range(100, 1800, 100), 1701]
    world.series("run", steps, lambda step, domain: 0.0006 * max(0, step - 900) + (step >= 1600))
    assert "broke at step 1,600 on text" in findings(world.verdicts(MARGINS))[0]
