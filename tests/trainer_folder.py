"""A trainer that saves and deletes tiny checkpoints, and the accuracy stage's steps, run in this process."""

import os
import random
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from senselens.errors import NotApplicable
from senselens.files import read_csv, write_json
from senselens.files.paths import ITEMS, MODEL, SCORES, TABLE
from senselens.models.fetch import fetch_model
from senselens.results.manifest import Margins
from senselens.stages import STAGES
from senselens.stages.accuracy.scores import score_items
from senselens.stages.accuracy.tables import accuracy_tables
from senselens.study.build import build_study
from senselens.study.manifest import manifest_of
from senselens.tasks.splits import make_items
from senselens.workflow.read_config import read_config
from tiny_models import kept_model

TASK = "starter-choice"


@cache
def start_of(seed):
    """Weights that have nothing in common with those of another seed."""
    generator = torch.Generator().manual_seed(seed)
    shapes = load_file(Path(kept_model("gpt2").folder, "model.safetensors"))
    return {name: 0.2 * torch.randn(weight.shape, generator=generator) for name, weight in shapes.items()}


class Trainer:
    """Its clock moves on by an hour with each save. With `logs`, it writes the state of a real Trainer."""

    def __init__(self, out="out", logs=False):
        self.out, self.logs, self.clock, self.seed = Path(out), logs, 1.7e9, 0

    def restart(self):
        self.seed += 1

    def save(self, name, step, drift=None):
        folder = self.out / name
        shutil.copytree(kept_model("gpt2").folder, folder, dirs_exist_ok=True)
        direction, drift = start_of(1000 + self.seed), step / 5000 if drift is None else drift
        weights = {key: x + drift * direction[key] for key, x in start_of(self.seed).items()}
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        if self.logs and name:
            losses = [
                {"step": at, "loss": random.Random(f"{self.seed} {at}").random()}
                for at in range(50, step + 1, 50)
            ]
            write_json(folder / "trainer_state.json", {"log_history": losses, "save_steps": 100})
        self.clock += 3600
        for path in (folder, *filter(Path.is_file, folder.iterdir())):
            os.utime(path, (self.clock, self.clock))
        return folder

    def save_steps(self, *steps):
        for step in steps:
            self.save(f"checkpoint-{step}", step)

    def delete(self, *steps):
        for step in steps:
            shutil.rmtree(self.out / f"checkpoint-{step}")


def plan(entry=(), **config):
    models = [{"name": "run", "path": "out", **dict(entry)}]
    return build_study(read_config([], {"models": models, "tasks": [TASK], **config}), STAGES)


def evaluate(sample=12, after_planning=lambda: None, **config):
    """Runs every step again, as --forceall does. Returns the summary and the changes, on the task itself."""
    study, items, scores = plan(**config), Path(ITEMS.format(task=TASK, part="eval")), []
    for folder in study.folders:
        folder.remember()
    make_items(items, study.task(TASK), "eval", sample=sample)
    for name, spec in study.models.items():
        fetch_model(Path(MODEL.format(model=name)), spec)
    after_planning()
    for name in study.models:
        with suppress(NotApplicable):
            out = Path(SCORES.format(task=TASK, model=name, shots=0))
            score_items(out, Path(MODEL.format(model=name)), items, "float32", choices_alone=False)
            scores.append(out)
    tables = [Path(TABLE.format(name=name)) for name in ("summary", "changes")]
    accuracy_tables(
        tables,
        Path("results/answers"),
        Path("results/verdicts.json"),
        scores,
        replace(manifest_of(study), margins=Margins()),
    )
    summary, changes = (read_csv(path).query("task == @TASK") for path in tables)
    return summary.set_index("model"), changes
