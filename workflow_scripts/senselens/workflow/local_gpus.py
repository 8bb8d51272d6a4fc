"""How a run on one machine shares out its GPUs. On a cluster, the scheduler does that."""

import fcntl
import json
import os
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from senselens.errors import UserError, warn
from senselens.files import digest
from senselens.models.gpus import DEVICE, Gpu, allowed, ask_torch, seems_to_have_gpu, visible_names

LOCKS = Path(".snakemake/senselens/gpus")
LOCAL_FOLDERS = (Path("/dev/shm"), Path("/tmp"))  # for the locks, if the study's file system has none
OFFERED = "SENSELENS_OFFERED_GPUS"  # from the planner to its jobs
PATIENCE_SECONDS = 60  # for a GPU that another program took after the run began
SHARING = f"To share a GPU with it, which can make it run out of memory, set {DEVICE}=gpu."


class LocalGpus(NamedTuple):
    """This machine's GPUs that torch can use, and those of them that no other program is using."""

    usable: list[Gpu]
    idle: list[Gpu]
    remark: str = ""

    def offer(self) -> None:
        """Tell the jobs that this process starts which GPUs they may take."""
        os.environ[OFFERED] = json.dumps(self.usable)

    def in_words(self, most: int, precision: str) -> str:
        """Return the sentence that names the devices. The run uses at most `most` GPUs."""
        names = Counter(gpu.name for gpu in self.idle[:most])
        devices = " and ".join(f"{count} × {name}" for name, count in names.items()) or "the CPU"
        return f"Models run on {devices}, in {precision}. {self.remark}".strip()


def find_gpus() -> LocalGpus:
    """Return this machine's GPUs, or none if the user asks for the CPU."""
    if (wanted := os.environ.get(DEVICE) or "gpu") not in ("cpu", "gpu"):
        raise UserError(f"{DEVICE} is '{wanted}'. Set it to cpu or gpu, or unset it.")
    if wanted == "cpu" or not seems_to_have_gpu():
        return LocalGpus([], [])
    if not (usable := ask_torch()):
        return LocalGpus([], [], "torch cannot use this machine's GPU. Install a build of torch that can.")
    idle = allowed(usable)
    busy = f"Another program is using {len(usable) - len(idle)} of {len(usable)} GPUs. {SHARING}"
    return LocalGpus(usable, idle, busy if len(idle) < len(usable) else "")


def lock_folder() -> Path:
    """Return a folder in which files can be locked. Every job of a study on this machine gets the same one.

    Lustre and NFS may be mounted without locks. A local folder does as well, as the GPUs are local too.
    """
    name = f"senselens-gpus-{digest([str(os.getuid()), str(Path.cwd())])}"
    for folder in (LOCKS, *(local / name for local in LOCAL_FOLDERS if local.is_dir())):
        with suppress(OSError):
            folder.mkdir(mode=0o777 if folder == LOCKS else 0o700, parents=True, exist_ok=True)
            if folder == LOCKS or folder.lstat().st_uid == os.getuid():  # Anyone can write in /tmp.
                with (folder / "trial").open("a+") as trial:
                    fcntl.flock(trial, fcntl.LOCK_SH)
                return folder
    raise UserError(
        f"Jobs cannot share out the GPUs, because no file can be locked here or in {LOCAL_FOLDERS[-1]}. Move "
        f"the study to a disk with file locks, or set {DEVICE}=cpu."
    )


def try_lock(folder: Path, gpu: Gpu, locks: ExitStack) -> bool:
    """Lock a GPU until `locks` closes. Return False if another job has it."""
    try:
        fcntl.flock(locks.enter_context((folder / str(gpu.number)).open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def claim(gpus: list[Gpu], count: int, locks: ExitStack) -> list[Gpu]:
    """Wait for `count` GPUs that no job and no other program has. They are locked until `locks` closes."""
    folder = lock_folder()
    with (folder / "queue").open("w") as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)  # one job gathers at a time, so two never hold half each
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with ExitStack() as trial:
                unlocked = [gpu for gpu in gpus if try_lock(folder, gpu, trial)]
            chosen = allowed(unlocked)[:count]
            if len(unlocked) < len(gpus):  # a job of this run has one, and will end
                deadline = time.monotonic() + PATIENCE_SECONDS
            if len(chosen) == min(count, len(gpus)) or time.monotonic() > deadline:
                return [gpu for gpu in chosen if try_lock(folder, gpu, locks)]
            time.sleep(0.5)


def give_gpus(count: int, locks: ExitStack) -> None:
    """Show this job only its own GPUs. Call it before torch looks for them."""
    variable, names = visible_names()
    if os.environ.get(DEVICE) == "cpu":
        count = 0
    if count and OFFERED in os.environ:
        offered = [Gpu(*gpu) for gpu in json.loads(os.environ[OFFERED])]
        claimed = claim(offered, count, locks)
        if offered and not claimed:
            warn(f"Another program took the GPU, so some jobs ran on the CPU. {SHARING}")
        os.environ[variable] = ",".join(names[gpu.number] if names else str(gpu.number) for gpu in claimed)
        count = len(claimed)
    os.environ |= {DEVICE: "gpu"} if count else {DEVICE: "cpu", variable: ""}
