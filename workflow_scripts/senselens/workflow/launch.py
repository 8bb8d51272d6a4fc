"""Starts a step for a rule: `python -P launch.py GPUS PROCESSES` and then the step's arguments.

It loads the package that it lies in, whatever is installed, so that the code that runs is the code that was
hashed. A conda environment therefore needs only the libraries.
"""

import fcntl
import os
import resource
import sys
import time
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import IO

LOCKS = Path(".snakemake/senselens/gpus")


def load_package() -> None:
    spec = spec_from_file_location("senselens", Path(__file__).resolve().parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["senselens"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["senselens"])


def claim(gpus: list[str], count: int) -> dict[str, IO[str]]:
    """Wait for `count` GPUs that no other job holds. They are held until their files close."""
    LOCKS.mkdir(parents=True, exist_ok=True)
    held: dict[str, IO[str]] = {}
    with (LOCKS / "queue").open("w") as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)  # one job gathers at a time, so two never hold half each
        while True:
            for gpu in gpus:
                if gpu not in held and len(held) < count:
                    lock = (LOCKS / gpu.replace("/", "-")).open("w")
                    try:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        held[gpu] = lock
                    except BlockingIOError:
                        lock.close()
            if len(held) == min(count, len(gpus)):
                return held
            time.sleep(0.5)


def main() -> None:
    load_package()
    from senselens import step
    from senselens.workflow.resources import visible_gpus

    gpus, processes, arguments = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    if processes == 0:  # one of several, whose parent holds the GPUs
        step.main(arguments)
        return
    started = time.perf_counter()
    held = claim(visible_gpus(), gpus) if gpus and "SLURM_JOB_ID" not in os.environ else {}
    if held or not gpus:  # under Slurm, the scheduler has chosen them
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(held)
    if processes > 1:
        from torch.distributed import run

        at = arguments.index("--threads") + 1
        arguments[at] = str(max(1, int(arguments[at]) // processes))
        rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        worker = [sys.executable, "-P", __file__, "0", "0", *arguments]
        run.main([*rendezvous, f"--nproc-per-node={processes}", "--no-python", "--", *worker])
    else:
        step.main(arguments)
    used, seconds = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter() - started
    print(f"Took {seconds:.0f} s, with {used.ru_utime + used.ru_stime:.0f} s of processor time.")


if __name__ == "__main__":
    main()
