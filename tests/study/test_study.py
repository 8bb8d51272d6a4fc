"""From a config to a study and its jobs, without Snakemake."""

import re
from pathlib import Path

import pytest

from senselens.errors import UserError
from senselens.items import sample_places
from senselens.stages import STAGES
from senselens.stages.accuracy.plan import scores_work, shard_files, shard_work
from senselens.stages.finetune.plan import tuning_of
from senselens.study.build import build_study
from senselens.study.manifest import task_roles
from senselens.tasks.splits import load_part
from senselens.workflow.execution import notices
from senselens.workflow.read_config import read_config
from small_study import planned, snakemake, write_questions
from tiny_models import save_tiny

SERVED = {"id": "big/Model", "url": "http://127.0.0.1:1/v1"}


def study(**config):
    return build_study(read_config([], config), STAGES)


@pytest.mark.parametrize(
    ("config", "stages"),
    [
        ({"models": "gpt2", "finetune": []}, ["accuracy"]),
        ({"finetune": {"model": "gpt2", "task": "piqa"}}, ["accuracy", "finetune"]),
        ({"pruning": None, "attention": {"items": 2}}, ["accuracy", "attention", "explanations", "pruning"]),
        ({"stages": "probing", "pruning": {}}, ["probing"]),
    ],
)
def test_a_config_without_stages_gets_accuracy_and_those_that_have_a_section(config, stages):
    assert study(**config).chosen_stages == stages


def test_one_fine_tune_plans_no_other_stage(tmp_path):
    (tmp_path / "config.yaml").write_text("{models: gpt2, tasks: piqa, finetune: {model: gpt2, task: piqa}}")
    plan = planned(tmp_path)
    assert (plan["fine_tune"], plan["score_items"], plan.total()) == (1, 2, 13)


def test_lists_in_a_finetune_entry_expand_and_each_model_joins_only_its_task():
    grid = {"family": "kth", "k": [1, 2], "size": 8}
    built = study(
        models=["gpt2"], tasks=["piqa"], finetune=[{"model": "gpt2", "task": grid, "seeds": [1, 2]}]
    )
    assert len(built.tunings) == 4
    assert [model for task, model in built.cases("probing") if task == "kth-k2-s8"] == [
        "gpt2",
        "gpt2+kth-k2-s8+auto+seed1",
        "gpt2+kth-k2-s8+auto+seed2",
    ]
    assert [model for task, model in built.cases("accuracy") if task == "piqa"] == ["gpt2"]
    assert built.tuning("gpt2+boolq+paper+seed7")[:4] == ("gpt2", "boolq", "paper", 7)


def test_stages_that_need_weights_pass_over_a_served_model_and_say_so():
    built = study(
        stages=[x.name for x in STAGES[:-1]],
        models=[SERVED],
        tasks=["kth-k2-s8"],
        finetune=[{"model": "model", "task": "piqa"}],
    )
    assert built.cases("accuracy") == [("kth-k2-s8", "model")]
    said = {line["stage"] for line in built.skipped() if "served" in line["reason"]}
    assert said == {"finetune", "attention", "explanations", "pruning", "probing"}
    assert not any(built.cases(stage) for stage in said)


def test_a_seed_reaches_only_the_jobs_that_use_it(tmp_path):
    targets = [f"results/scores/piqa/{name}.csv" for name in ("gpt2/k0", "gpt2/k5", "gpt2+piqa+quick/k0")]
    output = snakemake(tmp_path, "--dry-run", "-p", *targets, "--config", "seed=7").stdout
    assert set(re.findall(r"--out (\S+) .*--seed=7", output)) == {
        "results/items/piqa/eval-k5.jsonl",
        "results/fine-tuned/gpt2+piqa+quick.json",
    }


