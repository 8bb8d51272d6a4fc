"""Which items are scored if a task has no training file, and when a figure is not the published one."""

from functools import partial

import pytest

import senselens
from senselens.errors import UserError
from senselens.files import write_jsonl


def rows(task):
    return {item.row: [shot.row for shot in item.shots] for item in task.items}


def write_arc_without_training_file(data_dir, count):
    choices = [{"text": "ice", "label": "A"}, {"text": "steam", "label": "B"}]
    questions = ({"stem": f"What is {n}?", "choices": choices} for n in range(count))
    lines = ({"question": question, "answerKey": "A"} for question in questions)
    write_jsonl(data_dir / "arc/ARC-Easy-Test.jsonl", lines)


def test_without_a_training_file_half_of_the_items_give_the_shots(tmp_path):
    write_arc_without_training_file(tmp_path, 20)
    task = senselens.load_task("arc-easy", data_dir=tmp_path, shots=5)
    shots_by_row = rows(task)
    assert len(shots_by_row) == 10 and all(
        len(shots) == 5 and shots_by_row.keys().isdisjoint(shots) for shots in shots_by_row.values()
    )
    assert "only 10 of the 20 items were scored" in task.departures


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("sample", [1, 20, 80, 150, 500])
def test_without_a_training_file_a_sample_with_shots_has_its_full_size(tmp_path, sample, seed):
    write_arc_without_training_file(tmp_path, 200)

    def shots_by_row(**settings):
        return rows(senselens.load_task("arc-easy", data_dir=tmp_path, seed=seed, **settings))

    half, sampled = shots_by_row(shots=5), shots_by_row(shots=5, sample=sample)
    assert len(sampled) == min(sample, 100) and sampled.items() <= half.items()
    assert shots_by_row(sample=sample).keys() & half.keys() <= sampled.keys()
    assert list(shots_by_row(shots=5, sample=sample, limit=3)) == list(sampled)[:3]


def test_a_limit_that_takes_only_items_of_the_shots_half_is_refused_with_that_cause(tmp_path):
    write_arc_without_training_file(tmp_path, 20)
    load = partial(senselens.load_task, "arc-easy", data_dir=tmp_path, shots=5)
    seed = next(seed for seed in range(20) if 0 not in rows(load(seed=seed)))
    with pytest.raises(UserError, match=r"arc-easy has no training file.*`limit: 1`.*use `sample`"):
        load(seed=seed, limit=1)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("storycloze", {"shots": 2}, ""),
        ("storycloze", {"limit": 20}, "only 20 of the 1,511 items were scored"),
        ("storycloze", {"shots": 2, "shot_draw": "fixed"}, "one set of shots serves all items"),
        ("storycloze-letters", {}, "the prompt is not lm-eval's"),
        ("commonsenseqa", {"shots": 2}, "the shots come from 2,000 items, and not the published 9,741"),
    ],
)
def test_departures_from_the_published_way_are_named(shared, name, settings, expected):
    assert "; ".join(senselens.load_task(name, data_dir=shared / "data", **settings).departures) == expected
