"""What is refused when a study is built, and with which message."""

import re
from pathlib import Path

import pytest
import yaml

from senselens.errors import UserError
from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.workflow.read_config import read_config


def study(**config):
    return build_study(read_config([], config), STAGES)


def test_a_checkpoint_that_the_study_can_rebuild_is_not_listed_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Path("results/checkpoints/gpt2+piqa+auto")
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    with pytest.raises(UserError, match="List a copy"):
        study(models=[{"name": "mine", "path": str(folder)}], finetune=[{"model": "gpt2", "task": "piqa"}])


def test_a_rate_that_yaml_reads_as_text_is_a_number():
    built = study(recipes=yaml.safe_load("slow: {learning_rate: 1e-6}"))
    assert built.recipe("slow").learning_rate == 1e-6


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"modles": []}, "modles: there is no such key. Did you mean 'models'?"),
        ({"pruning": {"order": []}}, "pruning.order: there is no such key. Did you mean 'orders'?"),
        (
            {"models": [{"name": "a", "pth": "b"}]},
            "models[0].pth: there is no such key. Did you mean 'path'?",
        ),
        ({"tasks": [{"name": "a", "evl": "b"}]}, "Did you mean 'eval'?"),
        ({"stages": ["acuracy"]}, "Did you mean 'accuracy'?"),
        ({"tasks": ["hellaswagg"]}, "tasks[0]: There is no task 'hellaswagg'. Did you mean 'hellaswag'?"),
        ({"models": ["gpt-neo-125"]}, "Did you mean 'gpt-neo-125m'?"),
        ({"models": ["a/same", "b/Same"]}, "Two entries have the name 'same'"),
        ({"models": [{"id": "gpt2", "name": "../up"}]}, "cannot name a file"),
        ({"models": [{"id": "m", "url": "http://127.0.0.1:1v1"}]}, "the server's address"),
        ({"models": [{"path": "~nobody-at-all/x"}]}, "no config.json"),
        ({"models": [{"id": "gpt2", "name": "a<logs>"}]}, "takes <logs> in"),
        ({"models": [{"id": "gpt2", "heads_off": [[0, 1]]}]}, "Give it a `name`"),
        ({"models": [{"id": "m", "url": "http://me:secret@127.0.0.1/v1"}]}, "key_variable"),
        ({"tasks": [{"name": "a", "eval": "a.csv", "template": "{{question}}"}]}, "no other braces"),
        ({"tasks": [{"name": "a", "eval": "a.csv", "template": "Answer:"}]}, "needs a slot"),
        ({"tasks": [{"name": "a", "eval": "a.csv", "encoding": "chinesish"}]}, "no encoding 'chinesish'"),
        ({"tasks": ["lambada-letters"]}, "LAMBADA has no choices"),
        ({"models": [{"id": "gpt2", "revisions": ["step5", "step5"]}]}, "lists each revision once"),
        ({"accuracy": {"reference": "gpt-neo"}}, "accuracy.reference: the study has no 'gpt-neo'"),
        ({"tasks": [{"family": "kth", "k": [2, 9], "size": 8}]}, "kth-k9-s8 is impossible"),
        ({"tasks": [{"family": "kth", "depth": 1, "size": 8}]}, "takes `k` and `size`"),
        ({"finetune": [{"model": "gpt2", "task": "piqa", "recipe": "quik"}]}, "Did you mean 'quick'?"),
        ({"recipes": {"mine": {"epoch": 1}}}, "mine.epoch: there is no such key. Did you mean 'epochs'?"),
        ({"recipes": {"quick": {"epochs": 1}}}, "'quick' is built in"),
        ({"attention": {"models": ["gpt-neo"]}}, "attention.models: the study has no 'gpt-neo'"),
        ({"robustness": {"methods": ["swop"]}}, "Did you mean 'swap'?"),
        ({"models": None}, "the study has no model"),
        ({"tasks": ["piqa"], "pruning": {"tasks": ["kth"]}}, "the study has no 'kth'"),
        (
            {"robustness": {"pairs": [{"name": "a", "task": "piqa", "file": "a.csv"}]}},
            "no model is tested on",
        ),
        ({"finetune": [{"model": "gpt2+piqa+quick", "task": "boolq"}]}, "copy its folder out of results/"),
        (
            {"models": [{"id": "gpt2", "name": "old"}], "finetune": [{"model": "gpt2", "task": "piqa"}]},
            "under the name 'old'",
        ),
        ({"limit": 0}, "limit: Input should be greater than or equal to 1, not 0."),
        ({"limit": True}, "limit:"),
    ],
)
def test_faults_name_the_key_and_the_mend(config, message):
    with pytest.raises(UserError, match=re.escape(message)):
        study(**config)


def test_all_faults_are_reported_together():
    with pytest.raises(UserError, match=r"(?s)The config has 2 errors:.*models\[0\].*tasks\[1\]"):
        study(models=["gpt"], tasks=["piqa", "bolq"])


def test_also_on_is_refused_for_a_head():
    with pytest.raises(UserError, match="Use `recipe: auto`"):
        study(finetune=[{"model": "gpt2", "task": "piqa", "recipe": "quick", "also_on": "boolq"}])
