"""A job: one step with its inputs and settings, and the directives that a rule takes from it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from senselens.errors import without_traceback
from senselens.workflow.fingerprint import code_hash, content_hash
from senselens.workflow.resources import Work
from senselens.workflow.study import Study

LAUNCHER = Path(__file__).with_name("launch.py")
STEP = "{params.launcher:q} {params.job:q} --threads {threads} {params.files:q} 2>&1 | tee {log:q}"


@dataclass(frozen=True)
class Job:
    step: str  # module.function, under senselens
    inputs: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    work: Work = field(default_factory=Work)
    reads: Sequence[Path] = ()  # files from outside results/, judged by their content
    modules: tuple[str, ...] = ()  # that the step imports by name
    unused: tuple[str, ...] = ()  # modules that it could import, and this job does not

    @property
    def code(self) -> str:
        return code_hash((self.step.rpartition(".")[0], *self.modules), self.unused)

    def to_json(self) -> str:
        """All that makes the result stale besides its inputs, as one string that Snakemake can compare."""
        job = {
            "step": self.step,
            "settings": self.settings,
            "code": self.code,
            "data": content_hash(self.reads),
        }
        return json.dumps(to_jsonable_python(job), sort_keys=True)


def file_arguments(wildcards: Any, input: Any, output: Any) -> list[str]:
    arguments = []
    for flag, files in (*input.items(), *((f"--{name}", path) for name, path in output.items())):
        arguments += [flag, *([files] if isinstance(files, str) else files)]
    return arguments


@dataclass
class Wiring:
    """Turns a function from wildcards to a job into the functions that Snakemake calls."""

    study: Study
    gpus: int  # that the whole run may use
    python: str
    plan: Callable[..., Job]
    planned: dict[tuple[str, ...], Job] = field(default_factory=dict)

    def job(self, wildcards: Any) -> Job:
        key = tuple(wildcards)
        if key not in self.planned:
            with without_traceback():
                self.planned[key] = self.plan(self.study, **dict(wildcards.items()))
        return self.planned[key]

    def job_json(self, wildcards: Any) -> str:
        with without_traceback():
            return self.job(wildcards).to_json()

    def inputs(self, wildcards: Any) -> dict[str, str | Sequence[str]]:
        """By flag, because Snakemake keeps some plain names, such as `items`, for itself."""
        return {f"--{name}": files for name, files in self.job(wildcards).inputs.items()}

    def threads(self, wildcards: Any) -> int:
        return self.job(wildcards).work.threads(self.gpus)

    @property
    def params(self) -> dict[str, Callable[..., Any]]:
        """Snakemake compares only `job` between runs, as the others take more than the wildcards."""
        return {
            "job": self.job_json,
            "launcher": lambda wildcards, resources: [
                self.python,
                "-P",
                str(LAUNCHER),
                str(resources.get("gpu", 0)),
                str(resources.get("processes", 1)),
            ],
            "files": file_arguments,
        }

    @property
    def resources(self) -> dict[str, Callable[..., int]]:
        """Each retry gets as much memory and time again."""
        return {
            "gpu": lambda wildcards: self.job(wildcards).work.gpus(self.gpus),
            "mem_mb": lambda wildcards, attempt: attempt * self.job(wildcards).work.megabytes(),
            "runtime": lambda wildcards, threads, attempt: (
                attempt * self.job(wildcards).work.minutes(self.gpus, threads)
            ),
        }
