"""Every pair that a study asks for gets one verdict, or a reason."""

import random

import pandas as pd
import pytest

from planted_study import Planted
from senselens.files import read_csv, read_json, write_csv
from senselens.results.manifest import TaskRole
from senselens.scoring.scoring_protocol import SCORING_PROTOCOL


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    planted.task("u")
    return planted


def change_scores(study, task, model, change):
    path = study.root / f"scores/{task}/{model}/k0.csv"
    write_csv(path, change(read_csv(path)))


def other_items(study):
    for model, half in (("a", 0), ("b", 1)):
        change_scores(study, "u", model, lambda scores, half=half: scores[scores["row"] % 2 == half])


def other_protocol(study):
    study.scores("u", "b", range(20), scoring_protocol=SCORING_PROTOCOL + 1)


def no_bits(study):
    change_scores(study, "u", "b", lambda scores: scores.drop(columns="scored_bytes"))


def masked_model(study):
    study.scores("u", "b", range(20), about={"score": "pseudo-log-likelihood"})


def failed_job(study):
    without(study, ("u", "b"))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (other_items, "they have no items in common"),
        (
            other_protocol,
            f"b was scored by scoring protocol {SCORING_PROTOCOL + 1}, and a by {SCORING_PROTOCOL}",
        ),
        (no_bits, "b has no bits per byte there"),
        (masked_model, "a masked model's bits per byte cannot be set against a causal model's"),
        (failed_job, "b has no scores there"),
    ],
)
def test_a_pair_without_a_verdict_is_named_in_the_terminal_the_report_and_the_json(study, fault, reason):
    for task in ("t", "u"):
        study.scores(task, "a", range(60))
        study.scores(task, "b", range(20))
    fault(study)
    page = study.report("accuracy")
    (gap,) = read_json(study.root / "summary.json")["not_compared"]
    assert (gap["model"], gap["reference"], gap["tasks"]) == ("b", "a", ["u"]) and reason in gap["reason"]
    sentence = f"b is not compared with a on u, because {reason}"
    assert sentence in " ".join((study.root / "summary.txt").read_text().split())
    assert sentence in page.texts("#not-compared")[0] and reason in page.rows("not_compared")[0][-1]
    assert "b is worse than a" in page.findings[0]  # the other task still has its verdict


def test_models_with_other_shots_are_named_and_a_whole_study_has_no_gap(study):
    study.scores("t", "a", range(60))
    study.scores("t", "b", range(20))
    study.tuned("t", "a", range(80))
    study.scores("u", "a", range(60))
    assert not study.verdicts().not_compared
    study.scores("t", "c", range(20), shots=5)
    (gap,) = study.verdicts().not_compared
    assert gap.subject.name == "c" and "shots, and" in gap.reason


@pytest.mark.parametrize(
    ("lost", "pairs"), [("a", {("r@1", "a"), ("r@3", "a")}), ("r@2", {("r@2", "r@1"), ("r@3", "r@2")})]
)
def test_a_model_with_no_scores_at_all_is_named_in_each_of_its_pairs(study, lost, pairs):
    study.scores("t", "a", range(60))
    for step in (1, 2, 3):
        study.scores("t", f"r@{step}", range(20 * step), step=step)
    without(study, ("t", lost))
    gaps = study.verdicts().not_compared
    assert {(gap.subject.name, gap.reference.name) for gap in gaps} == pairs
    assert {gap.reason for gap in gaps} == {f"{lost} has no figure on any task"}


def without(study, *files):
    """Delete scores files that the study has planned, as when their jobs failed."""
    planned = study.manifest()
    study.manifest = lambda benchmarks=(): planned
    for task, model in files:
        (study.root / f"scores/{task}/{model}/k0.csv").unlink()


def gaps_of(study):
    return {(x.subject.name, x.reference.name, *x.tasks, x.reason) for x in study.verdicts().not_compared}


def test_a_missing_seed_and_a_task_that_both_lack_are_named(study):
    study.seeds = {"b": ["b.0", "b.1", "b.2"]}
    for at, model in enumerate(["a", *study.seeds["b"], "c"]):
        for task in ("t", "u"):
            study.scores(task, model, range(50 + at))
    without(study, ("t", "b.1"), ("u", "a"), ("u", "c"))
    assert gaps_of(study) == {
        ("b.1", "a", "t", "it has no scores there, so b counts by its other seeds"),
        ("b", "a", "u", "a has no scores there"),
        ("c", "a", "u", "neither has scores there"),
    }


def test_two_models_that_lack_different_tasks_of_a_suite_have_no_mean_of_it(tmp_path):
    study, tasks = Planted(tmp_path), ["core-copa", "core-piqa", "core-winograd"]
    for task, right in zip(tasks, (95, 30, 60), strict=True):
        study.task(task)
        study.roles[task] = TaskRole(in_average=False, suite="core")
        for model in "ab":
            study.scores(task, model, range(right))
    assert any(change.scope.task == "core" for change in study.verdicts().changes)
    without(study, (tasks[1], "a"), (tasks[0], "b"))
    verdicts = study.verdicts()
    assert {x.scope.task for x in verdicts.changes} == {tasks[2]} and len(verdicts.not_compared) == 2


