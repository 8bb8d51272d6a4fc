"""Plain strings in `models` and `tasks`, as the command line gives them, become the study's entries."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from senselens.errors import UserError
from senselens.files import write_csv
from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.study.entries import NoCheckpointYet
from senselens.workflow.compare import study_of_results
from senselens.workflow.read_config import read_config
from small_study import write_questions
from trainer_folder import TASK, Trainer


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(waits=False, **config):
    return build_study(read_config([], {"models": "tiny-neo", "tasks": TASK} | config), STAGES, waits)


def save_models(*folders):
    for step, folder in enumerate(folders):
        Trainer(folder).save("", step)


def write_results(*folders, **columns):
    for folder in folders:
        rows = pd.DataFrame({"task": "code", "item": range(4), "value": [0, 1, 1, 1], **columns})
        write_csv(Path(folder, "results.csv"), rows)


@pytest.mark.parametrize(
    "models", ["tiny-neo,out/", " tiny-neo, out/,", ["tiny-neo", "out"], ["tiny-neo,out"]]
)
def test_a_folder_of_checkpoints_is_named_after_the_folder(models):
    Trainer().save_steps(100, 200)
    assert list(plan(models=models).models) == ["tiny-neo", "out@100", "out@200"]


def test_commas_separate_tasks_stages_and_shots():
    study = plan(tasks="piqa,piqa-letters", stages="accuracy,audit", shots="0,2")
    assert list(study.tasks) == ["piqa", "piqa-letters"]
    assert (study.config.stages, study.config.shots) == (["accuracy", "audit"], [0, 2])
    assert len(plan(tasks=",".join(f"kth-k1-s{size}" for size in range(2, 9)) + ",piqa" * 60).tasks) == 8


def test_a_comma_in_a_path_or_in_an_entrys_name_separates_nothing():
    save_models("runs/lr=1,bs=8", "runs/lr=2,bs=8-s0", "runs/lr=2,bs=8-s1")
    write_questions("a,b.csv")
    study = plan(
        models="tiny-neo,runs/lr=1,bs=8,runs/lr=2,bs=8-s*",
        tasks=[{"name": "c,d", "eval": "a,b.csv"}, "c,d-letters", "a,b.csv"],
    )
    assert list(study.models) == ["tiny-neo", "lr=1,bs=8", "lr=2,bs=8.s0", "lr=2,bs=8.s1"]
    assert list(study.tasks) == ["c,d", "c,d-letters", "a,b"]


def test_a_pattern_is_a_group_of_seeds_with_the_name_that_compare_gives_it():
    seeds = {"old": ["old.s0", "old.s1"], "new": ["new.s0", "new.s1"]}
    runs = ["old-s0", "old-s1", "new-s0", "new-s1"]
    save_models(*(f"runs/{run}" for run in runs))
    write_results(*(f"logs/{run}" for run in runs))
    assert plan(models="runs/old-s*,runs/new-s*").seeds == seeds
    assert plan(models="logs/old-s*,logs/new-s*", tasks="code").seeds == seeds
    assert study_of_results(["logs/old-s*", "logs/new-s*"], {}).seeds == seeds


def test_seeds_may_be_whole_runs_or_one_checkpoint_of_each():
    for seed, run in enumerate(["seed_a", "seed_b"]):
        Trainer(f"mix/{run}").save("final", seed)
    assert plan(models="mix/seed_*").seeds == plan(models="mix/seed_*/final").seeds
    assert plan(models="mix/seed_*").seeds == {"mix": ["mix.seed_a", "mix.seed_b"]}


@pytest.mark.parametrize("pattern", ["models/*", "models/lr-*"])
def test_models_are_never_averaged_unless_the_pattern_calls_them_seeds(pattern):
    save_models("models/lr-high", "models/lr-low")
    study = plan(models=pattern)
    assert not study.seeds and list(study.models) == ["lr-high", "lr-low"]


@pytest.mark.parametrize("pattern", ["out/step*", "out/s*", "out/*"])
def test_a_pattern_of_checkpoints_is_one_run_also_when_they_are_deleted(pattern):
    for step in (100, 200):
        Trainer().save(f"step{step}", step)
    plan(models=pattern).folders[0].remember()
    for step in (100, 200):
        study = plan(models=pattern)
        assert not study.seeds and study.config.models[0].path == pattern and "out@200" in study.models
        shutil.rmtree(f"out/step{step}")
    assert read_config([], {"models": pattern}).models[0].path == pattern


def test_a_pattern_of_logs_of_different_models_is_no_group_of_seeds():
    for model in ("small", "large"):
        write_results(f"logs/{model}", model=model)
    assert list(plan(models="logs/*", tasks="code").models) == ["logs.large", "logs.small"]


def test_folders_of_one_name_get_longer_names_and_the_others_keep_theirs():
    Trainer("a/out").save_steps(100)
    Trainer("b/out").save_steps(200)
    save_models("c/Base")
    assert list(plan(models="a/out,b/out/,c/Base").models) == ["a-out@100", "b-out@200", "base"]
    Trainer().save_steps(300)
    assert len(plan(models="out,a/out").series) == 2
    assert list(plan(models="c/Base,./c/Base/").models) == ["base"]


@pytest.mark.parametrize("models", ["out/", "out/checkpoint-*", "runs/old-s*"])
def test_a_watch_waits_for_the_first_checkpoint(models):
    with pytest.raises(NoCheckpointYet):
        plan(waits=True, models=models)


def test_a_file_of_questions_is_a_task_that_is_named_after_the_file():
    for path in map(Path, ("a/quiz.csv", "b/quiz.csv", "Exam.v2.csv")):
        path.parent.mkdir(exist_ok=True)
        write_questions(path)
    Path("piqa").mkdir()
    tasks = plan(tasks="Exam.v2.csv,a/quiz.csv,b/quiz.csv,piqa").tasks
    assert list(tasks) == ["Exam.v2", "a-quiz", "b-quiz", "piqa"] and tasks["piqa"].reader == "piqa"
    assert tasks["a-quiz"] == plan(tasks={"name": "a-quiz", "eval": "a/quiz.csv"}).tasks["a-quiz"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tasks": "piqa.csv,piqa"}, "another task that is named piqa"),
        ({"tasks": "pretraining,piqa.csv"}, "another task that is named piqa"),
        ({"tasks": "val/"}, "For held-out text, write {name: val, text: val/}"),
        ({"tasks": "piqa,hellaswog"}, "Did you mean 'hellaswag'"),
        ({"models": "runs/old-s*"}, r"no finished model or checkpoint in runs/old-s\*"),
    ],
)
def test_what_is_unclear_gets_a_message(config, message):
    write_questions("piqa.csv")
    Path("val").mkdir()
    with pytest.raises(UserError, match=message):
        plan(**config)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("llama-*", ["llama-sft", "llama-small"]),
        ("llama-s*", ["llama-sft", "llama-small"]),
        ("llama-s?*", ["llama-sft", "llama-small"]),
        ("m*", ["ma-step100", "mb-step200"]),
    ],
)
def test_models_are_neither_averaged_nor_joined_into_a_run(pattern, names):
    save_models(*(f"runs/{name}" for name in names))
    write_results(*(f"logs/{name}" for name in names))
    for study in (study_of_results([f"logs/{pattern}"], {}), plan(models=f"runs/{pattern}")):
        assert not study.seeds and not study.series and list(study.models) == names


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*-s*", ["a-s0", "a-s1", "b-s0", "b-s1"]),
        ("new-s*", ["new-s0", "new-s1", "new-sft"]),
        ("seed-*", ["seed-coder", "seed-oss"]),
        ("*-s*", ["a-s0", "b-s1"]),
        ("m-s*", ["m-s1-7b", "m-s2-70b"]),
    ],
)
def test_seeds_among_other_matches_are_refused(pattern, names):
    save_models(*(f"runs/{name}" for name in names))
    write_results(*(f"logs/{name}" for name in names))
    with pytest.raises(UserError, match="not named like the seeds of one variant"):
        plan(models=f"runs/{pattern}")
    with pytest.raises(UserError, match="not named like the seeds of one variant"):
        study_of_results([f"logs/{pattern}"], {})


def test_seeds_may_have_a_date_after_them_and_notes_beside_them():
    write_results("s1/new-s1-0412", "s1/new-s12-0413")
    Path("s1/new-summary.txt").write_text("Notes.")
    assert study_of_results(["s1/new-s*"], {}).seeds == {"new": ["new.s1-0412", "new.s12-0413"]}


@pytest.mark.parametrize("names", [["new-seedA", "new-seedB"], ["new-s1-7b", "new-s2-7b"]])
def test_seeds_may_have_letters_or_a_shared_ending(names):
    write_results(*names)
    assert len(study_of_results(["new-s*"], {}).seeds["new"]) == 2


def test_the_reference_is_not_one_match_of_its_pattern():
    write_results("old-run1", "old-run2", "new")
    with pytest.raises(UserError, match=r"The reference old-run\* matches 2 results"):
        study_of_results(["old-run*", "new"], {})
