"""A head that the report names opens the attention viewer on that model and head."""

import pytest
from playwright.sync_api import expect

from planted_attention import planted_maps, write_maps
from planted_study import HOSTILE, Planted
from senselens.stages.attention.viewer import build_viewer

pytest_plugins = ["browser"]


def plant_patching(study, task, model):
    effect = {"layer": 1, "head": 2, "effect": 0.6, "low": 0.5, "high": 0.7, "n": 32, "method": "exact"}
    summary = {"pairs": 32, "checking_pairs": 32, "top_heads": "1.2 0.1"}
    for name, value in {"gap": 2, "restored": 0.8, "random": 0.1, "difference": 0.7}.items():
        summary |= {name: value, f"{name}_low": value - 0.1, f"{name}_high": value + 0.1}
    lines = [effect | {"part": "head", "attribution": 0.5}]
    study.result(f"patching/{task}/{model}.csv", task, lines, summary=summary, left_out={})


@pytest.fixture
def study(tmp_path):
    """The viewer opens on a task that HOSTILE has no maps for, and it has none at all of `unseen`."""
    planted = Planted(tmp_path)
    for task in ("first", "t", "u"):
        planted.task(task, n=4)
    for model in (HOSTILE, "unseen"):
        planted.heads(model)
        plant_patching(planted, "u", model)
    item = list("abcdef"), planted_maps(6)
    cases = [("first", "other"), ("t", HOSTILE), ("u", HOSTILE)]
    maps = [write_maps(tmp_path, task, model, item) for task, model in cases]
    build_viewer(tmp_path / "attention.html", maps, [], planted.manifest())
    for path in maps:
        path.unlink()
    return planted


def test_each_named_head_opens_the_viewer_on_it(study, page):
    study.report("attention", "patching")
    for place, name, view in [
        ("#findings .findings", "See head 1.1.", ("t", "1", "1")),
        ("table.heads", "head 0.2", ("t", "0", "2")),
        ("#findings .findings", "See head 0.1.", ("u", "0", "1")),
        ("table.patching_checks", "1.2", ("u", "1", "2")),
    ]:
        page.goto((study.root / "report.html").as_uri())
        page.locator(place).get_by_role("link", name=name, exact=True).click()
        for menu, value in zip(("model", "task", "layer", "head"), (HOSTILE, *view), strict=True):
            expect(page.locator(f"#{menu}")).to_have_value(value)
        expect(page.locator("#notice")).to_be_hidden()


def test_only_heads_that_the_viewer_has_are_links_and_exports_stay_plain(study):
    report = study.report("attention", "patching")
    assert report.texts("table.patching a") == ["head 1.2"] and len(report.rows("patching")) == 2
    assert "0.90 (head 1.1)" in report.rows("heads")[0] and not report.soup.select("a[href*=unseen]")
    for export in study.files("exports/heads.*", "exports/patching.*"):
        assert "head 1." in export.read_text() and "href" not in export.read_text()
    (study.root / "attention.html").unlink()
    assert not study.report("attention", "patching").soup.select("a[href^='attention.html']")
