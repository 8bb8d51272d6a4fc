from collections import Counter
from statistics import mean

import pytest

from senselens.items import BLANK
from senselens.tasks.catalogue import STARTERS, find_task
from senselens.tasks.splits import load_part, source_files

PARTS = ("eval", "train")


def items_of(name, part):
    return load_part(find_task(name), part).items


@pytest.mark.parametrize("name", STARTERS)
def test_sizes_and_marking(name):
    evaluation, training = (load_part(find_task(name), part) for part in PARTS)
    assert (len(evaluation.items), len(training.items)) == (60, 40)
    assert len({item.content for item in evaluation.items + training.items}) == 100
    assert "model-written" in evaluation.source and "no benchmark" in evaluation.source
    assert [path.is_file() for path in source_files(find_task(name), "train")] == [True, True]


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("name", STARTERS)
def test_every_place_is_right_equally_often(name, part):
    items = items_of(name, part)
    for width in {len(item.options) for item in items}:
        counts = Counter(item.gold for item in items if len(item.options) == width)
        assert set(counts) == set(range(width))
        assert len(set(counts.values())) == 1
    assert all(len(set(item.options)) == len(item.options) for item in items)


@pytest.mark.parametrize("pick", [min, max])
@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("name", STARTERS)
def test_length_of_a_choice_is_no_cue(name, part, pick):
    def gain(item):
        lengths = [len(option) for option in item.options]
        return (lengths[item.gold] == pick(lengths)) / lengths.count(pick(lengths)) - 1 / len(lengths)

    assert abs(mean(map(gain, items_of(name, part)))) < 0.07


@pytest.mark.parametrize("part", PARTS)
def test_blanks_and_twins(part):
    items = items_of("starter-blank", part)
    for item in items:
        before, after = item.fields["sentence"].split(BLANK)
        assert all(option in before for option in item.options)
        assert item.choices[0].continuation == after
    twins = {item.group for item in items} - {""}
    assert len(twins) >= 10
    for group in twins:
        one, other = (item for item in items if item.group == group)
        assert one.options == other.options and one.gold != other.gold


def test_yes_no_has_boolq_prompt_and_passages_of_one_length():
    items = items_of("starter-yesno", "eval")
    first = items[0]
    assert first.prompt == f"{first.fields['context']}\nQuestion: {first.fields['question']}?\nAnswer:"
    assert (first.kind, first.options) == ("yes_no", ("no", "yes"))
    no, yes = (mean(len(item.prompt) for item in items if item.gold == gold) for gold in (0, 1))
    assert abs(no - yes) < 5
