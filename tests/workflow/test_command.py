"""What `senselens run` shows."""

import os
import pty
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from senselens.errors import UserError
from senselens.files import write_text
from senselens.workflow import command
from senselens.workflow.command import default_cores, wants_snakemakes_output
from small_study import SENSELENS, write_questions

RUN = [SENSELENS, "run", "--cores", "2"]


@pytest.fixture
def study(tmp_path):
    write_questions(tmp_path / "q.csv")
    (tmp_path / "config.yaml").write_text(
        "{stages: accuracy, models: tiny-neo, tasks: {name: q, eval: q.csv}}"
    )
    return tmp_path


def run(study, *arguments):
    return subprocess.run(
        [*RUN, *arguments], cwd=study, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_ctrl_c_is_no_failure_and_the_next_run_shows_a_bar_and_the_summary(study):
    first = subprocess.Popen(RUN, cwd=study, stdout=subprocess.PIPE, text=True, process_group=0)
    while not list(study.glob("logs/scores/*/*/*")):
        assert first.poll() is None
        time.sleep(0.02)
    os.killpg(first.pid, signal.SIGINT)
    assert first.communicate()[0].splitlines()[-1].startswith("Stopped. Finished results are kept.")
    assert first.returncode == 130

    screen, terminal = pty.openpty()
    second = subprocess.Popen(RUN, cwd=study, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # which ends the reading, once the run has closed the terminal
        while more := os.read(screen, 4096):
            shown += more
    lines = shown.decode().strip().split("\r\n")
    assert second.wait() == 0 and len(lines) < 15
    assert lines[0].startswith("Models run on") and "in float32." in lines[0]
    assert "% [" in lines[1] and "jobs" in lines[1] and "Accuracy by model and task" in lines
    assert lines[-1] == f"Report: {study / 'results/report.html'}"
    assert "rule write_report" in (study / "logs/snakemake.log").read_text()
    assert run(study).stdout.startswith("Nothing to be done")


def test_an_error_in_the_config_is_shown(study):
    done = run(study, "--config", "tasks=piqua")
    assert (
        done.returncode == 1 and "Did you mean 'piqa'?" in done.stdout and len(done.stdout.splitlines()) < 8
    )


def test_a_full_disk_gets_one_line(tmp_path, monkeypatch, capfd):
    (tmp_path / "Snakefile").write_text("import os\nraise OSError(28, os.strerror(28))")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "WORKFLOW", tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(UserError, match=r"No space left on device\. Free some space"):
        command.run_snakemake(["--cores", "1"])
    assert capfd.readouterr() == ("", "")


def test_a_jobs_warning_is_shown_once_and_its_other_output_is_not(study):
    (study / "train.csv").write_text("context,question,A,B,answer\nA.,Why?,x,y,A\nB.,So?,x,y,B\n")
    (study / "q.csv").write_text("context,question,A,B,answer\nA.,How?,x,y,A\nC.,Who?,x,y,B\n")
    task = "tasks={name: q, eval: q.csv, train: train.csv}"
    shown = run(study, "results/items/q/train.jsonl", "--config", task).stdout
    assert shown.count("Warning: q: 1 of 2 evaluation items share a passage") == 1 and "Took" not in shown


@pytest.mark.parametrize(
    ("arguments", "wants"),
    [
        ("accuracy -c2 --config seed=1 --profile=profiles/slurm", False),
        ("-n --dry-run", False),
        *((flag, True) for flag in ("-np", "--verbose", "--summary", "--dag", "--unlock", "-c2 -p")),
    ],
)
def test_flags_that_ask_for_snakemakes_output(arguments, wants):
    assert wants_snakemakes_output(arguments.split()) == wants


def test_all_cores_are_used_unless_a_flag_or_a_profile_decides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    assert default_cores(["-n", "accuracy", "--config", "models=out/"]) == ["--cores=all"]
    for arguments in ("-c2", "--cores 1", "-kj 4", "--jobs=4", "--profile profiles/slurm", "-e slurm"):
        assert not default_cores(arguments.split())
    write_text(tmp_path / "profiles/default/config.yaml", "keep-going: true\ncores: 3\n")
    assert not default_cores([])
