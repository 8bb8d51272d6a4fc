"""What senselens uses of Snakemake's private parts. pyproject.toml allows only the tested version.

Snakemake has no public way to judge results by content, or to list the jobs that it has planned.
"""

import argparse
import shlex
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake.io import IOFile, ancient
from snakemake.logging import logger

from senselens.errors import without_traceback
from senselens.workflow import launch
from senselens.workflow.stopping import StopSignals


@dataclass(frozen=True, eq=False)
class Job:
    """What senselens needs to know of a job that Snakemake has planned."""

    rule: str
    wildcards: dict[str, str]
    inputs: list[str]
    outputs: list[str]
    gigaflops: float
    minutes: int  # its time limit
    threads: int
    gpus: int
    # What it gives launch.py. A target rule runs no step, and nor may a rule that a user has added.
    launch: argparse.Namespace | None
    in_snakemake: Any  # the same job as Snakemake's own object


def job_from_snakemake(job: Any) -> Job:
    """Return one of Snakemake's jobs as a `Job`."""
    words = shlex.split(job.shellcmd) if "launch.py" in (job.rule.shellcmd or "") else []
    runs_a_step = launch.__file__ in words
    options = launch.PARSER.parse_args(words[words.index(launch.__file__) + 1 :]) if runs_a_step else None
    inputs, outputs = (list(map(str, files)) for files in (job.input, job.output))
    return Job(
        rule=job.name,
        wildcards=dict(job.wildcards.items()),
        inputs=inputs,
        outputs=outputs,
        gigaflops=job.resources.get("gigaflops", 0),
        minutes=job.resources.get("runtime", 0),
        threads=job.threads,
        gpus=options.gpus if options else 0,
        launch=options,
        in_snakemake=job,
    )


