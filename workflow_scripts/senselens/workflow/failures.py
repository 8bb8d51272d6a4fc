"""After jobs have failed: why they did, and the report of all that did not need them."""

import json
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from senselens.errors import same_faults
from senselens.files.paths import REPORT, SCORES, TABLE, VERDICTS, fits_pattern
from senselens.workflow import launch
from senselens.workflow.arguments import expanded_arguments, shortened_arguments
from senselens.workflow.internals import Job, Snakemake
from senselens.workflow.warm import KILLED

MESSAGE_START = "senselens: "


def log_of(job: Job) -> str:
    """Return what the job has printed, or "" if it has no log."""
    with suppress(OSError):
        if job.launch:
            return job.launch.log.read_text(encoding="utf-8", errors="replace").strip()
    return ""


def has_own_message(job: Job) -> bool:
    """Return whether the job's step said why it failed. A job that crashed or was killed did not."""
    return MESSAGE_START in log_of(job) and error_of(job) != KILLED


def error_of(job: Job) -> str:
    """Return a step's own message, or else the last line of its log, where a traceback names its error."""
    if not (log := log_of(job)):
        return "The job failed, and wrote no log. If the disk is full, free some space."
    return log.rpartition(MESSAGE_START)[2] if MESSAGE_START in log else log.splitlines()[-1]


def jobs_by_error(jobs: Iterable[Job]) -> dict[str, list[Job]]:
    """Return the failed jobs under their messages. Checkpoints with the same fault share one."""
    return same_faults({job: error_of(job) for job in jobs})


def log_pointer(jobs: list[Job]) -> str:
    """Return where to read more, as in "(from logs/scores/piqa/gpt2/k0.log, and 2 more)"."""
    first, *others = jobs
    more = f", and {len(others)} more" if others else ""
    return f"(from {first.launch.log if first.launch else first.rule}{more})"


def job_names(jobs: Iterable[Job]) -> str:
    """Return the jobs' names, as in "gpt2 on piqa; gpt2 on boolq"."""
    names = (" on ".join(filter(None, map(job.wildcards.get, ("model", "task")))) or job.rule for job in jobs)
    return "; ".join(dict.fromkeys(names))


def failure_sentence(error: str, jobs: list[Job]) -> str:
    """Return an error with the names of its jobs, as the report and the gate show it."""
    return f"{job_names(jobs)}: {error}"


def can_do_without(job: Job, lacking: Collection[str]) -> bool:
    """Return whether a job can do without the inputs that it lacks.

    A job on the whole study can. So can a job on one task, if it lacks only some of the models' scores.
    """
    lacks_only_scores = bool(lacking) and all(fits_pattern(SCORES, Path(path)) for path in lacking)
    return not job.wildcards or (lacks_only_scores and set(job.wildcards) == {"task"})


def report_the_rest(snakemake: Snakemake, stages: Iterable[str], errors: Mapping[str, list[Job]]) -> bool:
    """Run the jobs that gather results, with what there is, and return whether that gave a report.

    Snakemake runs no job that lacks an input. The commands then name fewer inputs than the study has, so
    the next run builds them again.
    """
    unfinished = snakemake.unfinished_jobs()
    failed = [job.outputs for jobs in errors.values() for job in jobs]
    missing = {path for job in unfinished for path in job.outputs}
    if REPORT not in missing:
        return False

    def lacks_a_table(inputs: Iterable[str]) -> bool:
        absent = map(Path, missing.intersection(inputs))
        return any(fits_pattern(TABLE, path) or fits_pattern(VERDICTS, path) for path in absent)

    for job in unfinished:
        lacking = missing.intersection(job.inputs)
        if job.outputs in failed or not job.launch or not can_do_without(job, lacking):
            continue
        step, *arguments = expanded_arguments(job.launch.step)
        words = [word for word in arguments if word not in lacking]
        if REPORT in job.outputs:
            complete_stages = [stage for stage in stages if not lacks_a_table(snakemake.inputs_of([stage]))]
            words.append(f"--stages={json.dumps(complete_stages)}")
            sentences = [failure_sentence(error, jobs) for error, jobs in errors.items()]
            words.append(f"--failures={json.dumps(sentences)}")
        elif lacks_a_table(job.inputs):
            continue
        command = [
            sys.executable,
            "-P",
            launch.__file__,
            f"--log={job.launch.log}",
            step,
            *shortened_arguments(words),
        ]
        if subprocess.run(command, check=False).returncode == 0:
            missing -= set(job.outputs)
    return REPORT not in missing
