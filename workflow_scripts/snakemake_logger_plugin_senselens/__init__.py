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
    """Turns Snakemake's log records into the bar and a few lines, and writes all of them to the log."""

    writes_to_stream, writes_to_file = True, False
    has_filter, has_formatter, needs_rulegraph = False, False, False

    def __post_init__(self) -> None:
        self.bar: Any = None
        self.job_count = 0
        # Jobs are known by their first output. One that has failed stays unfinished.
        self.unfinished: dict[str, float] = {}  # the expected seconds of each
        self.failed: set[str] = set()
        self.running: dict[int, tuple[str, Path]] = {}  # by job id: its first output, and its progress file
        self.shown_texts: set[str] = set()
        self.errors: list[str] = []
        self.unlogged: list[str] = []
        self.has_folder, self.is_logging, self.is_ended = False, False, threading.Event()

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
            self.unfinished.pop(record.kept, None)
        elif event == LogEvent.RUN_INFO and self.common_settings.dryrun:
            jobs = ", ".join(f"{count} {rule}" for rule, count in record.stats.items() if rule != "total")
            self.say(
                f"A run would start these jobs: {jobs}.\nTo see each, and why it would run, add --verbose."
            )
        elif event == LogEvent.JOB_INFO and record.output and record.log and self.bar is not None:
            progress_file = Path(f"{record.log[0]}.progress")
            progress_file.unlink(missing_ok=True)
            self.running[record.jobid] = (record.output[0], progress_file)
            self.failed.discard(record.output[0])  # It may be a second attempt.
        elif event == LogEvent.JOB_FINISHED:
            self.end_job(record.job_id, has_failed=False)
        elif event == LogEvent.JOB_ERROR:
            self.end_job(record.jobid, has_failed=True)
        elif record.levelno >= logging.ERROR:
            self.errors.append(record.getMessage())
        elif record.getMessage().startswith("Nothing to be done"):
            from senselens.files.paths import REPORT

            report = f"\nThe last report: {Path(REPORT).resolve()}" if Path(REPORT).exists() else ""
            self.say(f"Nothing to be done: what you asked for is up to date.{report}")

    def write_to_log(self, record: logging.LogRecord) -> None:
        """Add a record to the log. Until the workflow starts it waits, as the log may be another run's."""
        self.unlogged.append(self.format(record))
        self.has_folder |= getattr(record, "event", None) == LogEvent.WORKFLOW_STARTED
        if not self.has_folder:
            return
        lines, self.unlogged = self.unlogged, []
        with suppress(OSError):  # if the disk is full, the jobs will say so
            LOG.parent.mkdir(exist_ok=True)
            with LOG.open("a" if self.is_logging else "w", encoding="utf-8") as log:
                self.is_logging = True
                print(*lines, sep="\n", file=log)

    def say(self, text: str) -> None:
        """Show a text, unless it was shown before. A fault that many checkpoints share is said once."""
        from senselens.errors import without_steps

        if without_steps(text) not in self.shown_texts:
            self.shown_texts.add(without_steps(text))
            tqdm.write(text)
            sys.stdout.flush()

    def begin(self, seconds: dict[str, float]) -> None:
        """Start the bar. `seconds` has the expected time of each job, by its first output."""
        self.unfinished, self.job_count = dict(seconds), len(seconds)
        screen = sys.stdout if sys.stdout.isatty() else io.StringIO()
        total, (columns, rows) = sum(seconds.values()), shutil.get_terminal_size()
        self.bar = tqdm(
            total=total, bar_format=BAR, file=screen, leave=False, smoothing=0, ncols=columns - 1, nrows=rows
        )

        def keep_drawing() -> None:
            """Redraw the bar. Without a terminal, as on a cluster, print a line for each tenth."""
            tenths = 0
            while not self.is_ended.wait(0.5):
                self.draw()
                if screen is not sys.stdout and tenths < (tenths := int(10 * self.bar.n / total)):
                    print(self.bar, file=sys.stdout, flush=True)

        threading.Thread(target=keep_drawing, daemon=True).start()

    def draw(self) -> None:
        """Update the bar. Only finished jobs count as done, so it is full only if all of them succeed."""
        # These are copies, because another thread changes them.
        seconds_left, running, failed = dict(self.unfinished), list(self.running.values()), set(self.failed)
        under_way = []  # Of the jobs that share a process, only one is at work.
        for output, progress_file in running:
            with suppress(OSError, ValueError, KeyError):  # the job has not said how far it is
                seconds_left[output] *= 1 - float(progress_file.read_text(encoding="utf-8"))
                under_way += [output] if seconds_left[output] else []
        total = self.bar.total
        seconds_failed = sum(seconds_left.get(output, 0) for output in failed)
        most_done = min(total - seconds_failed, 0.99 * total) if seconds_left else total
        self.bar.n = min(max(self.bar.n, total - sum(seconds_left.values())), most_done)
        parts = [f"{self.job_count - len(seconds_left)} of {self.job_count} jobs"]
        if failed:
            parts.append(f"{len(failed)} failed")
        if current := under_way or [output for output, _ in running if seconds_left.get(output)]:
            parts.append(f"now {current[0].removeprefix('results/')}")
        self.bar.set_description_str(", ".join(parts))

    def end_job(self, job_id: int, has_failed: bool) -> None:
        """Note on the bar that a job has ended. If it has succeeded, show its warnings."""
        if job_id not in self.running:
            return
        output, progress_file = self.running.pop(job_id)
        progress_file.unlink(missing_ok=True)
        if has_failed:  # Its provenance file, which has the warnings, is still that of an earlier run.
            self.failed.add(output)
        else:
            self.unfinished.pop(output, None)
            self.say_warnings(output)

    def say_warnings(self, output: str) -> None:
        from senselens.files import provenance_if_any

        for text in provenance_if_any(Path(output)).get("printed_warnings", ()):
            self.say(f"Warning: {text}")

    def end(self) -> None:
        self.is_ended.set()
        if self.bar is not None:
            self.bar.close()

    def close(self) -> None:
        """Print Snakemake's own errors, unless the workflow has said how it ended."""
        if self.errors and not self.is_ended.is_set():
            print(*self.errors, sep="\n", file=sys.stderr)
        self.end()
        super().close()
