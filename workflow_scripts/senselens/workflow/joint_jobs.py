"""Joins the scoring jobs of one model, so that the model is loaded once for all its tasks.

Each scores file keeps its own job, with its own command, log and lineage. Snakemake starts only one job of a
model, the lead. The lead's process first runs the commands of the others, its members. A job that does not
get its result in this way is then run by itself, so a fault in one task costs no other task its scores.

This module decides which jobs are joined, and scheduling.py makes Snakemake follow that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from senselens.files.paths import fits_pattern
from senselens.stages.accuracy.plan import SHARD
from senselens.study.resources import MOST_THREADS, operations_per_second
from senselens.study.study import Study
from senselens.workflow.internals import Job

SCORING_RULES = ("score_items", "score_shard")
# On one machine, fewer seconds of arithmetic than these are not worth another load of the model.
WORTH_A_DEVICE = 15 * 60
MOST_MINUTES = 240  # that a joint job asks a cluster for. Most partitions allow so many.
MEMBER_MINUTES = 3  # for a member's work besides its arithmetic, such as tokenising and writing


class JointJob(NamedTuple):
    """Scoring jobs of one model that share the process of their lead."""

    lead: Job
    members: list[Job]
    threads: int
    minutes: int  # its time limit on a cluster


class Machine(NamedTuple):
    """What a local run may use."""

    cores: int
    gpus: int


def loaded_model(study: Study, job: Job) -> str | None:
    """Return the name of the model that a scoring job loads, or None if the job cannot be joined.

    A job that merges shards loads nothing. A served model's jobs gain more from running side by side.
    """
    if not job.launch or job.rule not in SCORING_RULES:
        return None
    model = job.wildcards["model"]
    merges_shards = any(fits_pattern(SHARD, Path(path)) for path in job.inputs)
    return None if merges_shards or study.base(model).place == "server" else model


def in_even_parts(jobs: Sequence[Job], count: int) -> list[list[Job]]:
    """Return the jobs in `count` parts of about the same work. Each part starts with its largest."""
    parts: list[list[Job]] = [[] for _ in range(min(count, len(jobs)))]
    for job in sorted(jobs, key=lambda job: (-job.gigaflops, job.outputs)):
        min(parts, key=lambda part: (gigaflops_of(part), len(part))).append(job)
    return parts


def gigaflops_of(jobs: Sequence[Job]) -> float:
    return sum(job.gigaflops for job in jobs)


def seconds_of(jobs: Sequence[Job], threads: int) -> float:
    """Return the estimated time of one model's jobs, one after another."""
    return 1e9 * gigaflops_of(jobs) / operations_per_second(jobs[0].gpus, threads)


@dataclass(frozen=True)
class Joining:
    """The rule by which one run joins its jobs."""

    machine: Machine | None  # None on a cluster
    model_jobs: Sequence[Job]  # all of the run's jobs that run a model, in any stage
    shards: int = 1  # the number that the config asks for, each of which should get a job of its own

    def join(self, jobs: Sequence[Job]) -> list[JointJob]:
        """Return the joint jobs for the scoring jobs of one model. Only long work gets more than one."""
        if not jobs:
            return []
        return self.on_machine(jobs, self.machine) if self.machine else self.on_cluster(jobs)

    def on_cluster(self, jobs: Sequence[Job]) -> list[JointJob]:
        """Return as few joint jobs as keep to the time limit. Each has the threads of its largest job."""
        for count in range(min(self.shards, len(jobs)), len(jobs) + 1):
            joints = [joint_job(part, part[0].threads) for part in in_even_parts(jobs, count)]
            if all(joint.minutes <= MOST_MINUTES or not joint.members for joint in joints):
                break
        return joints

    def on_machine(self, jobs: Sequence[Job], machine: Machine) -> list[JointJob]:
        """Return as many joint jobs as fill the model's share of the machine, if the work is worth that."""
        # The margin gives a model with nearly all of the work all of the machine.
        cores, gpus = (math.floor(size * self.share_of_work(jobs) + 0.1) for size in machine)
        side_by_side = max(1, gpus // jobs[0].gpus if jobs[0].gpus else cores // MOST_THREADS)
        worthwhile = math.ceil(seconds_of(jobs, MOST_THREADS) / WORTH_A_DEVICE)
        parts = in_even_parts(jobs, min(side_by_side, max(self.shards, worthwhile)))
        threads = min(cores // len(parts), MOST_THREADS)
        return [joint_job(part, max(threads, part[0].threads)) for part in parts]

    def share_of_work(self, jobs: Sequence[Job]) -> float:
        """Return these jobs' share of the models' work. Each job adds a gigaflop, so none counts as 0."""
        return (gigaflops_of(jobs) + len(jobs)) / (gigaflops_of(self.model_jobs) + len(self.model_jobs))


def joint_job(jobs: list[Job], threads: int) -> JointJob:
    """Return these jobs as one. As for a single job, its time limit allows twice the estimated time."""
    lead, *members = jobs
    seconds = seconds_of(jobs, threads) - seconds_of([lead], threads)
    return JointJob(
        lead, members, threads, lead.minutes + math.ceil(2 * seconds / 60) + MEMBER_MINUTES * len(members)
    )
