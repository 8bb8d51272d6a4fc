"""`senselens run`: one progress bar and the summary on the terminal, and Snakemake's own output in a log.

Snakemake runs as a child process. The workflow marks the lines of its output that are for the terminal.
"""

import json
import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from senselens.errors import STORAGE_MENDS, UserError, file_message
from senselens.paths import REPORT

QUIET_VARIABLE = "SENSELENS_QUIET"
MARK = "\x1e"
LOG = Path("logs/snakemake.log")
# Flags that ask for no output of Snakemake's. With any other flag, its output is shown.
QUIET_FLAGS = re.compile(
    r"--|-[cj](\d*|all)|-[CFRTUfk]|--(cores|jobs|local-cores|max-threads|config|configfiles?|profile|executor"
    r"|force|forceall|forcerun|until|keep-going|retries|rerun-incomplete|latency-wait"
    r"|(set-|default-)?resources|set-threads|sdm|software-deployment-method|use-conda)(=.*)?",
    re.DOTALL,
)
TAIL_LINES = 30


def send(**message: Any) -> bool:
    """From the workflow to `senselens run`. Returns False under plain Snakemake, where nobody listens."""
    if is_quiet := QUIET_VARIABLE in os.environ:
        os.write(2, f"\n{MARK}{json.dumps(message)}\n".encode())  # one write, which no job's output can split
    return is_quiet


def tell(text: str, is_last: bool = False) -> None:
    if not send(text=text, is_last=is_last):
        print(text, file=sys.stderr)


def wants_snakemakes_output(arguments: Sequence[str]) -> bool:
    return any(word.startswith("-") and not QUIET_FLAGS.fullmatch(word) for word in arguments)


class Display:
    """A bar that is redrawn in place. Where the output is no terminal, a line for each tenth of the work."""

    def __init__(self) -> None:
        self.is_terminal, self.tenths = sys.stderr.isatty(), -1

    def progress(self, share: float, text: str) -> None:
        line = f"{share:4.0%} [{'#' * int(20 * share):20}] {text}"
        if self.is_terminal:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(f"\r\x1b[K{line[: width - 1]}", end="", file=sys.stderr, flush=True)
        elif int(10 * share) > self.tenths:
            self.tenths = int(10 * share)
            print(line, file=sys.stderr, flush=True)

    def clear(self) -> None:
        print("\r\x1b[K" * self.is_terminal, end="", file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        self.clear()
        print(text, flush=True)


class QuietRun:
    def __init__(self) -> None:
        self.display, self.is_stopped = Display(), False
        self.tail: deque[str] = deque(maxlen=TAIL_LINES)
        self.warnings: set[str] = set()
        self.ending: str | None = None
        self.storage_error: str | None = None

    def read(self, line: str) -> None:
        if line.startswith(MARK):
            message = json.JSONDecoder().raw_decode(line, 1)[0]
            if "share" in message:
                self.display.progress(**message)
            elif message["is_last"]:
                self.ending = message["text"]
            else:
                self.display.say(message["text"])
        elif line.startswith("Warning: ") and line not in self.warnings:
            self.warnings.add(line)
            self.display.say(line.rstrip())
        elif line.strip():
            self.tail.append(line)
        for number in STORAGE_MENDS:
            if os.strerror(number) in line and not self.storage_error:
                named = re.search(r"senselens: (.+?): |: '(.+)'$", line)  # a step's message, or Python's
                self.storage_error = file_message(number, (named[1] or named[2]) if named else Path.cwd())

    def follow(self, command: Sequence[str]) -> int:
        LOG.parent.mkdir(exist_ok=True)
        with (
            LOG.open("wb", buffering=0) as log,
            subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {QUIET_VARIABLE: "1"},
                errors="replace",
            ) as snakemake,
        ):

            def stop(*_: object) -> None:
                self.is_stopped = True
                snakemake.terminate()

            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, stop)
            for line in snakemake.stdout or ():
                self.read(line)
                if line.strip() and not line.startswith(MARK):
                    with suppress(OSError):  # if the disk is full, the jobs will say so
                        log.write(line.encode())
        return snakemake.returncode

    def run(self, command: Sequence[str]) -> int:
        """Returns the exit status."""
        status = self.follow(command)
        if status and self.is_stopped:
            self.display.say("Stopped. Finished results are kept. Run the same command to go on.")
            return 128 + signal.SIGINT
        if status and self.storage_error and "\nReport: " not in (self.ending or ""):
            self.display.clear()
            raise UserError(self.storage_error)
        if self.ending is not None:
            self.display.say(self.ending)
        elif status:  # before any job began, as for an error in the config
            self.display.say("".join(self.tail).rstrip() or f"Snakemake was killed. Its output is in {LOG}.")
        else:
            report = f"\nThe last report: {Path(REPORT).resolve()}" if Path(REPORT).exists() else ""
            self.display.say(f"Nothing to be done: what you asked for is up to date.{report}")
        return status if status >= 0 else 1
