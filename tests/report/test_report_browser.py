"""The report in headless Chromium, with no network."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from planted_study import HOSTILE, Planted
from senselens.stages.accuracy import questions

pytest_plugins = ["browser"]
QUESTION = "</p><script>document.title = 'run'</script><b>$x$</b> &amp; so {}"
LONG = "w" * 70


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    study = Planted(tmp_path_factory.mktemp("results"))
    study.task(HOSTILE, question=QUESTION, source=f"<i>{LONG}</i>")
    for model in (HOSTILE, LONG):
        study.scores(HOSTILE, model, range(60))
    study.answers(HOSTILE, HOSTILE, study.pairs(HOSTILE, "<u>own"), {"<u>own": 3})
    study.heads(LONG)
    (study.root / "attention.html").write_text("")
    study.draw("accuracy")
    study.report("accuracy", "robustness", "attention")
    return (study.root / "report.html").as_uri()


def test_text_stays_text_and_the_page_needs_no_other_file(page, report):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report)
    assert page.title() == "senselens report"
    assert page.locator("main i, main u, .item b").count() == 0
    assert page.locator(".findings li b").first.inner_text().endswith(f" against {HOSTILE} on {HOSTILE}.")
    assert page.locator("#questions .item").first.inner_text() == QUESTION.format(0)
    assert page.locator("ins").text_content().strip() == "truly"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True]
    assert [url for url in asked if not url.startswith(("data:", "blob:"))] == [report]
    assert page.locator("nav a[href='attention.html']").count() == 1
    links = "[...document.querySelectorAll('nav a[href^=\"#\"]')]"
    assert page.evaluate(f"{links}.filter(link => !document.querySelector(link.hash)).length") == 0


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_never_scrolls_sideways(page, report, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(report)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    whole = page.locator("img").bounding_box()["width"]
    page.locator("img").tap()
    assert whole < width and page.locator("img").bounding_box()["width"] > max(whole, 500)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_table_that_is_cut_off_says_so(page, report):
    page.set_viewport_size({"width": 660, "height": 800})
    page.goto(report)
    page.get_by_text("Other metrics").click()
    expect(page.locator(".hint:has(+ div > .baselines)")).to_be_visible()
    expect(page.locator(".hint:has(+ div > .tasks)")).to_be_hidden()


def test_the_page_follows_dark_mode(page, report):
    page.goto(report)
    for scheme, paper in {"light": "rgb(255, 255, 255)", "dark": "rgb(21, 24, 28)"}.items():
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", paper)


def test_tables_and_figures_download_from_a_page_that_was_sent_alone(page, report, tmp_path):
    results = Path(report.removeprefix("file://")).parent
    page.goto(Path(shutil.copy(results / "report.html", tmp_path)).as_uri())
    files = [
        "exports/summary.csv",
        "exports/summary.md",
        "exports/summary.tex",
        "figures/accuracy/against_chance.pdf",
    ]
    for link, file in zip(page.locator("#findings a[download]").all(), files, strict=True):
        with page.expect_download() as started:
            link.click()
        assert started.value.suggested_filename == Path(file).name
        assert started.value.path().read_bytes() == (results / file).read_bytes()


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
    expect(page.locator("#count")).to_have_text("100 of the 100 questions that b was asked.")
    assert listed_rows(page, show="fixed") == [8, 9]  # as in the table of changes, where a is the reference
    assert page.text_content("#count").endswith("b is right, and a is wrong.")
    assert listed_rows(page, "Row 8", show="", other="") == [8]
    assert listed_rows(page, model="a", show="wrong") == [*range(10), *range(95, 100)]
    assert listed_rows(page, order="confidence")[:2] == [7, 96]
    assert page.locator("#items li:has(.tag)").all_text_contents()[:2] == ["no a: 100%", "always right"]
    assert listed_rows(page, "SO 9", order="", category="odd") == [9, 95, 97, 99]
    assert listed_rows(page, category="", show="fixed") == []
    assert "Choose a model" in page.text_content("#count")
    assert listed_rows(page, other="b") == [92, 93, 94]
    assert listed_rows(page, show="broken") == [8, 9]
    assert listed_rows(page, show="reworded") == [0, 1]
    assert page.locator(".reworded p").all_text_contents()[:2] == [
        "Is 0 truly so?",
        "a then chooses “yes”, and no longer “no”.",
    ]
    assert listed_rows(page, show="", task="unanswered") == [0, 1, 2]
    assert "b was not asked" in page.text_content("#items")


def test_the_audit_links_to_its_flags_and_the_list_filters_by_them(page, tmp_path):
    study = Planted(tmp_path)
    for task, model in {"other": "first", "t": "a"}.items():
        study.task(task)
        study.scores(task, model, range(50))
    flags = [(7, "duplicate", HOSTILE), (90, "suspect-answer", "Rank 1."), (60, "suspect-answer", "Rank 2.")]
    study.result(
        "audit/t.csv",
        "t",
        [dict(zip(("row", "flag", "evidence"), x, strict=True)) for x in flags],
        voters=["a"],
    )
    study.report("accuracy", "audit")
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#findings").get_by_text("See suspect-answer.").click()
    expect(page.locator("#count")).to_contain_text("2 of the 100")
    assert listed_rows(page) == [90, 60]  # by rank
    assert listed_rows(page, flag="duplicate") == [7]
    page.reload()
    expect(page.locator("#items .evidence")).to_have_text([f"duplicate {HOSTILE}"])
    assert listed_rows(page, show="wrong") == []
    assert listed_rows(page, flag="") == list(range(50, 100))


def test_tab_reaches_the_end_of_the_report(page, report):
    page.goto(report)
    expect(page.locator("#more")).to_be_visible()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.evaluate("() => { window.seen = []; addEventListener('focusin', (x) => seen.push(x.target)); }")
    stops = "a, summary, button, input, select, [tabindex='0']"
    visible = f'[...document.querySelectorAll("{stops}")].filter((each) => each.checkVisibility())'
    for _ in range(page.evaluate(f"{visible}.length")):
        page.keyboard.press("Tab")
    assert page.evaluate(f"{visible}.filter((each) => !seen.includes(each)).length") == 0
    assert page.evaluate("seen.some((each) => each.tagName === 'IMG')")
    page.locator("#more").click()
    expect(page.locator("#items article").nth(5)).to_be_focused()
    expect(page.locator("#items article").nth(5)).to_be_in_viewport()


def test_a_fine_tune_links_to_its_answers_and_the_address_keeps_the_filters(page, tmp_path):
    study = Planted(tmp_path)
    study.task("t")
    study.scores("t", HOSTILE, range(60))
    study.tuned("t", HOSTILE, range(3, 85))
    assert "Answers fixed: 25, broken: 3." in study.report("accuracy", "finetune").findings[0]
    page.goto((tmp_path / "report.html").as_uri())
    count = page.locator("#count")
    page.locator("table.finetune").get_by_role("link", name="3", exact=True).click()
    expect(count).to_contain_text(f"3 of the 100 questions that both were asked: {HOSTILE} is right")
    expect(count).to_be_in_viewport()
    page.locator("[name=show]").select_option("fixed")
    page.locator("[name=search]").press_sequentially("row 61")
    page.get_by_role("link", name="Fine-tuning", exact=True).click()
    for move, found in [(page.reload, 1), (page.go_back, 1), (page.go_back, 25), (page.go_back, 3)]:
        move()
        expect(count).to_have_text(re.compile(f"^{found} of"))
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


def test_in_print_nothing_is_cut_off(page, report):
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less the margins
    page.goto(report)
    last = page.locator("table.baselines")
    assert not last.evaluate("finding => finding.checkVisibility()")
    page.emulate_media(media="print")
    assert last.evaluate("finding => finding.checkVisibility()")
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
