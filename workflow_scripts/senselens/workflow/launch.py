"""Runs one step of the workflow. Put --help after a step's name to see its arguments.

It loads the package that it lies in, whatever is installed, so a conda environment needs only the libraries.
"""

import argparse
import atexit
import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the package is imported only after `load_package`
    from senselens.workflow.members import Member

QUIET = "SENSELENS_QUIET"  # set by `senselens run`, which shows no job's own output
# A warm process imports the modules of its jobs' steps, and these, which the steps import only when they run.
PLAIN_LIBRARIES = ["pandas"]
MODEL_LIBRARIES = [
    "pandas",
    "senselens.engines.local",
    "senselens.models.load",
    "transformers.modeling_layers",
    "transformers.generation.utils",
    "transformers.tokenization_python",
]

PARSER = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
PARSER.add_argument("--threads", type=int, default=1, help="how many threads the step may use")
PARSER.add_argument("--model", action="store_true", help="the step runs a model")
PARSER.add_argument("--gpus", type=int, default=0, help="how many GPUs the step gets")
PARSER.add_argument("--processes", type=int, default=1, help="how many processes share the training")
PARSER.add_argument("--cache", help="the folder that keeps scores; empty for none")
PARSER.add_argument("--log", type=Path, help="a file that gets a copy of the output")
PARSER.add_argument(
    "--reads", type=Path, action="append", default=[], help="a file outside results/ that the step reads"
)
PARSER.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)  # one of several processes
PARSER.add_argument("--serve", type=int, help=argparse.SUPPRESS)  # a warm process's socket
PARSER.add_argument("step", nargs=argparse.REMAINDER, help="a step's name, and its arguments")


