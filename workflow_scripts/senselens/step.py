"""Runs one step, as the rules do: `python -m senselens.step JOB --threads N --NAME PATH...`.

JOB is JSON that names a function and its settings. Each `--NAME` gives the function's argument of that
name its files. The function's annotations turn both into Python values.
"""

import argparse
import gc
import inspect
import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from senselens.errors import without_traceback

PATH_TYPES = {Path: None, Path | None: "?", list[Path]: "*"}


def run(job: dict[str, Any], arguments: list[str]) -> None:
    module, name = job["step"].rsplit(".", 1)
    function = getattr(import_module(f"senselens.{module}"), name)
    types = get_type_hints(function)
    parser = argparse.ArgumentParser(job["step"], allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for parameter in inspect.signature(function).parameters:
        if types[parameter] in PATH_TYPES:
            parser.add_argument(f"--{parameter}", type=Path, nargs=PATH_TYPES[types[parameter]])  # type: ignore[arg-type]
    settings = {key: TypeAdapter(types[key]).validate_python(value) for key, value in job["settings"].items()}
    function(**vars(parser.parse_args(arguments)), **settings)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("job", type=json.loads)
    parser.add_argument("--threads", default="1")
    known, files = parser.parse_known_args(arguments)
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = known.threads  # read when torch and numpy are first imported, below
    # Idle threads that spin for long make a job many times slower as soon as another program takes a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Importing torch and transformers makes a million lasting objects, which the collector would go over
    # again and again, and once more on the way out.
    gc.set_threshold(200_000)
    with without_traceback():
        run(known.job, files)
    gc.freeze()


if __name__ == "__main__":
    main()
