"""Which jobs must run, and which tables and pages are out of date afterwards."""

import shutil
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from senselens.errors import UserError
from senselens.files import provenance_path, why_skipped
from senselens.files.paths import CHECKPOINT, FINE_TUNED_MODEL, OUTDATED, path_regex
from senselens.models.resolved import read_resolved
from senselens.models.served import Client
from senselens.models.spec import ONLY_RESULTS, ModelSpec
from senselens.study.study import Study
from senselens.tasks.splits import check_own_files
from senselens.workflow.internals import Job
from senselens.workflow.lineage import SCORING_STEPS, first_mismatch, reason_to_rebuild, recorded_lineage
from senselens.workflow.terminal import tell


def server_change(model: ModelSpec, resolved: Path) -> str | None:
    """Return why a served model's scores are stale, or None if its server scores as before.

    No file shows that a server has new weights, so every run asks it.
    """
    try:
        now = Client(model, waits_for_start=False).fingerprint()
    except UserError as error:
        cause = str(error).splitlines()[0]
        tell(
            f"Warning: the server of {model.name} could not be checked, so its earlier scores stand. {cause}"
        )
        return None
    if (before := read_resolved(resolved).fingerprint) and before.matches(now):
        return None
    tell(f"The server of {model.name} gives other scores than before, so all its results are made again.")
    return "its server has changed"


def check_questions(study: Study) -> None:
    """Show the warnings and the faults of all the user's question files, also of those read before.

    Only a dry run does this.
    """
    faults = []
    for task, part in product(study.tasks.values(), ("eval", "train")):
        try:
            for warning in check_own_files(task, part):
                tell(f"Warning: {task.name}: {warning}")
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(dict.fromkeys(faults)))


def is_stale(study: Study, job: Job) -> bool:
    """Return whether a job must run. If it makes items, check its question files first."""
    assert job.launch
    reason = reason_to_rebuild(job.launch.step, job.launch.reads, list(map(Path, job.outputs)))
    if not reason and job.rule == "fetch_model" and (model := study.base(job.wildcards["model"])).url:
        reason = server_change(model, Path(job.outputs[0]))
    if reason and job.rule == "make_items":
        wildcards: dict[str, Any] = job.wildcards
        check_own_files(study.task(wildcards["task"]), wildcards["part"])
    if reason and Path(job.outputs[0]).exists():
        logger.info(f"{job.outputs[0]} is stale: {reason}.")
    return bool(reason)


def can_keep_scores(job: Job) -> bool:
    """Return whether a job's scores still hold, now that its items or its model's file were made again.

    Other steps run again in any case, because they also read their inputs' provenance, which has no hash.
    """
    if not job.launch or job.launch.step[0] not in SCORING_STEPS:
        return False
    outputs = list(map(Path, job.outputs))
    return not (reason_to_rebuild(job.launch.step, job.launch.reads, outputs) or why_skipped(outputs[0]))


def declared_output(target: str) -> str:
    """Return the output that a rule declares for a target. For a checkpoint, that is its model file.

    Snakemake deletes a job's outputs before it starts, so a checkpoint is no rule's declared output.
    """
    match = path_regex(CHECKPOINT).fullmatch(target.removeprefix("results/"))
    return FINE_TUNED_MODEL.format(**match.groupdict()) if match else target


def check_target(study: Study, wildcards: dict[str, str]) -> None:
    """Refuse a target whose task or model is unknown. Inside a rule, that would be a traceback."""
    if "task" in wildcards:
        study.task(wildcards["task"])
    if "model" in wildcards:
        if study.base(wildcards["model"]).place == "results":
            raise UserError(
                f"{wildcards['model']} has no files of its own, because {ONLY_RESULTS}. Use the tables."
            )
        if tuning := study.tuning(wildcards["model"]):
            study.task(tuning.task)


def outdated_among(summaries: list[Path]) -> list[Path]:
    """Return the tables and pages that disagree with the results that they were made from."""
    do_all_agree = first_mismatch(summaries) is None  # which reads their shared inputs only once
    return [
        path
        for path in summaries
        if not recorded_lineage(path) or (not do_all_agree and first_mismatch([path]))
    ]


def set_aside(paths: Iterable[Path]) -> None:
    """Move results and their provenance into results/outdated/, over any earlier ones of the same name."""
    files = [file for result in paths for file in (result, provenance_path(result))]
    for path in filter(Path.exists, files):
        place = OUTDATED / path.relative_to("results")
        shutil.rmtree(place, ignore_errors=True)
        place.parent.mkdir(parents=True, exist_ok=True)
        path.replace(place)
