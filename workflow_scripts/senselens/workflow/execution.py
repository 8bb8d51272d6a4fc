"""One execution of the workflow: what its rules use, and what happens before and after the jobs."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from snakemake.logging import logger

from senselens.errors import UserError, suggest, without_traceback
from senselens.files.paths import EXPORTS, OUTDATED, REPORT, SUMMARY, SUMMARY_JSON
from senselens.models.catalogue import BY_ID, CATALOGUE
from senselens.models.folders import ANSWERS_THROUGH_HEAD, BLEND_ELSEWHERE
from senselens.models.hub import look_up
from senselens.models.precision import BYTES_PER_WEIGHT, precision_in_memory
from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.study.config import Config, ModelEntry
from senselens.study.entries import NoCheckpointYet
from senselens.study.resources import CORE_FLOPS, GPU_GIGABYTES, Work
from senselens.study.study import Study, has_head
from senselens.workflow import failures, holding, launch, staleness, warm
from senselens.workflow.arguments import remove_unused_argument_files, shortened_arguments
from senselens.workflow.folder_lock import only_run_in_folder
from senselens.workflow.internals import Job, Snakemake
from senselens.workflow.joint_jobs import Joining, Machine, loaded_model
from senselens.workflow.local_gpus import find_gpus
from senselens.workflow.members import take_members
from senselens.workflow.precisions import Precisions
from senselens.workflow.read_config import read_config
from senselens.workflow.run_notes import NOTES_VARIABLE, WAITING, WATCH_VARIABLE, note
from senselens.workflow.scheduling import JointScheduling, keep_one_timer
from senselens.workflow.stopping import OWNER_VARIABLE, end_with_owner
from senselens.workflow.terminal import tell

WorkOf = Callable[..., Work]  # from the study and a job's wildcards
START_SECONDS = 3  # what a job costs besides its arithmetic
UNSEEN_GPUS = (
    "The GPUs cannot be seen from here, so `precision: auto` does not choose bfloat16. If they all compute "
    "in it, as an A100 does, set the resource gpu_bfloat16 to 1."
)


def announce_jobs(gigaflops: dict[str, float]) -> None:
    """Tell the progress bar how long each job should take. `gigaflops` is by the job's first output."""
    seconds = {path: START_SECONDS + 1e9 * size / CORE_FLOPS for path, size in gigaflops.items()}
    logger.info(f"Planned {len(seconds)} jobs.", extra={"expected_seconds": seconds})


def steps_by_warm_kind(jobs: Iterable[Job]) -> dict[str, set[str]]:
    """Return the names of the steps that each kind of warm process will run."""
    steps: dict[str, set[str]] = {}
    for job in jobs:
        if job.launch and (kind := launch.warm_kind(job.launch)):
            steps.setdefault(kind, set()).add(job.launch.step[0])
    return steps


def options(**values: Any) -> Callable[[Any], list[str]]:
    """Return a rule's parameter that gives a step's settings as `--name=value` words.

    A value may be a function of the wildcards, as in `options(seed=0, task=lambda w: w.task)`.
    """

    def word(name: str, value: Any) -> str:
        plain = to_jsonable_python(value)
        return f"--{name.replace('_', '-')}={plain if isinstance(plain, str) else json.dumps(plain)}"

    @without_traceback()
    def words(wildcards: Any) -> list[str]:
        settings = (
            word(name, value(wildcards) if callable(value) else value) for name, value in values.items()
        )
        return [part for setting in settings for part in shortened_arguments([setting])]

    return lambda wildcards: words(wildcards)  # Snakemake reads the names of this function's parameters


def reads(files: Callable[[Any], Iterable[Path | str]]) -> Callable[[Any], list[str]]:
    """Return a parameter that declares the files outside results/ that a step reads.

    A change in one of them makes the results of the step stale.
    """
    words = without_traceback()(lambda wildcards: [f"--reads={path}" for path in files(wildcards)])
    return lambda wildcards: words(wildcards)


@cache
def version_file(library: str) -> Path:
    """Return the file in which an installed library states its version."""
    installed = distribution(library)
    metadata_files = (
        file
        for file in installed.files or ()
        if file.name in ("METADATA", "PKG-INFO") and len(file.parts) == 2
    )
    return Path(str(installed.locate_file(next(metadata_files, library + "/version.py"))))


