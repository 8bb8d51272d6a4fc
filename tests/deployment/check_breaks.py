"""How often a break is false or missed, and the gate fails wrongly: a part of `make test-verdicts`."""

import numpy as np
import pandas as pd
import pytest

from senselens.results.evaluation import Evaluation
from senselens.results.positions import checkpoints_of
from senselens.results.subjects import Run, Subject
from senselens.statistics.metrics import BITS
from senselens.statistics.outcomes import Outcomes
from simulated import MARGINS, NO_MARGIN, TextWorld, World, fails_gate, lasting_breaks

NOISES = {"wobble dominates": {"wobble": 0.02}, "items dominate": {"wobble": 0.002, "by_item": 0.15}}


def simulated_runs(trials, count, margins, level=lambda world, step, domain: 0, **noise):
    draw = np.random.default_rng(count)
    for _ in range(trials):
        world = TextWorld(draw, **noise)
        world.series("run", range(1, count + 1), lambda *where, world=world: level(world, *where))
        yield world.verdicts(margins)


@pytest.mark.parametrize("margins", [MARGINS, NO_MARGIN], ids=["usual margin", "no margin"])
@pytest.mark.parametrize("count", [8, 12, 50])
@pytest.mark.parametrize("noise", NOISES)
def test_flat_runs_rarely_get_a_break_or_fail_the_gate(noise, count, margins):
    runs = simulated_runs(200, count, margins, **NOISES[noise])
    share = np.mean([bool(lasting_breaks(x)) or fails_gate(x) for x in runs])
    print(f"\n{noise}, {count} checkpoints, margin {margins.bits}: {share:.1%} get a break or fail the gate")
    assert share <= 0.07


@pytest.mark.parametrize("count", [8, 12, 30])
def test_falling_runs_rarely_get_a_break_or_fail_the_gate(count):
    runs = simulated_runs(200, count, MARGINS, lambda world, step, domain: 1.5 / step)
    share = np.mean([bool(lasting_breaks(x)) or fails_gate(x) for x in runs])
    print(f"\nA falling run of {count} checkpoints: {share:.1%} get a break or fail the gate")
    assert share <= 0.07


@pytest.mark.parametrize("count", [2, 4, 7])
@pytest.mark.parametrize("noise", NOISES)
def test_short_flat_runs_rarely_fail_the_gate_unless_they_wobble_by_more_than_the_margin(noise, count):
    share = np.mean([fails_gate(x) for x in simulated_runs(200, count, MARGINS, **NOISES[noise])])
    print(f"\n{noise}, {count} checkpoints: {share:.1%} fail the gate")
    assert share <= 0.07 or NOISES[noise]["wobble"] > MARGINS.bits


@pytest.mark.parametrize(
    ("count", "size"), [(50, 3), (50, 4), (50, 6), (50, 12), (12, 6), (12, 12), (12, 20)]
)
def test_a_lasting_break_in_one_domain_is_found_and_dated(count, size):
    def level(world, step, domain):
        return size * world.deviation * (domain == "code" and step > count // 2)

    found, dated, failed = [], [], []
    for verdicts in simulated_runs(100, count, MARGINS, level):
        in_code = [x for x in lasting_breaks(verdicts) if x.scope.category == "code" and not x.recovered_at]
        found.append(bool(in_code))
        dated.append(any(x.first_bad.position == count // 2 + 1 for x in in_code))
        failed.append(fails_gate(verdicts))
    shares = {"found": np.mean(found), "dated": np.mean(dated), "fails the gate": np.mean(failed)}
    print(f"\n{size} standard deviations, {count} checkpoints:", *(f"{x} {y:.0%}" for x, y in shares.items()))
    assert shares["dated"] >= 0.9 or size < (6 if count == 50 else 20)


def test_few_of_the_ladders_real_runs_get_a_break(shared):
    """Only means are published, so each domain gets two documents with its mean. The losses are in nats."""
    table, broken = pd.read_csv(shared / "reference/olmo-ladder.csv"), {}
    for name, lines in table.groupby("run"):
        losses = lines.sort_values("step").set_index("step").filter(like="loss/").dropna()
        domains = {domain: pd.RangeIndex(2 * at, 2 * at + 2) for at, domain in enumerate(losses)}
        world = World(np.random.default_rng(0))
        for checkpoint in checkpoints_of(Run(name), list(map(str, losses.index)), list(losses.index)):
            measures = {BITS: Outcomes(BITS, pd.Series(np.repeat(losses.loc[checkpoint.step].to_numpy(), 2)))}
            subject = Subject(checkpoint.name, checkpoint)
            world.evaluations.append(
                Evaluation(subject, "text", BITS, measures, is_text=True, categories=domains)
            )
        verdicts = world.verdicts(MARGINS)
        broken[name] = [(x.first_bad.position, x.scope.category) for x in lasting_breaks(verdicts)]
        spikes = sum(x.is_spike for x in verdicts.breaks)
        print(
            f"\n{name}: breaks {broken[name]}, {spikes} spikes, fails the gate: {fails_gate(verdicts)}",
            end="",
        )
    assert len(broken) == 16 and sum(map(bool, broken.values())) <= 2
