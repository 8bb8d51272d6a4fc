"""The suites' means, a task's own shots, and what the tables and exports say of them, on planted scores."""

import numpy as np
import pandas as pd
import pytest

from planted_study import Planted
from senselens.files import read_csv, write_csv
from senselens.results.manifest import TaskRole
from senselens.statistics.compare import compare
from senselens.statistics.estimate import estimate
from senselens.statistics.outcomes import Outcomes
from senselens.tasks.suites import core
from senselens.tasks.suites.means import suite_named
from senselens.verdicts.suites import suite_departure, suite_outcomes

LM_EVAL = {"protocol": {"name": "lm-eval", "shots": None, "metric": None}}


def plant(study, task, n, right, shots=0, role=None, **facts):
    """`right` has each model's number of right answers."""
    study.task(task, n, **facts)
    study.roles[task] = role or TaskRole(questions=task)
    for model, count in right.items():
        study.scores(task, model, range(count), shots)


def plant_suite(study, suite, tasks, **facts):
    for task, (n, right, shots) in tasks.items():
        role = TaskRole(
            "acc", "acc", False, suite, task.removesuffix("-letters"), "-letters" in task, own_shots=(shots,)
        )
        protocol = {"name": suite.partition("-")[0].upper(), "shots": shots, "metric": "acc"}
        plant(study, task, n, right, shots, role, protocol=protocol, **facts)


def line_of(table, task, **names):
    (line,) = table.query(
        " and ".join(f"{key} == {x!r}" for key, x in {"task": task, **names}.items())
    ).itertuples()
    return line


def test_core_is_centred_has_an_interval_and_says_that_it_is_not_whole(tmp_path):
    study = Planted(tmp_path)
    tasks = {"core-copa": (100, {"a": 60, "b": 90}, 0), "core-boolq": (400, {"a": 220, "b": 320}, 10)}
    plant_suite(study, "core", tasks)
    tables = study.tabulate("accuracy")
    scores = [(0.6 - 0.5) / 0.5, (0.55 - 0.62) / 0.38]
    variances = np.array([0.6 * 0.4 / 100 / 0.5**2, 0.55 * 0.45 / 400 / 0.38**2])
    line, half = line_of(tables["summary"], "core", model="a"), 1.96 * np.sqrt(variances.sum()) / 2
    assert [line.value, line.low, line.high] == pytest.approx(
        np.mean(scores) + np.array([0, -half, half]), abs=1e-3
    )
    assert line.departures == line.caution == "not the published CORE: it has only 2 of the 22 tasks"
    assert pd.isna(line.shots) and "average" not in set(tables["summary"]["task"])
    boolq = line_of(tables["summary"], "core-boolq", model="a")
    assert (boolq.value, boolq.shots) == (0.55, 10)
    parts = tables["suites"].query("model == 'a'").set_index("task").loc[list(tasks)]
    assert list(parts["value"]) == pytest.approx(scores)
    assert list(parts["variance_share"]) == pytest.approx(variances / variances.sum(), abs=2e-3)
    change = line_of(tables["changes"], "core", metric="centred_acc")
    assert (change.difference, change.verdict) == (pytest.approx((0.3 / 0.5 + 0.25 / 0.38) / 2), "better")
    assert study.report("accuracy").rows("summary")[0][:2] == [
        "a",
        f"0.8 [{100 * line.low:.1f}, {100 * line.high:.1f}]",
    ]
    terminal = " ".join((tmp_path / "summary.txt").read_text().split())
    assert (
        "b is better than a on core. The centred score rose" in terminal
        and "core is not the published CORE" in terminal
    )


def test_cores_interval_covers_the_true_figure_and_a_whole_core_has_no_mark():
    generator, covered = np.random.default_rng(0), []
    rates = {name: task.baseline + 0.2 * (1 - task.baseline) for name, task in core.TASKS.items()}
    for _ in range(100):
        drawn = {
            name: pd.Series(generator.random(min(300, core.TASKS[name].items)) < x)
            for name, x in rates.items()
        }
        tasks = suite_outcomes(
            suite_named("core"), {name: Outcomes("acc", own) for name, own in drawn.items()}
        )
        found = estimate(*tasks.values())
        covered.append(found.low < 0.2 < found.high)
    assert 0.9 <= np.mean(covered) < 1
    assert not suite_departure(suite_named("core"), dict.fromkeys(core.TASKS, ()))
    assert "in core-copa, a limit" in suite_departure(
        suite_named("core"), dict.fromkeys(core.TASKS, ()) | {"core-copa": ["a limit"]}
    )