class Snakemake:
    """Snakemake's workflow object, behind the few operations that senselens needs."""

    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        self.is_planner = workflow.is_main_process  # a job on a cluster reads the Snakefile too
        self.is_dry_run = workflow.output_settings.dryrun
        self.config_files = list(map(Path, workflow.configfiles))
        deployment_methods = workflow.deployment_settings.deployment_method
        self.uses_conda = any(method.name == "CONDA" for method in deployment_methods)
        self.stop_signals = StopSignals()

    @property
    def is_local(self) -> bool:
        """Return whether the jobs run on this machine.

        Snakemake knows its executor only after it has read the Snakefile. Until then this is true.
        """
        return self.workflow.local_exec

    @property
    def waits_for_jobs(self) -> bool:
        """Return whether a job counts as finished only when it has really run."""
        workflow = self.workflow
        return not (self.is_dry_run or workflow.touch or workflow.remote_execution_settings.immediate_submit)

    def stated_resource(self, name: str) -> Any:
        """Return the value that the profile or the command line gives a resource, or None."""
        return self.workflow.global_resources.get(name).value

    def resource(self, name: str, default: Callable[[], Any]) -> Any:
        """Return how much of a resource the whole run has. If the user has not said, set the default."""
        if (value := self.stated_resource(name)) is None:
            self.workflow.register_resource(name, value := default())
        return value

    def judge_by_content(
        self,
        is_stale: Callable[[Job], bool],
        declared_output: Callable[[str], str],
        check_target: Callable[[dict[str, str]], None],
    ) -> None:
        """Make Snakemake run the jobs of which `is_stale` says so, and those that follow from them.

        Call this while the Snakefile is read. It takes effect when Snakemake builds its graph of jobs.

        Snakemake itself goes by modification times and by its records in .snakemake/. Copying a study changes
        the first, and may lose the second. `check_target` gets the wildcards of each file that is asked for.
        """
        workflow, build_dag = self.workflow, self.workflow._build_dag

        @without_traceback()
        def build_dag_by_content() -> None:
            dag, update_needrun = workflow.dag, workflow.dag.update_needrun

            async def update_needrun_by_content(**options: Any) -> None:
                dag.update_needrun = update_needrun  # content is judged once, before any job has run
                dag.update_jobids()  # a job cannot give its command before it has an id
                for job in dag.jobs:
                    if (planned := job_from_snakemake(job)).launch:
                        job.input[:] = [IOFile(ancient(file), rule=job.rule) for file in planned.inputs]
                        dag.forcefiles.update(job.output if is_stale(planned) else ())
                await update_needrun(**options)

            dag.update_needrun = update_needrun_by_content
            workflow.dag_settings.rerun_triggers = frozenset()
            for name in ("targetfiles", "forcefiles", "priorityfiles", "untilfiles", "omitfiles"):
                setattr(dag, name, set(map(declared_output, getattr(dag, name))))
            for target in dag.targetfiles:
                for rule in (rule for rule in dag.rules if rule.is_producer(target)):
                    check_target(rule.get_wildcards(target))
            build_dag()

        workflow._build_dag = build_dag_by_content

    def keep_results_that_hold(self, can_keep: Callable[[Job], bool]) -> None:
        """Make Snakemake pass over each job that `can_keep` its outputs. Call this before the first job.

        Snakemake itself runs every job that follows a rebuilt file, even if that file came out the same.
        A job is asked when its last input is ready. One that is forced, or was stale from the start, runs.
        """
        workflow, dag, finish = self.workflow, self.workflow.dag, self.workflow.dag.finish

        async def finish_and_pass_over(finished: Any, **options: Any) -> None:
            await finish(finished, **options)
            for job in () if finished.is_group() else dag.depending[finished]:
                is_forced = job.rule in dag.forcerules or not dag.forcefiles.isdisjoint(job.output)
                if job in dag.ready_jobs and not is_forced and can_keep(job_from_snakemake(job)):
                    output = str(job.output[0])
                    logger.info(f"{output} is kept, as its inputs are the same.", extra={"kept": output})
                    workflow.scheduler.finished_jobs += 1
                    dag.register_running({job})
                    await finish_and_pass_over(job, **options)

        dag.finish = finish_and_pass_over

    def after_success(self, finish: Callable[[], None]) -> None:
        """Call `finish` after a run without errors. Snakemake's `onsuccess` is not called if no job ran."""
        execute = self.workflow.execute

        def execute_and_finish(*arguments: Any, **options: Any) -> None:
            execute(*arguments, **options)
            if not self.is_dry_run:
                finish()

        self.workflow.execute = execute_and_finish

    def stop_at_once_on_signals(self) -> None:
        """Make SIGTERM cancel the jobs, as Ctrl-C does. Call this once the scheduler exists.

        Snakemake's own handler waits for the running jobs. It also takes the scheduler's lock, so it hangs
        for ever if the signal comes while the scheduler has that lock.
        """
        self.stop_signals.listen()

    def run_within(self, guard: Callable[[], AbstractContextManager[None]]) -> None:
        """Plan and run the jobs inside `guard`, which takes the place of Snakemake's locks.

        Those outlive a kill, and their message advises a second run to remove them.
        """
        workflow, execute = self.workflow, self.workflow.execute

        def execute_within_guard(*arguments: Any, **options: Any) -> None:
            workflow.execution_settings.lock = False
            with ExitStack() as guarded:
                with without_traceback():
                    guarded.enter_context(guard())
                execute(*arguments, **options)

        workflow.execute = execute_within_guard

    def inputs_of(self, rules: Iterable[str]) -> list[str]:
        """Return the input files of these rules."""
        return [str(file) for rule in rules for file in self.workflow.get_rule(rule).input]

    def planned_files(self) -> set[Path]:
        """Return the outputs of all jobs that the targets need, whether or not they must run."""
        return {Path(file) for job in self.workflow.dag.jobs for file in job.output}

    def unfinished_jobs(self) -> list[Job]:
        """Return the jobs that still have to run, each after those that it needs."""
        levels = self.workflow.dag.toposorted(set(self.workflow.dag.needrun_jobs()))
        return [job_from_snakemake(job) for level in levels for job in level]

    def failed_jobs(self) -> list[Job]:
        return sorted(map(job_from_snakemake, self.workflow.scheduler.failed), key=lambda job: job.outputs)

    def was_stopped(self) -> bool:
        return bool(self.workflow.scheduler._user_kill or self.stop_signals.received_at)

    def has_open_jobs(self) -> bool:
        """Return whether jobs are left that could still run, as they can be without --keep-going."""
        return bool(list(self.workflow.scheduler.open_jobs))
