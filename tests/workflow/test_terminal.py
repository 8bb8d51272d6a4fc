"""What `senselens run` shows."""

import errno
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from senselens.errors import UserError
from senselens.terminal import QuietRun, wants_snakemakes_output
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
    assert first.communicate()[0] == "Stopped. Finished results are kept. Run the same command to go on.\n"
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
    assert "% [" in lines[0] and "jobs" in lines[0] and "Accuracy by model and task" in lines
    assert lines[-1] == f"Report: {study / 'results/report.html'}"
    assert "rule write_report" in (study / "logs/snakemake.log").read_text()
    assert run(study).stdout.startswith("Nothing to be done")


def test_an_error_in_the_config_is_shown(study):
    done = run(study, "--config", "tasks=piqua")
    assert (
        done.returncode == 1 and "Did you mean 'piqa'?" in done.stdout and len(done.stdout.splitlines()) < 8
    )


def test_a_full_disk_gets_one_line(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(UserError, match=r"^/other/disk: No space left on device\. Free some space"):
        QuietRun().run(
            [
                sys.executable,
                "-c",
                f"import os; raise OSError(28, os.strerror({errno.ENOSPC}), '/other/disk')",
            ]
        )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("arguments", "wants"),
    [
        ("accuracy -c2 --config seed=1 --profile=profiles/slurm", False),
        *((flag, True) for flag in ("-n", "-np", "--verbose", "--summary", "--dag", "--unlock", "-c2 -p")),
    ],
)
def test_flags_that_ask_for_snakemakes_output(arguments, wants):
    assert wants_snakemakes_output(arguments.split()) == wants
