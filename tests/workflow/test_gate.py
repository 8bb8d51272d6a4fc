"""The exit status of `--fail-if-worse`, and what it says. A stand-in takes the place of the workflow."""

import os
import signal
import time
from pathlib import Path

import pytest

from senselens.errors import UserError
from senselens.files import write_json
from senselens.workflow import command, gate
from senselens.workflow.execution import notices
from senselens.workflow.gate import judge
from senselens.workflow.run_notes import RunNotes, write_notes
from trainer_folder import Trainer, plan

ENTRIES = [{"name": "run", "path": "out"}]


@pytest.fixture(autouse=True)
def in_a_study_without_pauses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gate.time, "sleep", lambda _: None)
    summarise()


def summarise(**lists):
    write_json(Path("results/summary.json"), {"judged": [], "worse": [], "not_judged": [], **lists})


def cut_short(folder, seconds_ago):
    weights, when = folder / "model.safetensors", time.time() - seconds_ago
    weights.write_bytes(weights.read_bytes()[:-8])
    for path in folder.iterdir():
        os.utime(path, (when, when))
    return weights


def gate_on_run(*finished_steps, folder=Path()):
    finished = [f"out/checkpoint-{step}" for step in finished_steps]
    return judge(folder, RunNotes(ENTRIES, scorable=finished, has_current_report=True)).announce()


@pytest.mark.parametrize(
    ("lists", "status", "last_line"),
    [
        ({"judged": ["A is as B."]}, 0, "The gate passed"),
        ({"judged": ["A is as B."], "not_judged": ["C has other shots."]}, 4, "could not judge"),
        ({"worse": ["D fell."], "not_judged": ["C has other shots."]}, 3, "something is worse"),
    ],
)
def test_the_gate_prints_every_sentence_and_then_whether_it_passed(lists, status, last_line, capsys):
    summarise(**lists)
    assert judge(Path(), RunNotes(has_current_report=True)).announce() == status
    said = capsys.readouterr().err
    assert all(text in said for (text,) in lists.values()) and last_line in said.splitlines()[-1]


@pytest.mark.parametrize(
    ("notes", "status"),
    [
        ({"failures": ["Out of memory."], "has_current_report": True}, 3),
        ({"failures": ["Out of memory."]}, 4),  # The summary on disk is from an earlier run.
        ({}, 1),  # an error in the config
    ],
)
def test_after_an_error_only_a_current_report_counts(notes, status, monkeypatch, capsys):
    summarise(worse=["D fell."])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(command.Command, "run", lambda self: write_notes(self.notes_file, **notes) or 1)
    assert command.run_snakemake(["--fail-if-worse"]) == status
    said = capsys.readouterr().err
    assert ("Out of memory." in said) == (status != 1) and ("D fell." in said) == (status == 3)


def test_a_run_that_made_no_report_does_not_pass_on_an_earlier_one():
    with pytest.raises(UserError, match="needs the report"):
        judge(Path(), RunNotes())


@pytest.mark.parametrize("seconds_ago", [0, 3600])
def test_a_newest_checkpoint_that_was_cut_short_is_not_judged(seconds_ago, capsys):
    trainer = Trainer()
    trainer.save_steps(100, 200)
    cut_short(trainer.save("checkpoint-300", 300), seconds_ago)
    assert gate_on_run(100, 200) == 4
    said = capsys.readouterr().err
    assert "Not judged: out/checkpoint-300 is the newest checkpoint" in said
    if seconds_ago:
        assert "Waiting" not in said and "being written" not in said + next(notices(plan()))


def test_a_checkpoint_that_is_being_written_is_named_and_does_not_fail_the_gate(monkeypatch, capsys):
    trainer = Trainer()
    trainer.save_steps(100)
    weights = cut_short(trainer.save("checkpoint-200", 200), seconds_ago=0)
    monkeypatch.setattr(gate, "SIGN_OF_LIFE_SECONDS", 3600)
    monkeypatch.setattr(gate.time, "sleep", lambda _: weights.write_bytes(weights.read_bytes() + b"0"))
    assert gate_on_run(100) == 0
    said = capsys.readouterr().err
    assert "Waiting up to" in said and "out/checkpoint-200 is being written at this moment" in said


def test_a_checkpoint_that_was_finished_during_the_run_is_named(capsys):
    Trainer().save_steps(100, 200)
    assert gate_on_run(100) == 0 and "out/checkpoint-200 was finished after" in capsys.readouterr().err


def test_an_old_broken_checkpoint_passes_but_the_first_of_a_new_run_in_the_folder_does_not():
    trainer = Trainer()
    trainer.save_steps(100, 200, 1000)
    Path("out/checkpoint-200/model.safetensors").write_bytes(b"")
    assert gate_on_run(100, 1000) == 0
    cut_short(trainer.save("checkpoint-50", 50), seconds_ago=3600)
    assert gate_on_run(100, 1000) == 4


def test_a_final_model_that_was_cut_short_is_not_kept_alive_by_a_log_beside_it(capsys):
    trainer = Trainer()
    trainer.save_steps(100)
    cut_short(trainer.save("", 200), seconds_ago=3600)
    Path("out/train.log").write_text("Still here.")
    assert gate_on_run(100) == 4 and "Waiting" not in capsys.readouterr().err


def test_a_newest_checkpoint_in_another_format_is_not_judged_also_from_another_folder(monkeypatch, capsys):
    Trainer().save_steps(100)
    Path("out/checkpoint-200").mkdir()
    Path("out/checkpoint-200/lit_model.pth").write_text("")
    study = Path.cwd()
    monkeypatch.chdir("results")
    assert gate_on_run(100, folder=study) == 4 and "litgpt convert_from_litgpt" in capsys.readouterr().err
