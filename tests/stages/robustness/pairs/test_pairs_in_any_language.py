"""The four methods that need no English and no other model."""

import re
from pathlib import Path

import pytest

import senselens
from senselens.files import read_provenance
from senselens.items import write_items
from senselens.stages.robustness.pairs.context import EditContext
from senselens.stages.robustness.pairs.make import collect, make_pairs, open_tools
from senselens.stages.robustness.pairs.sheet_rows import to_pair
from tiny_models import question

FILES = {name: Path(__file__).with_name(f"{name}.csv") for name in ("german", "chinese")}


def pairs_of(method, items, seed=0):
    return collect(method, EditContext(items, open_tools({}), seed), 100).pairs


@pytest.mark.parametrize("task", [*FILES.values(), "starter-blank", "starter-yesno"], ids=str)
@pytest.mark.parametrize("method", ["typo", "distractor", "prompt-format", "option-order"])
def test_nearly_every_item_gets_a_pair_with_the_same_options_and_answer(task, method):
    items = senselens.load_task(task).items
    pairs = pairs_of(method, items)
    assert len({pair.original.row for pair in pairs}) >= 0.9 * len(items)
    for pair in pairs:
        old, new = pair.original, pair.changed
        assert (new.options, new.gold) == (old.options, old.gold) and new.choices != old.choices
        assert all(
            new.prompt.count(option) >= old.prompt.count(option) for option in old.options if len(option) > 3
        )
    assert (pairs != pairs_of(method, items, seed=1)) == (method in ("typo", "distractor"))


def test_a_typo_never_touches_a_word_of_a_choice():
    item = question("Between elephants and butterflies, which weigh more?", "elephants", "a butterfly")
    prompts = {pairs_of("typo", [item], seed)[0].changed.prompt for seed in range(40)}
    assert len(prompts) > 10 and all("elephants and butterflies" in prompt for prompt in prompts)


@pytest.mark.parametrize("language", FILES)
def test_the_english_methods_say_that_they_met_another_language(tmp_path, language):
    write_items(tmp_path / "items.jsonl", senselens.load_task(FILES[language]).items)
    tool = tmp_path / "tool.json"
    tool.write_text('{"folder": "none", "source": "none", "revision": "0"}')
    make_pairs(tmp_path / "pairs.jsonl", tmp_path / "items.jsonl", "replace", 10, 0, tool, tool)
    assert "seem to be in another language" in read_provenance(tmp_path / "pairs.jsonl")["unsuited"]


def test_a_sheet_may_reorder_the_options():
    item = question("Wet?", "sea", "sand", "dust")
    pair = to_pair(
        item, {"original": "Wet?", "answer": "same", "option_1": "dust", "option_3": "sea"}, "mine"
    )
    assert pair.changed.choices[item.gold] == ("Wet?\nA. dust\nB. sand\nC. sea\nAnswer:", " C")
    assert pair.original.choices[item.gold].continuation == " A"


@pytest.mark.parametrize(
    ("text", "kept"),
    [("三加五不是几？", "三|五|不"), ("Who was Henry VIII?", "VIII"), ("भारत की राजधानी क्या है?", "की")],
)
def test_a_typo_leaves_numerals_and_negations_alone(text, kept):
    for seed in range(12):
        (pair,) = pairs_of("typo", [question(text, "one", "two")], seed)
        assert pair.changed.prompt != text and re.findall(kept, pair.changed.prompt) == re.findall(kept, text)
