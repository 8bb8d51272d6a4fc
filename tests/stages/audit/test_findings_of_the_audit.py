"""What the report says about flagged items, against planted flags and scores."""

import pandas as pd
import pytest

from planted_study import Planted
from senselens.stages.audit.tables import audit_tables


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    planted.scores("t", "m", range(60))
    return planted


def plant_flags(study, rows_by_flag, task="t"):
    lines = [(row, flag, "planted") for flag, rows in rows_by_flag.items() for row in rows]
    flags = pd.DataFrame(lines, columns=["row", "flag", "evidence"])
    study.result(f"audit/{task}.csv", task, flags, voters=["m"])


def test_doubtful_labels_are_named_with_their_file_and_no_verdict_is_said_to_hold(study):
    plant_flags(study, {"suspect-answer": [3, 17, 40]})
    assert study.report("audit").findings == [
        "The audit flagged 3 items of t. The label may be wrong: rows 3, 17 and 40 of t. "
        "results/audit/t.csv has the evidence for each row, counting from 0."
    ]


def test_many_rows_tasks_and_flags_stay_short(study):
    plant_flags(study, {"no-question-needed": [5], "duplicate": range(9), "in-corpus": [70]})
    for task in "uvwx":
        study.task(task, n=4)
        plant_flags(study, {"duplicate": [1, 2]}, task)
    first, second, _ = study.report("audit").findings
    assert first.startswith(
        "The audit flagged 18 items of t, u, v and 2 more. Found in the training text: row 70"
    )
    assert "rows 0, 1, 2, 3 and 5 more of t; " in first and "; 4 rows of 2 more tasks." in first
    assert "results/audit/TASK.csv" in first and "row 5 of t. results/audit/t.csv" in second


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        ([], "The audit flagged no item. To look for leaks too"),
        ([1, 2], "No verdict changes without the 2 items flagged duplicate."),
        (range(48), "would change without the flagged items. For example, without the items flagged"),
        (range(100), "Too few items are left to check"),
    ],
)
def test_what_is_said_of_the_verdicts(study, rows, sentence):
    plant_flags(study, {"duplicate": rows})
    assert sentence in study.report("audit").findings[-1]


def test_a_study_without_verdicts_is_not_told_that_they_hold(tmp_path):
    study = Planted(tmp_path)
    study.task("t")
    plant_flags(study, {"duplicate": [1]})
    assert "verdict" not in " ".join(study.report("audit").findings)


def test_an_interval_that_excludes_zero_is_called_noise_only_with_the_correction(study, monkeypatch):
    study.scores("t", "base", range(5, 60))
    plant_flags(study, {"in-corpus": range(20), "in-training-split": range(80, 100)})
    study.tabulate("audit")
    scores = study.files("scores/t/*/k0.csv")
    audit_tables(
        [study.tables("audit")["audit"]], study.files("audit/t.csv"), scores, study.manifest(), {"m": "base"}
    )
    monkeypatch.setattr(study, "tabulate", lambda stage: None)  # which would compare no two models
    leak = next(
        finding for finding in study.report("audit").findings if "items found in the training text" in finding
    )
    assert leak.startswith("A leak is not shown to have raised the score of m on t. It gets 60.0%, and 50.0%")
    assert leak.endswith("is corrected for 2 tests, and the interval is not.")
