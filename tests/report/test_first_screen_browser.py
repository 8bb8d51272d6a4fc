"""What a reader sees of a report on a desktop, before any scrolling. A script's error fails each test."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from planted_study import Planted
from stored_study import compare

pytest_plugins = ["browser"]
# The text of each finding, notice and table row that lies wholly on the screen.
LINES_ON_SCREEN = """() => [...document.querySelectorAll("main :is(li, tr, p)")]
  .filter((line) => line.checkVisibility() && line.getBoundingClientRect().bottom <= innerHeight)
  .map((line) => line.innerText)"""


@pytest.fixture(autouse=True)
def study_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def study():
    return Planted(Path("results"))


def assert_first_screen_names(page, *names):
    """Assert that one line on the report's first screen has all these names."""
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(Path("results/report.html").absolute().as_uri())
    page.wait_for_function("!document.querySelector('#charts > p, #items:empty')")  # The scripts have drawn.
    lines = page.evaluate(LINES_ON_SCREEN)
    assert any(all(name in line for name in names) for line in lines), lines


def test_a_failed_job(page, study):
    study.task("physics")
    for model, right in {"alder": 50, "birch": 80}.items():
        study.scores("physics", model, range(right))
    study.report("accuracy", failures=["make_items (chemistry): chemistry.csv has no column `answer`."])
    assert_first_screen_names(page, "chemistry")


def test_a_leak_that_the_audit_found(page, study):
    """Birch is right on all 60 leaked items of history, and is otherwise as good as alder."""
    usual = range(0, 200, 2)
    for task, leaked in {"physics": range(0), "history": range(60)}.items():
        study.task(task, 200)
        study.scores(task, "alder", usual)
        study.scores(task, "birch", {*usual, *leaked})
        flags = pd.DataFrame({"row": leaked, "flag": "in-corpus", "evidence": "train.txt, line 3"})
        study.result(f"audit/{task}.csv", task, flags, voters=["alder"])
    study.report("accuracy", "audit")
    assert_first_screen_names(page, "history", "60")


def test_a_break_in_one_domain(page):
    draw, lines = np.random.default_rng(0), []
    for step in range(100, 1300, 100):
        for domain in ("code", "poetry", "news", "web"):
            level = 3 - step / 10_000 + 0.5 * (domain == "poetry" and step >= 800)
            lines += [(step, domain, f"{domain}{n}", level + draw.normal(0, 0.02)) for n in range(30)]
    table = pd.DataFrame(lines, columns=["step", "category", "item", "value"])
    table.assign(task="held-out", metric="bits_per_byte").to_csv("run.csv", index=False)
    compare("run.csv")
    assert_first_screen_names(page, "poetry", "800")
    assert "poetry" in page.input_value("[name=curve]")


def test_imported_logs(page):
    for model, right in {"alder": 50, "birch": 80}.items():
        table = pd.DataFrame({"task": "physics", "item": range(100), "value": np.arange(100) < right})
        table.to_csv(f"{model}.csv", index=False)
    compare("alder.csv", "birch.csv")
    assert_first_screen_names(page, "alder", "birch")
