"""A study on a real one-node Slurm, as root and in namespaces of its own: `make test-slurm`.

It needs Debian's slurmctld, slurmd, slurm-client, munge and iproute2. It touches no real cluster.
"""

import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

from small_study import ROOT, assert_same_tables, command, make_study, snakemake

SETTINGS = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=600
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=debug Nodes=ALL Default=YES State=UP
"""
# This cluster has two cores, no GPU and no accounting.
PROFILE = [
    *("--profile", ROOT / "profiles/slurm", "--resources", "gpu=0", "--max-threads=2"),
    *("--slurm-status-command=squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks=2", "--seconds-between-status-checks=2"),
]


def output(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True).stdout


def wait_for(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


@pytest.fixture
def cluster(tmp_path):
    for kind in ("net", "mnt"):  # so that no real cluster's settings or ports are touched
        assert Path(f"/proc/self/ns/{kind}").readlink() != Path(f"/proc/{os.getppid()}/ns/{kind}").readlink()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "addr", "replace", "127.0.0.2/8", "dev", "lo"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/etc/slurm"], check=True)
    Path("/etc/slurm/slurm.conf").write_text(
        SETTINGS.format(host=socket.gethostname().split(".")[0], folder=tmp_path)
    )
    subprocess.run(["mungekey", "-c", "-k", tmp_path / "munge.key"], check=True)
    files = [f"--{name}-file={tmp_path}/munge.{name}" for name in ("key", "pid", "seed")]
    daemons = [subprocess.Popen(["munged", "-F", "--force", f"--socket={tmp_path}/munge.sock", *files])]
    try:
        wait_for((tmp_path / "munge.sock").exists, "munged", 30)
        daemons += [subprocess.Popen([daemon, "-D"]) for daemon in ("slurmctld", "slurmd")]
        wait_for(lambda: "idle" in output("sinfo"), "the node", 60)
        yield
    finally:
        for daemon in daemons:
            daemon.kill()


def test_a_sharded_study_with_a_cancelled_job_gives_the_local_runs_tables(cluster, tmp_path):
    study = {
        "model": "m",
        "task": "own",
        "stages": ["accuracy", "finetune"],
        "recipes": {"short": {"base": "quick", "epochs": 60, "batch_size": 2}},
    }
    targets = ["results/tables/accuracy.csv", "results/tables/finetune.csv"]
    local = make_study(tmp_path / "local", **study)
    remote = make_study(tmp_path / "on slurm", **study, accuracy={"tasks": ["own"], "shards": 2})
    snakemake(local, *targets)
    with (tmp_path / "snakemake.log").open("w") as log:
        run = subprocess.Popen(command(*targets, *PROFILE), cwd=remote, stdout=log, stderr=log)
    try:
        wait_for(lambda: any(remote.glob("results/checkpoints/.resume/*/*/*/whole")), "a saved state")
        (training,) = (line for line in output("squeue", "-ho", "%i %k").splitlines() if "fine_tune" in line)
        subprocess.run(["scancel", training.split()[0]], check=True)
        assert run.wait(timeout=900) == 0, (tmp_path / "snakemake.log").read_text()[-4000:]
    finally:
        run.kill()
    assert "CANCELLED" in output("squeue", "--states=all", "-ho", "%T")
    assert "Resuming from" in (remote / "logs/checkpoints/m+own+short.log").read_text()
    assert_same_tables(local, remote, tolerance=1e-4)


def test_one_job_scores_all_tasks_of_a_model(cluster, tmp_path):
    tasks = ["starter-choice", "starter-blank", "starter-yesno"]
    study = {"model": "m", "tasks": tasks, "stages": ["accuracy"], "finetune": [], "accuracy": {}}
    study |= {"attention": {}, "pruning": {}}
    local, remote = (make_study(tmp_path / name, **study) for name in ("local", "on slurm"))
    snakemake(local, "results/tables/accuracy.csv")
    five_minutes = "score_items:gigaflops=9000"
    snakemake(remote, "results/tables/accuracy.csv", *PROFILE, "--set-resources", five_minutes)
    (job,) = output("squeue", "--states=all", "-ho", "%T %l").splitlines()
    assert job == "COMPLETED 42:00"  # A small job asks for 16 minutes. Each other task adds 2 * 5 + 3.
    assert all("Took" in (remote / f"logs/scores/{task}/m/k0.log").read_text() for task in tasks)
    assert_same_tables(local, remote, tolerance=1e-4)