def notices(study: Study) -> Iterator[str]:
    """Yield what the user should know about the study before it runs. The report repeats it."""
    yield from study.notices
    for name in dict.fromkeys(spec.series or spec.name for spec in study.models.values() if has_head(spec)):
        yield f"{name} {ANSWERS_THROUGH_HEAD}"
    for spec in study.models.values():
        if other_tasks := [task for task in study.tasks if not spec.is_own(task)]:
            yield f"{spec.name} {BLEND_ELSEWHERE.format(', '.join(other_tasks))}"
    for reason, (first, *others) in study.unready().items():
        yield f"{first} is skipped: {reason}." + (f" The same goes for {len(others)} more." if others else "")


def note_config(config: Config, config_files: Iterable[Path], **more: Any) -> None:
    """Tell `senselens run` which files the config is in, and which of its models may be folders."""
    entries = [ModelEntry(id=model) if isinstance(model, str) else model for model in config.models]
    keys = {"name", "id", "path", "runs", "moved_from", "loader"}
    local = [entry.model_dump(include=keys) for entry in entries if not entry.url and not entry.revisions]
    note(entries=local, config_files=list(config_files), **more)


def ignored_folders(study: Study) -> list[str]:
    """Return the names of the training folders whose checkpoints the study does not score."""
    cases = study.cases("accuracy") if "accuracy" in study.chosen_stages else []
    scored = {
        study.checkpoints[case.model].run.config_entry for case in cases if case.model in study.checkpoints
    }
    return [folder.name for folder in study.folders if folder.name not in scored]