def load_package() -> None:
    """Import senselens from the folder that this file lies in, and not an installed copy."""
    spec = spec_from_file_location("senselens", Path(__file__).resolve().parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["senselens"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["senselens"])


@contextmanager
def output_copied_to(log: Path) -> Iterator[None]:
    """Copy all that the process prints during the block to the log."""
    log.parent.mkdir(parents=True, exist_ok=True)
    shown = subprocess.DEVNULL if QUIET in os.environ else None
    tee = subprocess.Popen(["tee", "-i", "--", log], stdin=subprocess.PIPE, stdout=shown, stderr=shown)
    assert tee.stdin
    originals = {stream: os.dup(stream.fileno()) for stream in (sys.stdout, sys.stderr)}
    for stream in originals:
        stream.flush()
        os.dup2(tee.stdin.fileno(), stream.fileno())
    tee.stdin.close()
    try:
        yield
    finally:
        for stream, original in originals.items():
            stream.flush()
            os.dup2(original, stream.fileno())
            os.close(original)
        with suppress(subprocess.TimeoutExpired):  # a library's helper process may hold the pipe open
            tee.wait(timeout=2)


def set_threads(count: int) -> None:
    """Limit the threads of torch, numpy and tokenizers, which read these variables when they start."""
    if "torch" in sys.modules:  # in a warm process
        sys.modules["torch"].set_num_threads(count)
    os.environ |= {f"{name}_NUM_THREADS": str(count) for name in ("OMP", "MKL", "OPENBLAS", "RAYON")}
    # Idle threads that spin for long make a job many times slower as soon as another program takes a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")


def run_workers(options: argparse.Namespace) -> None:
    """Run a step in several processes, which torch.distributed starts."""
    from torch.distributed import run

    threads = max(1, options.threads // options.processes)
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    worker = [sys.executable, "-P", __file__, "--worker", f"--threads={threads}", *options.step]
    run.main([*rendezvous, f"--nproc-per-node={options.processes}", "--no-python", "--", *worker])


def processor_time() -> float:
    """Return the seconds that this process and its ended workers have used."""
    return sum(os.times()[:4])


def run_timed(step: list[str], reads: list[Path], log: Path | None, run: Callable[[Any], None]) -> None:
    """Run a step and record its lineage. Its progress goes to a file beside its log."""
    from senselens.errors import WARNINGS
    from senselens.workflow.lineage import run_recorded

    if log and QUIET in os.environ:
        os.environ["SENSELENS_PROGRESS_FILE"] = f"{log}.progress"
    WARNINGS.clear()
    started, processor_started = time.perf_counter(), processor_time()
    run_recorded(step, reads, run)
    seconds, processor_seconds = time.perf_counter() - started, processor_time() - processor_started
    print(f"Took {seconds:.0f} s, with {processor_seconds:.0f} s of processor time.")


def run_member(member: "Member") -> None:
    """Run one of the jobs that were joined with this one. If it fails, the planner runs it by itself."""
    from senselens.errors import UserError
    from senselens.workflow.calls import Call

    with output_copied_to(Path(member.log)):
        try:
            run_timed(member.step, list(map(Path, member.reads)), Path(member.log), Call.run)
        except UserError as error:
            print(f"senselens: {error}", file=sys.stderr)
        except Exception as error:
            print(f"This job failed, and will be tried again by itself: {error}", file=sys.stderr)


def launch(options: argparse.Namespace) -> None:
    """Run a step on its GPUs, after the jobs that were joined with it."""
    from senselens.workflow.calls import Call, parse_call
    from senselens.workflow.local_gpus import give_gpus
    from senselens.workflow.members import take_members

    if options.worker:  # its parent holds the GPUs, and records the lineage
        parse_call(options.step).run()
        return
    if options.cache is not None:
        os.environ["SENSELENS_CACHE"] = options.cache
    with ExitStack() as cleanup:
        give_gpus(options.gpus, cleanup)
        if members := take_members(options.step):
            from senselens.scoring.reused_scorer import reusing_scorer

            cleanup.enter_context(reusing_scorer())
        for member in members:
            run_member(member)
        run = (lambda _: run_workers(options)) if options.processes > 1 else Call.run
        run_timed(options.step, options.reads, options.log, run)


def preload(steps: list[str], has_model: bool) -> None:
    """Import once what each job of a warm process needs. If that fails, the job itself says why."""
    from senselens.files.code_hash import code_hash
    from senselens.workflow.calls import module_of

    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # CUDA does not survive a fork, so jobs with GPUs start cold
    modules = [module_of([step]) for step in steps]
    libraries = ["senselens.workflow.lineage", *(MODEL_LIBRARIES if has_model else PLAIN_LIBRARIES)]
    for module in [*libraries, *modules]:
        with suppress(ImportError):
            import_module(module)
    for module in modules:
        code_hash(module)
    if has_model:
        with suppress(ImportError, AttributeError):  # The first call builds a table for all model families.
            import_module("transformers.conversion_mapping").get_checkpoint_conversion_mapping("gpt2")
    gc.freeze()


def run_step(arguments: list[str]) -> None:
    """Run one job in this process. `arguments` are those of this script."""
    from senselens.errors import without_traceback

    options = PARSER.parse_args(arguments)
    set_threads(options.threads)
    with without_traceback():
        launch(options)
    gc.freeze()  # or the garbage collector goes over every object once more at the exit


def warm_kind(options: argparse.Namespace) -> str | None:
    """Return which warm process can run a job: "model", "plain", or None if it must start by itself."""
    if options.gpus or options.worker or options.processes > 1:
        return None
    return "model" if options.model else "plain"


def main() -> None:
    options = PARSER.parse_args()
    set_threads(options.threads)
    load_package()
    from senselens.workflow import warm
    from senselens.workflow.process import speed_up_process
    from senselens.workflow.stopping import end_with_owner

    speed_up_process()

    if options.serve:
        warm.serve(options.serve, partial(preload, options.step, options.model), run_step)
        return
    end_with_owner()
    if options.log:
        log_copying = ExitStack()  # It ends only at the exit, when Python has printed any error.
        log_copying.enter_context(output_copied_to(options.log))
        atexit.register(log_copying.close)
    status = warm.hand_over(kind, sys.argv[1:]) if (kind := warm_kind(options)) else None
    if status is None:
        run_step(sys.argv[1:])
    sys.exit(status)


if __name__ == "__main__":
    main()
