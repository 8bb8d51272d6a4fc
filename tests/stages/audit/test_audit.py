"""Copies, the models' votes, and what the flags change.

faulty.csv is model-written. Row 30 is an exact copy, and rows 31 and 35 are near copies. Rows 32 and 33 have
a wrong answer. Rows 34 and 36 to 38 need no question.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import yaml

import senselens
from planted_study import Page, Planted
from senselens.files import read_csv, write_csv
from senselens.items import Item
from senselens.stages.audit.copies import copies
from senselens.stages.audit.flags import flag_items
from senselens.stages.audit.leaks import find_leaks
from senselens.stages.audit.scanned import count_scanned
from senselens.stages.audit.tables import audit_tables
from small_study import planned, snakemake
from tiny_models import kept_model, question

SHEET = Path(__file__).with_name("faulty.csv")


def test_the_sheets_copies_are_found_and_nothing_else():
    items = senselens.load_task(SHEET).items
    found = {row: evidence.partition(":")[0] for row, evidence in copies(items, items)}
    assert found == {30: "An exact copy of row 1", 31: "A near copy of row 7", 35: "A near copy of row 20"}
    assert [row for row, _ in copies(items[30:], items[:30])] == [30, 31, 35]
    assert "with another answer" in next(copies([replace(items[0], gold=0)], items))[1]


@pytest.mark.parametrize("task", ["starter-blank", "starter-yesno", "starter-choice", "deduction-d1-s4"])
def test_twins_and_questions_on_one_passage_are_no_copies(task):
    items = senselens.load_task(task, limit=100).items
    assert not list(copies(items, items))


def test_items_from_one_template_are_no_copies():
    items = [
        question(f"What is {a} plus {b}?", str(a + b), "99", row=9 * a + b)
        for a in range(9)
        for b in range(9)
    ]
    asked = [
        {"passage": "The mill stands by the river.", "question": x}
        for x in ("is it by water", "is it a mill")
    ]
    first, second = ([Item(0, "{passage} {question}", fields, ("no", "yes"), 1)] for fields in asked)
    assert not list(copies(items, items)) and not list(copies(first, second))


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t", n=400)
    return planted


@pytest.fixture
def flags_from(study, monkeypatch):
    """Without the question, all models are sure of the right choice on `right`, and of another on `wrong`."""
    items = [replace(x, options=tuple(f"{y} {x.row}" for y in x.options)) for x in study.items("t")]
    monkeypatch.setattr("senselens.stages.audit.flags.read_items", lambda _: items)
    write_csv(empty := study.root / "copies.csv", pd.DataFrame(columns=["flag", "row", "evidence"]))

    def flags(right, wrong=()):
        out, paths = study.root / "audit/t.csv", study.files("scores/t/*/k0.csv")
        for path in paths:
            scores = read_csv(path)
            is_liked = scores["choice"] == (scores["row"] + scores["row"].isin(wrong)) % 4
            write_csv(
                path, scores.assign(option_alone=-20 * (scores["row"].isin([*right, *wrong]) & ~is_liked))
            )
        flag_items(
            out,
            study.root / "items/t/eval.jsonl",
            [],
            empty,
            paths,
            study.manifest(),
            [x.parent.name for x in paths],
        )
        return read_csv(out)

    return flags


def test_only_models_above_chance_vote_and_the_surest_mistake_ranks_first(study, flags_from):
    for model, wrong in {"a": {1, 2, 3}, "b": {2, 3, 4}, "guesser": set(range(100, 400))}.items():
        study.scores("t", model, set(range(400)) - wrong, margin=lambda row: 9 if row == 3 else 3)
    assert flags_from([])[["row", "flag"]].to_numpy().tolist() == [
        [3, "suspect-answer"],
        [2, "suspect-answer"],
    ]


@pytest.mark.parametrize("models", ["a", "ab"])
@pytest.mark.parametrize(
    ("right", "wrong", "is_flagged"),
    [(1, 0, False), (3, 0, True), (20, 60, False), (140, 260, False), (20, 12, True)],
    ids=["one guess", "three of three", "chance", "above chance, but mostly luck", "far above chance"],
)
def test_a_lucky_guess_is_not_flagged(study, flags_from, models, right, wrong, is_flagged):
    for model in models:
        study.scores("t", model, range(400))
    found = flags_from(range(right), range(right, right + wrong))
    assert list(found["row"]) == (list(range(right)) if is_flagged else [])
    assert all(found["flag"] == "no-question-needed")
    assert all(f"Of {right + wrong} such sure choices, {right} are right." in x for x in found["evidence"])


@pytest.mark.parametrize(("base", "raised"), [(range(0, 400, 2), 1), ({*range(0, 400, 2), *range(95)}, 0)])
def test_flagged_items_that_are_merely_easier_raise_no_score(study, base, raised):
    study.scores("t", "base", base)
    study.scores("t", "m", {*range(0, 400, 2), *range(100), *range(101, 130, 2)})
    write_csv(flags := study.root / "audit/t.csv", pd.DataFrame({"row": range(100), "flag": "in-corpus"}))
    out = study.root / "tables/audit.csv"
    audit_tables([out], [flags], study.files("scores/t/*/k0.csv"), study.manifest(), {"m": "base"})
    line = read_csv(out).iloc[0]
    assert list(line[["flagged", "n", "value", "value_without", "raised"]]) == [
        100,
        400,
        265 / 400,
        0.55,
        raised,
    ]


def test_a_corpus_of_empty_files_is_refused(study):
    (study.root / "a.jsonl").touch()
    find_leaks(out := study.root / "a.csv", study.files("items/t/eval.jsonl"), study.root / "a.jsonl")
    with pytest.raises(senselens.UserError, match=r"audit\.corpus has no text.*a\.jsonl"):
        count_scanned(study.root / "scanned.json", [out], [])


def test_a_study_with_a_corpus(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("Hello.\n<b>WHAT melts when it is left in the sun</b> An ice cube.")
    (tmp_path / "data/README.md").write_text("Notes on the data.")
    (tmp_path / "data/empty.jsonl").touch()
    config = {
        "models": [{"name": "m", "path": kept_model("gpt2").folder}],
        "tasks": [{"name": "mine", "eval": str(SHEET)}],
        "stages": ["audit"],
        "audit": {"corpus": "data/*"},
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    snakemake(tmp_path)
    flags = read_csv(tmp_path / "results/audit/mine.csv")
    assert list(flags) == ["row", "flag", "evidence"]
    assert flags.loc[0, "evidence"].startswith("data/a.txt, line 2: “WHAT melts") and flags.loc[0, "row"] == 0
    assert Page((tmp_path / "results/report.html").read_text()).rows("audit_flags")[0][:3] == [
        "mine",
        "1",
        "3",
    ]
    said = "Scanned for leaks: 1 file, with 1 document and 13 words. Empty: 1 more file."
    for name in ("summary.txt", "report.html"):
        text = " ".join((tmp_path / "results" / name).read_text().split())
        assert said in text and "not documents: data/README.md" in text
    (tmp_path / "data/b.txt").write_text("More.")
    assert planned(tmp_path)["find_leaks"] == 1