def test_olmes_takes_the_better_format_of_each_task_and_its_verdicts_name_the_shots(tmp_path):
    study = Planted(tmp_path)
    for suite, ending, piqa, boolq in (("olmes", "", 70, 40), ("olmes-letters", "-letters", 50, 60)):
        right = {"piqa": {"a": piqa, "b": piqa + 25}, "boolq": {"a": boolq, "b": boolq + 25}}
        plant_suite(
            study, suite, {f"olmes-{x}{ending}": (100, own, 5) for x, own in right.items()}, shot_draw="fixed"
        )
    summary = study.tabulate("accuracy")["summary"]
    found = [line_of(summary, name, model="a") for name in ("olmes", "olmes-letters", "olmes-best")]
    assert [x.value for x in found] == pytest.approx([0.55, 0.55, 0.65]) and {x.shots for x in found} == {5}
    assert "better with these shots" in study.report("accuracy").rows("changes")[0]


def test_subjects_count_equally_in_the_figure_and_in_its_tests(tmp_path):
    study = Planted(tmp_path)
    plant(study, "t", 100, {"a": 10})  # right on the whole of a small subject, and on none of a large one
    scores = read_csv(path := tmp_path / "scores/t/a/k0.csv")
    write_csv(path, scores.assign(subject=np.where(scores["row"] < 10, 0, 10)))
    assert line_of(study.tabulate("accuracy")["summary"], "t").value == pytest.approx(0.5)
    generator, weights = np.random.default_rng(0), pd.Series([1 / 30] * 30 + [1 / 270] * 270)
    pairs = (
        [Outcomes("acc", pd.Series(generator.random(300) < 0.5), weights=weights) for _ in "ab"]
        for _ in range(300)
    )
    found = [compare(*pair) for pair in pairs]
    assert 0.02 < np.mean([x.p < 0.05 for x in found]) < 0.09
    assert np.std([x.difference for x in found]) == pytest.approx(np.sqrt(0.5 / 30 + 0.5 / 270) / 2, rel=0.15)


def test_a_task_with_its_own_shots_counts_in_the_average_of_every_setting(tmp_path):
    study = Planted(tmp_path)
    plant(study, "own", 100, {"a": 80}, 3, TaskRole(own_shots=(3,)))
    plant(study, "other", 100, {"a": 20})
    study.scores("other", "a", range(40), 5)
    summary = study.tabulate("accuracy")["summary"]
    assert list(summary.query("task == 'average'")["value"]) == pytest.approx([0.5, 0.6])
    assert line_of(summary, "own").shots == 3 and pd.isna(line_of(summary, "own").shots_gain)
    assert "own (3-shot)" in study.report("accuracy").texts("table.summary th")


def test_every_export_says_what_was_measured_and_marks_what_is_not_comparable(tmp_path):
    study = Planted(tmp_path)
    plant(
        study,
        "piqa",
        20,
        {"a": 14, "b": 10},
        departures=["only 20 of the 1,838 items were scored"],
        **LM_EVAL,
    )
    plant(study, "boolq", 40, {"a": 30, "b": 10}, **LM_EVAL)
    page = study.report("accuracy")
    assert page.rows("summary")[0][1:3] == ["75.0", "70.0"]
    assert page.texts("table.summary th")[1:4] == ["boolq", "piqa‡", "Average‡"]
    exports = list((tmp_path / "exports").iterdir())
    assert len(exports) >= 12
    for path in exports:
        text = path.read_text(encoding="utf-8").replace("\\", "")
        assert "boolq: lm-eval protocol, 0 shots, acc, 40 items." in text, path
        assert "acc, 20 items; not comparable with published figures (only 20 of the 1,838" in text, path


def test_a_model_that_lost_shots_is_marked_and_the_other_is_not(tmp_path):
    study = Planted(tmp_path)
    plant(study, "t", 40, {"a": 30, "b": 10}, 5, **LM_EVAL)
    write_csv(path := tmp_path / "scores/t/b/k5.csv", read_csv(path).assign(shots=4))
    summary = study.tabulate("accuracy")["summary"].query("task == 't'")
    assert list(summary["departures"].fillna("")) == ["", "some items got fewer shots"]
