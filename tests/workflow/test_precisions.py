"""What the planner decides for `precision: auto`, and what its jobs then get. The GPUs are made up."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

from senselens.files import write_json
from senselens.models.gpus import Gpu
from senselens.stages.accuracy.plan import shard_work
from senselens.stages.attention.plan import heads_work, maps_work
from senselens.stages.explanations.plan import explaining_work
from senselens.stages.finetune.plan import frozen_work, steps_work, training_work
from senselens.stages.patching.plan import patching_work
from senselens.stages.probing.plan import features_work
from senselens.stages.pruning.plan import pruning_work
from senselens.stages.robustness.plan import answering_work
from senselens.workflow import execution, precisions
from senselens.workflow.execution import Execution
from senselens.workflow.local_gpus import LocalGpus
from small_study import snakemake
from trainer_folder import Trainer

H100, T4 = Gpu("cuda", 0, "H100", int(85e9)), Gpu("cuda", 0, "T4", int(16e9), computes_bfloat16=False)
APPLE = Gpu("mps", 0, "Apple", int(12e9))
TASK = "starter-choice"


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """A hub without a cache. `files` is by id and revision, and `requests` counts the downloads."""
    state = SimpleNamespace(files={}, requests=0)

    def model_info(name, revision=None, **_):
        return SimpleNamespace(
            sha="0" * 40, siblings=[SimpleNamespace(rfilename=file) for file in state.files[name, revision]]
        )

    def download(name, file, revision, cache_dir, **_):
        state.requests += 1
        write_json(Path(cache_dir, file), state.files[name, revision][file])
        return str(Path(cache_dir, file))

    monkeypatch.chdir(tmp_path)
    Path(".snakemake").mkdir()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "is_offline_mode", lambda: False)
    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return state


@pytest.fixture
def told(monkeypatch):
    lines = []
    for module in (execution, precisions):
        monkeypatch.setattr(module, "tell", lines.append)
    return lines


@pytest.fixture
def plan(monkeypatch):
    def planned(models, gpus=(H100,), *, resources=None, is_local=True, is_planner=True, **config):
        stated = resources or {}
        stand_in = SimpleNamespace(
            config_files=[],
            is_planner=is_planner,
            is_local=is_local,
            is_dry_run=False,
            uses_conda=False,
            stated_resource=stated.get,
            resource=lambda name, default: stated[name] if name in stated else default(),
            after_success=lambda _: None,
            run_within=lambda _: None,
            judge_by_content=lambda *_: None,
        )
        monkeypatch.setattr(execution, "Snakemake", lambda _: stand_in)
        monkeypatch.setattr(execution, "end_with_owner", lambda: None)
        monkeypatch.setattr(execution, "find_gpus", lambda: LocalGpus(list(gpus), list(gpus)))
        Path("config.yaml").write_text(json.dumps({"models": models, "tasks": [TASK], **config}))
        return Execution(SimpleNamespace(basedir="/"), {})

    return planned


def decided(run):
    return {model: run.precisions.of(model) for model in [*run.study.models, *run.study.tunings]}


def whole(dtype):
    return {"config.json": {"dtype": dtype}, "model.safetensors": ""}


def store_as(dtype, *folders):
    for folder in folders:
        write_json(Path(folder, "config.json"), {"dtype": dtype})


def announced(run, told):
    launch = SimpleNamespace(model=True)
    run.name_devices([SimpleNamespace(launch=launch, wildcards={"model": x}) for x in run.study.models])
    return " ".join(told)


@pytest.mark.parametrize(
    ("gpus", "settings", "expected"),
    [
        ([H100], {}, "bfloat16"),
        ([APPLE], {}, "bfloat16"),
        ([], {}, "float32"),
        ([T4], {}, "float32"),
        ([H100, T4], {}, "float32"),
        ([H100], {"resources": {"gpu": 0}}, "float32"),
        ([H100], {"precision": "float32"}, "float32"),
        ([T4], {"precision": "bfloat16"}, "bfloat16"),
        ([], {"resources": {"gpu": 16}, "is_local": False}, "float32"),
        ([H100], {"resources": {"gpu": 1}, "is_local": False}, "float32"),  # only the login node's is seen
        ([H100], {"resources": {"gpu": 16}}, "float32"),  # the same in a dry run, which counts as local
        ([T4], {"resources": {"gpu": 16, "gpu_bfloat16": 1}, "is_local": False}, "bfloat16"),
        ([], {"resources": {"gpu": 0, "gpu_bfloat16": 1}, "is_local": False}, "float32"),
    ],
)
def test_every_kind_of_model_goes_by_the_hardware(plan, hub, gpus, settings, expected):
    hub.files["a/hub", None] = hub.files["a/hub", "step1"] = whole("bfloat16")
    hub.files["a/hub-lora", None] = {"adapter_config.json": {"base_model_name_or_path": "a/hub"}}
    write_json(Path("lora/adapter_config.json"), {"base_model_name_or_path": "a/hub"})
    write_json(Path("moved-lora/adapter_config.json"), {"base_model_name_or_path": "/gone"})
    Trainer("out").save_steps(100)
    store_as("bfloat16", "folder", "out/checkpoint-100")
    models = ["folder", "out", "a/hub", "a/hub-lora", "lora", {"path": "moved-lora", "base": "folder"}]
    models.append({"name": "revisions", "id": "a/hub", "revisions": ["step1"]})
    assert list(decided(plan(models, gpus, **settings)).values()) == [expected] * 7
    assert bool(hub.requests) == (expected == "bfloat16" and "precision" not in settings)


def test_a_series_has_one_precision_and_the_terminal_names_it(plan, hub, told):
    for revision, dtype in {"step1": "bfloat16", "step2": "bfloat16", "step3": "float32"}.items():
        hub.files["a/b", revision] = whole(dtype)
    Trainer("out").save_steps(100, 200)
    store_as("bfloat16", "out/checkpoint-100")
    half = {"name": "half", "id": "a/b", "revisions": ["step1", "step2"]}
    run = plan([half, {"name": "mixed", "id": "a/b", "revisions": ["step1", "step3"]}, "out"])
    assert list(decided(run).values()) == ["bfloat16"] * 2 + ["float32"] * 4
    assert announced(run, told) == "Models run on 1 × H100, in bfloat16 (half) and float32 (mixed, out)."


def test_a_model_with_the_name_of_a_series_has_its_own_precision(plan, hub):
    hub.files = {("a/b", None): whole("bfloat16"), ("a/b", "step1"): whole("float32")}
    run = plan(["a/b", {"id": "a/b", "revisions": ["step1"]}])
    assert decided(run) == {"b": "bfloat16", "b@1": "float32"}


@pytest.mark.parametrize(("first", "later", "kept"), [([H100], [], "bfloat16"), ([], [H100], "float32")])
def test_a_folder_of_checkpoints_keeps_its_first_precision(plan, first, later, kept):
    Trainer("out").save_steps(100, 200)
    store_as("bfloat16", "out/checkpoint-100", "out/checkpoint-200")
    run = plan(["out"], first)
    run.study.folders[0].remember()
    run.precisions.remember()
    shutil.rmtree("out/checkpoint-100")
    other = "float32" if kept == "bfloat16" else "bfloat16"
    once = plan(["out"], later, precision=other)
    once.precisions.remember()
    assert set(decided(once).values()) == {other}
    assert decided(plan(["out"], later)) == {"out@100": kept, "out@200": kept}


def test_a_precision_that_is_named_does_not_become_that_of_auto_on_the_same_folder(plan):
    Trainer("out").save_steps(100)
    models = [{"name": "half", "path": "out", "precision": "bfloat16"}, {"name": "full", "path": "out"}]
    for _ in range(2):
        run = plan(models, [])
        for folder in run.study.folders:
            folder.remember()
        run.precisions.remember()
        assert decided(run) == {"half@100": "bfloat16", "full@100": "float32"}


def test_the_decision_is_the_same_without_the_hub_and_after_the_download(plan, hub, told):
    assert decided(plan(["a/b"])) == {"b": "float32"}  # this failure is not remembered
    assert "b is planned in float32, as its config could not be read" in told[0]
    hub.files["a/b", None] = whole("bfloat16")
    assert decided(plan(["a/b"])) == {"b": "bfloat16"}
    assert not Path("cache").exists()
    hub.files.clear()
    assert decided(plan(["a/b"])) == {"b": "bfloat16"}
    shutil.rmtree(".snakemake")
    store_as("bfloat16", f"cache/models--a--b/snapshots/{'0' * 40}")
    Path("cache/models--a--b/refs").mkdir()
    Path("cache/models--a--b/refs/main").write_text("0" * 40)
    assert decided(plan(["a/b"])) == {"b": "bfloat16"}
    assert (hub.requests, len(told)) == (1, 1)


def test_an_adapter_that_is_its_own_base_gets_a_warning(plan, told):
    write_json(Path("lora/adapter_config.json"), {"base_model_name_or_path": "lora"})
    assert decided(plan(["lora"])) == {"lora": "float32"}
    assert "no whole model" in told[0]


@pytest.mark.parametrize(("stated", "expected"), [({"gpu_bfloat16": 1}, "bfloat16"), ({}, "float32")])
def test_a_job_on_a_cluster_takes_the_planners_decision(plan, told, stated, expected):
    store_as("bfloat16", "half")
    planner = plan(["half"], [], resources={"gpu": 16, **stated}, is_local=False)
    assert ("set the resource gpu_bfloat16" in announced(planner, told)) == (not stated)
    planner.precisions.hand_over()
    for gpus in ([], [H100], [T4]):  # a job that merges shards has none
        job = plan(["half"], gpus, resources={"gpu": len(gpus)}, is_planner=False)
        assert decided(job) == {"half": expected}
    assert decided(plan(["half"], [])) == {"half": "float32"}  # the next planner decides anew


def test_a_fine_tuned_model_is_stored_in_float32(plan):
    store_as("bfloat16", "half")
    recipes = {
        "full": {"base": "quick", "tune": "all", "mixed_precision": "gpu"},
        "mixed": {"base": "quick", "tune": "lora", "mixed_precision": "gpu"},
        "exact": {"base": "quick", "tune": "lora", "mixed_precision": "never"},
    }
    config = {"recipes": recipes, "finetune": [{"model": "half", "task": TASK, "recipe": list(recipes)}]}
    assert list(decided(plan(["half"], **config)).values()) == ["bfloat16"] + ["float32"] * 3


def test_every_stage_sizes_its_jobs_by_the_precision_that_they_load(plan, monkeypatch):
    monkeypatch.setattr("senselens.study.study.estimate_billions", lambda _: 32)
    store_as("bfloat16", "half")
    tuning = {"finetune": [{"model": "half", "task": TASK, "recipe": "quick"}]}
    tuned = f"half+{TASK}+quick"

    def saved_gigabytes(work_of, **wildcards):
        auto, exact = plan(["half"], **tuning), plan(["half"], precision="float32", **tuning)
        return exact.work(work_of, wildcards).gigabytes - auto.work(work_of, wildcards).gigabytes

    two_bytes_each = 1.25 * 32 * 2
    for work_of in (maps_work, explaining_work, patching_work, pruning_work, answering_work):
        assert saved_gigabytes(work_of, task=TASK, model="half") == two_bytes_each
    assert saved_gigabytes(heads_work, model="half") == two_bytes_each
    assert saved_gigabytes(features_work, task="kth-k2-s4", model="half", shots="0") == two_bytes_each
    assert saved_gigabytes(frozen_work, task=TASK, model=tuned) == two_bytes_each  # it loads the base
    assert saved_gigabytes(training_work, model=tuned) == 0
    for work_of in (steps_work, explaining_work):  # they load the checkpoint, which is float32
        assert saved_gigabytes(work_of, task=TASK, model=tuned) == 0
    scoring = {"task": TASK, "model": "half", "shots": "0"}
    assert plan(["half"], [H100, H100]).resources_for(shard_work)["gpu"](scoring) == 1
    on_cpu = plan(["half"], [], precision="bfloat16")  # where the weights are read in float32
    assert on_cpu.work(shard_work, scoring).megabytes() > 32_000 * 4


def test_the_rules_hand_each_job_its_models_decided_precision(tmp_path):
    store_as("bfloat16", "half")
    config = {"models": ["half"], "tasks": [TASK], "stages": ["accuracy", "finetune", "attention"]}
    config["finetune"] = [{"model": "half", "task": TASK, "recipe": "quick"}]
    Path("config.yaml").write_text(json.dumps(config))
    shown = snakemake(tmp_path, "--dry-run", "-p", "--resources", "gpu=8", "gpu_bfloat16=1").stdout
    handed = {
        (step, f"{TASK}+quick" in model, re.findall(r"b?float\d+|auto", precision)[-1])
        for step, model, precision in re.findall(r"\.(\w+) --models? (\S+) .*--precisions?=(.*)", shown)
    }
    assert {("score_items", False, "bfloat16"), ("score_items", True, "float32")} <= handed
    assert ("score_frozen", False, "bfloat16") in handed
    assert '--precisions=["float32", "bfloat16"]' in shown
    assert "auto" not in {precision for *_, precision in handed}
