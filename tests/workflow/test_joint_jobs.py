"""A model is loaded once for all its scoring jobs, and each result still stands by itself."""

import pytest
import yaml

import senselens
from senselens.files import read_csv, read_provenance
from senselens.workflow.internals import Job
from senselens.workflow.joint_jobs import Joining, Machine
from small_study import snakemake, write_questions
from tiny_models import save_tiny

GOOD_TASKS = ["starter-choice", "starter-blank", "mine"]
# Python runs this in each process of the workflow. It notes which process writes each scores file. While
# there is a file `kill`, the second scores file kills its process, as the system does when memory runs out.
SPY = """
import os, sys
written = []
def note(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("/m/k0.csv"):
        if written and os.path.exists("kill"):
            os.remove("kill")
            os.kill(os.getpid(), 9)
        written.append(str(arguments[1]))
        with open("writers", "a") as file:
            print(os.getpid(), written[-1].split("/")[2], file=file)
sys.addaudithook(note)
"""


def writers(study):
    """Return the tasks that each process has scored since the last call."""
    tasks = {}
    for process, task in map(str.split, (study / "writers").read_text().splitlines()):
        tasks.setdefault(process, []).append(task)
    (study / "writers").unlink()
    return list(tasks.values())


def test_one_process_scores_all_tasks_and_no_fault_costs_another_task_its_scores(tmp_path):
    save_tiny(tmp_path / "m", "gpt2")
    write_questions(tmp_path / "questions.csv")
    (tmp_path / "text.txt").write_text("The hello of an era.")
    (tmp_path / "broken.jsonl").write_text('{"text": "a"}\n{"text": 3}\n')
    (tmp_path / "sitecustomize.py").write_text(SPY)
    tasks = [
        *GOOD_TASKS[:2],
        {"name": "mine", "eval": "questions.csv"},
        {"name": "too-wide", "text": "text.txt", "window": 4096},  # fails when it is scored
        {"name": "unreadable", "text": "broken.jsonl"},  # has no items
    ]
    config = {"models": [{"path": "m", "tokenizer": "m"}], "tasks": tasks, "limit": 8}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    scores = {task: f"results/scores/{task}/m/k0.csv" for task in [*GOOD_TASKS, "too-wide", "unreadable"]}

    done = snakemake(tmp_path, *scores.values(), check=False, PYTHONPATH=str(tmp_path))
    assert done.returncode and list(map(sorted, writers(tmp_path))) == [sorted(GOOD_TASKS)]
    assert "Lower the task's `window`.\n(from logs/scores/too-wide/m/k0.log)" in done.stdout
    assert "broke off" not in done.stdout
    model = senselens.load_model(tmp_path / "m")
    for name in GOOD_TASKS:
        task = senselens.load_task(tmp_path / "questions.csv" if name == "mine" else name, limit=8)
        expected = senselens.score(model, task)["score"].tolist()
        assert read_csv(tmp_path / scores[name])["score"].tolist() == pytest.approx(expected, abs=1e-4)
        assert read_provenance(tmp_path / scores[name])["task"] == name
        assert "Computed" in (tmp_path / f"logs/scores/{name}/m/k0.log").read_text()

    # Only the stale results are made again, although their process is killed on the way.
    (tmp_path / "kill").touch()
    (tmp_path / scores["starter-blank"]).write_text("edited")
    write_questions(tmp_path / "questions.csv", count=6)
    done = snakemake(tmp_path, *map(scores.get, GOOD_TASKS), PYTHONPATH=str(tmp_path))
    assert "a process that scored several tasks broke off" in done.stdout
    assert not (tmp_path / "kill").exists()
    assert sorted(writers(tmp_path)) == [["mine"], ["starter-blank"]]
    assert read_csv(tmp_path / scores["mine"])["row"].nunique() == 6


def jobs_of(*gigaflops, gpus=0, threads=1):
    return [
        Job("score_items", {}, [], [str(place)], size, 45, threads, gpus, None, None)
        for place, size in enumerate(gigaflops)
    ]


def shape(joints):
    return [(1 + len(joint.members), joint.threads) for joint in joints]


def test_a_model_gets_its_share_of_the_cores():
    first, second = jobs_of(50, 20, 10), jobs_of(50, 20, 10)
    assert shape(Joining(Machine(2, 0), first).join(first)) == [(3, 2)]
    assert shape(Joining(Machine(2, 0), first + second).join(first)) == [(3, 1)]
    assert shape(Joining(Machine(64, 0), first).join(first)) == [(3, 8)]


def test_long_work_is_split_only_to_fill_idle_gpus():
    long, other = jobs_of(*[1e7] * 12, gpus=1, threads=2), jobs_of(*[1e7] * 12, gpus=1, threads=2)
    assert shape(Joining(Machine(4, 1), long).join(long)) == [(12, 4)]
    assert shape(Joining(Machine(16, 4), long).join(long)) == [(3, 4)] * 4
    assert shape(Joining(Machine(16, 4), long + other).join(long)) == [(6, 4)] * 2
    short = jobs_of(*[1e5] * 12, gpus=1, threads=2)
    assert shape(Joining(Machine(16, 4), short).join(short)) == [(12, 8)]


def test_on_a_cluster_a_joint_job_asks_for_its_members_time_and_stays_under_four_hours():
    quarter_hours = jobs_of(*[9e6] * 22, gpus=1, threads=2)
    joints = Joining(None, quarter_hours).join(quarter_hours)
    assert sorted(job.outputs for x in joints for job in (x.lead, *x.members)) == sorted(
        job.outputs for job in quarter_hours
    )
    assert all(x.minutes == 45 + 33 * len(x.members) <= 240 for x in joints)
    short = jobs_of(*[1e3] * 22, gpus=1, threads=2)
    assert shape(Joining(None, short).join(short)) == [(22, 2)]
    assert shape(Joining(None, short, shards=2).join(short)) == [(11, 2)] * 2
