"""How a run and its jobs end after Ctrl-C, SIGTERM or a kill, so that no process is left behind."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

OWNER_VARIABLE = "SENSELENS_OWNER"  # the id of the process that started this one
GRACE_SECONDS = 5  # in which Snakemake can end by itself after a stop, and cancel a cluster's jobs


@dataclass
class StopSignals:
    """A handler that turns SIGINT and SIGTERM into one KeyboardInterrupt.

    A second signal is ignored for a while, so that the cleanup can finish. The handler takes no lock, because
    the code that it interrupts may hold that lock.
    """

    received_at: float | None = None

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.interrupt)

    def interrupt(self, *_: object) -> None:
        if self.received_at is None or time.monotonic() > self.received_at + 2 * GRACE_SECONDS:
            self.received_at = time.monotonic()
            raise KeyboardInterrupt


def end_with_all_jobs(snakemake: subprocess.Popen[bytes]) -> None:
    """Ask Snakemake and its jobs to end, and kill those that have not done so after a few seconds."""
    import psutil

    def descendants() -> set[psutil.Process]:
        with suppress(psutil.Error):
            if snakemake.poll() is None:
                return set(psutil.Process(snakemake.pid).children(recursive=True))
        return set()

    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
        return False

    jobs = descendants()
    snakemake.terminate()
    for job in jobs:
        with suppress(psutil.Error):
            job.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        snakemake.wait(GRACE_SECONDS)
    jobs |= descendants()
    snakemake.kill()
    snakemake.wait()
    deadline = time.monotonic() + 1  # A warm process removes its folder when it sees that Snakemake is gone.
    while any(map(is_alive, jobs)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for job in jobs:
        with suppress(psutil.Error):
            job.kill()


def end_with_owner() -> None:
    """End this process soon after the one that started it is killed, so that no job is left running.

    A process that this one starts ends with it in the same way.
    """
    owner = os.environ.get(OWNER_VARIABLE)
    os.environ[OWNER_VARIABLE] = str(os.getpid())

    def wait() -> None:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(int(str(owner)))
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.3)
        os._exit(1)

    if owner:
        threading.Thread(target=wait, daemon=True).start()
