"""Every stage gives each item the same outcome, for each metric, on choices of unequal lengths."""

import base64
import json
import random
import zlib
from dataclasses import replace

import numpy as np
import pytest

from planted_engine import planted_scorer
from planted_study import Planted
from senselens.files import read_csv, write_csv
from senselens.items import write_items
from senselens.models.load import load
from senselens.results.manifest import TaskRole
from senselens.scoring.scorer import local_scorer
from senselens.scoring.scores_file import scores_table, write_scores
from senselens.stages.explanations.explain import explain
from senselens.stages.finetune.frozen import rescored
from senselens.stages.pruning.curves import curves_of, outcomes_of
from senselens.stages.robustness.answers import answer_pairs
from senselens.tasks.pairs import Pair
from tiny_models import forward_pass_scores, kept_model, question

METRICS = ["acc", "acc_norm", "acc_pmi"]


def make_items(count, seed=0):
    """The right choice is often the longest, as in OpenBookQA."""
    draw = random.Random(seed)
    for row in range(count):
        options = ["".join(draw.choices("abcdefg", k=length)) for length in draw.sample(range(1, 12), 4)]
        gold = options.index(max(options, key=len)) if draw.random() < 0.5 else draw.randrange(4)
        yield question(f"Is {row} so?", *options, gold=gold, row=row)


def plant(folder, items, scorers, metric):
    study = Planted(folder, roles={"t": TaskRole(metric)})
    study.task("t", len(items))
    write_items(folder / "items/t/eval.jsonl", items)
    for name, scorer in scorers.items():
        table = scores_table(scorer, items, choices_alone=True)
        write_scores(
            folder / f"scores/t/{name}/k0.csv",
            table,
            scorer,
            0,
            items=folder / "items/t/eval.jsonl",
            method="planted",
        )
    return study


def by_forward_pass(model, item, metric):
    scores, alone = (
        np.array(forward_pass_scores(model.network, model.tokenizer, [(text, f" {x}") for x in item.options]))
        for text in (item.prompt, "")
    )
    ranked = {"acc": scores, "acc_norm": scores / list(map(len, item.options)), "acc_pmi": scores - alone}
    return ranked[metric].argmax()


@pytest.mark.parametrize("metric", METRICS)
def test_tables_answers_report_and_other_stages_agree_on_each_item(tmp_path, metric):
    items, models = list(make_items(30)), [load(kept_model("gpt2", seed=seed), eager=True) for seed in (0, 1)]
    chosen, other = (np.array([by_forward_pass(model, item, metric) for item in items]) for model in models)
    right, other_right = (x == [item.gold for item in items] for x in (chosen, other))
    if metric != "acc":  # or this test could not tell the metrics apart
        assert (chosen != [by_forward_pass(models[0], item, "acc") for item in items]).mean() > 0.3
    scorer = local_scorer(models[0])
    study = plant(tmp_path, items, {"a": scorer, "b": local_scorer(models[1])}, metric)
    page, tables = study.report("accuracy"), study.tabulate("accuracy")

    predictions, sheet = (
        tables["predictions"].query("model == 'a'"),
        read_csv(tmp_path / "answers/t/a/k0.csv"),
    )
    assert list(predictions["prediction"]) == list(chosen) and list(predictions["correct"]) == list(right)
    assert list(sheet["chosen"]) == [item.options[at] for item, at in zip(items, chosen, strict=True)]
    assert list(sheet["correct"]) == list(right) and predictions["confidence"].min() >= 0.25
    assert list(sheet["confidence"]) == pytest.approx(list(predictions["confidence"]), abs=1e-4)
    data = json.loads(zlib.decompress(base64.b64decode(page.texts("#question-data")[0])))
    (listed,) = (model for model in data["models"] if model["name"] == "a")
    assert listed["chosen"] == list(chosen)
    assert listed["confidence"] == pytest.approx(list(100 * predictions["confidence"]), abs=0.5)

    assert page.rows("summary")[0][1].startswith(f"{100 * right.mean():.1f}")
    figures = {
        "summary": ("value", right.mean()),
        "baselines": ("difference", right.mean() - 0.25),
        "comparisons": ("difference", right.mean() - other_right.mean()),
        "changes": ("difference", other_right.mean() - right.mean()),
    }
    for name, (column, expected) in figures.items():
        assert list(tables[name].loc[0, ["metric", column]]) == [metric, pytest.approx(expected)]

    pairs = answer_pairs(scorer, [Pair(item, item, "twins", "same", "") for item in items], metric)
    assert list(pairs["prediction_before"]) == list(chosen) and list(pairs["margin_before"] > 0) == list(
        right
    )
    assert list(outcomes_of(scorer, items, {("random", 0): []}, [0], metric)["correct"]) == list(right)
    for item, expected in zip(items[:3], chosen, strict=False):
        explanation = explain(models[0].resolved, scorer, item, metric)
        assert explanation.chosen == expected and explanation.margin > 0


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("lettered", [False, True])
def test_a_model_that_ignores_the_question_never_beats_the_choices_alone(tmp_path, metric, lettered):
    def blind(context, text):
        listed = context[max(0, context.find("A. ")) :] if lettered else ""
        return -(len(text) ** 0.5) - random.Random(listed + text).random()

    items = [replace(item, lettered=lettered) for item in make_items(300)]
    tables = plant(tmp_path, items, {"blind": planted_scorer(blind)}, metric).tabulate("accuracy")
    (alone,) = tables["baselines"].query("baseline == 'choices_alone'").itertuples()
    assert alone.difference == 0 or (metric == "acc_pmi" and alone.verdict != "better")
    assert "choices_alone" in tables["summary"].loc[0, "unbeaten"]


