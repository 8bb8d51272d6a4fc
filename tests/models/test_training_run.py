"""Which checkpoints a folder holds, which of them are one training run, and in what order."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers

from senselens.errors import UserError
from senselens.files import write_json, write_provenance
from senselens.models.fetch import fetch
from senselens.models.folders import step_in
from senselens.stages.accuracy.plan import needs_choices_alone
from senselens.study.config import ModelEntry
from senselens.study.entries import models_of
from senselens.study.seeds import runs_of
from senselens.workflow.execution import notices
from senselens.workflow.watch import Watcher
from tiny_models import kept_model, with_lora
from trainer_folder import TASK, Trainer, plan


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def seen(**entry):
    """The names of the models, once a run has noted them."""
    study = plan(entry)
    study.folders[0].remember()
    return list(study.models)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "checkpoint-{}",
            "step_{:05}",
            "epoch=0-step={}",
            "step{}-tokens4B",
            "iter_{:07}",
            "epoch_{}",
            "{}",
        ),
        *("global_step_{}/huggingface", "global_step_{}/actor/model/huggingface"),
    ],
)
def test_checkpoints_are_ordered_by_step_and_an_unfinished_one_waits(name):
    trainer = Trainer()
    for step in (20, 100, 300):
        weights = trainer.save(name.format(step), step) / "model.safetensors"
    Path("out/runs").mkdir()
    weights.write_bytes(weights.read_bytes()[:-8])
    assert seen() == seen(path="out/*") == ["run@20", "run@100"]
    assert "still being written" in next(notices(plan()))


def test_a_step_may_have_a_unit():
    names = ["step_500k", "step_1M", "ckpt-1.5k", "step20-tokens2B", "checkpoint-7best", "step3_merged"]
    assert [step_in(name).number for name in names] == [500_000, 1_000_000, 1500, 20, 7, 3]


@pytest.mark.parametrize("place", ["", "final", "final_model"])
@pytest.mark.parametrize(("step", "more"), [(200, []), (100, []), (250, ["run@final"])])
def test_the_final_model_is_a_member_once(place, step, more):
    trainer = Trainer(logs=True)
    trainer.save_steps(100, 200)
    (trainer.save(place, step) / "trainer_state.json").unlink(missing_ok=True)
    assert seen() == ["run@100", "run@200", *more]
    trainer.delete(100, 200)
    assert seen() == ["run@100", "run@200", *more]


def test_a_folder_without_checkpoints_is_one_model():
    Trainer().save("", 100)
    assert list(plan().models) == ["run"]


@pytest.mark.parametrize("logs", [True, False])
@pytest.mark.parametrize("was_seen", [True, False])
def test_a_restart_in_the_same_folder_is_another_run(logs, was_seen):
    trainer = Trainer(logs=logs)
    trainer.save_steps(100, 200)
    earlier = [name.replace("run", "run-old1") for name in seen()] if was_seen else ["run-old1@200"]
    trainer.restart()
    trainer.save_steps(100)
    assert seen() == ["run@100", *earlier]
    assert "earlier training run" in next(notices(plan()))
    assert seen(one_run=True) == ["run@100", "run@200"]


@pytest.mark.parametrize("later_steps", [(50, 150), (300, 400)])
def test_training_again_in_a_folder_that_was_removed_is_another_run(later_steps):
    trainer = Trainer()
    trainer.save_steps(100, 200)
    seen()
    shutil.rmtree("out")
    trainer.restart()
    trainer.save_steps(*later_steps)
    assert seen() == [*(f"run@{step}" for step in later_steps), "run-old1@100", "run-old1@200"]


@pytest.mark.parametrize("logs", [True, False])
def test_a_run_stays_one_though_it_is_copied_or_all_that_was_seen_is_deleted(logs):
    trainer = Trainer(logs=logs)
    trainer.save_steps(100, 200, 1000)
    for step in (1000, 200, 100):  # a copy has new times, in any order
        shutil.copytree(f"out/checkpoint-{step}", f"copy/checkpoint-{step}", copy_function=shutil.copyfile)
    assert list(plan({"path": "copy"}).models) == seen() == ["run@100", "run@200", "run@1000"]
    trainer.delete(100, 200, 1000)
    trainer.save_steps(1100)
    assert seen() == ["run@100", "run@200", "run@1000", "run@1100"]


@pytest.mark.parametrize("unit", ["epoch", "step"])
def test_a_series_knows_what_it_counts(unit):
    trainer = Trainer()
    for number in (1, 2):
        trainer.save(f"{unit}_{number}", number)
    assert [(x.step, x.run.unit) for x in plan().checkpoints.values()] == [(1, unit), (2, unit)]


def test_epochs_go_between_steps_and_a_later_stage_goes_last():
    trainer = Trainer()
    for name, step in [("step_500", 500), ("epoch_1", 700), ("step_1000", 1000)]:
        trainer.save(name, step)
    assert seen() == ["run@500", "run@epoch1", "run@1000"]
    assert [x.position for x in plan().checkpoints.values()] == [500, 750, 1000]
    trainer.out = Path("olmo")
    for name, step in [("stage1-step900-tokens3B", 900), ("stage2-ingredient1-step50-tokens1B", 950)]:
        trainer.save(name, step)
    checkpoints = plan({"path": "olmo", "name": "olmo"}).checkpoints
    assert {name: x.position for name, x in checkpoints.items()} == {
        "olmo@stage1-900": 900,
        "olmo@stage2-50": 950,
    }


@pytest.mark.parametrize(
    ("revisions", "names"),
    [
        (["step8", "step1000", "main"], ["8", "1000", "main"]),
        (["stage1-step900", "stage2-step50", "main"], ["stage1-step900", "stage2-step50", "main"]),
    ],
)
def test_listed_revisions_keep_their_order(revisions, names):
    checkpoints = {
        x.name: x for x in models_of(ModelEntry(name="a", id="pythia-70m", revisions=revisions)).checkpoints
    }
    positions = [x.position for x in checkpoints.values()]
    assert list(checkpoints) == [f"a@{name}" for name in names] and positions == sorted(set(positions))


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("actor/model_world_size_2_rank_0.pt", "verl.model_merger merge --backend fsdp"),
        ("lit_model.pth", "litgpt convert_from_litgpt"),
        ("global_step100/zero_pp_rank_0_mp_rank_00_model_states.pt", "zero_to_fp32.py"),
        ("pytorch_model_fsdp_0/__0_0.distcp", "accelerate merge-weights"),
        ("model_and_optim/__0_0.distcp", "convert_checkpoint_to_hf.py"),
    ],
)
def test_another_format_is_named_once_with_its_conversion_and_a_converted_copy_is_used(file, words):
    for step in (100, 200):
        (path := Path(f"out/step{step}", file)).parent.mkdir(parents=True)
        path.touch()
    with pytest.raises(UserError, match=words):
        plan()
    Trainer().save("step300", 300)
    (notice,) = notices(plan())
    assert words in notice and "1 more" in notice
    Trainer().save("step100-hf", 100)
    assert plan().models["run@100"].source == "out/step100-hf"


def test_adapters_are_checkpoints_and_torchtunes_merged_weights_need_no_base():
    network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("llama").folder)
    shutil.copytree(kept_model("llama").folder, "tune/epoch_0")
    for folder in ("out/checkpoint-7", "tune/epoch_0"):
        (network := network if hasattr(network, "peft_config") else with_lora(network)).save_pretrained(
            folder
        )
    assert fetch(plan().models["run@7"]).adapted
    assert not fetch(plan({"path": "tune"}).models["run@0"]).adapted


def test_the_oldest_checkpoint_is_scored_first():
    Trainer().save_steps(100, 200, 300)
    study = plan()
    assert sorted(study.models, key=study.priority, reverse=True) == ["run@100", "run@200", "run@300"]


def test_the_runs_of_a_way_of_training_are_named_and_checked():
    for seed in range(2):
        Trainer(f"runs/mix-s{seed}").save_steps(100)
    Trainer("runs/mix-s2").save("", 100)
    Path("runs/mix-s3").mkdir()
    Path("runs/mix-s0.log").touch()
    entry = {"name": "mix", "path": None, "runs": "runs/mix-s*", "precision": "bfloat16"}
    study = plan(entry, accuracy={"reference": "mix", "models": ["mix"]})
    assert (
        list(study.models)
        == [case.model for case in study.cases("accuracy")]
        == ["mix.s0@100", "mix.s1@100", "mix.s2"]
    )
    assert study.seeds["mix"] == ["mix.s0", "mix.s1", "mix.s2"] and "mix.s3 is left out" in study.notices[0]
    assert set(map(study.precision, study.models)) == {"bfloat16"}
    Trainer("runs/mix-s0").save_steps(200)
    faults = {
        "runs/mix-s0/check*": "one run, and not seeds",
        "runs/no*": "finds no",
        ("runs/mix-s1",) * 2: "twice",
    }
    for runs, message in faults.items():
        with pytest.raises(UserError, match=message):
            plan(entry | {"runs": runs if isinstance(runs, str) else list(runs)})


def test_a_folder_that_was_moved_keeps_its_history_when_its_old_checkpoints_are_gone():
    trainer = Trainer()
    trainer.save_steps(100)
    seen()
    for step, place in ((200, "moved"), (300, "moved-again")):
        trainer.out = trainer.out.rename(place)
        seen(path=place)
        trainer.delete(step - 100)
        trainer.save_steps(step)
        seen(path=place)
    assert seen(path="moved-again") == ["run@100", "run@200", "run@300"]
    trainer.delete(300)
    assert seen(path="moved-again") == ["run@100", "run@200", "run@300"]


def test_new_weights_beside_the_log_of_an_earlier_run_do_not_join_that_run():
    trainer = Trainer(logs=True)
    trainer.save_steps(100, 200)
    seen()
    state = Path("out/checkpoint-100/trainer_state.json").rename("state.json")
    trainer.restart()
    trainer.save_steps(100)
    state.replace("out/checkpoint-100/trainer_state.json")  # Trainer has not yet written the new one
    assert seen() == ["run@100", "run-old1@100", "run-old1@200"]


def test_a_pickle_that_is_half_written_does_not_part_the_run():
    trainer = Trainer()
    trainer.save_steps(100, 200)
    Path("out/checkpoint-200/model.safetensors").unlink()
    torch.save({"weight": torch.ones(5000)}, path := Path("out/checkpoint-200/pytorch_model.bin"))
    whole = path.read_bytes()
    path.write_bytes(whole[:5000])
    assert seen() == ["run@100"]
    path.write_bytes(whole)
    assert seen() == ["run@100", "run@200"]


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        (["runs/base-s0-final", "runs/base-s1-final"], ["base.s0-final", "base.s1-final"]),
        (["runs/base-epoch3-s0", "runs/base-epoch3-s1"], ["base.epoch3-s0", "base.epoch3-s1"]),
        (["runs/baseline-s0", "runs/base1"], ["base.baseline-s0", "base.1"]),
    ],
)
def test_the_folder_of_a_seed_may_have_any_usual_name(runs, names):
    assert [x.name for x in runs_of(ModelEntry(name="base", runs=runs))] == names


def test_watching_notices_a_seed_that_saves_only_its_final_model():
    Trainer("runs/s0").save("", 100)
    watched = {"entries": [{"name": "mix", "runs": ["runs/s*"]}], "planned": ["runs/s0"]}
    write_json(Path("watched.json"), watched)
    watcher = Watcher(Path("watched.json"))
    assert watcher.look() == (planned := watcher.planned())
    Trainer("runs/s1").save("", 200)
    assert watcher.look() > planned and not Path("results").exists()


def test_a_series_keeps_the_precision_that_was_chosen_for_it():
    trainer = Trainer()
    trainer.save_steps(100)
    (folder,) = plan().folders
    assert folder.remembered_precision() is None
    folder.remember()
    folder.remember_precision("bfloat16")
    trainer.save_steps(200)
    trainer.delete(100)
    assert plan().folders[0].remembered_precision() == "bfloat16"


def test_only_the_last_checkpoint_gets_the_choices_alone_unless_the_metric_or_its_scores_have_them():
    Trainer().save_steps(100, 200, 300)

    def needed(**config):
        study = plan(**config)
        return [needs_choices_alone(study, TASK, model, 0) for model in study.models]

    assert needed() == [False, False, True] and needed(accuracy={"metric": "acc_pmi"}) == [True] * 3
    write_provenance(Path(f"results/scores/{TASK}/run@200/k0.csv"), settings={"choices_alone": True})
    assert needed() == [False, True, True]
