"""`senselens.compare` gives the workflow's verdict."""

import random

import pandas as pd
import pytest

import senselens
from planted_study import Planted
from senselens.files import read_csv
from tiny_models import save_tiny


@pytest.fixture
def study(tmp_path):
    planted = Planted(tmp_path)
    planted.task("t", n=200)
    return planted


def plant(study, name, rate, task="t", **facts):
    draw = random.Random(name)
    margins = [draw.uniform(0.5, 2) for _ in range(200)]
    study.scores(
        task, name, {x for x in range(200) if draw.random() < rate}, margin=margins.__getitem__, **facts
    )
    return read_csv(next(iter(study.files(f"scores/{task}/{name}/*.csv")))).assign(headline="acc")


@pytest.mark.parametrize("seeds", [(1, 1), (3, 3), (2, 1), (1, 4)], ids=str)
def test_it_equals_the_workflows_lines(study, seeds):
    sides = []
    for name, count, rate in zip("ab", seeds, (0.5, 0.62), strict=True):
        names = [f"{name}.{seed}" for seed in range(count)] if count > 1 else [name]
        study.seeds |= {name: names} if count > 1 else {}
        sides.append([plant(study, model, rate) for model in names])
    reference, scores = (side if len(side) > 1 else side[0].sample(frac=1, random_state=0) for side in sides)
    wanted = study.tabulate("accuracy")["changes"].query("task == 't'").reset_index(drop=True)
    lines = senselens.compare(scores, reference)
    assert list(lines) == list(wanted) and set(lines["noise"]) == {"items" if seeds == (1, 1) else "seeds"}
    figures = wanted.drop(columns=["model", "reference", "task"]).dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(lines[list(figures)].astype(figures.dtypes), figures)


def test_it_goes_by_the_tasks_headline_metric_also_after_a_round_trip(tmp_path):
    rows = [
        {"question": f"What is {n} and one?", "choices": ["a few", str(n + 1), "no"], "answer": 1}
        for n in range(30)
    ]
    models = [senselens.load_model(save_tiny(tmp_path / str(seed), "gpt2", seed=seed)) for seed in (0, 1)]
    task = senselens.load_task(rows, labels="from0")
    new, old = (senselens.score(model, task) for model in models)
    assert list(senselens.compare(new, old)[["task", "metric"]].iloc[0]) == ["questions", "acc"]
    for name, table in {"new": new, "old": old}.items():
        table.assign(headline="acc_norm").to_csv(tmp_path / f"{name}.csv", index=False)
    line = senselens.compare(pd.read_csv(tmp_path / "new.csv"), pd.read_csv(tmp_path / "old.csv")).iloc[0]
    values = [senselens.summarise(x).set_index("metric").loc["acc_norm", "value"] for x in (new, old)]
    assert (line["metric"], line["difference"]) == ("acc_norm", pytest.approx(values[0] - values[1]))
    assert list(senselens.compare(new, old, metric="bits_per_byte")["metric"]) == ["bits_per_byte"]
    others = [row | {"question": row["question"].replace("one", "two")} for row in rows]
    with pytest.raises(senselens.UserError, match="Row 0 is another question"):
        senselens.compare(senselens.score(models[0], senselens.load_task(others, labels="from0")), old)
    reworded = senselens.load_task(rows, labels="from0", template="Q: {question} A:")
    assert list(senselens.compare(senselens.score(models[0], reworded), old)["n"]) == [30, 30]


def test_what_it_leaves_out_or_mixes_is_said(study, capsys):
    new, old = plant(study, "new", 0.9, shots=5), plant(study, "old", 0.3)
    lines = senselens.compare(new[new["row"] < 50], old.drop(columns="scored_bytes"))
    assert list(lines["n"]) == [50] and lines["shots"].isna().all()
    said = capsys.readouterr().err
    assert "Only 50 of the 200 items" in said and "0 in reference, 5 in scores" in said
    assert "reference has no bits per byte" in said


def test_tables_that_would_give_a_wrong_verdict_are_refused(study):
    study.task("other", n=200, gold=lambda row: row % 3)
    a, b = plant(study, "a", 0.5), plant(study, "b", 0.6)
    for arguments, settings, message in [
        ((a, plant(study, "b", 0.6, "other")), {}, "Row 3 is another question"),
        ((a[a["row"] < 9], b[b["row"] > 9]), {}, "no items in common"),
        ((a, b.assign(headline="acc_norm")), {}, "acc, acc_norm"),
        ((a, b), {"metric": "acc_pmi"}, "choices_alone=True"),
        ((a.assign(gold=None), b.assign(gold=None)), {}, "have no answers"),
        ((pd.concat([a, b]), b), {}, "twice"),
        (([], b), {}, "empty list"),
        (("a.csv", b), {}, "the table that `score` returns"),
        ((a, senselens.summarise(b)), {}, "no column 'row'"),
        ((a, b), {"margin": -1}, "margin"),
    ]:
        with pytest.raises(senselens.UserError, match=message):
            senselens.compare(*arguments, **settings)


def test_dir_shows_the_public_names():
    assert {"compare", "score", "EvaluationCallback"} <= set(dir(senselens)) == set(senselens.__all__)
