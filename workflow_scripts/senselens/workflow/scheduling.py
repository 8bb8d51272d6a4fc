"""Makes Snakemake's scheduler run joint jobs. Like internals.py, it uses Snakemake's private parts."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from snakemake.iocontainers import ResourceList
from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

from senselens.grouping import group_by
from senselens.workflow.failures import has_own_message, job_names
from senselens.workflow.internals import Job
from senselens.workflow.joint_jobs import JointJob
from senselens.workflow.lineage import recorded_lineage
from senselens.workflow.members import Member, hand_over_members, take_members
from senselens.workflow.terminal import tell


def keep_one_timer(scheduler: Any) -> None:
    """Stop the scheduler's timers from multiplying.

    Each round of scheduling sets a timer for another round, and each finished job adds a round. So after a
    thousand jobs there would be a thousand rounds a second.
    """
    timers: list[threading.Timer] = []

    def wake_after(seconds: float) -> None:
        while timers:
            timers.pop().cancel()
        timers.append(threading.Timer(seconds, scheduler._open_jobs.release))
        timers[0].daemon = True
        timers[0].start()

    scheduler._schedule_reevalutation = wake_after


class JointScheduling:
    """A layer between the scheduler and the jobs that can be joined. Make it before the first job starts.

    A model's jobs are held back until all of their items are there. Then only the leads are offered to the
    scheduler. When a lead has ended, its members are finished, or are offered again by themselves.
    """

    def __init__(
        self, workflow: Any, models: Mapping[Job, str], join: Callable[[Sequence[Job]], list[JointJob]]
    ) -> None:
        """Hook into the scheduler. `models` has the jobs that can be joined, each with its model."""
        self.workflow, self.dag, self.scheduler = workflow, workflow.dag, workflow.scheduler
        self.join = join
        self.model_of = {job.in_snakemake: model for job, model in models.items()}  # while held back
        self.held_back = group_by(models, models.__getitem__)
        self.waiting: dict[Any, JointJob] = {}  # by its lead, as Snakemake knows it
        self.started: dict[Any, JointJob] = {}
        scheduler = self.scheduler
        self.select_jobs, scheduler.job_selector = scheduler.job_selector, self.select
        self.handle_errors, scheduler._error_jobs = scheduler._error_jobs, self.finish_ended_joint_jobs

    def select(self, ready: set[Any]) -> Sequence[Any]:
        """Return the ready jobs that start now."""
        for model in {self.model_of[job] for job in ready if job in self.model_of}:
            if not any(map(self.awaits_input, self.held_back[model])):
                self.release(self.held_back.pop(model))
        offered = {job for job in self.dag.ready_jobs if job not in self.model_of}
        selected = self.select_jobs(offered) if offered and self.scheduler.resources["_cores"] else []
        for lead in selected:
            if joint := self.waiting.pop(lead, None):
                self.started[lead] = joint
                self.workflow.async_run(self.start_members(joint))
        return selected

    def awaits_input(self, job: Job) -> bool:
        """Return whether one of the job's inputs is still to come. One that has failed will not come."""
        makers = self.dag.dependencies[job.in_snakemake]
        return any(maker in self.scheduler.running or maker in self.dag.ready_jobs for maker in makers)

    def release(self, jobs: list[Job]) -> None:
        """Join those of a model's jobs that are ready. The others have been kept, or lack an input."""
        for job in jobs:
            del self.model_of[job.in_snakemake]
        for joint in self.join([job for job in jobs if job.in_snakemake in self.dag.ready_jobs]):
            self.enlarge_lead(joint)
            if joint.members:
                self.waiting[joint.lead.in_snakemake] = joint
                self.dag.register_running({member.in_snakemake for member in joint.members})

    def enlarge_lead(self, joint: JointJob) -> None:
        """Give the lead the threads and the time of the joint job, unless the user has set them."""
        lead, settings = joint.lead.in_snakemake, self.workflow.resource_settings
        resources = dict(lead.resources.items())
        if lead.rule.name not in settings.overwrite_threads:
            resources["_cores"] = min(joint.threads, settings.max_threads or joint.threads)
        if "runtime" not in settings.overwrite_resources.get(lead.rule.name, {}):
            resources["runtime"] = joint.minutes
        lead._resources, lead._scheduler_resources = ResourceList(fromdict=resources), None

    async def start_members(self, joint: JointJob) -> None:
        """Do for each member what Snakemake does before a job: log it, and remove its old output."""
        for member in joint.members:
            member.in_snakemake.log_info()
            await member.in_snakemake.prepare()
        hand_over_members(step_of(joint.lead), map(as_member, joint.members))

    def finish_ended_joint_jobs(self) -> None:
        """Go on from the joint jobs that have ended. The scheduler calls this in each round."""
        self.handle_errors()
        for lead in [lead for lead in self.started if lead not in self.scheduler.running]:
            joint = self.started.pop(lead)
            take_members(step_of(joint.lead))  # if the lead never began, it must not find them later
            lead._resources = lead._scheduler_resources = None
            # A member may have killed the process, so the lead gets another attempt alone.
            if lead in self.scheduler.failed:
                self.scheduler.failed.remove(lead)
                self.scheduler._errors = bool(self.scheduler.failed)
                self.dag.ready_jobs.add(lead)
            self.workflow.async_run(self.finish_members(joint))
            repeated = [
                job for job in (joint.lead, *joint.members) if job.in_snakemake in self.dag.ready_jobs
            ]
            if broken_off := [job for job in repeated if not has_own_message(job)]:
                tell(
                    "Warning: a process that scored several tasks broke off, perhaps because memory ran out. "
                    f"Each of these jobs now runs by itself: {job_names(broken_off)}."
                )

    async def finish_members(self, joint: JointJob) -> None:
        """Mark each member that has its result as finished, and offer the others to the scheduler again."""
        for member in joint.members:
            job, output = member.in_snakemake, Path(member.outputs[0])
            # Listing the folder makes a network file system show what another machine has written.
            if not (any(output.parent.glob("*")) and output.exists() and recorded_lineage(output)):
                self.dag.ready_jobs.add(job)
                continue
            await self.workflow.persistence.finished(job)
            self.scheduler.finished_jobs += 1
            event = {"event": LogEvent.JOB_FINISHED, "job_id": job.jobid}
            logger.info(f"Finished jobid: {job.jobid} (Rule: {member.rule})", extra=event)
            await self.dag.finish(job)


def step_of(job: Job) -> list[str]:
    """Return the name of a job's step, and its arguments."""
    assert job.launch
    return job.launch.step


def as_member(job: Job) -> Member:
    assert job.launch
    return Member(job.launch.step, list(map(str, job.launch.reads)), str(job.launch.log))
