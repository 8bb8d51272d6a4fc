"""`senselens run`, which starts Snakemake on the workflow that comes with the package."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from senselens.errors import STORAGE_MENDS, UserError, file_message
from senselens.files.code_hash import PACKAGE
from senselens.workflow.folder_lock import only_run_in_folder
from senselens.workflow.gate import judge
from senselens.workflow.launch import QUIET
from senselens.workflow.run_notes import NOTES_VARIABLE, WATCH_VARIABLE, read_notes, write_notes
from senselens.workflow.stopping import OWNER_VARIABLE, StopSignals, end_with_all_jobs
from senselens.workflow.watch import watch

# A wheel carries the workflow inside the package. In a checkout it lies at the root.
WORKFLOW = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
# Flags that ask for no output of Snakemake's. With any other flag, its output is shown.
QUIET_FLAGS = re.compile(
    r"--|-[cj](\d*|all)|-[CFRTUfkn]|--(dry-?run|cores|jobs|local-cores|max-threads|config|configfiles?|profile|executor"
    r"|force|forceall|forcerun|until|keep-going|retries|rerun-incomplete|latency-wait"
    r"|(set-|default-)?resources|set-threads|sdm|software-deployment-method|use-conda)(=.*)?",
    re.DOTALL,
)
# Flags that say how many jobs run at once, or where. A short one may follow others, as in -kj4.
RESOURCE_FLAGS = re.compile(
    r"-[A-Za-z]*[cje](\d*|all|unlimited)|--(cores|jobs|executor|(workflow-)?profile)(=.*)?"
)
RESOURCE_KEYS = re.compile(r"^(cores|jobs|executor):", re.MULTILINE)  # the same in a profile


def with_bundled_path(argument: str) -> str:
    """Return an argument with the path of a bundled profile or study, unless this folder has its own."""
    flag, equals, value = argument.rpartition("=")
    may_be_bundled = value.startswith(("profiles/", "studies/")) and (not flag or flag.startswith("--"))
    if may_be_bundled and not Path(value).exists() and (WORKFLOW / value).exists():
        return f"{flag}{equals}{WORKFLOW / value}"
    return argument


def wants_snakemakes_output(arguments: Sequence[str]) -> bool:
    return any(word.startswith("-") and not QUIET_FLAGS.fullmatch(word) for word in arguments)


def default_cores(arguments: Sequence[str]) -> list[str]:
    """Return the flag for all cores, unless an argument or a profile decides how many jobs run at once.

    The workflow's own profile cannot hold this default, because it would overrule --jobs and other profiles.
    """
    profiles = Path("profiles/default").glob("*.yaml")
    is_decided = (
        any(map(RESOURCE_FLAGS.fullmatch, arguments))
        or os.environ.get("SNAKEMAKE_PROFILE")
        or any(RESOURCE_KEYS.search(profile.read_text(encoding="utf-8")) for profile in profiles)
    )
    return [] if is_decided else ["--cores=all"]


class Command:
    """The command line and the environment with which Snakemake is started. A watch runs it many times."""

    def __init__(self, arguments: Sequence[str], notes_file: Path, is_watching: bool) -> None:
        for flag, path in pairwise(arguments):
            if flag in ("--configfile", "--configfiles") and not Path(path).is_file():
                raise UserError(f"There is no file {path}. Correct {flag}.")
        self.is_quiet, words = not wants_snakemakes_output(arguments), list(arguments)
        if "--verbose" in words:  # a second one turns on Snakemake's debugging output
            words.remove("--verbose")
        logger = ["--logger", "senselens"] if self.is_quiet else []
        self.words = [
            sys.executable,
            "-m",
            "snakemake",
            *logger,
            "--snakefile",
            f"{WORKFLOW}/Snakefile",
            *default_cores(words),
            *words,
        ]
        self.notes_file = notes_file
        self.environment = os.environ | {OWNER_VARIABLE: str(os.getpid()), NOTES_VARIABLE: str(notes_file)}
        self.environment |= {QUIET: "1"} if self.is_quiet else {}
        self.environment |= {WATCH_VARIABLE: "1"} if is_watching else {}

    def run(self) -> int:
        """Run the workflow once, and return its exit status."""
        write_notes(self.notes_file, planned=[], failures=[], has_current_report=False)
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            snakemake = subprocess.Popen(
                self.words, env=self.environment, stderr=errors if self.is_quiet else None
            )
            try:
                status = snakemake.wait()
            except KeyboardInterrupt:
                end_with_all_jobs(snakemake)
                raise
            errors.seek(0)
            # The line that starts with "Using" only names the profile.
            error_text = "".join(line for line in errors if not line.startswith("Using "))
        if status < 0:
            raise UserError(
                "Snakemake was killed. If memory ran out, run fewer jobs at once, as with --cores 1."
            )
        if status:
            for error_number in STORAGE_MENDS:
                if os.strerror(error_number) in error_text:
                    raise UserError(file_message(error_number, Path.cwd()))
            print(error_text, end="", file=sys.stderr)
        return status


def run_snakemake(typed_arguments: Sequence[str]) -> int:
    """Run the workflow with the arguments of `senselens run`, and return the exit status."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-d", "--directory", type=Path, default=Path())
    folder = parser.parse_known_args(typed_arguments)[0].directory
    is_watching, has_gate = "--watch" in typed_arguments, "--fail-if-worse" in typed_arguments
    if is_watching and folder != Path():
        raise UserError(
            "--watch follows the study in this folder. Go to the study's folder, and drop --directory."
        )
    arguments = [
        with_bundled_path(word) for word in typed_arguments if word not in ("--watch", "--fail-if-worse")
    ]
    with tempfile.TemporaryDirectory(prefix="senselens-") as scratch:
        notes_file = Path(scratch, "notes.json")
        command = Command(arguments, notes_file, is_watching)
        try:
            StopSignals().listen()
            if is_watching:
                with only_run_in_folder():
                    return watch(command.run, notes_file, has_gate)
            status, notes = command.run(), read_notes(notes_file)
            ended_before_the_jobs = status and not notes.failures  # as after an error in the config
            return judge(folder, notes).announce() if has_gate and not ended_before_the_jobs else status
        except KeyboardInterrupt:
            print("Stopped. Finished results are kept. Run the same command to go on.")
            return 128 + signal.SIGINT
