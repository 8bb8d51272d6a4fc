"""Which shots an item gets."""

import random

import pytest

import senselens
from senselens.errors import UserError
from senselens.items import read_items, write_items
from senselens.tasks.shots import with_drawn_shots, with_fixed_shots
from senselens.tasks.spec import Draw
from tiny_models import question

POOL = [question(f"q{row}", "no", f"yes{row}", gold=1, row=row) for row in range(6)]


def rows(task):
    return {item.row: [shot.row for shot in item.shots] for item in task.items}


def test_an_item_has_its_own_shots_and_the_same_in_any_sample():
    whole = rows(senselens.load_task("starter-choice", shots=3))
    generator = random.Random(1234)
    assert list(whole.values()) == [generator.sample(range(40), 3) for _ in range(60)]
    assert rows(senselens.load_task("starter-choice", shots=3, sample=7)).items() <= whole.items()
    assert rows(senselens.load_task("starter-choice", shots=3, seed=1)) != whole


def test_fixed_shots_follow_the_seed_and_fewer_are_the_last_of_more():
    def drawn(count, seed):
        (shot_rows,) = {
            tuple(x)
            for x in rows(
                senselens.load_task("starter-choice", shots=count, seed=seed, shot_draw="fixed")
            ).values()
        }
        return shot_rows

    assert drawn(4, 0) != drawn(4, 1) and drawn(2, 0) == drawn(4, 0)[-2:]
    with pytest.raises(UserError, match="7 shots need 7 training items"):
        with_fixed_shots(POOL, POOL, 7, seed=0)


def test_a_question_is_never_among_its_own_shots_and_later_items_keep_theirs():
    items = [question("Q2 ", "yes2", "no", row=0), question("other", "a", "b", row=1)]
    for seed in range(8):
        first, second = with_drawn_shots(items, items, POOL, Draw(5, seed=seed))
        assert sorted(shot.row for shot in first.shots) == [0, 1, 3, 4, 5]
        generator = random.Random(1234 + seed)
        assert [shot.row for shot in second.shots] == [generator.sample(range(6), 5) for _ in items][1]


def test_an_items_file_keeps_the_shots_and_writes_each_once(tmp_path):
    items = senselens.load_task("starter-blank", shots=5).items
    write_items(tmp_path / "items.jsonl", items)
    assert read_items(tmp_path / "items.jsonl") == items
    assert (tmp_path / "items.jsonl").read_text().count('"\\n\\n"') <= 40


def test_a_subject_keeps_a_shot_that_another_subject_asks(tmp_path):
    lines = {"anatomy": {"dev": "123", "test": "4"}, "virology": {"dev": "456", "test": "15"}}
    for subject, splits in lines.items():
        for split, numbers in splits.items():
            (tmp_path / "mmlu" / split).mkdir(parents=True, exist_ok=True)
            (tmp_path / f"mmlu/{split}/{subject}_{split}.csv").write_text(
                "".join(f"Q{n}?,a,b,c,d,A\n" for n in numbers)
            )
    for shot_draw in ("per-item", "fixed"):
        task = senselens.load_task("mmlu", data_dir=tmp_path, shots=3, shot_draw=shot_draw)
        assert ["".join(shot.question[1] for shot in item.shots) for item in task.items] == [
            "123",
            "456",
            "46",
        ]
        assert task.departures == ("it has only 2 of the 57 subjects",)
