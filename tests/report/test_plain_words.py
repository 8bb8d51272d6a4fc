"""What a reader could misread in the findings, the tables and their exports."""

from dataclasses import replace

import numpy as np
import pytest

from planted_study import Planted
from senselens.files import read_csv, write_csv
from senselens.report.wording import in_words, verdict_text
from senselens.results.manifest import TaskRole
from simulated import MARGINS, World

SAMPLED = {"protocol": {"name": "lm-eval", "shots": None, "metric": "acc"}, "departures": ["it is a sample"]}


@pytest.fixture
def study(tmp_path):
    return Planted(tmp_path)


def terminal(study):
    return " ".join((study.root / "summary.txt").read_text().split())


def exports(study, name="summary"):
    return [path.read_text(encoding="utf-8").replace("\\", "") for path in study.files(f"exports/{name}.*")]


def test_the_winner_is_first_and_a_mark_on_every_figure_is_said_once(study):
    for task in "tu":
        study.task(task, **SAMPLED)
        for model, right in {"a": 40, "b": 60, "c": 80}.items():
            study.scores(task, model, range(right))
    page = study.report("accuracy")
    assert [title.split()[0] for title in page.texts(".findings b")[:3]] == ["c", "c", "b"]
    assert page.soup.select_one("#findings :is(.findings, table)").name == "ul"
    assert "‡" not in page.texts("#findings")[0] + page.texts("table.summary")[0] + terminal(study)
    assert terminal(study).count("not comparable with published") == 1
    assert page.texts("#findings")[0].count("several seeds") == terminal(study).count("several seeds") == 1


def test_losses_are_not_headed_accuracy(study):
    study.roles["t"] = TaskRole("bits_per_byte")
    study.task("t")
    study.scores("t", "a", range(40))
    study.scores("t", "b", range(80))
    page = study.report("accuracy")
    assert page.texts("#accuracy h2") == ["Loss"] and "ccuracy" not in terminal(study).partition("Loss:")[0]
    assert "Loss:" in terminal(study)


def test_an_interval_without_zero_is_called_noise_only_with_the_reason():
    world = World(np.random.default_rng(0), sizes=(300,) * 5)
    world.model("a")
    world.model("b")
    change = next(line for line in world.verdicts(MARGINS).changes if line.scope.task == "t0").difference
    unclear = replace(change, difference=-0.054, low=-0.098, high=-0.011, p_holm=0.125, verdict="unclear")
    assert "(p = 0.125, after correction for 5 tests; the interval is not corrected)" in in_words(unclear)
    assert verdict_text(unclear) == "may be noise, after correction for 5 tests"
    assert "correct" not in in_words(replace(unclear, high=0.01))


@pytest.mark.parametrize(("scored_share", "is_too_small"), [(1, True), (0.001, False), (None, False)])
def test_advice_on_more_items_knows_how_many_the_task_has(study, scored_share, is_too_small):
    study.task("t", scored_share=scored_share)
    study.scores("t", "a", range(60))
    study.scores("t", "b", range(10, 73))
    finding = study.report("accuracy").findings[0]
    assert "would take about" in finding and ("the task has only 100." in finding) == is_too_small


def test_a_mean_over_checkpoints_says_so_wherever_it_stands(study):
    study.task("t")
    for name, right in {"a": 40, "b": 70}.items():
        study.seeds[name] = [f"{name}.0", f"{name}.1"]
        for seed, step in np.ndindex(2, 2):
            study.scores("t", f"{name}.{seed}@{1000 + step}", range(right + seed + step), step=1000 + step)
    page = study.report("accuracy")
    places = [
        page.findings[0],
        *(" ".join(page.rows(name)[0]) for name in ("summary", "ways")),
        (study.root / "exports/summary.md").read_text(),
    ]
    assert all("mean of steps 1,000 to 1,001" in text for text in places)


def test_exports_name_a_chat_template_a_missing_task_and_each_caution(study, monkeypatch):
    for task in "tu":
        study.task(task)
        study.scores(task, "plain", range(0, 100, 2))
        study.scores(task, "chatty", range(60), about={"chat": True}, counts={"items": 100})
    study.task("u", gold=lambda row: 0)
    study.scores("u", "plain", range(100))
    study.scores("u", "chatty", range(100), about={"chat": True})
    manifest = study.manifest()
    planned = {model: tasks | {"failed": [0]} for model, tasks in manifest.planned.items()}
    manifest = replace(manifest, planned=planned, tasks=manifest.tasks | {"failed": TaskRole()})
    monkeypatch.setattr(study, "manifest", lambda *_: manifest)
    study.report("accuracy")
    assert len(exports(study)) == 3 and "No model has a figure on failed" in terminal(study)
    for text in exports(study):
        assert "for chatty, no published protocol, 0 shots, with a chat template" in text
        assert "for plain, no published protocol, 0 shots, acc" in text
        assert "No model has a figure on failed, so no average includes that." in text
        assert "Accuracy against chance" not in text


@pytest.mark.parametrize("tasks", ["tu", "tuv"])
def test_a_trend_that_rests_on_some_tasks_names_them(study, tasks):
    for task in tasks:
        study.task(task)
        for step in range(1, 13):
            study.scores(
                task, f"run@{step}", range(5 if (task, step) == ("t", 12) else 30 + 4 * step), step=step
            )
    finding = study.report("accuracy").findings[0]
    assert finding.startswith("run got worse at step 12 on t.") and "improves overall" not in finding
    assert f"It still improves on {' and '.join(tasks[1:])}." in finding


def test_a_ranking_has_the_marks_and_the_reasons_for_them(study):
    study.task("t", **SAMPLED)
    for model, right in {"a": 40, "b": 60, "c": 80}.items():
        study.scores("t", model, range(right))
    write_csv(path := study.root / "scores/t/c/k0.csv", read_csv(path).assign(truncated=1))
    page = study.report("accuracy")
    assert ["†" in row[1] for row in page.rows("ranking")] == [True, False, False]
    assert all("† c on t: " in text for text in exports(study, "ranking") if not text.startswith("\ufeff"))
    assert "These figures are not comparable" in page.texts("#findings")[0]


def test_an_average_says_what_it_leaves_out_and_which_task_lost(study):
    study.roles["apart"] = TaskRole(in_average=False)
    for task in ("t", "u", "apart"):
        study.task(task)
        for model in "abc":
            study.scores(task, model, range(20 if (model, task) == ("b", "t") else 60))
    ranking, pair = study.report("accuracy").findings[:2]
    assert "on average without apart" in ranking and "On average without apart, accuracy fell by 20.0" in pair
    assert "On t, accuracy fell by 40.0" in pair
    assert exports(study, "ranking")
    assert all("The average leaves out apart." in text for text in exports(study, "ranking"))


def test_a_task_outside_the_average_is_not_blamed_for_the_average(study):
    study.roles["apart"] = TaskRole(in_average=False)
    for task, right in {"t": 40, "u": 60, "v": 60, "apart": 10}.items():
        study.task(task)
        study.scores(task, "a", range(60))
        study.scores(task, "b", range(right))
    finding = study.report("accuracy").findings[0]
    assert finding.index("On t, accuracy fell by 20.0") < finding.index("On apart, accuracy fell by 50.0")
