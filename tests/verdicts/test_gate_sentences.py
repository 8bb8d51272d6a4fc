"""What the gate says that it judged, what is worse, and what it could not judge."""

from dataclasses import replace

import numpy as np
import pytest

from senselens.report.findings.gate import gate_sentences
from senselens.results.evaluation import Asking
from senselens.results.subjects import Run
from senselens.verdicts.study import judge_study
from simulated import MARGINS, TextWorld


def world_of(*levels, run="run"):
    world = TextWorld(np.random.default_rng(0), wobble=0, by_item=0.01, domains=["all"])
    world.series(run, range(1, len(levels) + 1), lambda step, _: levels[step - 1])
    return world


def gate(world, without=()):
    """The models `without` are in the study, and have no scores."""
    scored = [x for x in world.evaluations if x.subject.name not in without]
    return gate_sentences(judge_study(scored, world.manifest(MARGINS))[0])


@pytest.mark.parametrize("since", [2, 3, 20])
def test_a_break_that_has_not_recovered_is_worse_however_many_checkpoints_came_since(since):
    said = gate(world_of(3.5, 3.5, *[15.9] * since))
    assert said["worse"] == ["run got worse at step 3 on text, and has not recovered."]
    assert not gate(world_of(3.5, 3.5, *[15.9] * since, 3.5))["worse"]


@pytest.mark.parametrize(
    ("levels", "step"),
    [
        ((3.5, 3.5, 15.9, 12, 16.5, 13, 15.9, 14, 16, 12.5, 15, 14), 3),
        ((5, 1, 0, -0.5, -0.7, -0.8, 0.2, 0.2, 0.2, 0.1), 7),
        ((0, -0.5, -0.8, -1, 6, 15, 9, 16, 15), 5),
    ],
    ids=["scatter afterwards", "steep before", "in two steps"],
)
def test_a_large_break_is_not_taken_for_wobble_when_the_run_is_long_enough_to_show_one(levels, step):
    for count in range(8, len(levels) + 1):
        assert f"at step {step} on text" in " ".join(gate(world_of(*levels[:count]))["worse"]), count


def test_a_short_run_that_slides_fails_although_no_checkpoint_is_worse_than_the_one_before():
    assert gate(world_of(*np.arange(7) * 0.006))["worse"] == [
        "run@7 is worse than its run's best checkpoint on text."
    ]


def test_a_finished_run_is_not_failed_for_an_early_checkpoint_of_a_longer_schedule():
    world = world_of(3, 2, 1, run=Run("old", planned_steps=4))
    world.series(Run("new", is_finished=True, planned_steps=7), range(1, 8), lambda step, _: 3 - step / 2)
    assert not gate(world)["worse"]


def test_checkpoints_that_could_not_be_searched_for_breaks_are_counted():
    world = world_of(0, 0, 0, 12, 12, 12)
    world.evaluations[:4] = [replace(x, asking=Asking(scoring_protocol="3")) for x in world.evaluations[:4]]
    assert "Only 2 of its run's 6 checkpoints were searched" in gate(world)["judged"][0]


def test_a_domain_that_could_not_be_compared_has_not_passed():
    world = TextWorld(np.random.default_rng(0), wobble=0)
    world.series("run", (1, 2))
    first = world.evaluations[0]
    world.evaluations[0] = replace(first, categories={x: y for x, y in world.rows.items() if x != "math"})
    (sentence,) = gate(world)["not_judged"]
    assert "run@2 is not compared with run@1 on text: math" in sentence


def test_the_gate_says_what_it_compared():
    assert gate(world_of(3, 2, 1)) == {
        "judged": [
            "run@3 was compared with run@2, on 1 task. Its run's 3 checkpoints were searched for breaks."
        ],
        "worse": [],
        "not_judged": [],
    }


def test_a_runs_very_first_checkpoint_passes_if_it_has_scores_but_a_single_model_is_not_judged():
    said = gate(world_of(3))
    assert "its run's first checkpoint" in said["judged"][0] and not said["worse"] + said["not_judged"]
    assert gate(world_of(3), without=["run@1"])["not_judged"] == ["run@1 lacks scores on some task."]
    world = world_of()
    world.model("alone")
    assert gate(world)["not_judged"][0].startswith("Nothing was compared.")


@pytest.mark.parametrize(
    ("without", "reason"),
    [(["run@1", "run@2"], "run@2 has no figure"), (["run@3"], "run@3 has no figure"), (["run@2"], None)],
)
def test_the_newest_checkpoint_needs_scores_and_an_earlier_one_that_has_them(without, reason):
    said = gate(world_of(3, 2, 1), without)["not_judged"]
    assert [reason in sentence for sentence in said] == ([True] if reason else [])


def test_earlier_checkpoints_with_other_scores_leave_the_newest_unjudged():
    world = world_of(3, 2)
    world.evaluations[0] = replace(world.evaluations[0], asking=Asking(scoring_protocol="3"))
    (sentence,) = gate(world)["not_judged"]
    assert sentence.startswith("run@2 is not compared with run@1 on text, because")


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize("reference_is_a_run", [False, True])
def test_only_a_finished_run_is_failed_for_being_behind_a_finished_reference(reference_is_a_run, is_finished):
    world = world_of(3, 2, 1, 0, run=Run("old", is_finished=True)) if reference_is_a_run else world_of()
    if not reference_is_a_run:
        world.model("old")
    world.series(Run("new", is_finished=is_finished), (1, 2), lambda step, _: 4 - step)
    said = gate(world)
    assert bool(said["worse"]) == is_finished and not said["not_judged"]
    assert any("does not count while it is still training" in x for x in said["judged"]) != is_finished


@pytest.mark.parametrize(("planned_steps", "fails"), [(None, True), (4, True), (16, False)])
def test_an_unfinished_run_is_failed_at_a_like_checkpoint_unless_its_schedule_is_longer(planned_steps, fails):
    world = world_of(3, 2, 1, 0, run=Run("old", is_finished=True, planned_steps=4))
    world.series(Run("new", planned_steps=planned_steps), (1, 2), lambda step, _: 4.5 - step)
    assert gate(world)["worse"] == ["new@2 is worse than old@2 on text."] * fails


def test_a_run_that_slides_by_less_than_the_margin_at_each_checkpoint_fails():
    (sentence,) = gate(world_of(*np.arange(60) * 0.0015))["worse"]
    assert sentence == "run is getting worse on text."
