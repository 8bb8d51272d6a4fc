"""Watching and holding. A stand-in takes the place of the workflow, and the watch's pauses play a script."""

import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from senselens.files import write_json
from senselens.files.paths import ITEMS, MODEL, SCORES
from senselens.models.fetch import fetch_model
from senselens.stages.accuracy.scores import score_items
from senselens.tasks.splits import make_items
from senselens.workflow import holding, watch
from senselens.workflow.run_notes import WAITING, write_notes
from senselens.workflow.watch import Watcher, WatchLoop
from trainer_folder import TASK, Trainer, plan

NOTES = Path("notes.json")
FAILURE = ["run@200: A score is not a number."]


@pytest.fixture
def trainer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_notes(NOTES, entries=[{"name": "run", "path": "out"}], config_files=["config.yaml"])
    write_json(Path("results/summary.json"), {"worse": []})
    Path("config.yaml").write_text("")
    trainer = Trainer()
    trainer.save_steps(100)
    return trainer


@pytest.fixture
def watched(trainer, monkeypatch):
    def watch_through(outcomes, events=(), has_gate=False):
        """Each run has the next outcome, which is a status or failures. Each pause brings the next event."""
        outcomes, events = list(outcomes), list(events)

        def run():
            outcome = outcomes.pop(0)
            failures = outcome if isinstance(outcome, list) else []
            write_notes(NOTES, failures=failures, has_current_report=outcome == 0)
            return 1 if failures else outcome

        def pause(_):
            if not events:
                raise KeyboardInterrupt
            events.pop(0)()
            loop.watcher.look()

        monkeypatch.setattr(watch.time, "sleep", pause)
        loop = WatchLoop(run, NOTES, has_gate)
        status = loop.until_it_ends()
        assert not outcomes and not events
        return status

    return watch_through


def held():
    return sorted(path.name for path in Path("results/history").glob("*/*/held/*"))


def score(model, task=TASK, sample=4, **options):
    items, model_file = Path(ITEMS.format(task=task, part="eval")), Path(MODEL.format(model=model))
    study = plan(tasks=[task])
    make_items(items, study.task(task), "eval", sample=sample)
    fetch_model(model_file, study.models[model])
    out = Path(SCORES.format(task=task, model=model, shots=0))
    score_items(out, model_file, items, "float32", choices_alone=False, **options)


def release_scored(precision="float32", **config):
    study = plan(**config)
    scored = holding.scored_histories(study, lambda _: precision)
    return "\n".join(holding.release_scored(study, scored, holding.histories_with_holds()))


def fail_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.fixture
def results_on_another_disk(monkeypatch):
    link = os.link
    refuse = fail_with(errno.EXDEV)
    monkeypatch.setattr(os, "link", lambda a, b: (refuse if "results" in Path(b).parts else link)(a, b))


def test_a_typo_in_the_config_releases_nothing_and_mending_it_starts_a_run(trainer, watched):
    steps = range(200, 900, 100)
    events = [lambda x=x: (trainer.save_steps(x), trainer.delete(x - 100)) for x in steps]
    events.append(lambda: os.utime("config.yaml", (0, 0)))
    assert watched([1] * len(events) + [0], events) == 0
    assert held() == [f"checkpoint-{step}" for step in (100, *steps)]


def test_a_checkpoint_is_released_only_with_scores_for_all_items_of_all_tasks_as_they_are_asked(trainer):
    Watcher(NOTES).look()
    trainer.delete(100)
    assert "held/checkpoint-100" in release_scored() and held()
    score("run@100", shard=(0, 2))
    assert release_scored() and held()
    score("run@100", shard=(1, 2))
    assert release_scored(tasks=[TASK, "starter-blank"]) and release_scored("bfloat16") and held()
    make_items(Path(ITEMS.format(task=TASK, part="eval")), plan().task(TASK), "eval", sample=6)
    assert release_scored() and held()
    score("run@100", sample=6)
    assert not release_scored() and not held()


