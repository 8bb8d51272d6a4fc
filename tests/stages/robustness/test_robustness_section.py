"""The report's sentences, tables and examples on robustness, against planted answers."""

from dataclasses import replace

import pytest

from planted_study import Planted
from senselens.tasks.pairs import Pair, write_pairs


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t")
    return planted


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        (
            {"addition": 1, "replace": 20},
            "It keeps 50% [35, 65] of 40 right answers when a word is replaced by a synonym (method replace)."
            " That is the lowest",
        ),
        ({"addition": 5, "replace": 4}, "keeps 88% [74, 95] of 40 right answers when an adverb is added"),
        ({}, "no right answer is lost."),
    ],
)
def test_which_method_hurts_most(study, changes, sentence):
    """Swap has the lowest rate each time, but its answer flips, so it is never ranked with the others."""
    pairs = study.pairs("t", "addition") + study.pairs("t", "replace") + study.pairs("t", "swap", "flipped")
    study.answers("t", "m", pairs, changes | {"swap": 4})
    findings = " ".join(study.report("robustness").findings)
    assert sentence in findings
    assert (
        "(method swap), it finds the new answer in 10% [4, 23] of the 40 pairs that it had right." in findings
    )


def test_robustness_of_several_models(study):
    pairs = study.pairs("t", "addition") + study.pairs("t", "replace")
    for model, lost in {"a": 30, "b": 3, "c": 1}.items():
        study.answers("t", model, pairs, {"addition": 2, "replace": lost})
    (finding,) = study.report("robustness").findings
    assert finding.startswith("Rewording costs a on t some right answers. It keeps 25%")


def test_a_sheet_with_the_name_of_a_method_is_not_described_as_that_method(study):
    study.answers("t", "m", study.pairs("t", "typo", source="mine.csv"), {"typo": 10})
    assert study.report("robustness").findings[0].endswith("an item is edited as in the sheet typo.")


def test_robustness_tables_and_failures(study):
    pairs = study.pairs("t", "addition") + study.pairs("t", "subtraction", "unknown")
    study.answers("t", "m", pairs, {"addition": 10, "subtraction": 30})
    page = study.report("robustness")
    assert page.rows("robustness_unknown")[0][5].startswith("25 [")
    # The choices alone always give choice 2, which is right a quarter of the time.
    assert page.rows("robustness_same")[0][5:8] == [
        "75 [60, 86] (25)",
        "75 [60, 86] (100)",
        "75 [60, 86] (100)",
    ]
    assert page.texts("#failures details summary") == ["t: m 10 failures in 80 pairs"]
    assert page.texts("#robustness .item") == ["Is 9 so?", "Is 9 truly so?"]
    assert "row 9. The correct answer is the same." in page.texts("#failures article")[0]
    assert page.texts("ins, del") == ["truly"]
    assert page.texts("#robustness li:has(.tag)") == ["yes right chosen", "yes right", "never chosen"]


def test_rotated_options_are_shown_under_their_letters(study):
    first = replace(study.items("t")[0], lettered=True)
    pairs = [Pair(first, replace(first, listing=(1, 2, 3, 0)), "option-order", "same", "rotated by 1")]
    study.pairs("t", "option-order")
    write_pairs(study.root / "pairs/t/option-order.jsonl", pairs)
    study.answers("t", "m", pairs, {"option-order": 1})
    assert study.report("robustness").texts("#failures ul") == [
        "A. no right chosen B. yes C. never D. always",
        "A. yes chosen B. never C. always D. no right",
    ]


def test_a_rate_is_not_called_the_lowest_above_a_lower_one(study):
    pairs = study.pairs("t", "addition") + study.pairs("t", "replace", count=10)
    study.answers("t", "m", pairs, {"addition": 10, "replace": 3})
    study.scores("t", "m", range(50))
    page = study.report("accuracy", "robustness")
    assert "keeps 75%" in page.findings[1] and "Lower rates in the table" in page.findings[1]
    assert page.texts("#robustness .own-findings li") == page.findings[1:]


@pytest.mark.parametrize(
    ("model", "answer", "count", "reason"),
    [
        ("m", "same", 12, "The most here is 12."),
        ("m", "unknown", 40, "The most here is 0."),
        ("control", "same", 40, "is untrained or"),
        ("m", "flipped", 40, "follows every edit"),
    ],
)
def test_the_terminal_and_the_page_say_why_there_is_no_finding(study, model, answer, count, reason):
    study.untrained = ("control",)
    study.answers("t", model, study.pairs("t", "own", answer, count), {"own": count})
    (remark,) = study.report("robustness").texts(".remark")
    assert reason in remark
    assert " ".join((study.root / "summary.txt").read_text().split()).endswith(f"Robustness: - {remark}")
