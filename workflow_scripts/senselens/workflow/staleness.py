"""Makes Snakemake judge results by content, and sets aside the tables and pages that are out of date.

Snakemake goes by modification times and by its records in .snakemake/. Copying a study changes the first,
and may lose the second. It has no public way to replace that judgement, so this module uses its internals.
"""

import argparse
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from snakemake.io import IOFile, ancient
from snakemake.logging import logger

from senselens.errors import without_traceback
from senselens.files import provenance_path
from senselens.lineage import mismatch, reason_to_rebuild, recorded_lineage
from senselens.paths import CHECKPOINT, FINE_TUNED_MODEL, OUTDATED, path_regex
from senselens.step import parse_call
from senselens.study.study import Study
from senselens.workflow import launch
from senselens.workflow.steps import STEPS

REASONS_SHOWN = 10


def launch_options(job: Any) -> argparse.Namespace | None:
    """What a job gives launch.py. A target rule runs no step, and nor may a rule that a user has added."""
    words = shlex.split(job.shellcmd) if "launch.py" in (job.rule.shellcmd or "") else []
    return (
        launch.PARSER.parse_args(words[words.index(launch.__file__) + 1 :])
        if launch.__file__ in words
        else None
    )


def force_stale_jobs(dag: Any) -> None:
    reasons = []
    dag.update_jobids()  # a job cannot give its command before it has an id
    for job in dag.jobs:
        if options := launch_options(job):
            call = parse_call(STEPS, options.step)
            job.input[:] = [IOFile(ancient(str(file)), rule=job.rule) for file in job.input]
            if reason := reason_to_rebuild(call):
                call.check()
                dag.forcefiles.update(job.output)
                if Path(job.output[0]).exists():
                    reasons.append(f"{job.output[0]} is stale: {reason}.")
    for line in reasons[:REASONS_SHOWN]:
        logger.info(line)
    if reasons[REASONS_SHOWN:]:
        logger.info(f"{len(reasons) - REASONS_SHOWN} more results are stale.")


def declared_output(target: str) -> str:
    """Snakemake deletes a job's outputs before it starts, so a checkpoint is no rule's declared output."""
    found = path_regex(CHECKPOINT).fullmatch(target.removeprefix("results/"))
    return FINE_TUNED_MODEL.format(**found.groupdict()) if found else target


def check_targets(dag: Any, study: Study) -> None:
    """Refuse a target whose task or model is unknown. Inside a rule, that would be a traceback."""
    for target in dag.targetfiles:
        for rule in (rule for rule in dag.rules if rule.is_producer(target)):
            names = rule.get_wildcards(target)
            if "task" in names:
                study.task(names["task"])
            if "model" in names:
                study.base(names["model"])
                if tuning := study.tuning(names["model"]):
                    study.task(tuning.task)


def judge_by_content(workflow: Any, study: Study) -> None:
    """Call this while the Snakefile is read. It takes effect when Snakemake builds its graph of jobs."""
    build_dag = workflow._build_dag

    def build_dag_by_content() -> None:
        dag, update_needrun = workflow.dag, workflow.dag.update_needrun

        async def update_needrun_by_content(**options: Any) -> None:
            dag.update_needrun = update_needrun  # content is judged once, before any job has run
            force_stale_jobs(dag)
            await update_needrun(**options)

        dag.update_needrun = update_needrun_by_content
        workflow.dag_settings.rerun_triggers = frozenset()
        for name in ("targetfiles", "forcefiles", "priorityfiles", "untilfiles", "omitfiles"):
            setattr(dag, name, set(map(declared_output, getattr(dag, name))))
        with without_traceback():
            check_targets(dag, study)
            build_dag()

    workflow._build_dag = build_dag_by_content


def is_outdated(summary: Path) -> bool:
    return not recorded_lineage(summary) or mismatch([summary]) is not None


def set_aside(paths: Iterable[Path]) -> None:
    """Move results and their provenance into results/outdated/, over any earlier ones of the same name."""
    files = [file for result in paths for file in (result, provenance_path(result))]
    for path in filter(Path.exists, files):
        place = OUTDATED / path.relative_to("results")
        shutil.rmtree(place, ignore_errors=True)
        place.parent.mkdir(parents=True, exist_ok=True)
        path.replace(place)