def test_a_task_named_held_keeps_its_scores_when_the_weights_are_released(trainer):
    Watcher(NOTES).look()
    (history,) = holding.histories_with_holds()
    (history / "held/scores.csv").write_text("row")
    holding.release(history)
    assert held() == ["scores.csv"] and not holding.histories_with_holds()


def test_a_task_that_does_not_apply_keeps_no_checkpoint_held(trainer):
    Watcher(NOTES).look()
    skipped = Path(SCORES.format(task="starter-blank", model="run@100", shots=0))
    write_json(Path(f"{skipped}.provenance.json"), {"format_version": 1, "passed_over": "it does not apply"})
    skipped.touch()
    score("run@100")
    model_file, spec = Path(MODEL.format(model="run@100")), plan().models["run@100"]
    fetch_model(model_file, replace(spec, place="deleted"))  # It was skipped because its weights were gone.
    assert release_scored(tasks=[TASK, "starter-blank"]) and held()
    fetch_model(model_file, spec)
    assert not release_scored(tasks=[TASK, "starter-blank"]) and not held()


@pytest.mark.parametrize("has_links", [True, False], ids=["links", "copies"])
def test_checkpoints_are_held_with_results_on_another_disk(
    trainer, results_on_another_disk, has_links, monkeypatch
):
    if not has_links:
        monkeypatch.setattr(os, "link", fail_with(errno.EPERM))
    watcher = Watcher(NOTES)
    watcher.look()
    assert Path("out/checkpoint-100/model.safetensors").stat().st_nlink == 1 + has_links
    trainer.save_steps(200)
    trainer.delete(100)
    watcher.look()
    assert {name: x.place for name, x in plan().models.items()} == {"run@100": "folder", "run@200": "folder"}
    score("run@100")
    score("run@200")
    assert not release_scored() and not held()
    assert [path.name for path in Path("out").iterdir()] == ["checkpoint-200"]


def test_weights_that_are_held_in_the_training_folder_are_followed_or_missed(
    trainer, results_on_another_disk
):
    trainer.save_steps(200)
    Watcher(NOTES).look()
    trainer.delete(100)
    Path("out").rename("moved")
    assert "The next run scores them" in release_scored(entry={"path": "moved"})
    assert plan({"path": "moved"}).models["run@100"].place == "folder"
    shutil.rmtree(Path("moved", holding.HIDDEN))
    assert "checkpoint-100 lacks scores" in release_scored(entry={"path": "moved"})


def test_a_checkpoint_whose_held_weights_the_user_deletes_is_named_once(trainer, results_on_another_disk):
    Watcher(NOTES).look()
    shutil.rmtree(release_scored().splitlines()[1].strip())
    assert "no longer held" in release_scored() and not release_scored()
    assert not held() and not Path("out", holding.HIDDEN).exists()


@pytest.mark.parametrize("name", ["run", "renamed"])
def test_what_release_3_held_is_scored_and_released(trainer, name):
    trainer.save_steps(200)
    plan().folders[0].remember()
    Path("results/history/run/.folder.json").unlink()
    shutil.move("out/checkpoint-100", Path(plan().models["run@100"].history, "held/checkpoint-100"))
    Path("results/history/run").rename(f"results/history/{name}")
    plan().folders[0].remember()
    assert release_scored() and held()
    score("run@100")
    assert not release_scored() and not held()


def test_a_crowded_disk_is_named_at_once_and_only_once(trainer, monkeypatch, capsys):
    watcher, usage = Watcher(NOTES), shutil.disk_usage(".")
    with monkeypatch.context() as crowded:
        crowded.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
        watcher.look()
        Path("out/log").touch()
        assert watcher.look() and not held()
    assert capsys.readouterr().err.count("out/checkpoint-100 cannot be held") == 1
    Path("out/log").unlink()
    assert watcher.look() and held()


