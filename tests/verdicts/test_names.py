"""A name is only an identifier: renaming the models changes no verdict and no finding."""

import csv
import json
import random
import re

import pytest

from planted_study import Planted
from senselens.files import read_json
from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.study.manifest import manifest_of
from senselens.workflow.read_config import read_config
from trainer_folder import TASK, Trainer

# Each looks like something that the workflow itself would name, or changes the alphabetical order.
DISGUISES = [
    "{}+sft+dpo",
    "{}+t+auto+seed3",
    "{}@500",
    "{}, 5-shot",
    "epoch{}",
    "{} + auto",
    "{}-old1",
    "0{}",
]
NAMES = ["Base", "Worse", "Run", "Mix"]


def results_under(names, folder, seed):
    """Return summary.json and the exported tables of one planted study, with the plain names put back."""
    draw, study = random.Random(seed), Planted(folder)
    base, worse, run, mix = (names[name] for name in NAMES)
    rates = {base: 0.6, worse: 0.35} | {f"{mix}.{at}": 0.7 + at / 50 for at in range(2)}
    steps = {f"{run}@{step}": step for step in (1, 2, 3)}
    rates |= {name: (0.5, 0.8, 0.4)[step - 1] for name, step in steps.items()}
    for task in ("t", "u"):
        study.task(task, n=150)
        for model, rate in rates.items():
            right = {row for row in range(150) if draw.random() < rate}
            study.scores(task, model, right, **({"step": steps[model]} if model in steps else {}))
    study.tuned("t", base, range(130))
    study.order, study.seeds = list(rates), {mix: [f"{mix}.0", f"{mix}.1"]}
    study.report("accuracy", "finetune")
    exports = {x.name: list(csv.reader(x.read_text().splitlines())) for x in study.files("exports/*.csv")}
    text = json.dumps({"summary": read_json(folder / "summary.json"), "exports": exports}, sort_keys=True)
    plain = {disguised: name for name, disguised in names.items()}
    return json.loads(re.sub("|".join(map(re.escape, plain)), lambda match: plain[match[0]], text))


@pytest.mark.parametrize("seed", range(2))
def test_renaming_the_models_at_random_changes_nothing_else(tmp_path, seed):
    plain = results_under({name: name for name in NAMES}, tmp_path / "plain", seed)
    assert any(
        re.match(r"Worse is .* Base|No difference is shown between Worse and Base", finding)
        for finding in plain["summary"]["findings"]
    )
    disguises = random.Random(seed).sample(DISGUISES, len(DISGUISES))
    for at in (0, 4):
        names = {name: disguise.format(name) for name, disguise in zip(NAMES, disguises[at:], strict=False)}
        assert results_under(names, tmp_path / f"renamed{at}", seed) == plain


@pytest.mark.parametrize("path", ["out", "out/checkpoint-100"])
def test_the_planner_takes_no_listed_name_for_a_fine_tune(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    Trainer().save_steps(100, 200)
    name = "base+sft+dpo"
    config = {
        "models": [{"name": name, "path": path}],
        "tasks": [TASK],
        "finetune": {"model": name, "task": TASK},
    }
    subjects = manifest_of(build_study(read_config([], config), STAGES)).subjects.values()
    (tuned,) = (subject for subject in subjects if subject.fine_tune)
    assert tuned.label(TASK).startswith(f"{name} + ") and tuned.fine_tune.task == TASK
    assert all(subject.label() == subject.name for subject in subjects if subject != tuned)
