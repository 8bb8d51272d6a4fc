"""Lets only one run at a time work in a study's folder. A run that was killed blocks no later one.

The system's file lock does that by itself, because it ends with its process. But a cluster's disk may have
no locks, or locks that only one machine sees. So a run also keeps writing a record of itself, which shows
other machines that it is alive.
"""

import fcntl
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from senselens.errors import UserError
from senselens.files import read_json, write_json

LOCK = Path(".snakemake/senselens/alive")
RECORD = Path(".snakemake/senselens/run.json")
RECORD_SECONDS = 3  # between two writes of the record
PATIENCE_SECONDS = 15  # without a write, after which a run on another machine counts as ended
TAKEN_OVER = (
    "senselens: Another run has taken over this folder, so this one stops. Finished results are kept."
)


class RunRecord(NamedTuple):
    """The process that works in a folder."""

    machine: str
    process: int
    started: float  # when the process did. A later one may get the same number.
    writes: int = 0  # how often it has written this record again

    def is_same_run(self, other: "RunRecord") -> bool:
        return self._replace(writes=0) == other._replace(writes=0)


def read_record() -> RunRecord | None:
    with suppress(OSError, ValueError, TypeError):
        return RunRecord(*read_json(RECORD))
    return None


def folder_is_busy(other: RunRecord | None) -> UserError:
    """Return the error for a second run. It never advises to remove a lock, as both runs would then write."""
    where = f" (process {other.process} on {other.machine})" if other else ""
    return UserError(
        f"Another run is at work in this folder{where}. Wait until it ends, or stop it with Ctrl-C or "
        "`kill`. Then run this command again. To run two studies at once, give each its own folder."
    )


def process_is_alive(record: RunRecord) -> bool:
    """Return whether the process of a run on this machine still exists."""
    with suppress(psutil.Error):
        process = psutil.Process(record.process)
        return abs(process.create_time() - record.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    return False


def is_written_again(record: RunRecord) -> bool:
    """Wait briefly, and return whether the record was written again. Two machines' clocks may disagree."""
    for _ in range(PATIENCE_SECONDS):
        time.sleep(1)
        if (latest := read_record()) != record:
            return latest is not None
    return False


def refuse_second_run(lock_descriptor: int) -> None:
    """Take the system's lock where there is one, and raise an error if another run is alive."""
    try:
        fcntl.flock(lock_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        has_lock = True
    except BlockingIOError:
        raise folder_is_busy(read_record()) from None
    except OSError:  # This file system has no locks.
        has_lock = False
    if not (other := read_record()):
        return
    if other.machine == socket.gethostname():
        is_alive = not has_lock and process_is_alive(other)
    else:
        is_alive = is_written_again(other)
    if is_alive:
        raise folder_is_busy(other)


def keep_writing(record: RunRecord, has_ended: threading.Event) -> None:
    """Write the record again and again. End this process, and with it its jobs, if another has the folder.

    That happens if this run was suspended for so long that another machine took it for dead.
    """
    while not has_ended.wait(RECORD_SECONDS):
        if (latest := read_record()) and not latest.is_same_run(record):
            print(TAKEN_OVER, file=sys.stderr, flush=True)
            os._exit(1)
        record = record._replace(writes=record.writes + 1)
        with suppress(OSError):  # If the disk is full, the jobs will say so.
            write_json(RECORD, record)


@contextmanager
def only_run_in_folder(process_id: int | None = None) -> Iterator[None]:
    """Keep other runs out of the current folder during the block. Raise an error if one is there already.

    A second run is told to stop `process_id`, which by default is this process.
    """
    LOCK.parent.mkdir(parents=True, exist_ok=True)
    with LOCK.open("a") as lock:
        refuse_second_run(lock.fileno())
        process = psutil.Process(process_id)
        record = RunRecord(socket.gethostname(), process.pid, process.create_time())
        write_json(RECORD, record)
        has_ended = threading.Event()
        writer = threading.Thread(target=keep_writing, args=[record, has_ended], daemon=True)
        writer.start()
        try:
            yield
        finally:
            has_ended.set()
            writer.join()
            if (latest := read_record()) and latest.is_same_run(record):
                RECORD.unlink(missing_ok=True)
