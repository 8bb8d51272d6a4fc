"""The report's list of questions, in headless Chromium."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from planted_study import HOSTILE, Page, Planted
from senselens.cli import app
from senselens.models.resolved import write_resolved
from senselens.stages.accuracy import questions
from stored_study import compare
from tiny_models import kept_model

pytest_plugins = ["browser"]


@pytest.fixture(scope="module")
def like_the_demo(tmp_path_factory):
    """A tiny model answers one task, and two others answer two more. Rows 30 to 69 of t are explained."""
    study = Planted(tmp_path_factory.mktemp("results"), reference="old")
    for task in ("sums", "t", "u"):
        study.task(task)
    study.scores("sums", "tiny", range(30))
    study.tuned("sums", "tiny", range(90))
    for task in "tu":
        study.scores(task, "old", range(80))
        study.scores(task, "new", range(30))
    (pages := study.root / "explanations/t/new").mkdir(parents=True)
    for row in range(30, 70):
        (pages / f"row{row}.html").write_text(f"<h1>row {row}</h1>")
    study.report("accuracy", "explanations")
    return (study.root / "report.html").as_uri()


def offered(page, menu):
    return page.locator(f"[name={menu}] option").evaluate_all(
        "options => options.map(option => option.value)"
    )


def listed_rows(page, search="", **menus):
    for name, label in menus.items():
        page.locator(f"[name={name}]").select_option(label)
    page.locator("[name=search]").fill(search)
    while page.locator("#more").is_visible():
        page.locator("#more").click()
    titles = page.locator("#items article > small:first-child").all_text_contents()
    return [int(title.split(", ")[1].removeprefix("row ")) for title in titles]


def test_the_questions_can_be_filtered(page, tmp_path):
    study = Planted(tmp_path)
    study.task("t", category=lambda row: ("even", "odd")[row % 2])
    study.task("unanswered", 3, gold=lambda row: None)
    study.scores("t", "a", range(10, 95), margin=lambda row: {7: 9, 96: 5}.get(row, 1))
    study.scores("t", "b", range(8, 92))
    study.scores("unanswered", "a", [0])
    pairs = study.pairs("t", "typo") + study.pairs("t", "swap", "flipped")
    study.answers("t", "a", pairs, {"typo": 2, "swap": 9})
    study.report("accuracy", "robustness")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#count")).to_have_text("103 of the 103 questions that a was asked.")
    assert listed_rows(page, model="b", show="fixed") == [
        8,
        9,
    ]  # as in the table of changes, where a is the reference
    assert page.text_content("#count").endswith("b is right, and a is wrong.")
    assert listed_rows(page, "Row 8", show="", other="") == [8]
    assert listed_rows(page, model="a", show="wrong") == [*range(10), *range(95, 100)]
    assert listed_rows(page, order="confidence")[:2] == [7, 96]
    assert page.locator("#items li:has(.tag)").all_text_contents()[:2] == ["no a: 100%", "always right"]
    assert listed_rows(page, "SO 9", order="", category="odd") == [9, 95, 97, 99]
    assert listed_rows(page, category="", show="fixed") == [92, 93, 94]
    assert listed_rows(page, show="broken") == [8, 9]
    assert listed_rows(page, show="reworded") == [0, 1]
    assert page.locator(".reworded p").all_text_contents()[:2] == [
        "Is 0 truly so?",
        "a then chooses “yes”, and no longer “no”.",
    ]
    assert listed_rows(page, show="", task="unanswered") == [0, 1, 2]
    assert listed_rows(page, show="fixed") == []
    assert "no model to compare it with" in page.text_content("#count")


def test_the_audit_links_to_its_flags_and_the_list_filters_by_them(page, tmp_path):
    study = Planted(tmp_path)
    for task, model in {"other": "first", "t": "a"}.items():
        study.task(task)
        study.scores(task, model, range(50))
    flags = [(7, "duplicate", HOSTILE), (90, "suspect-answer", "Rank 1."), (60, "suspect-answer", "Rank 2.")]
    study.result(
        "audit/t.csv",
        "t",
        [dict(zip(("row", "flag", "evidence"), flag, strict=True)) for flag in flags],
        voters=["a"],
    )
    study.report("accuracy", "audit")
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#findings a[href*='flag=suspect-answer']").first.click()
    expect(page.locator("#count")).to_contain_text("2 of the 100")
    assert listed_rows(page) == [90, 60]  # by rank
    assert listed_rows(page, flag="duplicate") == [7]
    page.reload()
    expect(page.locator("#items .evidence")).to_have_text([f"duplicate {HOSTILE}"])
    assert listed_rows(page, show="wrong") == []
    assert listed_rows(page, flag="") == list(range(50, 100))


def test_a_fine_tune_links_to_its_answers_and_the_address_keeps_the_filters(page, tmp_path):
    study = Planted(tmp_path)
    study.task("t")
    study.scores("t", HOSTILE, range(60))
    study.tuned("t", HOSTILE, range(3, 85))
    study.report("accuracy", "finetune")
    page.goto((tmp_path / "report.html").as_uri())
    count = page.locator("#count")
    page.locator("table.finetune").get_by_role("link", name="3", exact=True).click()
    expect(count).to_contain_text(f"3 of the 100 questions that both were asked: {HOSTILE} is right")
    expect(count).to_be_in_viewport()
    page.locator("[name=show]").select_option("fixed")
    page.locator("[name=search]").press_sequentially("row 61")
    page.locator("nav a[href='#finetune']").click()
    for move, matches in [(page.reload, 1), (page.go_back, 1), (page.go_back, 25), (page.go_back, 3)]:
        move()
        expect(count).to_have_text(re.compile(f"^{matches} of"))
    page.go_forward()
    expect(count).to_have_text(re.compile("^25 of"))
    page.goto(f"{(tmp_path / 'report.html').as_uri()}#questions?model=gone")
    expect(count).to_contain_text("This list does not have gone.")


def test_a_list_that_holds_only_some_questions_says_so(page, tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "MOST_ITEMS", 20)
    study = Planted(tmp_path)
    study.task("t")
    study.scores("t", "a", range(50))
    study.report("accuracy")
    page.goto((tmp_path / "report.html").as_uri())
    assert "t (20 of 100 items)" in page.text_content("#questions .notice")
    rows = listed_rows(page, show="")
    assert len(rows) == 20 and listed_rows(page, show="right") == [row for row in rows if row < 50]


def test_the_list_opens_on_the_model_with_the_most_tasks_and_no_task_gives_an_empty_list(page, like_the_demo):
    page.goto(like_the_demo)
    expect(page.locator("#count")).to_contain_text("200 of the 200")
    for task, models in {"sums": {"tiny", "tiny + quick"}, "t": {"old", "new"}}.items():
        page.locator("[name=task]").select_option(task)
        expect(page.locator("#count")).to_contain_text("100 of the 100")
        assert set(offered(page, "model")) == models


def test_a_model_is_never_compared_with_itself(page, like_the_demo):
    page.goto(f"{like_the_demo}#questions?task=t&model=new&other=new&show=broken")
    expect(page.locator("[name=other]")).to_have_value("old")
    assert offered(page, "other") == ["old"]
    page.locator("[name=model]").select_option("old")
    expect(page.locator("[name=other]")).to_have_value("new")
    assert listed_rows(page, show="fixed") == list(range(30, 80))


def test_a_link_with_filters_works_each_time_and_takes_the_focus_along(page, like_the_demo):
    page.goto(like_the_demo)
    link = page.locator("a[href^='#questions?'][href*='show=broken']").first
    link.evaluate("link => link.closest('details')?.setAttribute('open', '')")
    for _ in range(2):
        link.scroll_into_view_if_needed()
        expect(page.locator("#count")).not_to_be_in_viewport()
        link.press("Enter")
        expect(page.locator("#count")).to_be_in_viewport()
        expect(page.locator("[name=show]")).to_have_value("broken")
        page.keyboard.press("Tab")
        expect(page.locator("[name=search]")).to_be_focused()


def test_back_from_an_explanation_returns_to_the_place_in_the_list(page, like_the_demo):
    page.goto(f"{like_the_demo}#questions?model=new&show=wrong")
    page.locator("#more").click()
    link = page.locator("#items a[href$='row55.html']")
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    link.click()
    expect(page.locator("h1")).to_have_text("row 55")
    page.go_back()
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_mistake_without_an_explanation_gives_a_command_that_works_in_a_shell(page, tmp_path, monkeypatch):
    """The folder has no config.yaml, as after `senselens run --config …`."""
    monkeypatch.chdir(tmp_path)
    study, task = Planted(Path("results")), "it's $HOME"
    study.task(task, 4)
    for model in (HOSTILE, "no weights"):
        study.scores(task, model, [0, 1, 3])
    write_resolved(study.root / f"models/{HOSTILE}.json", replace(kept_model("gpt2"), name=HOSTILE))
    study.report("accuracy")
    page.goto((tmp_path / "results/report.html").as_uri())
    page.locator("[name=model]").select_option("no weights")
    expect(page.locator(".explain")).to_have_count(0)
    page.locator("[name=model]").select_option(HOSTILE)
    page.locator(".explain summary").click()  # There is one, for the one mistake.
    pasted = f"senselens() {{ printf '%s\\n' \"$@\"; }}; {page.inner_text('.command')}"
    arguments = subprocess.run(["sh", "-c", pasted], capture_output=True, text=True, check=True).stdout
    done = CliRunner().invoke(app, arguments.splitlines(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert Page(Path("why.html").read_text()).texts("title") == [f"{task}, row 2: {HOSTILE}"]


@pytest.mark.parametrize("options", [[], ["--metric", "pass@5"]])
def test_imported_results_show_the_share_of_right_samples_and_a_judges_score(
    page, tmp_path, monkeypatch, options
):
    monkeypatch.chdir(tmp_path)
    lines = [
        ("code", item, "acc", int(sample < right))
        for item, right in enumerate([3, 10])
        for sample in range(10)
    ]
    lines += [("chat", item, "judge_score", score) for item, score in enumerate([1, 7.5])]
    pd.DataFrame(lines, columns=["task", "item", "metric", "value"]).to_csv("a.csv", index=False)
    compare("a.csv", *options)
    page.goto(Path("results/report.html").absolute().as_uri())
    for task, outcomes in {"code": [" 30% ", " 100% "], "chat": [" 1 ", " 7.5 "]}.items():
        page.locator("[name=task]").select_option(task)
        expect(page.locator(".outcome")).to_have_text([re.compile(text) for text in outcomes])