class Execution:
    """One start of the workflow. The Snakefile makes it, and the rules take the study from it."""

    def __init__(self, workflow: Any, overrides: Mapping[str, Any]) -> None:
        self.snakemake = snakemake = Snakemake(workflow)
        self.started = time.time()
        is_in_checkout = Path.cwd().samefile(workflow.basedir)  # where config.yaml is only the demo
        config_files = list(snakemake.config_files)
        if not (is_in_checkout and config_files):
            config_files.insert(0, Path("config.yaml"))
        self.is_watched = snakemake.is_planner and WATCH_VARIABLE in os.environ
        with without_traceback():
            config = read_config(config_files, overrides)
            try:
                self.study = study = build_study(config, STAGES, waits=self.is_watched)
            except NoCheckpointYet as reason:  # without --watch, that is an error in the config
                print(str(reason).removesuffix(" Run again later, or add --watch."), flush=True)
                note_config(config, config_files, ignored=[])
                sys.exit(WAITING)
        self.folders_to_remember = list(study.folders)
        self.local_gpus = cache(without_traceback()(find_gpus))
        self.gpus = snakemake.resource("gpu", lambda: len(self.local_gpus().idle))
        self.gpu_gigabytes = snakemake.resource(
            "gpu_gb",
            lambda: min((int(gpu.memory / 1e9) for gpu in self.local_gpus().usable), default=GPU_GIGABYTES),
        )
        self.precisions = Precisions(study, self.computes_bfloat16, snakemake.is_planner)
        self.launcher = ["python" if snakemake.uses_conda else sys.executable, "-P", launch.__file__]
        if snakemake.is_planner:
            self.prepare_planning(config_files)

    def prepare_planning(self, config_files: list[Path]) -> None:
        """Tell Snakemake how to plan and end the run. A job on a cluster does none of this."""
        snakemake, study = self.snakemake, self.study
        end_with_owner()
        self.held_before = holding.histories_with_holds()
        with without_traceback():
            self.note_plan(config_files)
        snakemake.after_success(lambda: self.finish(Path(REPORT) in snakemake.planned_files()))
        snakemake.run_within(self.folder_guard)
        is_stale = partial(staleness.is_stale, study)
        check_target = partial(staleness.check_target, study)
        snakemake.judge_by_content(is_stale, staleness.declared_output, check_target)
        for notice in notices(study):
            tell(notice)
        if snakemake.is_dry_run:
            with without_traceback():
                staleness.check_questions(study)

    def folder_guard(self) -> AbstractContextManager[None]:
        """Return what keeps a second run out of the folder while this one works."""
        # A dry run writes no result, and a watch has the folder from its start to its end.
        if self.snakemake.is_dry_run or self.is_watched:
            return nullcontext()
        # Under `senselens run`, the process that the user would stop is the one that started Snakemake.
        return only_run_in_folder(os.getppid() if NOTES_VARIABLE in os.environ else None)

    def note_plan(self, config_files: list[Path]) -> None:
        """Tell `senselens run` which models and checkpoints this run covers, for the gate and the watch."""
        study = self.study
        on_disk = (checkpoint for folder in study.folders for checkpoint in folder.listed.checkpoints)
        single_models = [spec.source for spec in study.models.values() if not spec.history]
        note_config(
            study.config,
            config_files,
            planned=[*(spec.history or spec.source for spec in study.models.values()), *study.result_files],
            scorable=[*single_models, *(saved.path for saved in on_disk if not saved.unready_because)],
            ignored=ignored_folders(study),
            scored=list(holding.scored_histories(study, self.precisions.of)) if self.is_watched else [],
        )

    def sees_its_gpus(self) -> bool:
        """Return whether the jobs get this machine's GPUs. A cluster's login node may have others.

        A dry run is not told where the jobs would run. There the number of GPUs that they may use shows it.
        """
        return self.snakemake.is_local and self.gpus <= len(self.local_gpus().usable)

    def stated_bfloat16(self) -> bool | None:
        """Return whether the user says that the GPUs compute in bfloat16, or None if nothing is said."""
        stated = self.snakemake.stated_resource("gpu_bfloat16")
        if stated not in (None, 0, 1):
            raise UserError(f"The resource gpu_bfloat16 is {stated!r}. Set it to 1 or 0.")
        return None if stated is None else bool(stated)

    def computes_bfloat16(self) -> bool:
        """Return whether every GPU that a job may get is known to compute in bfloat16."""
        if not self.gpus:
            return False
        if (stated := self.stated_bfloat16()) is not None:
            return stated
        return self.sees_its_gpus() and all(gpu.computes_bfloat16 for gpu in self.local_gpus().usable)

    @without_traceback()
    def work(self, work_of: WorkOf | None, wildcards: Any) -> Work:
        """Return the size of a job, with its models in the precision that they will be loaded in."""
        work = work_of(self.study, **dict(wildcards.items())) if work_of else Work()
        if not work.models:
            return work
        widest = max(map(self.precisions.of, work.models), key=BYTES_PER_WEIGHT.__getitem__)
        return replace(work, precision=precision_in_memory(widest, is_on_gpu=bool(self.gpus)))

    def threads_for(self, work_of: WorkOf) -> Callable[..., int]:
        """Return a rule's `threads`, which go by the size of each job."""
        return lambda wildcards: self.work(work_of, wildcards).threads(self.gpus)

    def resources_for(self, work_of: WorkOf | None = None) -> dict[str, Callable[..., int]]:
        """Return a rule's `resources`, which go by the size of each job.

        The second attempt at a job gets twice the memory and time, and the third three times.
        """
        work = partial(self.work, work_of)
        return {
            "gpu": lambda wildcards: work(wildcards).gpus(self.gpus, self.gpu_gigabytes),
            "gigaflops": lambda wildcards: round(work(wildcards).flops / 1e9),  # for the progress bar
            "nodes": lambda wildcards: 1,  # or Slurm may give a job its GPUs on several machines
            "mem_mb": lambda wildcards, attempt: attempt * work(wildcards).megabytes(),
            "runtime": lambda wildcards, threads, attempt: (
                attempt * work(wildcards).minutes(self.gpus, threads)
            ),
        }

    def remember_folders(self) -> None:
        """Write down each training folder's new checkpoints, and where it is. Only the first call does so."""
        while self.folders_to_remember:
            self.folders_to_remember.pop(0).remember()

    def start(self) -> None:
        """Prepare the jobs that Snakemake has planned. It calls this before the first one starts."""
        if NOTES_VARIABLE in os.environ:  # under plain Snakemake, its signals keep their usual meaning
            self.snakemake.stop_at_once_on_signals()
        self.remember_folders()
        self.precisions.remember()
        remove_unused_argument_files()
        jobs = self.snakemake.unfinished_jobs()
        for step in (job.launch.step for job in jobs if job.launch):
            take_members(step)  # A stopped run may have left some.
        if self.snakemake.waits_for_jobs:
            self.snakemake.keep_results_that_hold(staleness.can_keep_scores)
            self.join_jobs(jobs)
        self.check_hub_ids(jobs)
        self.name_devices(jobs)
        if self.snakemake.is_local:
            self.local_gpus().offer()
            if not self.snakemake.uses_conda:
                warm.start(self.launcher, steps_by_warm_kind(jobs))
        else:  # a job on another machine cannot see this process
            del os.environ[OWNER_VARIABLE]
            self.precisions.hand_over()
        announce_jobs({job.outputs[0]: job.gigaflops for job in jobs if job.outputs})

    def join_jobs(self, jobs: list[Job]) -> None:
        """Join each model's scoring jobs, so that it is loaded once for all of them."""
        workflow = self.snakemake.workflow
        machine = Machine(workflow.cores, self.gpus) if self.snakemake.is_local else None
        model_jobs = [job for job in jobs if job.launch and job.launch.model]
        joining = Joining(machine, model_jobs, self.study.config.accuracy.shards or 1)
        models = {job: model for job in model_jobs if (model := loaded_model(self.study, job))}
        JointScheduling(workflow, models, joining.join)
        keep_one_timer(workflow.scheduler)

    def name_devices(self, jobs: list[Job]) -> None:
        """Tell the user on which devices and in which precision the models will run."""
        study = self.study
        model_jobs = [job for job in jobs if job.launch and job.launch.model]
        models = {job.wildcards["model"] for job in model_jobs if "model" in job.wildcards}
        if not (loaded := [model for model in models if study.base(model).place != "server"]):
            return
        precision = self.precisions.in_words(loaded)
        on_cluster = f"Models run on the cluster's {'GPUs' if self.gpus else 'CPUs'}, in {precision}."
        tell(self.local_gpus().in_words(self.gpus, precision) if self.snakemake.is_local else on_cluster)
        is_unknown = self.gpus and not self.sees_its_gpus() and self.stated_bfloat16() is None
        if is_unknown and any(study.precision(model) == "auto" for model in loaded):
            tell(UNSEEN_GPUS)

    @without_traceback()
    def check_hub_ids(self, jobs: list[Job]) -> None:
        """Ask the hub about the models that this run will fetch, so that a mistyped one costs no work."""
        for spec in (self.study.base(job.wildcards["model"]) for job in jobs if job.rule == "fetch_model"):
            try:
                if spec.place == "hub":
                    look_up(spec)
            except UserError as error:
                if spec.source.lower() in BY_ID:  # no mistake of the user's, so the other models go on
                    tell(f"Warning: {error} {spec.note}")
                    continue
                hint = suggest(spec.name, CATALOGUE)
                raise UserError(f"{error} {hint}" if hint.startswith("Did") else str(error)) from None

    def set_aside_outdated(self) -> None:
        """Move away the tables and pages that disagree with the results, or that the report leaves out."""
        planned, report = self.snakemake.planned_files(), Path(REPORT)
        summaries = dict.fromkeys([*map(Path, self.snakemake.inputs_of(self.study.stages)), report])
        existing = list(filter(Path.exists, summaries))
        disagreeing = set(staleness.outdated_among(existing))
        left_out = set(existing) - planned if report in planned else set()
        outdated = [path for path in existing if path in disagreeing or path in left_out]
        if outdated:
            beside_the_report = (SUMMARY, SUMMARY_JSON, EXPORTS) if report in outdated else ()
            staleness.set_aside([*outdated, *map(Path, beside_the_report)])
            names = ", ".join(str(path.relative_to("results")) for path in outdated)
            tell(f"These files of an earlier run are out of date, so they were moved to {OUTDATED}/: {names}")

    def new_summary(self) -> str:
        """Return the summary for the terminal if this run has written one, and otherwise ""."""
        if not (summary := Path(SUMMARY)).exists() or summary.stat().st_mtime < self.started:
            return ""
        return f"\n{summary.read_text(encoding='utf-8')}\nReport: {Path(REPORT).resolve()}"

    def succeed(self) -> None:
        """End a run without errors by showing its summary."""
        self.set_aside_outdated()
        done = f"Done. The results are in {Path('results').resolve()}. For a summary, run without a target."
        tell(self.new_summary() or done, is_last=True)

    def fail(self) -> None:
        """End a run with errors: report what has succeeded, and repeat each failed step's message."""
        errors, is_stopped = (
            failures.jobs_by_error(self.snakemake.failed_jobs()),
            self.snakemake.was_stopped(),
        )
        has_report = False
        if errors and not is_stopped and not self.snakemake.has_open_jobs():
            has_report = failures.report_the_rest(self.snakemake, self.study.chosen_stages, errors)
        self.set_aside_outdated()
        if errors and not is_stopped:
            lines = [f"\nsenselens: {error}\n{failures.log_pointer(jobs)}" for error, jobs in errors.items()]
            mend = "Finished results are kept. Fix the cause, and run the same command again."
            tell("\n".join([self.new_summary(), *lines, f"\n{mend}"]), is_last=True)
            note(failures=[failures.failure_sentence(error, jobs) for error, jobs in errors.items()])
            self.finish(has_report)

    @without_traceback()
    def finish(self, has_current_report: bool) -> None:
        """Note how the run has ended, and release the held checkpoints that now have their scores."""
        self.remember_folders()  # A run without jobs has not called `start`, but a folder may have moved.
        note(has_current_report=has_current_report)
        if self.is_watched or holding.histories_with_holds():
            scored = holding.scored_histories(self.study, self.precisions.of)
            note(scored=list(scored))
            planned = [Path(spec.history) for spec in self.study.models.values() if spec.history]
            for text in holding.release_scored(self.study, scored, expected={*self.held_before, *planned}):
                tell(text)