def test_a_task_and_a_suite_keep_their_own_shots_and_metrics(tmp_path):
    questions = {
        "name": "mine",
        "eval": [{"question": "Hot?", "A": "ice", "B": "fire", "answer": "B"}],
        "shots": 1,
    }
    tasks = ["core", "olmes-letters", {"name": "piqa", "shots": 2}, "arc-easy", "lambada", questions]
    built = study(
        models="gpt2", tasks=tasks, shots=[0, 5], data_dir=str(tmp_path), accuracy={"metric": "acc_pmi"}
    )
    names = ["core-copa", "core-piqa", "olmes-boolq-letters", "piqa", "arc-easy", "mine"]
    assert [built.grid[name, "gpt2"] for name in names] == [[0], [10], [5], [2], [0, 5], [1]]
    assert [built.metric(name) for name in names[1:4]] == ["acc_per_token", "acc", "acc_pmi"]
    parts = [Path(built.asked_items(name, "gpt2", 5)).stem for name in ("core-piqa", "arc-easy", "lambada")]
    assert parts == ["eval-k5", "heldout-k5", "eval-k5"]  # data_dir has no training file for ARC
    roles = task_roles(built)
    assert (roles["core-copa"].suite, roles["core-copa"].in_average, roles["piqa"].own_shots) == (
        "core",
        False,
        (2,),
    )


def test_a_long_evaluation_is_sharded_and_a_large_model_asks_for_more():
    assert not shard_files(study(), "hellaswag", "gpt2", "0")
    assert len(shard_files(study(), "hellaswag", "llama-2-70b", "0")) > 10
    shard = shard_work(study(), "hellaswag", "llama-2-70b", "0", "0", "30")
    assert shard.gpus(available=16) * 40 > 69 * 4
    assert shard.megabytes() > 69_000 * 4
    small = scores_work(study(), "hellaswag", "gpt2", "0")
    assert (small.gpus(available=16), small.gpus(available=0)) == (1, 0)


def test_another_format_of_the_trained_task_is_measured_on_the_held_out_half(tmp_path):
    (tmp_path / "q.csv").write_text("question,A,B,answer\nWhat melts?,ice,stone,A\n")
    entry = {"model": "gpt2", "task": "q", "recipe": "auto", "also_on": ["q-letters", "piqa"]}
    built = study(tasks=[{"name": "q", "eval": str(tmp_path / "q.csv")}], finetune=entry)
    parts = [Path(built.measured_items(task, "gpt2+q+auto")).stem for task in entry["also_on"]]
    assert parts == ["heldout", "eval"]


def test_a_fine_tune_and_its_base_have_the_same_sample_though_the_task_has_no_training_file(tmp_path):
    write_questions(tmp_path / "q.csv", count=60)
    config = {"models": "gpt2", "tasks": [{"name": "q", "eval": str(tmp_path / "q.csv")}], "sample": 10}

    def rows(planned_study, part, sample=10):
        return [item.row for item in load_part(planned_study.task("q"), part, sample=sample).items]

    untuned, tuned = study(**config), study(**config, finetune={"model": "gpt2", "task": "q"})
    assert rows(tuned, "eval") == rows(tuned, "heldout") and len(rows(tuned, "eval")) == 10
    assert set(rows(tuned, "eval")).isdisjoint(rows(tuned, "train", None))
    assert rows(tuned, "eval", sample=60) == list(range(60))
    assert (
        set(rows(tuned, "heldout", 40)) < set(rows(tuned, "eval", 40)) and len(rows(tuned, "eval", 40)) == 40
    )
    assert rows(study(**config, shots=[0, 2]), "eval") == rows(tuned, "heldout")
    assert rows(untuned, "eval") == list(sample_places(60, 10, seed=0))


@pytest.mark.parametrize(
    ("kind", "words"),
    [("head", "answers through a fine-tuned head"), ("blend", "was fine-tuned on another task")],
)
def test_a_listed_checkpoint_with_a_head_or_a_blend_gets_a_notice(tmp_path, kind, words):
    (save_tiny(tmp_path / "tuned", "gpt2") / f"choice_{kind}.safetensors").touch()
    (notice,) = notices(study(models=[{"name": "mine", "path": str(tmp_path / "tuned")}, "gpt2"]))
    assert notice.startswith(f"mine {words}")


def test_a_model_with_heads_off_is_not_fine_tuned():
    with pytest.raises(UserError, match="heads switched off"):
        tuning_of(study(models={"id": "gpt2", "name": "less", "heads_off": [[0, 1]]}), "less+piqa+auto")
