"""What `senselens run` shows: one progress bar, the warnings and the summary. It is a Snakemake logger.

Snakemake finds it by this package's name, and imports it for every workflow. So it must not import senselens
before a Snakefile has chosen which copy of that to use.
"""

import io
import logging
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from tqdm import tqdm

LOG = Path("logs/snakemake.log")
BAR = "{percentage:3.0f}% [{bar:20}] {remaining} left, {desc}"


class LogHandler(LogHandlerBase):
    writes_to_stream, writes_to_file = True, False
    has_filter, has_formatter, needs_rulegraph = False, False, False

    def __post_init__(self) -> None:
        self.bar: Any = None
        self.waiting: dict[str, float] = {}  # the expected seconds of each job that has not finished
        self.running: dict[int, tuple[str, Path]] = {}  # by job id: its first output, and its progress file
        self.count, self.said, self.errors = 0, set[str](), list[str]()
        self.is_logging, self.is_ended = False, threading.Event()

    def emit(self, record: Any) -> None:
        if not self.common_settings.dryrun:  # which leaves the last run's files as they are
            self.write_to_log(record)
        event = getattr(record, "event", None)
        if getattr(record, "for_user", False):
            if record.is_last:
                self.end()
            self.say(record.getMessage())
        elif getattr(record, "expected_seconds", None):
            self.begin(record.expected_seconds)
        elif getattr(record, "kept", None):  # the output of a planned job that need not run
            self.waiting.pop(record.kept, None)
        elif event == LogEvent.RUN_INFO and self.common_settings.dryrun:
            jobs = ", ".join(f"{count} {rule}" for rule, count in record.stats.items() if rule != "total")
            self.say(
                f"A run would start these jobs: {jobs}.\nTo see each, and why it would run, add --verbose."
            )
        elif event == LogEvent.JOB_INFO and record.output and record.log and self.bar is not None:
            progress_file = Path(f"{record.log[0]}.progress")
            progress_file.unlink(missing_ok=True)
            self.running[record.jobid] = (record.output[0], progress_file)
        elif event == LogEvent.JOB_FINISHED:
            self.say_warnings(self.end_job(record.job_id))
        elif event == LogEvent.JOB_ERROR:  # The job's provenance file is still that of an earlier run.
            self.end_job(record.jobid)
        elif record.levelno >= logging.ERROR:
            self.errors.append(record.getMessage())
        elif record.getMessage().startswith("Nothing to be done"):
            from senselens.files.paths import REPORT

            report = f"\nThe last report: {Path(REPORT).resolve()}" if Path(REPORT).exists() else ""
            self.say(f"Nothing to be done: what you asked for is up to date.{report}")

    def write_to_log(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # if the disk is full, the jobs will say so
            LOG.parent.mkdir(exist_ok=True)
            with LOG.open("a" if self.is_logging else "w", encoding="utf-8") as log:
                self.is_logging = True
                print(self.format(record), file=log)

    def say(self, text: str) -> None:
        """A fault that many checkpoints share is said once."""
        from senselens.errors import without_steps

        if without_steps(text) not in self.said:
            self.said.add(without_steps(text))
            tqdm.write(text)
            sys.stdout.flush()

    def begin(self, seconds: dict[str, float]) -> None:
        self.waiting, self.count = dict(seconds), len(seconds)
        screen = sys.stdout if sys.stdout.isatty() else io.StringIO()
        total, (columns, rows) = sum(seconds.values()), shutil.get_terminal_size()
        self.bar = tqdm(
            total=total, bar_format=BAR, file=screen, leave=False, smoothing=0, ncols=columns - 1, nrows=rows
        )

        def keep_drawing() -> None:
            """Where the output is no terminal, as in a cluster's log, each tenth of the work gets a line."""
            tenths = 0
            while not self.is_ended.wait(0.5):
                self.draw()
                if screen is not sys.stdout and tenths < (tenths := int(10 * self.bar.n / total)):
                    print(self.bar, file=sys.stdout, flush=True)

        threading.Thread(target=keep_drawing, daemon=True).start()

    def draw(self) -> None:
        left, running = dict(self.waiting), list(self.running.values())  # another thread changes these
        under_way = []  # Of the jobs that share a process, only one is at work.
        for output, progress_file in running:
            with suppress(OSError, ValueError, KeyError):  # the job has not said how far it is
                left[output] *= 1 - float(progress_file.read_text(encoding="utf-8"))
                under_way += [output] if left[output] else []
        named = under_way or [output for output, _ in running if left.get(output)]
        now = [f", now {output.removeprefix('results/')}" for output in named]
        self.bar.n = max(self.bar.n, self.bar.total - sum(left.values()))
        self.bar.set_description_str(f"{self.count - len(left)} of {self.count} jobs{''.join(now[:1])}")

    def end_job(self, job_id: int) -> str | None:
        """Take a job off the bar, and return its first output."""
        if job_id not in self.running:
            return None
        output, progress_file = self.running.pop(job_id)
        progress_file.unlink(missing_ok=True)
        self.waiting.pop(output, None)
        return output

    def say_warnings(self, output: str | None) -> None:
        from senselens.files import provenance_if_any

        for text in provenance_if_any(Path(output)).get("printed_warnings", ()) if output else ():
            self.say(f"Warning: {text}")

    def end(self) -> None:
        self.is_ended.set()
        if self.bar is not None:
            self.bar.close()

    def close(self) -> None:
        """If the workflow has not said how it ended, Snakemake's own errors must."""
        if self.errors and not self.is_ended.is_set():
            print(*self.errors, sep="\n", file=sys.stderr)
        self.end()
        super().close()
