"""How much of a run is done, and how long the rest will take."""

import re
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from senselens.study.resources import CORE_FLOPS
from senselens.terminal import send

START_SECONDS = 3  # what a job costs besides its arithmetic
# A job's own bar, in its log. Bars for loading and saving come before and after the work, and do not count.
OWN_BAR = re.compile(r"^(?!tokenising|Loading|Writing|Fetching)[^|]*?(\d+)%\|", re.MULTILINE)


def expected_seconds(job: Any) -> float:
    return START_SECONDS + 1e9 * job.resources.get("gigaflops", 0) / CORE_FLOPS


def share_done(job: Any, since: float) -> float:
    with suppress(OSError, IndexError), Path(job.log[0]).open("rb") as log:
        if Path(job.log[0]).stat().st_mtime >= since:
            log.seek(max(0, log.seek(0, 2) - 1000))
            return int(OWN_BAR.findall(log.read().decode(errors="replace").replace("\r", "\n"))[-1]) / 100
    return 0


def time_left(seconds: float) -> str:
    if seconds < 60:
        return "under a minute left"
    return f"about {seconds / 60:.0f} min left" if seconds < 7200 else f"about {seconds / 3600:.0f} h left"


def follow(workflow: Any) -> None:
    """Jobs count by their expected time. How fast the finished share went gives the time left."""
    started, shown = time.time(), 0.0
    jobs = {job: expected_seconds(job) for job in workflow.dag.needrun_jobs() if job.output}

    def report() -> None:
        nonlocal shown
        while True:
            running = [job for job in jobs if job in workflow.scheduler.running]
            finished = [job for job in jobs if workflow.dag.finished(job)]
            done = sum(map(jobs.__getitem__, finished)) + sum(
                jobs[x] * share_done(x, started) for x in running
            )
            shown, elapsed = max(shown, min(0.99, done / sum(jobs.values()))), time.time() - started
            texts = [f"{len(finished)} of {len(jobs)} jobs"]
            texts += [time_left(elapsed * (1 - shown) / shown)] if shown > 0.01 and elapsed > 15 else []
            texts += [f"now {job.output[0].removeprefix('results/')}" for job in running[:1]]
            if not send(share=shown, text=", ".join(texts)):
                return
            time.sleep(1)

    if jobs:
        threading.Thread(target=report, daemon=True).start()
