"""The report in headless Chromium, with no network."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from planted_study import HOSTILE, Planted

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
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(report)
    assert page.title() == "senselens report"
    assert page.locator("main i, main u, .item b").count() == 0
    assert HOSTILE in page.inner_text(".findings")
    assert page.locator("#questions .item").first.inner_text() == QUESTION.format(0)
    assert page.locator("ins").text_content().strip() == "truly"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True]
    assert [url for url in requested if not url.startswith(("data:", "blob:"))] == [report]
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
    page.locator("details:has(.baselines) > summary").click()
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


def test_in_print_nothing_is_cut_off(page, report):
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less the margins
    page.goto(report)
    last = page.locator("table.baselines")
    assert not last.evaluate("table => table.checkVisibility()")
    page.emulate_media(media="print")
    assert last.evaluate("table => table.checkVisibility()")
    assert page.evaluate("document.documentElement.scrollWidth") <= 688


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """The report of a run with 20 checkpoints, of which the newest is run@2000, and of a single model."""
    study = Planted(tmp_path_factory.mktemp("results"))
    study.task("t", 40)
    study.scores("t", "base", range(10))
    for step in range(100, 2100, 100):
        study.scores("t", f"run@{step}", range(10 + step // 100), step=step)
    study.report("accuracy")
    return (study.root / "report.html").as_uri()


def is_cut_off(table):
    return table.evaluate("({ parentElement: box }) => box.scrollHeight > box.clientHeight + 1")


def test_on_a_phone_the_table_of_changes_shows_every_row(page, long_run):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(long_run)
    page.locator("details:has(> div > .changes) > summary").click()
    rows = page.locator("table.changes tbody tr")
    assert not is_cut_off(page.locator("table.changes"))
    assert rows.count() == rows.locator("visible=true").count() > 12
    expect(rows.filter(has_text="run@2000").first).to_be_visible()


def test_on_a_phone_a_long_open_table_shows_its_newest_row_and_counts_the_hidden_ones(page, long_run):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(long_run)
    table = page.locator("table.summary")
    assert not is_cut_off(table)
    expect(table.locator("tr", has_text="run@2000")).to_be_visible()
    table.get_by_role("button", name="15").click()
    expect(table.locator("tbody tr:visible")).to_have_count(21)


def test_on_a_desktop_a_table_with_rows_out_of_sight_says_so(page, long_run):
    page.set_viewport_size({"width": 1280, "height": 500})
    page.goto(long_run)
    expect(page.locator("table.summary tbody tr:visible")).to_have_count(21)
    assert is_cut_off(page.locator("table.summary"))
    expect(page.locator(".hint:has(+ div > .summary)")).to_be_visible()