@pytest.mark.parametrize("metric", METRICS)
def test_a_model_that_reads_the_question_does_beat_them(tmp_path, metric):
    items = list(make_items(60))
    answers = {item.choices[item.gold] for item in items}
    scorer = planted_scorer(lambda *choice: -0.1 if choice in answers else -len(choice[1]))
    summary = plant(tmp_path, items, {"reader": scorer}, metric).tabulate("accuracy")["summary"]
    assert summary.loc[0, "verdict"] == "beats chance and measured baselines"


def test_all_tables_take_the_mean_over_subjects_where_the_task_does(tmp_path):
    """Rows 90 to 99 are a subject of their own. So a model that gets rows 0 to 89 right has 50%."""
    study = Planted(tmp_path)
    study.task("t")
    study.scores("t", "m", range(90))
    tuned = study.tuned("t", "m", range(9, 100))
    study.pruning("t", "m")
    study.answers("t", "m", study.pairs("t", "prompt-format", count=100), {"prompt-format": 90})
    for path in study.files("scores/t/*/k0.csv", "pruning/t/m/outcomes.csv", "robustness/t/m.csv"):
        write_csv(path, read_csv(path).assign(subject=lambda x: 90 * (x["row"] >= 90)))
    scorer = planted_scorer(lambda *choice: -len(choice[1]))
    control = rescored(read_csv(tmp_path / "scores/t/m/k0.csv"), scorer, study.items("t"))
    study.result(
        f"frozen/t/{tuned}.csv",
        "t",
        control.assign(score=control["gold"] * (control["row"] < 90) - control["gold"] / 2),
    )
    stages = ("accuracy", "finetune", "pruning", "robustness")
    tables = {name: table for stage in stages for name, table in study.tabulate(stage).items()}

    summary = tables["summary"].query("task == 't'").set_index("model")
    base, after = (list(summary.loc[x, ["value", "low", "high"]]) for x in ("m", tuned))
    assert (base[0], after[0]) == pytest.approx((0.5, 0.95))
    for name in ("finetune", "seeds"):
        line = tables[name].loc[0, ["base_accuracy", "frozen", "difference", "accuracy", "low", "high"]]
        assert list(line) == pytest.approx([0.5, 0.5, 0.45, *after])
    losses = tables["accuracy"].query("metric == 'cross_entropy'").set_index("model")["value"]
    line = tables["finetune"].loc[0, ["base_cross_entropy", "cross_entropy"]]
    assert list(line) == pytest.approx(list(losses[["m", tuned]]))
    for curves in (tables["pruning"], curves_of(read_csv(tmp_path / "pruning/t/m/outcomes.csv"))):
        whole = curves.query("fraction == 0 and order == 'induction'").iloc[0]
        assert list(whole[["accuracy", "low", "high"]]) == pytest.approx(base)
    test = tables["pruning_tests"].set_index("order").loc["induction"]
    assert list(test[["accuracy", "random", "difference"]]) == pytest.approx([85 / 180, 70 / 180, 15 / 180])
    assert list(tables["prompt_formats"]["accuracy"]) == pytest.approx([1, 0.5])
