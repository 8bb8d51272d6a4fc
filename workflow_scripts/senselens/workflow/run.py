"""One run of the workflow: what the rules use, and what happens before the first job and after the last."""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from senselens.errors import UserError, suggest, without_traceback
from senselens.models.catalogue import BY_ID, CATALOGUE
from senselens.models.hub import look_up
from senselens.paths import EXPORTS, OUTDATED, REPORT, SUMMARY
from senselens.stages import STAGES
from senselens.study.resources import GPU_GIGABYTES, Work, gpu_gigabytes, visible_gpus
from senselens.study.study import Study
from senselens.terminal import send, tell
from senselens.workflow import failures, launch, progress, warm
from senselens.workflow.read_config import read_config
from senselens.workflow.staleness import is_outdated, judge_by_content, launch_options, set_aside

Estimate = Callable[..., Work]  # from the study and a job's wildcards


def options(**values: Any) -> Callable[[Any], list[str]]:
    """A step's settings as `--name=value` words. A value may be a function of the wildcards."""

    def word(name: str, value: Any) -> str:
        plain = to_jsonable_python(value)
        return f"--{name.replace('_', '-')}={plain if isinstance(plain, str) else json.dumps(plain)}"

    @without_traceback()
    def words(wildcards: Any) -> list[str]:
        return [word(name, value(wildcards) if callable(value) else value) for name, value in values.items()]

    return lambda wildcards: words(wildcards)  # Snakemake reads the names of this function's parameters


class Run:
    def __init__(self, workflow: Any, overrides: Mapping[str, Any]) -> None:
        self.workflow, self.started = workflow, time.time()
        layers = [
            Path(workflow.basedir, "config.yaml"),
            Path("config.yaml"),
            *map(Path, workflow.configfiles),
        ]
        with without_traceback():
            self.study = Study(read_config(layers, overrides), STAGES)
        self.gpus = workflow.global_resources.get("gpu").value
        if self.gpus is None:
            self.gpus = len(visible_gpus()) if workflow.local_exec else 0
            workflow.register_resource("gpu", self.gpus)
        stated = workflow.global_resources.get("gpu_gb").value
        self.gpu_gigabytes = stated or (gpu_gigabytes() if workflow.local_exec else GPU_GIGABYTES)
        uses_conda = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
        self.launcher = ["python" if uses_conda else sys.executable, "-P", launch.__file__]
        if workflow.is_main_process:  # a job on a cluster reads the Snakefile too, and has nothing to decide
            judge_by_content(workflow, self.study)
            for notice in self.study.notices:
                tell(notice)

    @without_traceback()
    def work(self, estimate: Estimate | None, wildcards: Any) -> Work:
        return estimate(self.study, **dict(wildcards.items())) if estimate else Work()

    def threads_for(self, estimate: Estimate) -> Callable[..., int]:
        return lambda wildcards: self.work(estimate, wildcards).threads(self.gpus)

    def resources_for(self, estimate: Estimate | None = None) -> dict[str, Callable[..., int]]:
        """The second attempt at a job gets twice the memory and time, and the third three times."""
        return {
            "gpu": lambda wildcards: self.work(estimate, wildcards).gpus(self.gpus, self.gpu_gigabytes),
            "gigaflops": lambda wildcards: round(self.work(estimate, wildcards).flops / 1e9),  # for progress
            "nodes": lambda wildcards: 1,  # or Slurm may give a job its GPUs on several machines
            "mem_mb": lambda wildcards, attempt: attempt * self.work(estimate, wildcards).megabytes(),
            "runtime": lambda wildcards, threads, attempt: (
                attempt * self.work(estimate, wildcards).minutes(self.gpus, threads)
            ),
        }

    def start(self) -> None:
        self.check_hub_ids()
        self.prepare_local_jobs()
        progress.follow(self.workflow)

    def check_hub_ids(self) -> None:
        """Ask the hub about the models that this run will fetch, so that a mistyped one costs no work."""
        fetched = [
            job.wildcards.model for job in self.workflow.dag.needrun_jobs() if job.name == "fetch_model"
        ]
        with without_traceback():
            for spec in map(self.study.base, fetched):
                try:
                    if spec.place == "hub":
                        look_up(spec)
                except UserError as error:
                    if spec.source.lower() in BY_ID:  # no mistake of the user's, so the other models go on
                        tell(f"Warning: {error} {spec.note}")
                        continue
                    hint = suggest(spec.name, CATALOGUE)
                    raise UserError(f"{error} {hint}" if hint.startswith("Did") else str(error)) from None

    def prepare_local_jobs(self) -> None:
        if self.workflow.local_exec:
            os.environ[launch.SHARING] = "1"
            if self.launcher[0] == sys.executable:
                jobs = filter(None, map(launch_options, self.workflow.dag.needrun_jobs()))
                warm.start(self.launcher, set(filter(None, map(launch.warm_kind, jobs))))

    def set_aside_outdated(self) -> None:
        """Tables, figures and pages that disagree with the results, or that the new report leaves out."""
        planned = {Path(file) for job in self.workflow.dag.jobs for file in job.output}
        summaries = [Path(file) for stage in STAGES for file in self.workflow.get_rule(stage.name).input]
        outdated = [
            path
            for path in [*summaries, Path(REPORT)]
            if path.exists() and (is_outdated(path) or (Path(REPORT) in planned and path not in planned))
        ]
        if outdated:
            set_aside([*outdated, *(map(Path, (SUMMARY, EXPORTS)) if Path(REPORT) in outdated else ())])
            names = ", ".join(str(path.relative_to("results")) for path in outdated)
            tell(f"From an earlier run, and moved to {OUTDATED}/: {names}")

    def new_summary(self) -> str:
        if not (summary := Path(SUMMARY)).exists() or summary.stat().st_mtime < self.started:
            return ""
        return f"\n{summary.read_text(encoding='utf-8')}\nReport: {Path(REPORT).resolve()}"

    def succeed(self) -> None:
        self.set_aside_outdated()
        done = f"Done. The results are in {Path('results').resolve()}. For a summary, run without a target."
        summary = self.new_summary()
        if not send(text=summary or done, is_last=True) and summary:
            print(f"{summary}\n")

    def fail(self) -> None:
        """Repeat each failed step's message, which other jobs' output may have pushed off the screen."""
        scheduler = self.workflow.scheduler
        errors = list(failures.failures(scheduler.failed))
        # After Ctrl-C, or without --keep-going, jobs are left that could run, and the report must wait.
        if errors and not scheduler._user_kill and not list(scheduler.open_jobs):
            failures.report_the_rest(
                self.workflow, [x for x in self.study.stages if x in self.study.config.stages]
            )
        self.set_aside_outdated()
        lines = [f"\nsenselens: {error}\n(from {', '.join(jobs[0].log)})" for error, jobs in errors]
        mend = (
            "Mend the cause, and run the same command again." if errors else "Run the same command to go on."
        )
        tell("\n".join([self.new_summary(), *lines, f"\nFinished results are kept. {mend}"]), is_last=True)
