"""Verdicts on seeds and checkpoints. tests/deployment/check_verdicts.py has the long simulations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from planted_study import Planted
from senselens.files import read_csv, read_json
from senselens.report.curves import counts_epochs, curves_by_task
from senselens.report.findings.summing_up import evidence_of
from senselens.results.manifest import Margins
from senselens.results.subjects import Checkpoint, Run, SeedGroup
from senselens.statistics.metrics import BITS
from senselens.statistics.noise import Curve
from senselens.statistics.outcomes import Outcomes
from senselens.workflow.gate import judge
from senselens.workflow.run_notes import RunNotes
from simulated import World, any_verdict, called, seed_trials, series_trials

MARGINS = Margins(0.01, 0.01)


def world(**settings):
    return World(np.random.default_rng(0), **settings)


def gate_status(study):
    return judge(study.root.parent, RunNotes(has_current_report=True)).announce()


def on_bits(table):
    return table[(table["metric"] == BITS) & (table["task"] == "t0")]


def test_the_test_over_seeds_equals_its_formula():
    trial = world(own=0.02)
    trial.group_of_seeds("a", 3)
    trial.group_of_seeds("b", 4, level=0.1)
    a, b = np.split(np.array([x.measures[BITS].values for x in trial.evaluations]), [3])
    seeds = [x.mean(1).var(ddof=1) / len(x) for x in (a, b)]
    residuals = [x - x.mean(0) - x.mean(1, keepdims=True) + x.mean() for x in (a, b)]
    interaction = sum(np.square(x).sum() / (len(x) - 1) / 299 / len(x) for x in residuals)
    differences = b.mean(0) - a.mean(0)
    parts = np.array([*seeds, (differences.var(ddof=1) - interaction) / 300])
    degrees = parts.sum() ** 2 / (parts**2 / [2, 3, 299]).sum()
    half = stats.t.ppf(0.975, degrees) * max(parts.sum(), differences.var(ddof=1) / 300) ** 0.5
    (line,) = on_bits(trial.changes()).itertuples()
    assert (line.model, line.reference, line.noise) == ("b", "a", "seeds")
    assert (line.difference, line.high - line.difference) == pytest.approx(
        (differences.mean(), half), rel=5e-3
    )


def test_seeds_alone_rarely_get_a_verdict_and_a_true_gain_does():
    assert seed_trials(60, (3, 3), own=0.2, by_item=0.2).max() <= 0.1
    assert seed_trials(20, (3, 3), own=0.2, gain=1.5).min() >= 0.9
    assert seed_trials(20, (1, 1), own=0.2, by_item=0.2).max() > 0.5  # the items alone cannot tell


def test_flat_runs_rarely_get_a_verdict():
    assert sum(any_verdict(*x) for x in series_trials(10, range(1, 21), own=0.2, by_item=0.2)) <= 1


@pytest.mark.parametrize("steps", [np.arange(1, 400), np.random.default_rng(0).integers(1, 50, 400).cumsum()])
def test_the_wobble_is_found_whatever_the_slope_and_the_steps(steps):
    values = 0.3 * steps + np.random.default_rng(1).normal(0, 2, len(steps))
    curve = Curve(steps, [[Outcomes(BITS, pd.Series([x, x]))] for x in values])
    assert np.mean([curve.wobble(step)[0].variance for step in steps[::20]]) == pytest.approx(4, rel=0.25)


def test_two_breaks_are_both_found_and_make_no_trend():
    trial = world(own=0.01, by_item=0.05)
    trial.series("run", range(1, 25), lambda step: -2 * (step in (11, 15)))
    changes = on_bits(trial.changes(MARGINS))
    assert list(changes.loc[changes["verdict"] == "worse", "model"]) == ["run@11", "run@15"]
    assert not called(trial.trends(MARGINS)).any()


@pytest.mark.parametrize(
    ("level", "verdict", "steps", "best"),
    [
        (lambda x: -3 / x**0.5, "better", "9 to 12", 12),
        (
            lambda x: -0.02 * (x - 5) ** 2,
            "worse",
            "10 to 12",
            5,
        ),  # Its fall is a break, so the trend starts later.
        (lambda x: 0, "same", "9 to 12", None),
    ],
)
def test_whether_a_run_still_improves_and_its_best_checkpoint(level, verdict, steps, best):
    trial = world(own=0.002, by_item=0.02)
    trial.series("run", range(1, 13), level)
    (line,) = on_bits(trial.trends(MARGINS)).itertuples()
    assert (line.verdict, line.noise, line.steps) == (verdict, "checkpoints", steps)
    assert best is None or line.best == f"run@{best}"


@pytest.mark.parametrize(
    ("count", "noise", "verdict"), [(3, "items", "better"), (12, "checkpoints", "unclear")]
)
def test_two_runs_are_compared_beyond_their_wobble_if_they_are_long_enough(count, noise, verdict):
    trial = world(own=0.2, by_item=0.05)
    trial.series("a", range(1, count + 1))
    trial.series("b", range(1, count + 1))
    trial.evaluations[-1].measures[BITS].values.update(
        trial.evaluations[count - 1].measures[BITS].values - 0.05
    )
    line = on_bits(trial.changes(MARGINS)).iloc[-1]
    assert (line.reference, line.noise, line.verdict) == (f"a@{count}", noise, verdict)


def test_ways_of_training_are_compared_at_like_steps():
    trial = world(own=0.01)
    for name, end in {"a.0": 12, "a.1": 12, "b.0": 30, "b.1": 24}.items():
        trial.series(name, range(1, end + 1), lambda step: step / 10, group=name[0])
    (line,) = on_bits(trial.changes()).query("model == 'b'").itertuples()
    assert (line.steps, line.reference_steps, line.verdict) == ("9 to 12", "9 to 12", "unclear")


@pytest.mark.parametrize(
    ("settings", "wanted"), [({"own": 0.1}, "seeds_needed"), ({"own": 0}, "items_needed")]
)
def test_what_is_said_to_settle_a_comparison_does(settings, wanted):
    def compared(seeds=3, items=300):
        trial = world(sizes=(items,), by_item=0.05, **settings)
        for name in "ab":
            trial.group_of_seeds(name, seeds, taste=0.1 if settings["own"] else 1)
        sides = np.split(np.array([x.measures[BITS].values for x in trial.evaluations]), 2)
        for x in trial.evaluations[seeds:]:  # the difference stays as it is
            x.measures[BITS].values.update(x.measures[BITS].values + 0.03 - np.diff(np.mean(sides, (1, 2))))
        return next(on_bits(trial.changes(MARGINS)).itertuples())

    line = compared()
    assert line.verdict == "unclear" and pd.notna(getattr(line, wanted))
    seeds, items = (now if pd.isna(x) else x for x, now in ((line.seeds_needed, 3), (line.items_needed, 300)))
    assert compared(seeds, items).verdict == "worse"


def test_a_task_that_tells_the_ways_apart_has_the_higher_signal():
    trial = world(own=0.02, sizes=(2000, 20))
    trial.group_of_seeds("a", 3, taste=0)
    trial.group_of_seeds("b", 3, level=0.3, taste=0)
    ratios = {
        signal.scope.task: signal.ratio for signal in trial.verdicts().signals if signal.metric == "acc"
    }
    assert ratios["t0"] > 2 * ratios["t1"]


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path / "results")
    planted.task("t", n=2000)
    return planted


def said(study):
    study.report("accuracy")
    return " ".join((study.root / "summary.txt").read_text().partition("\n\n")[2].split())


def test_a_quantised_copy_is_cleared_or_named_first(study, capsys):
    study.scores("t", "full", range(1000), about={"dtype": "float32"})
    study.scores("t", "q8", range(3, 1002), margin=lambda row: 1.0002, about={"dtype": "bfloat16"})
    assert "The first ran in bfloat16, and the second in float32." in said(study)
    assert "q8 is as good as full" in said(study)
    assert "right on 2 items where the other is wrong, and wrong on 3" in study.report("accuracy").findings[0]
    assert "those weights only" in said(study) and gate_status(study) == 0
    study.scores("t", "q4", range(900))
    assert (
        "q8 is not shown to be worse. full has 50.0% accuracy. q4 is worse, by 5.0 points."
        in said(study).partition("q4 is worse than full")[0]
    )
    assert said(study).count("those weights only") == 1
    assert gate_status(study) == 3 and "q4 is worse than full" in capsys.readouterr().err
    changes = read_json(study.root / "summary.json")["changes"]
    assert {x["model"]: x["verdict"] for x in changes if x["metric"] == "acc"} == {
        "q8": "same",
        "q4": "worse",
    }


def test_a_real_change_inside_the_margin_is_not_worse(study):
    study.scores("t", "a", range(1000))
    study.scores("t", "b", range(984))
    assert "worse" not in said(study) and "not noise (p < 0.001), but may be within the margin of 1." in said(
        study
    )


@pytest.mark.parametrize("broken", [2, 4])
def test_a_loss_in_bits_per_byte_fails_the_gate_unless_the_run_has_recovered(study, broken):
    for step in range(1, 5):
        study.scores(
            "t", f"run@{step}", range(1000), step=step, margin=lambda _, x=step: 1 + (x == broken) + x / 1e3
        )
    assert f"at step {broken} on t" in said(study) and "by 0.36" in said(study)
    assert gate_status(study) == (3 if broken == 4 else 0)


def test_a_way_has_a_line_a_curve_and_a_finding(study):
    for name, right in {"a.0": 900, "a.1": 920, "a.2": 940, "b.0": 1200, "b.1": 1230, "b.2": 1260}.items():
        for step in (1, 2):
            study.scores("t", f"{name}@{step}", range(right * step // 2), step=step)
    study.seeds = {name: [f"{name}.{seed}" for seed in range(3)] for name in "ab"}
    assert said(study).startswith("Accuracy: - b is better than a on t. Accuracy rose by 15.5")
    assert [row[0] for row in study.report("accuracy").rows("summary")] == [
        "a (3 runs, step 2)",
        "b (3 runs, step 2)",
    ]
    lines = study.tabulate("accuracy")["summary"].query("task == 't' and runs == 3").set_index("model")
    assert lines["value"].to_dict() == pytest.approx(
        {"a@1": 0.23, "a@2": 0.46, "a": 0.46, "b@1": 0.3075, "b@2": 0.615, "b": 0.615}
    )


def rising_way(trial, name, end=12):
    for seed in range(3):
        trial.series(f"{name}.{seed}", range(1, end + 1), lambda step: step / 10, group=name)


@pytest.mark.parametrize("ending", ["", "@final"])
def test_final_models_are_compared_with_the_last_checkpoints_of_a_series(ending):
    trial = world(own=0.002, by_item=0.02)
    rising_way(trial, "a", 6)
    for run in ("b.0", "b.1"):
        trial.model(run + ending, 0.6, Checkpoint(Run(run), "final", None, 1) if ending else None, group="b")
    (line,) = on_bits(trial.changes(MARGINS)).query("model == 'b'").itertuples()
    assert pd.isna(line.steps) and (line.reference_steps, line.verdict) == ("6", "same")


def test_a_final_model_is_not_given_a_step_that_was_never_saved():
    trial = world(own=0, by_item=0.01)
    trial.series("run", (100, 200, 300))
    trial.model("run@final", checkpoint=Checkpoint(Run("run"), "final", None, 400))
    assert set(trial.trends()["steps"]) == {"300 to final"}


@pytest.mark.parametrize(("is_way", "reference"), [(False, None), (True, None), (True, SeedGroup("a").mean)])
def test_a_longer_run_is_also_judged_at_the_last_step_that_both_have(is_way, reference):
    trial = world(own=0.002, by_item=0.02)
    rising_way(trial, "a", 2) if is_way else trial.series("a", (1, 2), lambda step: step / 10)
    trial.series("b", range(1, 5), lambda step: step / 10 - 0.1)
    changes = on_bits(trial.changes(MARGINS, reference)).query("latest == 1 and reference in ('a', 'a@2')")
    assert dict(zip(changes["model"], changes["verdict"], strict=True)) == {"b@4": "better", "b@2": "worse"}


def test_an_earlier_run_in_a_seeds_folder_gets_no_verdict_and_no_signal():
    trial = world()
    rising_way(trial, "a", 3)
    trial.model("a.1-old1@1", checkpoint=Checkpoint(Run("a.1-old1", replaced_by="a.1"), "1", 1, 1))
    verdicts = trial.verdicts()
    assert not verdicts.all_pairs and {signal.runs for signal in verdicts.signals} == {3}
    assert [gap.reason for gap in verdicts.not_compared] == [
        "they are from separate training runs in one folder"
    ]


def test_a_run_that_rises_to_its_reference_is_not_said_to_get_worse(study):
    for step in range(1, 4):
        study.scores("t", f"run@{step}", range(400 * step), step=step)
    study.reference = "run@3"
    assert "worse" not in said(study)


def test_deleted_checkpoints_that_were_scored_on_different_items_do_not_stop_the_report(study):
    for step in range(1, 5):
        study.scores("t", f"run@{step}", range(400 * step), step=step)
    for step in range(1, 4):
        table = pd.read_csv(path := study.root / f"scores/t/run@{step}/k0.csv")
        table[table["row"] % 3 == step - 1].to_csv(path, index=False)
    assert "run@4 is better than run@3" in said(study)


def test_what_would_settle_a_change_follows_the_measure_that_it_is_about():
    trial = world()
    trial.group_of_seeds("a", 2)
    trial.group_of_seeds("b", 2)
    on_task = [change for change in trial.verdicts(MARGINS).changes if change.scope.task == "t0"]
    lines = [
        replace(
            change, difference=replace(change.difference, p_holm=p, seeds_needed=seeds, verdict="unclear")
        )
        for change, p, seeds in zip(on_task, (0.1, 0.9), (7, 20), strict=True)
    ]
    text = evidence_of(lines).text
    assert text.startswith("Accuracy changed") and "7 seeds on each side" in text and "20 seeds" not in text


@pytest.mark.parametrize("has_seeds", [False, True])
def test_an_epoch_is_never_matched_with_a_step(tmp_path, capsys, has_seeds):
    """Both end at 80%. At step 3, the run that counts steps has only 30%."""
    study = Planted(tmp_path)
    study.task("t")
    for name, unit, rights in [("a", "step", {1: 20, 3: 30, 900: 80}), ("b", "epoch", {1: 60, 2: 70, 3: 80})]:
        runs = [f"{name}.0", f"{name}.1"] if has_seeds else [name]
        study.seeds |= {name: runs} if has_seeds else {}
        for seed, run in enumerate(runs):
            for step, right in rights.items():
                study.scores("t", f"{run}@{step}", range(seed, right + seed), step=step, unit=unit)
    page = study.report("accuracy")
    changes = read_csv(tmp_path / "tables/changes.csv")
    across = changes[(changes["model"].str[0] != changes["reference"].str[0]) & (changes["task"] == "t")]
    (line,) = across[across["metric"] == "acc"].itertuples()
    assert (line.steps, line.reference_steps, line.difference) == ("epoch3", "900", pytest.approx(0))
    assert "These runs count epochs, and the others count steps: b" in capsys.readouterr().err
    assert any("b is taken at epoch 3. a is taken at step 900." in x for x in page.findings) == has_seeds
    drawn = {
        (title, counts_epochs(x), x.curve)
        for title, points in curves_by_task(study.verdicts())
        for x in points
        if not x.is_one_seed
    }
    assert drawn == {("t", False, "a"), ("t, by epoch", True, "b")}
