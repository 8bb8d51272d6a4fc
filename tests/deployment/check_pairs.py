"""The thresholds of the English methods, with the real proposer and judge: `make test-pairs`.

It downloads the two models.
"""

import re
from pathlib import Path

import pytest

from senselens.models.catalogue import find_model
from senselens.models.fetch import fetch
from senselens.stages.robustness.pairs import replace
from senselens.stages.robustness.pairs.context import EditContext
from senselens.stages.robustness.pairs.make import collect, open_tools
from senselens.stages.robustness.plan import Settings
from tiny_models import question


@pytest.fixture(scope="module")
def tools():
    return open_tools(
        {role: Path(fetch(find_model(getattr(Settings(), role))).folder) for role in ("judge", "proposer")}
    )


@pytest.mark.parametrize(
    ("first", "second", "relation"),
    [
        ("She bought a map of the town.", "She purchased a map of the town.", "same"),
        ("He closed the window quickly.", "He shut the window quickly.", "same"),
        ("She bought a map of the town.", "She sold a map of the town.", "opposite"),
        ("The soup was hot.", "The soup was not hot.", "opposite"),
        ("Tom knew the way.", "Tom did not know the way.", "opposite"),
        ("She bought a map of the town.", "She bought a large map of the town.", "neither"),
    ],
)
def test_the_judges_thresholds_part_known_cases(tools, first, second, relation):
    editing = EditContext([], tools)
    assert editing.equivalent(first, second, replace.SURE) == (relation == "same")
    assert editing.opposite(first, second) == (relation == "opposite")


@pytest.mark.parametrize(
    ("method", "text", "wanted", "unwanted"),
    [
        ("replace", "How do you keep paint off the window?", "", "stay|remain|retain"),
        ("replace", "How do you give a screw a fitting?", "", "provide|offer"),
        ("replace", "Mia purchased a map at the station.", "bought", "^$"),
        ("subtraction", "The only clause the contract had was short.", "", "had not was"),
        ("subtraction", "The term the contract had was short.", "", "had not was"),
        ("subtraction", "Mia had opened the door.", "had not opened", "^$"),
    ],
)
def test_known_slips_are_gone_and_good_edits_stay(tools, method, text, wanted, unwanted):
    item = question(text, "one", "two")
    pairs = collect(method, EditContext([item], tools), 1).pairs
    changed = pairs[0].changed.prompt if pairs else text
    assert wanted in changed and not re.search(unwanted, changed)
