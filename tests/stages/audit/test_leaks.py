"""Items that are planted in text are found, with their evidence, and nothing else is."""

import json
import random
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senselens.items import Item
from senselens.stages.audit import corpus
from senselens.stages.audit.corpus import CorpusFile
from senselens.stages.audit.leaks import leaks_in, scan
from senselens.stages.audit.matching import Matcher
from senselens.tasks.documents import document_item
from tiny_models import question

KETTLE = question(
    "Why doesn't the old copper kettle in Zoë's kitchen whistle any more?", "its lid is lost", "it is shy"
)
RETYPED = "WHY DOESN’T the old copper-kettle in Zoe’s\n  kitchen whistle anymore"
FILLER = "The harbour was quiet that morning, and nobody spoke of the storm."


def found_in(tmp_path, text, *items):
    (path := tmp_path / "corpus.txt").write_text(text)
    return scan(Matcher(items), CorpusFile(path))


@pytest.mark.parametrize(
    ("after", "has_answer"), [("? Answer: Its lid is lost.", True), ("? Nobody knows.", False)]
)
def test_a_retyped_item_is_found_with_its_line_and_its_answer(tmp_path, monkeypatch, after, has_answer):
    monkeypatch.setattr(corpus, "BLOCK", 230)  # so that the item lies across two blocks
    (leak,) = found_in(tmp_path, f"{FILLER}\n" * 3 + f"{RETYPED}{after}\n{FILLER}", KETTLE).values()
    assert (leak.line, leak.has_answer) == (4, has_answer) and leak.passage.startswith("WHY DOESN’T the old")


def test_a_held_out_document_is_found_if_most_of_it_is_there(tmp_path):
    lots = random.Random(0)
    texts = [" ".join(f"w{lots.randrange(9999)}" for _ in range(1000)) for _ in range(3)]
    (tmp_path / "corpus.txt").write_text(f"{FILLER}\n{texts[0][:4000].upper()}\n{texts[1][:2000]}")
    items = [document_item(row, text) for row, text in enumerate([*texts, "Hello"])]
    leaks, too_short = leaks_in(items, CorpusFile(tmp_path / "corpus.txt"))
    assert {at: leak.line for at, leak in leaks.items()} == {0: 2} and too_short == {3}


def test_a_script_without_spaces(tmp_path):
    item = question("小明把冰块放在太阳下面，过了一会儿会怎样？", "冰块融化了", "冰块变大了")
    assert found_in(tmp_path, "今天天气很好。小明把冰块 放在太阳下面,过了一会儿会怎样?冰块融化了。", item)[
        0
    ].has_answer
    assert not found_in(tmp_path, "小明把冰块放在桌子上面，然后去学校了。", item)


def test_boilerplate_a_common_phrase_a_passage_alone_and_a_twin_are_no_leak(tmp_path):
    rules = (
        "Read the following question with care, think about each of the options, and then pick the best one."
    )
    items = [question(f"{rules} Is {n} even?", "yes", "no", row=n) for n in range(9)]
    items.append(question("Which of the following is an example of a metal?", "tin", "oak"))
    items.append(
        Item(
            0,
            "{passage} {question}",
            {"passage": FILLER * 2, "question": "did the boats go out to sea"},
            ("no", "yes"),
            0,
        )
    )
    twin = "The trophy did not fit into the brown suitcase in the hall because the _ was too {}."
    items += [
        Item(0, "{sentence}", {"sentence": twin.format(x)}, ("trophy", "suitcase"), 0, "blank")
        for x in ("large", "small")
    ]
    filled = twin.format("large").replace("_", "trophy")
    text = f"{rules} Which of the following is an example of a bird? {FILLER * 2} {filled}"
    assert list(found_in(tmp_path, text, *items)) == [11]


def test_a_short_question_counts_only_with_its_answer_and_a_very_short_one_is_not_judged(tmp_path):
    short, tiny = (
        question("How do you dry wet socks?", "hang them by the stove", "bury them"),
        question("Why?", "a", "b"),
    )
    assert Matcher([short, tiny]).too_short == [1]
    assert not found_in(tmp_path, "How do you dry wet socks? Ask me.", short)
    assert found_in(tmp_path, "How do you dry wet socks? Hang them by the stove.", short)


SOCKS = question("How do you dry wet socks?", "hang them by the stove", "bury them")
BOATS = Item(
    0,
    "{passage} {question}",
    {"passage": FILLER * 2, "question": "did the boats go out to sea"},
    ("no", "yes"),
    0,
)
SUM = question("What do nine and twelve make together?", "21", "22")


@given(st.permutations("abcdefg"), st.permutations(range(7)))
def test_neither_the_order_nor_the_names_of_a_rows_keys_change_the_leaks(tmp_path_factory, keys, order):
    asked = [SOCKS.fields["question"], *BOATS.fields.values(), SUM.fields["question"]]
    values = [*asked, "Hang them by the stove.", "unknown", "Far from here. " * 300]
    row = {"answer": 21.0} | {keys[at]: values[at] for at in order}
    (path := tmp_path_factory.getbasetemp() / "row.jsonl").write_text(json.dumps(row))
    leaks = scan(Matcher([SOCKS, BOATS, SUM, KETTLE]), CorpusFile(path))
    # The "no" in "unknown" is not the answer to the second item.
    assert {at: leak.has_answer for at, leak in leaks.items()} == {0: True, 1: False, 2: True}


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_a_sheet_may_have_the_answer_before_the_question(tmp_path, name):
    rows = {"answer": ["a", "hang them by the stove"], "question": [FILLER, SOCKS.fields["question"]]}
    pd.DataFrame(rows).to_csv(tmp_path / name, sep="," if name == "a.csv" else "\t")
    assert scan(Matcher([SOCKS]), file := CorpusFile(tmp_path / name))[0].line == 3
    assert file.documents == 2 and not list(file.warnings())


def test_a_passage_is_no_leak_of_a_very_short_question_on_it(tmp_path):
    item = replace(BOATS, fields={"passage": FILLER * 2, "question": "Who spoke?"})
    assert not found_in(tmp_path, FILLER * 2, item) and found_in(tmp_path, f"{FILLER * 2} Who spoke?", item)


def test_parts_in_different_rows_or_far_apart_in_one_text_are_no_leak(tmp_path):
    passage, asked = BOATS.fields.values()
    rows = [
        {"text": passage},
        {"text": asked},
        {"id": "a", "text": passage + " Far from here." * 300 + asked},
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    assert not scan(Matcher([BOATS]), CorpusFile(tmp_path / "a.json"))
