"""From a config to a study and its jobs, without Snakemake."""

import re
from pathlib import Path

import pytest
import yaml

from senselens.errors import UserError
from senselens.files.code_hash import PACKAGE
from senselens.items import sample_places
from senselens.stages import STAGES
from senselens.stages.accuracy.plan import scores_work, shard_files, shard_work
from senselens.stages.finetune.plan import tuning_of
from senselens.study.build import build_study
from senselens.study.manifest import task_roles
from senselens.tasks.splits import load_part
from senselens.workflow.execution import notices
from senselens.workflow.read_config import WholeConfig, read_config
from small_study import ROOT, planned, snakemake, write_questions
from tiny_models import save_tiny

SERVED = {"id": "big/Model", "url": "http://127.0.0.1:1/v1"}


def study(**config):
    return build_study(read_config([], config), STAGES)


def test_the_commented_config_holds_the_defaults(tmp_path):
    template = PACKAGE / "init.yaml"
    assert read_config([template], {}) == WholeConfig(stages=["accuracy"])
    (tmp_path / "all.yaml").write_text(re.sub(r"(?m)^# (?=\w+:( +#.*)?$|  )", "", template.read_text()))
    stages = ["accuracy", "audit", "robustness", "attention", "pruning", "probing", "patching"]
    assert read_config([tmp_path / "all.yaml"], {}) == WholeConfig(stages=stages)


def test_the_constraints_and_the_conda_environment_agree():
    pins = yaml.safe_load((ROOT / "envs/senselens.yaml").read_text())["dependencies"][-1]["pip"]
    assert set(pins) <= set((ROOT / "envs/constraints.txt").read_text().splitlines())


def test_later_layers_win_and_lists_are_replaced(tmp_path):
    (tmp_path / "own.yaml").write_bytes(
        "\ufeffshots: [1, 2]\r\nseed: 3\r\npruning: {items: 7}\r\nprobing:\r\n".encode()
    )
    config = read_config([tmp_path / "own.yaml"], {"shots": 5, "pruning": {"order_items": "9"}})
    assert (config.shots, config.seed, config.pruning.items, config.pruning.order_items) == ([5], 3, 7, 9)


def test_one_entry_is_replaced_whole_and_null_works_at_any_depth(tmp_path):
    (tmp_path / "own.yaml").write_text("models: {name: less, id: gpt2, heads_off: [[5, 5]]}")
    overrides = {"models": {"id": "gpt2"}, "accuracy": {"shards": "null"}}
    config = read_config([tmp_path / "own.yaml"], overrides)
    assert (config.models[0].name, config.models[0].heads_off, config.accuracy.shards) == (None, [], None)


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
        ({"tasks": ["q.csv"]}, "{name: mine, eval: q.csv}"),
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


def test_broken_yaml_names_the_file_and_line(tmp_path):
    (tmp_path / "c.yaml").write_text("seed: 1\nmodels: [a\n")
    with pytest.raises(UserError, match=r"(?s)c\.yaml is not valid YAML.*line 2"):
        read_config([tmp_path / "c.yaml"], {})


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "c.yaml").write_text("limit: 20\nseed: 1\nlimit: null\n")
    with pytest.raises(UserError, match=r"(?s)`limit` is set twice.*line 3"):
        read_config([tmp_path / "c.yaml"], {})


def test_the_demo_has_work_in_every_stage():
    demo = build_study(read_config([ROOT / "config.yaml"], {}), STAGES)
    assert demo.chosen_stages == [stage.name for stage in STAGES] and all(map(demo.cases, demo.chosen_stages))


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


def test_the_papers_study_passes_a_dry_run(tmp_path):
    plan = planned(tmp_path, "--configfile", ROOT / "studies/paper.yaml")
    assert plan["fine_tune"] == 6 * (3 * 3 + 2)
    assert plan["score_shard"]


def test_the_probe_papers_grid_passes_a_dry_run(tmp_path, shared):
    plan = planned(
        tmp_path, "--configfile", ROOT / "studies/probing.yaml", "--config", f"data_dir={shared}/data"
    )
    assert plan["run_probes"] == 2 * 8 + 14 + 14 + 12


@pytest.mark.parametrize("path", sorted((ROOT / "studies").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_study_is_valid(path, tmp_path):
    built = build_study(read_config([path], {"data_dir": str(tmp_path)}), STAGES)
    assert all(built.cases(stage) for stage in built.config.stages)


def test_also_on_is_refused_for_a_head():
    with pytest.raises(UserError, match="Use `recipe: auto`"):
        study(finetune=[{"model": "gpt2", "task": "piqa", "recipe": "quick", "also_on": "boolq"}])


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
