"""The accuracy stage's sentences, tables and sheets, against planted answers."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planted_study import Planted
from senselens.files import read_csv, write_csv
from senselens.results.manifest import TaskRole
from senselens.stages.accuracy.published import PUBLISHED
from senselens.stages.accuracy.questions import shares


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    return planted


@pytest.mark.parametrize(
    ("right", "verdict"),
    [
        (90, "beats chance and the simple baselines on t."),
        (30, "is not shown to beat chance on t."),
        (5, "is below chance on t."),
    ],
)
def test_one_model_against_chance(study, right, verdict):
    study.scores("t", "m", range(right))
    (finding,) = study.report("accuracy").findings
    assert verdict in finding
    assert f" {right}.0 [" in (study.root / "summary.txt").read_text()


def test_beating_chance_is_not_beating_the_majority(study):
    study.task("t", gold=lambda row: 1 if row < 70 else 2)
    study.scores("t", "m", range(72))
    verdict = "m beats chance on t, but is not shown to beat the majority label."
    assert study.report("accuracy").findings[0].endswith(verdict)


def test_verdicts_go_by_the_corrected_p(study):
    """35 of 100 has p = 0.028 against a quarter: enough alone, and not as one of four such."""
    study.scores("t", "a", range(35))
    assert "beats chance" in study.report("accuracy").findings[0]
    for model in "bcd":
        study.scores("t", model, range(35))
    page = study.report("accuracy")
    assert [row[7] for row in page.rows("accuracy")] == ["may be chance, after correction for 4 tests"] * 4
    assert "its 35.0% looks above chance (25.0%), but that may be noise" in page.findings[-1]
    assert "after correction for 4 tests" in page.findings[-1]


@pytest.mark.parametrize(
    ("second", "sentence"),
    [
        (80, "b is better than a on t. Accuracy rose by 20.0 points [11.7, 27.5] (p < 0.001)."),
        (57, "which may be noise (p = 0.250)."),
    ],
)
def test_two_models(study, second, sentence):
    study.scores("t", "a", range(60))
    study.scores("t", "b", range(second))
    assert sentence in study.report("accuracy").findings[0]


def test_a_small_task_counts_in_the_finding_on_the_average(study):
    study.task("few", 10)
    for model, (many, few) in {"a": (60, 10), "b": (80, 0)}.items():
        study.scores("t", model, range(many))
        study.scores("few", model, range(few))
    finding = study.report("accuracy").findings[0]
    assert (
        finding.startswith("b is worse than a, but better on t. Overall, accuracy fell by 40.0 points")
        and "worse on few; better on t" in finding
    )


def test_twelve_models_take_a_few_sentences(study):
    for model, right in zip("abcdefghijkl", [95, 94, *[70] * 7, 25, 26, 2], strict=True):
        study.scores("t", model, range(right))
    page = study.report("accuracy")
    assert len(page.findings) == 6 and "a is the best of 12" in page.findings[0]
    assert page.findings[1].startswith("l is worse than a")  # the largest loss
    assert [row[4] for row in page.rows("changes")] == ["may be noise", *["worse"] * 10]


def test_shots_on_the_held_out_half(study):
    study.scores("t", "m", range(40))
    study.scores("t", "m", range(80), shots=5, half=True)
    page = study.report("accuracy")
    assert page.rows("summary")[1] == ["m, 5-shot", "80.0 [67.0, 88.8]*", "0.144"]
    assert "Shots change its accuracy on t by +40.0 points." in page.findings[0]
    assert [row[3] for row in page.rows("accuracy")] == ["100", "50*"]
    assert [(row[0], row[3]) for row in page.rows("notes") if "no training file" in row[2]] == [
        ("accuracy", "m, 5-shot")
    ]
    for name in ("summary.txt", "exports/accuracy.md", "exports/accuracy.tex"):
        assert "held-out half" in (study.root / name).read_text()


def test_answers_are_written_in_words_by_the_headline_metric(study):
    study.task("t", 2, question="=Is {} so?", category=lambda row: "odd" * row)
    study.scores("t", "m", [0], margin=lambda row: 5)
    (path,) = study.files("scores/*/*/*.csv")
    study.tabulate("accuracy")
    sheet = study.root / "answers/t/m/k0.csv"
    assert sheet.read_text(encoding="utf-8").splitlines() == [
        "\ufeffrow,category,question,chosen,right,correct,confidence,metric",
        "0,,'=Is 0 so?,no,no,1,0.9802,acc",  # 1 / (1 + 3 / e^5)
        "1,odd,'=Is 1 so?,never,yes,0,0.9802,acc",
    ]
    scores = read_csv(path)
    write_csv(path, scores.assign(score=scores["score"] - 1, scored_chars=1 + 99 * (scores["choice"] == 1)))
    study.roles = {"t": TaskRole("acc_norm")}
    study.tabulate("accuracy")
    assert read_csv(sheet)[["chosen", "correct"]].to_numpy().tolist() == [["yes", 0], ["yes", 1]]


@given(st.dictionaries(st.text(max_size=2), st.integers(1, 50), max_size=6), st.integers(0, 200))
def test_the_list_of_questions_uses_its_room_and_cuts_the_largest_tasks(sizes, room):
    kept = shares(sizes, room)
    assert sum(kept.values()) == min(room, sum(sizes.values()))
    assert all(
        kept[task] == size or size > kept[task] >= max(kept.values()) - 1 for task, size in sizes.items()
    )


def test_quoted_figures_stand_beside_the_papers_models_on_real_benchmarks_only(study):
    for task in ("boolq", "openbookqa-fact", "piqa"):  # this piqa is a user's own
        study.task(task)
        study.scores(task, "small", range(40))
    benchmarks = ["boolq", "openbookqa-fact"]
    assert not study.report("accuracy", benchmarks=benchmarks).texts("#published")
    for task in (*benchmarks, "piqa"):
        study.scores(task, "m", range(63), about={"source": "EleutherAI/gpt-neo-2.7B"})
    page = study.report("accuracy", benchmarks=benchmarks)
    measured, *others = page.rows("published")
    assert measured == ["measured", "m", "0-shot", "63.0 (n=100)", "63.0 (n=100)"]
    assert all(row[0].startswith("quoted, Table") and row[1] == "GPT-Neo 2.7B" for row in others)
    assert ["quoted, Table 2", "GPT-Neo 2.7B", "fine-tuned", "59.3", "46.3"] in others
    for text in (page.texts("#published")[0], (study.root / "exports/published.tex").read_text()):
        assert "arXiv 2211.15593" in text and "62.17" in text and "PIQA" not in text
    assert not study.report("accuracy").texts("#published")


def test_the_quoted_figures_are_the_reference_s(shared):
    shipped = pd.read_csv(PUBLISHED, dtype=str).drop(columns="source")
    assert shipped.equals(pd.read_csv(shared / "reference/published.csv", dtype=str))


@pytest.mark.parametrize(
    ("rights", "sentence"),
    [
        ((90, 91, 92), "beats chance and the simple baselines on t."),
        ((90, 91, 26), "beats chance on t in 2 of its 3 runs."),
        ((24, 25, 26), "is not shown to beat chance on t."),
    ],
)
def test_a_way_of_training_stands_against_chance_with_all_its_runs(study, rights, sentence):
    study.seeds["mix"] = [f"mix.{seed}" for seed in range(3)]
    for seed, right in enumerate(rights):
        study.scores("t", f"mix.{seed}@5", range(right), step=5)
        study.seeds.setdefault("m+t+quick", []).append(study.tuned("t", "m", range(right), seed=seed))
    findings = [x for x in study.report("accuracy").findings if "chance" in x]
    assert sorted(findings) == [f"m + quick (3 runs) {sentence}", f"mix (3 runs) {sentence}"]
