"""The report in headless Chromium, with no network."""

import pytest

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
    for number in range(9):
        study.heads(f"model-{number}")
    study.draw("accuracy")
    study.report("accuracy", "robustness", "attention")
    return (study.root / "report.html").as_uri()


def test_text_stays_text_and_the_page_needs_no_other_file(page, report):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report)
    assert page.title() == "senselens report"
    assert page.locator("script, main i, main u, .item b").count() == 0
    assert page.locator(".findings li b").first.inner_text().endswith(f" against {HOSTILE}.")
    assert page.locator("#mistakes .item").first.inner_text() == QUESTION.format(60)
    assert page.locator("ins").inner_text().strip() == "truly"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True]
    assert [url for url in asked if not url.startswith("data:")] == [report]
    assert page.locator("a[href='attention.html']").count() == 1
    links = "[...document.querySelectorAll('nav a')]"
    assert page.evaluate(f"{links}.filter(link => !document.querySelector(link.hash)).length") == 0


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_never_scrolls_sideways(page, report, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(report)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("img").bounding_box()["width"] > 400  # legible, in a box that scrolls


def test_in_print_nothing_is_cut_off(page, report):
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less the margins
    page.goto(report)
    last = page.locator(".more li")
    assert not last.evaluate("finding => finding.checkVisibility()")
    page.emulate_media(media="print")
    assert last.evaluate("finding => finding.checkVisibility()")
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
