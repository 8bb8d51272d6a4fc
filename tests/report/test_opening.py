"""What the report opens with for a run, an ablation and several models, and its curves in a browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from planted_study import HOSTILE, Page, Planted
from senselens.files import read_csv
from senselens.report.cells import Number
from senselens.results.manifest import TaskRole
from senselens.results.subjects import Run
from senselens.stages.accuracy.opening import group_rows
from simulated import MARGINS, TextWorld

pytest_plugins = ["browser"]
STEPS = range(0, 1200, 100)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It gains five answers at each step. At step 400 it breaks on t."""
    study = Planted(tmp_path_factory.mktemp("results"))
    for task in ("t", "u"):
        study.task(task)
        for step in STEPS:
            right = 10 if (task, step) == ("t", 400) else 35 + step // 20
            study.scores(task, f"{HOSTILE}@{step}", range(right), step=step)
    study.report("accuracy")
    return study.root


def test_a_run_opens_with_its_trend_its_breaks_and_its_curves(run):
    page = Page((run / "report.html").read_text())
    ((name, accuracy, _, trend, broke),) = page.rows("runs")
    assert (name, accuracy[:6]) == (f"{HOSTILE}@1100", "90.0 [")
    assert (trend, broke) == ("It still improves.", "at step 400 on t (a spike)")
    assert [x["class"] for x in page.soup.select("#findings table")] == [["runs"]]
    assert page.soup.select("#findings #curves") and page.soup.select("#accuracy table.summary")


def test_a_curve_gives_the_step_the_value_and_the_interval(page, run):
    summary = read_csv(run / "tables/summary.csv").set_index(["task", "step"])

    def written(task, step):
        line = summary.loc[task, step]
        return f"{HOSTILE}, step {step:,}: {Number(line.value, line.low, line.high, unit='%')}"

    def point_at(share):
        area = page.locator(".u-over").first
        area.hover(position={"x": share * area.bounding_box()["width"], "y": 50})

    page.set_viewport_size({"width": 360, "height": 800})
    page.goto((run / "report.html").as_uri())
    values = page.locator(".readout li:first-child")
    expect(values).to_have_count(2)
    expect(values.first).to_have_text(written("average", 1100))
    expect(page.locator("#findings details details.measured")).not_to_have_attribute("open", "")
    assert f"{summary.loc[('average', 1100), 'bits_per_byte']:.3f} [" in values.last.inner_text()
    page.locator("[name=curve]").select_option("t")
    point_at(4 / 11)
    expect(values.first).to_have_text(f"{written('t', 400)} ▼ a spike")
    page.locator(".plot").first.press("ArrowRight")
    expect(values.first).to_have_text(written("t", 500))
    area = page.locator(".u-over").first
    area.tap(position={"x": 9 / 11 * area.bounding_box()["width"], "y": 50})
    expect(values.first).to_have_text(written("t", 900))
    page.locator("[name=scale]").select_option("logarithmic")
    page.locator("[name=metric]").select_option("accuracy")
    page.reload()
    expect(page.locator(".chart h3")).to_have_text(["t: acc, in percent"])
    point_at(0.67)  # asinh(4) / asinh(11)
    expect(values).to_contain_text("step 400")
    assert page.locator("#curves img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_text("See the broken answers on t.").click()
    expect(page.locator("#count")).to_contain_text("40 of the 100")


def test_an_ablation_opens_with_each_band_and_verdict(tmp_path):
    study = Planted(tmp_path)
    study.task("t")
    for way, right in {"old": 50, "new": 80}.items():
        study.seeds[way] = [f"{way}.{seed}" for seed in range(3)]
        for seed in range(3):
            study.scores("t", f"{way}.{seed}", range(right + seed))
    page = study.report("accuracy")
    rows = {row[0].removesuffix(" on t"): row for row in page.rows("ways")}
    assert [rows[way][2][:4] for way in ("old", "new")] == ["51.0", "81.0"]
    assert rows["old"][4] == "new" and rows["old"][5].startswith("-30.0") and "(worse)" in rows["old"][5]
    assert len(page.soup.select("#findings .ways .band")) == 4 and not page.soup.select("#curves")


@pytest.mark.parametrize("metric", ["acc", "bits_per_byte"])
def test_the_best_model_is_marked_and_so_are_its_ties(tmp_path, metric):
    study = Planted(tmp_path, roles=dict.fromkeys("tu", TaskRole(metric)))
    for task, rights in {"t": (79, 80, 40), "u": (50, 90, 89)}.items():
        study.task(task)
        for model, right in zip("abc", rights, strict=True):
            study.scores(task, model, range(right))
    lines = study.report("accuracy").soup.select("table.summary tbody tr")
    assert [[" ".join(cell["class"][1:]) for cell in line.select(".number")[:3]] for line in lines] == [
        ["tied", "", ""],
        ["best", "best", "best"],
        ["", "tied", ""],
    ]


def test_the_table_of_ways_names_the_references_own_step_and_the_domains_that_differ():
    world = TextWorld(np.random.default_rng(0), wobble=0.002)
    for seed in range(3):
        world.series(Run(f"a.{seed}", is_finished=True), [400], group="a")
        run, gains = Run(f"b.{seed}", is_finished=True), {"math": -0.2, "web": 0.2}
        world.series(run, [100], lambda _, domain, gains=gains: gains.get(domain, 0), group="b")
    row = list(group_rows(world.verdicts(MARGINS)))[1]
    assert row["Against"] == "a (step 400)"
    assert set(row["Exceptions"].split("; ")) == {
        "better on the domain math of text",
        "worse on the domain web of text",
    }


def test_a_domain_that_differs_is_named_even_if_another_way_is_better_on_the_whole():
    world = TextWorld(np.random.default_rng(0), wobble=0, by_item=0.005)
    levels = {"a": lambda _: 0, "b": lambda domain: -0.03 * (domain == "math"), "c": lambda _: -1}
    for name, level in levels.items():
        for seed in range(3):
            world.model(f"{name}.{seed}", level, group=name)
    cells = [row["Exceptions"] for row in group_rows(world.verdicts(MARGINS))]
    assert cells == ["", "better on the domain math of text", ""]


def test_a_trend_that_only_one_measure_shows_names_that_measure(tmp_path):
    study = Planted(tmp_path)
    study.task("t")
    for step in range(1, 13):
        study.scores("t", f"m@{step}", range(50), step=step, margin=lambda row, step=step: step)
    assert study.report("accuracy").rows("runs")[0][3] == "It is getting worse by bits per byte."
