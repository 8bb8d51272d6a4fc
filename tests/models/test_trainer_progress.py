"""A run's tokens, and whether it is finished, from Trainer's state and from the config."""

import pytest

from senselens.errors import UserError
from senselens.files import read_json, write_json
from senselens.study.manifest import manifest_of
from trainer_folder import Trainer, evaluate, plan


@pytest.fixture
def trainer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Trainer(logs=True)


def save(trainer, step, **state):
    path = trainer.save(f"checkpoint-{step}", step) / "trainer_state.json"
    write_json(path, read_json(path) | {"global_step": step, "max_steps": 300} | state)


def test_trainers_tokens_are_in_the_summary_even_after_their_checkpoint_is_deleted(trainer):
    for step in (100, 200):
        save(trainer, step, num_input_tokens_seen=512 * step)
    evaluate()
    trainer.delete(100)
    assert evaluate()[0]["tokens"].to_dict() == {"run@100": 51_200, "run@200": 102_400}
    assert [x.tokens for x in plan({"tokens_per_step": 10}).checkpoints.values()] == [1000, 2000]


def test_a_trainer_that_counts_no_tokens_gives_none_and_trls_log_gives_them(trainer):
    save(trainer, 100, num_input_tokens_seen=0)
    assert plan().checkpoints["run@100"].tokens is None
    save(trainer, 100, num_input_tokens_seen=0, log_history=[{"step": 100, "loss": 1, "num_tokens": 777.0}])
    assert plan().checkpoints["run@100"].tokens == 777


@pytest.mark.parametrize("ending", ["last step", "final model", "copy of a step", "config"])
def test_what_shows_that_a_run_is_finished(trainer, ending):
    save(trainer, 100)
    assert not plan().checkpoints["run@100"].run.is_finished
    if ending == "last step":
        save(trainer, 300)
    elif ending != "config":
        trainer.save("", 100 if ending == "copy of a step" else 250)
    assert plan({"finished": ending == "config"}).checkpoints["run@100"].run.is_finished


def test_settings_are_labels_and_a_number_in_text_is_a_number(trainer):
    save(trainer, 100)
    study = plan({"settings": {"lr": "1e-4", "width": "512", "data": "web", "tied": True}})
    assert manifest_of(study).settings == {"run": {"lr": 1e-4, "width": 512, "data": "web", "tied": True}}
    assert study.models == plan().models  # so no score goes stale
    with pytest.raises(UserError, match="one number or one text"):
        plan({"settings": {"betas": [0.9, 0.95]}})