def test_scores_of_another_protocol_neither_hide_a_drop_nor_earn_a_mark(study):
    study.scores("t", "a", range(20))
    for step in range(1, 11):
        old = {"scoring_protocol": SCORING_PROTOCOL + 1} if step < 7 else {}
        study.scores("t", f"r@{step}", range(10 if old else 80 if step < 10 else 65), step=step, **old)
    page = study.report("accuracy")
    assert ("r@10", "r@9") in {(x.subject.name, x.reference.name) for x in study.verdicts().failures.changes}
    assert page.soup.select("table.summary .best")
    study.scores("t", "z", range(50), scoring_protocol=SCORING_PROTOCOL + 1)
    assert not study.report("accuracy").soup.select("table.summary .best, table.summary .tied")


def test_a_run_of_three_checkpoints_has_the_trend_of_its_last_pair(study):
    for step, right in {1: 70, 2: 70, 3: 62}.items():
        study.scores("t", f"r@{step}", range(step, right + step), step=step)
    verdicts = study.verdicts()
    last_pair = [x.difference for x in verdicts.changes if x.is_gated and not x.scope.in_units]
    assert [x.difference for x in verdicts.trends if not x.scope.in_units] == last_pair != []


def test_a_task_may_have_the_name_of_a_column(tmp_path):
    study = Planted(tmp_path)
    for task, right in {"Average": 20, "Bits per byte": 40, "Model": 90}.items():
        study.task(task)
        study.scores(task, "a", range(right))
    (row,) = study.report("accuracy").rows("summary")
    assert [cell.split()[0] for cell in row[:5]] == ["a", "20.0", "40.0", "90.0", "50.0"]


def test_a_pair_has_one_verdict_in_the_tables_and_in_the_bold_marks(study):
    """Eight answers differ, so p is 0.008. Corrected for all ten pairs, that would be unclear."""
    for model, first_right in {"a": 0, "b": 8, "c": 1, "d": 2, "e": 3}.items():
        study.scores("t", model, range(first_right, 60))
    page = study.report("accuracy")
    change = read_csv(study.tables("accuracy")["changes"]).query("model == 'b' and task == 't'").iloc[0]
    pair = (
        read_csv(study.tables("accuracy")["comparisons"]).query("model_a == 'a' and model_b == 'b'").iloc[0]
    )
    assert 0.005 < change["p"] == change["p_holm"] == pair["p_holm"] < 0.05
    assert (change["verdict"], pair["verdict"]) == ("worse", "better")
    assert (change["difference"], change["low"], change["fixed"]) == (
        -pair["difference"],
        -pair["high"],
        pair["broken"],
    )
    rows = page.soup.select("table.summary tbody tr")
    assert [bool(row.select(".best, .tied")) for row in rows] == [True, False, True, True, True]


@pytest.mark.parametrize("seed", range(3))
def test_every_table_that_has_a_pair_gives_it_the_same_p(study, seed):
    draw = random.Random(seed)

    def right(rate):
        return {row for row in range(100) if draw.random() < rate}

    for task in ("t", "u"):
        for model in "abc":
            study.scores(task, model, right(draw.uniform(0.4, 0.7)))
    base = draw.choice("ab")
    study.tuned("t", base, right(0.75))
    study.seeds[f"{base}+t+auto"] = [study.tuned("t", base, right(0.75), "auto", at) for at in range(2)]
    tables = study.tabulate("accuracy") | study.tabulate("finetune")
    recipes = tables["seeds"].assign(model=lambda x: x["base"] + "+t+" + x["recipe"])
    lines = pd.concat(
        [
            tables["changes"].query("metric == 'acc'"),
            tables["comparisons"].assign(model=lambda x: x["model_a"], reference=lambda x: x["model_b"]),
            *(x.assign(reference=x["base"]) for x in (tables["finetune"], recipes)),
            *(x.assign(reference=x["base"], p_holm=x["gain_p_holm"]) for x in (tables["finetune"], recipes)),
        ]
    )
    pairs = [" ".join(sorted(names)) for names in zip(lines["model"], lines["reference"], strict=True)]
    p_values = lines.assign(pair=pairs).groupby(["pair", "task"])["p_holm"]
    assert p_values.size().max() >= 5 and (p_values.max() - p_values.min()).max() < 1e-12


def test_a_model_that_is_trained_for_a_task_of_its_own_is_not_missed_in_the_comparison(study):
    study.order, study.untrained = ["a"], ("random",)
    study.scores("t", "a", range(60))
    study.scores("u", "random", range(25))
    study.tuned("u", "random", range(90))
    assert not study.report("accuracy").texts("#not-compared")
    study.scores("u", "b", range(25))
    assert "b is not compared with a" in study.report("accuracy").texts("#not-compared")[0]
