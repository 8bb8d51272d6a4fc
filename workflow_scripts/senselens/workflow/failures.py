"""After jobs have failed: why they did, and the report of all that did not need them."""

import json
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from senselens.paths import REPORT, TABLE, path_regex
from senselens.step import parse_call
from senselens.workflow import launch
from senselens.workflow.staleness import launch_options
from senselens.workflow.steps import STEPS


def error_of(job: Any) -> str:
    """A step's own message, or else the last line of its log, where a traceback names its error."""
    with suppress(OSError, IndexError):
        text = Path(job.log[0]).read_text(encoding="utf-8", errors="replace").strip()
        _, found, message = text.rpartition("senselens: ")
        return message if found else text.splitlines()[-1]
    return "The job failed, and wrote no log."


def failures(jobs: Iterable[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Each error, with the jobs that ended in it."""
    by_error: dict[str, list[Any]] = {}
    for job in sorted(jobs, key=lambda job: list(map(str, job.output))):
        by_error.setdefault(error_of(job), []).append(job)
    yield from by_error.items()


def described(error: str, jobs: list[Any]) -> str:
    names = (" on ".join(filter(None, map(job.wildcards.get, ("model", "task")))) or job.name for job in jobs)
    return f"{'; '.join(dict.fromkeys(names))}: {error}"


def report_the_rest(workflow: Any, stages: Iterable[str]) -> None:
    """Snakemake runs no job that lacks an input. This runs those that gather results, with what there is.

    Their lineages then name fewer inputs than the study has, so the next run builds them again.
    """
    dag, failed = workflow.dag, workflow.scheduler.failed
    unfinished = set(dag.needrun_jobs())
    missing = {str(path) for job in unfinished for path in job.output}
    if REPORT not in missing:
        return

    def has_its_tables(stage: str) -> bool:
        lacking = missing.intersection(map(str, workflow.get_rule(stage).input))
        return not any(path_regex(TABLE).fullmatch(path.removeprefix("results/")) for path in lacking)

    for job in (job for level in dag.toposorted(unfinished) for job in level):
        if job in failed or job.wildcards or not (options := launch_options(job)):
            continue
        lacking = missing.intersection(map(str, job.input))
        settings = parse_call(STEPS, options.step).arguments.values()
        if any(isinstance(value, Path) and str(value) in lacking for value in settings):
            continue
        words = [word for word in options.step if word not in lacking]
        if REPORT in job.output:
            words.append(f"--stages={json.dumps(list(filter(has_its_tables, stages)))}")
            words.append(f"--failures={json.dumps([described(*found) for found in failures(failed)])}")
        command = [sys.executable, "-P", launch.__file__, f"--log={options.log}", *words]
        if subprocess.run(command, check=False).returncode == 0:
            missing -= set(map(str, job.output))
