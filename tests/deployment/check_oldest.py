"""The tests that run a model, at the lowest versions that pyproject.toml allows: `make test-oldest`.

The oldest torch takes 5 GB. check_litgpt.py tries the oldest transformers, which loads no saved models.
"""

import os
import re
import subprocess
import sys
import tomllib
import venv

from packaging.requirements import Requirement

from small_study import ROOT

# Trainers pin these libraries, or set upper bounds on them.
SHARED = {
    "accelerate",
    "datasets",
    "huggingface-hub",
    "numpy",
    "pandas",
    "peft",
    "pydantic",
    "safetensors",
    "tokenizers",
    "torch",
    "transformers",
}
FOR_SAVED_MODELS = {"transformers": "5.6", "huggingface-hub": "1.5"}
EXTRAS = "dev,gguf,lm-eval"


def lowest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    shared = [x for x in map(Requirement, project["dependencies"]) if x.name in SHARED]
    lowest = {x.name: bound.version for x in shared for bound in x.specifier if bound.operator == ">="}
    assert len(lowest) == len(SHARED)
    return [f"{name}=={version}" for name, version in (lowest | FOR_SAVED_MODELS).items()]


def make_environment(folder):
    venv.create(folder)
    python = folder / "bin/python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*install, "--editable", f"{ROOT}[{EXTRAS}]", *lowest_versions()], check=True)
    return python


def test_the_tests_that_run_a_model_pass(tmp_path):
    """The workflow's tests are left out, because they run the same steps again, each in a new process."""
    python = make_environment(tmp_path / "env")
    files = sorted(x for x in (ROOT / "tests").glob("*/**/test_*.py") if x.parent.name != "workflow")
    chosen = [x for x in files if re.search(r"\b(transformers|tiny_models|loopback)\b", x.read_text())]
    command = [python, "-m", "pytest", "-rfEs", "--tb=short", *chosen]
    assert not subprocess.run(command, cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"}).returncode
