"""One run at a time has a folder, also where locks are missing or where only one machine sees them."""

import errno
import os
import socket
import sys
import threading

import psutil
import pytest

from senselens.errors import UserError
from senselens.files import write_json
from senselens.workflow import folder_lock
from senselens.workflow.folder_lock import RECORD, RunRecord, keep_writing, only_run_in_folder, read_record

ELSEWHERE = RunRecord("another-node", 7, 0.0)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[True, False], ids=["with locks", "without locks"])
def file_system(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    if not request.param:
        monkeypatch.setattr(folder_lock.fcntl, "flock", refuse)


def run():
    """Take the folder, and return the process that its record names meanwhile."""
    with only_run_in_folder():
        return read_record().process


def test_a_second_run_is_refused_until_the_first_has_ended(file_system):
    with only_run_in_folder():
        for _ in range(2):  # A refused run takes nothing from the first.
            with pytest.raises(UserError, match=f"Another run is at work .*process {os.getpid()} on"):
                run()
    assert not RECORD.exists() and run() == os.getpid()


def test_a_killed_run_blocks_nothing_even_if_another_process_has_its_number(file_system):
    write_json(RECORD, RunRecord(socket.gethostname(), os.getppid(), psutil.boot_time() - 60))
    assert run() == os.getpid()


def test_a_run_on_another_machine_counts_for_as_long_as_it_writes(file_system, monkeypatch):
    write_json(RECORD, ELSEWHERE)
    monkeypatch.setattr(folder_lock.time, "sleep", lambda _: write_json(RECORD, ELSEWHERE._replace(writes=1)))
    with pytest.raises(UserError, match="process 7 on another-node"):
        run()
    assert run() == os.getpid()  # The record now stays the same.


def test_a_run_keeps_writing_and_stops_if_another_has_taken_its_folder(monkeypatch, capsys):
    record, seen, has_ended = RunRecord("this-node", 1, 0.0), [], threading.Event()

    def wait(_):
        seen.append(read_record())
        if len(seen) == 3:
            write_json(RECORD, ELSEWHERE)
        return False

    monkeypatch.setattr(has_ended, "wait", wait)
    monkeypatch.setattr(folder_lock.os, "_exit", sys.exit)
    with pytest.raises(SystemExit):
        keep_writing(record, has_ended)
    assert [latest.writes for latest in seen[1:]] == [1, 2] and read_record() == ELSEWHERE
    assert "Another run has taken over" in capsys.readouterr().err
