"""The page's curves over training, in headless Chromium."""

from contextlib import chdir

import pandas as pd
import pytest
from playwright.sync_api import expect

from planted_study import Planted
from stored_study import compare

pytest_plugins = ["browser"]
STEPS = range(100, 600, 100)


@pytest.fixture(scope="module")
def two_charts(tmp_path_factory):
    """The report of a run whose task has a chart of accuracy and one of bits per byte."""
    study = Planted(tmp_path_factory.mktemp("results"))
    study.task("t", 40)
    for step in STEPS:
        study.scores("t", f"run@{step}", range(step // 20), step=step)
    study.report("accuracy")
    return (study.root / "report.html").as_uri()


@pytest.fixture(scope="module")
def three_kinds(tmp_path_factory):
    """The report of a run with an accuracy on quiz, bits per byte on held-out and a judge's score on chat."""
    folder = tmp_path_factory.mktemp("imported")
    lines = [
        (task, metric, item, step, value)
        for step in STEPS
        for item in range(30)
        for task, metric, value in [
            ("quiz", "acc", int(item < step // 20)),
            ("quiz", "bits_per_byte", 2 + item / 30 - step / 1000),
            ("held-out", "bits_per_byte", 3 + item / 30 - step / 1000),
            ("chat", "judge_score", 2 + item % 5 + step / 1000),
        ]
    ]
    with chdir(folder):
        pd.DataFrame(lines, columns=["task", "metric", "item", "step", "value"]).to_csv(
            "run.csv", index=False
        )
        compare("run.csv")
    return (folder / "results/report.html").as_uri()


def test_a_task_has_both_its_charts_after_a_held_out_curve(page, three_kinds):
    page.goto(three_kinds)
    for task, count in [("quiz", 2), ("held-out", 1), ("quiz", 2)]:
        page.locator("[name=curve]").select_option(task)
        expect(page.locator(".chart")).to_have_count(count)


def test_the_average_of_one_task_has_no_chart_and_only_accuracy_is_called_so(page, three_kinds):
    page.goto(three_kinds)
    expect(page.locator("[name=curve] option")).to_have_count(3)
    for task, metric in {"held-out": "bits per byte", "chat": "judge_score"}.items():
        page.locator("[name=curve]").select_option(task)
        expect(page.locator("[name=metric] option")).to_have_text([metric])
        assert "accuracy" not in page.inner_text("#curves").lower()


def test_the_two_charts_share_their_cursor(page, two_charts):
    def assert_both_show(step):
        expect(page.locator(".readout li:first-child")).to_contain_text([f"step {step}:"] * 2)
        cursors, areas = (page.locator(name).all() for name in (".u-cursor-x", ".u-over"))
        for cursor, area in zip(cursors, areas, strict=True):
            box = area.bounding_box()
            share = (cursor.bounding_box()["x"] - box["x"]) / box["width"]
            assert share == pytest.approx((step - 100) / 400, abs=0.02)

    page.goto(two_charts)
    area = page.locator(".u-over").first
    width = area.bounding_box()["width"]
    area.hover(position={"x": width / 4, "y": 50})
    assert_both_show(200)
    page.locator(".plot").last.press("ArrowRight")
    assert_both_show(300)
    area.tap(position={"x": 3 * width / 4, "y": 50})
    assert_both_show(400)
