"""How a local run starts its jobs: from warm processes, and with as many GPUs as they need."""

import json
import re
import sys

import pytest

from small_study import snakemake

# Python runs this in each process of the workflow. It notes what each step finds when it opens its output.
SPY = """
import json, os, sys
SPIED = ("eval.jsonl", "k0.csv", "accuracy.csv")
def note(event, arguments):
    if event == "os.rename" and "answers" not in str(arguments[1]) and str(arguments[1]).endswith(SPIED):
        folder = os.environ["SENSELENS_WARM_FOLDER"]
        facts = {
            "torch": "torch" in sys.modules,
            "warm": any(word.startswith("--serve") for word in sys.argv),
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "folder": folder,
            "mode": os.stat(folder).st_mode & 0o777,
        }
        with open(os.path.basename(arguments[1]) + ".spied", "w") as file:
            json.dump(facts, file)
sys.addaudithook(note)
"""
STUDY = ["--config", "stages=accuracy", "models=tiny-neo", "tasks=starter-blank", "limit=4"]


def spied(folder, target, **environment):
    (folder / "sitecustomize.py").write_text(SPY)
    shown = snakemake(folder, target, *STUDY, PYTHONPATH=str(folder), **environment).stdout
    return shown, {path.name.split(".")[0]: json.loads(path.read_text()) for path in folder.glob("*.spied")}


@pytest.mark.skipif(sys.platform != "linux", reason="only there are jobs forked")
def test_jobs_fork_from_private_processes_and_only_those_of_a_model_have_torch(tmp_path):
    """A GPU that torch cannot use changes none of that, and the run says so."""
    shown, jobs = spied(
        tmp_path, "results/tables/accuracy.csv", CUDA_VISIBLE_DEVICES="95", SENSELENS_DEVICE=""
    )
    assert "Models run on the CPU, in float32. torch cannot use this machine's GPU" in shown
    assert {name: job["torch"] for name, job in jobs.items()} == {
        "eval": False,
        "k0": True,
        "accuracy": False,
    }
    assert all(job["warm"] and job["mode"] == 0o700 for job in jobs.values())
    assert not (tmp_path / jobs["k0"]["folder"]).exists()


@pytest.mark.parametrize(("gigabytes", "gpus"), [(24, 2), (80, 1)])
def test_a_job_asks_for_as_many_gpus_as_their_size_needs_on_one_node(tmp_path, gigabytes, gpus):
    study = ["--config", "stages=accuracy", "models=llama-2-7b", "tasks=starter-blank"]
    plan = snakemake(tmp_path, "--dry-run", "--resources", "gpu=8", f"gpu_gb={gigabytes}", *study).stdout
    resources = re.search(r"rule score_items:.*?resources: (.*?)\n", plan, re.DOTALL)[1].split(", ")
    assert {f"gpu={gpus}", "nodes=1"} <= set(resources)