def test_a_full_disk_is_named_at_once_and_the_watch_goes_on_when_there_is_room(trainer, monkeypatch, capsys):
    watcher = Watcher(NOTES)
    with monkeypatch.context() as full:
        full.setattr(Path, "write_text", fail_with(errno.ENOSPC))
        assert not watcher.look() and not watcher.look()
    assert capsys.readouterr().err.count("No space left on device") == 1
    assert watcher.look() and held()


def test_nothing_is_held_that_is_scored_or_that_the_study_does_not_score(trainer):
    write_notes(NOTES, ignored=["run"])
    assert Watcher(NOTES).look() and not held()
    write_notes(NOTES, ignored=[], scored=[plan().models["run@100"].history])
    assert Watcher(NOTES).look() and not held()


def test_a_failure_ends_a_watch_with_a_gate_after_one_more_attempt(trainer, watched, capsys):
    assert watched([0, FAILURE, FAILURE], [lambda: trainer.save_steps(200)], has_gate=True) == 4
    assert f"Not judged: A job failed. {FAILURE[0]}" in capsys.readouterr().err


def test_a_watch_goes_on_after_a_failure_that_passes_and_without_a_gate(trainer, watched):
    assert watched([FAILURE, 0, 0], [lambda: trainer.save_steps(200)], has_gate=True) == 0
    assert watched([FAILURE, FAILURE], [lambda: trainer.save_steps(300)]) == 0


def test_something_worse_ends_the_watch(watched):
    write_json(Path("results/summary.json"), {"worse": ["It fell."]})
    assert watched([0], has_gate=True) == 3


def test_a_gate_that_is_stopped_with_something_left_to_judge_has_not_passed(trainer, watched):
    assert watched([0, 1], [lambda: trainer.save_steps(200)], has_gate=True) == 1
    assert watched([WAITING], has_gate=True) == 4
    assert watched([0], [Path("out/checkpoint-300").mkdir], has_gate=True) == 4


def test_a_gate_that_is_stopped_just_after_a_new_checkpoint_has_not_passed(trainer, watched, capsys):
    def save_and_stop():
        trainer.save_steps(200)
        raise KeyboardInterrupt

    assert watched([0], [save_and_stop], has_gate=True) == 4
    assert "checkpoint-200 had no scores yet" in capsys.readouterr().err


@pytest.mark.parametrize(
    "entry", [{"name": "run", "path": "otu"}, {"path": "otu"}, {"name": "run", "runs": "o*x"}]
)
def test_holding_goes_on_after_a_typo_in_the_path_and_mending_it_starts_a_run(trainer, watched, entry):
    watcher = Watcher(NOTES)
    watcher.look()
    write_notes(NOTES, entries=[entry])
    trainer.save_steps(200)
    watcher.look()
    assert held() == ["checkpoint-100", "checkpoint-200"]
    assert watched([WAITING, 0], [lambda: os.utime("config.yaml", (0, 0))]) == 0


def test_a_gate_runs_again_for_as_long_as_the_trainer_deletes_what_it_is_scoring(trainer):
    steps = [200, 300, 400]

    def run():
        write_notes(NOTES, has_current_report=True)
        write_json(Path("results/summary.json"), {"worse": [], "not_judged": ["It is deleted."] * len(steps)})
        if steps:
            trainer.save_steps(steps[0])
            trainer.delete(steps.pop(0) - 100)
        return 0

    assert WatchLoop(run, NOTES, has_gate=True).run_and_judge() == 0 and len(held()) == 4


@pytest.mark.parametrize(("has_gate", "first_status"), [(True, 0), (True, WAITING), (False, 0)])
def test_a_gate_is_patient_with_an_incomplete_checkpoint_until_it_has_long_been_quiet(
    watched, has_gate, first_status, capsys
):
    Path("out/checkpoint-200").mkdir()
    (begun := Path("out/checkpoint-200/config.json")).write_text("{}")
    events = [begun.touch, begun.touch, lambda: os.utime(begun, (0, 0))]
    assert watched([first_status], events, has_gate) == (4 if has_gate else 0)
    assert ("Not judged: out/checkpoint-200 is the newest" in capsys.readouterr().err) == has_gate
