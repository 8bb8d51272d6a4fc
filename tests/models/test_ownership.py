"""A run's history follows it through renames, moves and copies, and never goes to a branch or another run."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from senselens.errors import UserError
from senselens.files import content_hash, read_json, write_json
from senselens.files.disk_id import disk_id
from senselens.models import evidence
from senselens.stages import STAGES
from senselens.study.build import build_study
from senselens.workflow.read_config import read_config
from senselens.workflow.watch import Watcher
from small_study import ROOT

CLOCK = count(1_700_000_000, 3600)
with_and_without_logs = pytest.mark.parametrize("logs", [True, False], ids=["logs", "no-logs"])


@pytest.fixture(autouse=True)
def in_an_empty_study(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")
    if not disk_id(tmp_path):
        pytest.skip("this file system does not say when a folder was made")


@dataclass
class Run:
    """A trainer of a few weights. All runs start from the same ones, so their signs never tell them apart."""

    folder: str
    seed: int = 0
    logs: bool = False
    inherited: dict[int, int] = field(default_factory=dict)  # up to each of these steps, an earlier seed
    prefix: str = "checkpoint-"

    def path(self, step):
        return Path(self.folder, f"{self.prefix}{step}")

    def seed_at(self, step):
        return next((seed for last, seed in sorted(self.inherited.items()) if step <= last), self.seed)

    def save(self, *steps):
        for step in steps:
            start, noise = (
                np.random.default_rng(seed).normal(size=2000) for seed in (0, [self.seed, step, 1])
            )
            write_json(self.path(step) / "config.json", {})
            weights = (start + 0.05 * noise * bool(step)).astype("float32")
            save_file({"weight": weights}, self.path(step) / "model.safetensors")
            if self.logs:
                losses = [
                    {"step": earlier, "loss": self.seed_at(earlier) + 1 / earlier}
                    for earlier in range(100, step + 1, 100)
                ]
                state = {"log_history": losses, "save_steps": 100}
                (self.path(step) / "trainer_state.json").write_text(json.dumps(state))
            os.utime(self.path(step) / "model.safetensors", (now := next(CLOCK), now))
        return self

    def delete(self, *steps):
        for step in steps:
            shutil.rmtree(self.path(step))
        return self

    def move(self, folder, to_another_disk=False):
        if to_another_disk:
            shutil.copytree(self.folder, folder)
            shutil.rmtree(self.folder)
        else:
            Path(self.folder).rename(folder)
        self.folder = folder
        return self

    def branch(self, folder, step, seed):
        inherited = {last: its_seed for last, its_seed in self.inherited.items() if last < step} | {
            step: self.seed_at(step)
        }
        branch = Run(folder, seed, self.logs, inherited)
        shutil.copytree(self.path(step), branch.path(step), copy_function=shutil.copyfile)
        os.utime(branch.path(step) / "model.safetensors", (now := next(CLOCK), now))
        return branch


def plan(**entries):
    """Each entry is a path, or its keys."""
    models = [
        {"name": name, **({"path": entry} if isinstance(entry, str) else entry)}
        for name, entry in entries.items()
    ]
    return build_study(read_config([], {"models": models, "tasks": ["starter-choice"]}), STAGES)


def scores_file(spec):
    return Path(spec.history, "task", "chat.csv" if spec.chat else "plain.csv")


def score(**entries):
    """Return the steps of each series that have a score, and the notices. A score is the weights' hash."""
    before = content_hash(Path.cwd())
    study = plan(**entries)
    assert content_hash(Path.cwd()) == before, "planning writes nothing"
    for folder in study.folders:
        folder.remember()
    assert plan(**entries).models == study.models, "a job on a cluster plans again"
    steps = defaultdict(list)
    for name, spec in study.models.items():
        if spec.place == "folder" and not scores_file(spec).exists():
            write_json(scores_file(spec), content_hash(Path(spec.source, "model.safetensors")))
        if scores_file(spec).exists():
            assert spec.history.endswith(evidence.digest([read_json(scores_file(spec))]))
            steps[spec.series].append(study.checkpoints[name].step)
    return dict(steps), " ".join(study.notices)


def rotated_run(logs=False, folder="out", name="run", seed=0):
    """Return a run of which 100 to 400 were scored, and 100 was then deleted."""
    run = Run(folder, seed, logs).save(100, 200, 300, 400)
    score(**{name: folder})
    return run.delete(100)


WHOLE = [100, 200, 300, 400]


@pytest.mark.parametrize("fate", ["kept", "emptied", "removed"])
def test_an_entry_is_renamed(fate):
    run = rotated_run()
    plan(run="out").folders[0].remember_precision("bfloat16")
    if fate != "kept":
        run.delete(200, 300, 400)
    if fate == "removed":
        Path("out").rmdir()
    assert score(renamed="out") == ({"renamed": WHOLE}, "")
    assert plan(again="out").folders[0].remembered_precision() == "bfloat16"


@pytest.mark.parametrize("swapped", ["names", "folders"])
def test_two_entries_are_swapped(swapped):
    first, second = rotated_run(folder="a", name="a"), Run("b", 1).save(100, 150)
    score(a="a", b="b")
    first.delete(200, 300, 400), second.delete(100, 150)
    if swapped == "folders":
        first.move("spare"), second.move("a"), first.move("b")
    entries = {"a": "b", "b": "a"} if swapped == "names" else {"a": "a", "b": "b"}
    assert score(**entries) == ({"a": [100, 150], "b": WHOLE}, "")


@with_and_without_logs
@pytest.mark.parametrize("name", ["run", "renamed"])
@pytest.mark.parametrize("pattern", ["", "/checkpoint-*"])
@pytest.mark.parametrize("to_another_disk", [False, True])
@pytest.mark.parametrize("deleted", [(), (200, 300, 400)], ids=["kept", "rotated"])
def test_a_folder_is_moved(logs, name, pattern, to_another_disk, deleted):
    run = Run("out", logs=logs).save(*WHOLE)
    score(run=f"out{pattern}")
    plan(run=f"out{pattern}").folders[0].remember_precision("bfloat16")
    run.delete(100).move("moved", to_another_disk).save(500).delete(*deleted)
    entry = {"path": f"moved{pattern}"}
    if (
        to_another_disk and deleted and not logs
    ):  # it could as well be a new run from the same pretrained model
        for _ in range(2):
            steps, notice = score(**{name: entry})
            assert steps == {name: [500]} and f"`moved_from: out{pattern}`" in notice
        score(**{name: entry | {"moved_from": f"out{pattern}"}})
    assert score(**{name: entry}) == ({name: [*WHOLE, 500]}, "")
    assert plan(**{name: entry}).folders[0].remembered_precision() == "bfloat16"
    Run("out", 1, logs).save(600)
    assert score(**{name: entry, "new": f"out{pattern}"}) == ({name: [*WHOLE, 500], "new": [600]}, "")


@pytest.mark.parametrize("is_absolute", [False, True])
@pytest.mark.parametrize("folder", ["out", "../outside"])
@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_the_whole_study_is_copied_or_moved(monkeypatch, is_absolute, folder, carry):
    def path():
        return str(Path(folder).resolve()) if is_absolute else folder

    run = Run(folder).save(*WHOLE)
    score(run=path())
    run.delete(*WHOLE)
    carry(Path.cwd(), elsewhere := Path.cwd().with_name("elsewhere"))
    monkeypatch.chdir(elsewhere)
    run.save(500)
    assert score(run=path()) == ({"run": [*WHOLE, 500]}, "")


def test_a_whole_copy_has_the_history_so_far_and_the_original_keeps_it():
    run = rotated_run()
    shutil.copytree("out", "copy")
    assert score(run="copy") == ({"run": WHOLE}, "")
    run.save(500), Run("copy", 1).save(600)
    assert score(run="copy", first="out") == ({"run": [*WHOLE, 600], "first": [*WHOLE, 500]}, "")


@with_and_without_logs
@pytest.mark.parametrize("old_folder", ["kept", "rotated", "gone"])
@pytest.mark.parametrize(("name", "old_name"), [("run", None), ("b", None), ("run", "old"), ("b", "run")])
def test_a_branch_has_only_its_own_checkpoints(logs, old_folder, name, old_name):
    run = rotated_run(logs)
    branch = run.branch("branch", 200, seed=1)
    if old_folder == "rotated":
        run.save(500).delete(200, 300, 400)
    elif old_folder == "gone":
        shutil.rmtree("out")
    entries = {name: "branch"} | ({old_name: "out"} if old_name else {})
    old_steps = [*WHOLE, 500] if old_folder == "rotated" else WHOLE
    others = {old_name: old_steps} if old_name else {}
    steps, notice = score(**entries)
    assert steps == {name: [200], **others}
    assert ("leaves out" in notice) == (not old_name and (name == "run" or old_folder == "gone"))
    branch.save(300).delete(200)
    assert score(**entries) == ({name: [200, 300], **others}, "")
    assert score(back="out") == ({"back": old_steps}, "")


@with_and_without_logs
@pytest.mark.parametrize("is_old_listed", [True, False])
@pytest.mark.parametrize("old_folder", ["kept", "gone"])
def test_a_branch_from_the_newest_checkpoint_is_no_move(logs, is_old_listed, old_folder):
    rotated_run(logs).branch("branch", 400, seed=1).save(500)
    if old_folder == "gone":
        shutil.rmtree("out")
        if not is_old_listed:  # one of the two may be the run itself, but nothing says which
            Run("branch").branch("second", 400, seed=2)
    entries = {"run": "out"} if is_old_listed else {"c": "second"} if old_folder == "gone" else {}
    assert score(b="branch", **entries)[0]["b"] == [400, 500]


@with_and_without_logs
@pytest.mark.parametrize("to_another_disk", [False, True])
def test_a_run_is_put_aside_and_its_branch_takes_its_path(logs, to_another_disk):
    branch = rotated_run(logs).move("aside", to_another_disk).branch("out", 200, seed=1)
    steps, notice = score(run="out")
    assert steps == {"run": [200], "run-old1": WHOLE} and "replaced by a new one" in notice
    branch.save(500)
    assert score(run="out", old="aside") == ({"run": [200, 500], "old": WHOLE}, "")


@pytest.mark.parametrize("folder", ["branch", "out"])
def test_a_run_gets_its_history_back_from_a_branch_that_looked_like_its_move(folder):
    run = rotated_run().move("aside").delete(200, 300)
    run.branch(folder, 400, seed=1).save(500)
    score(run=folder)
    run.save(600).delete(400)
    assert score(run=folder, old="aside")[0]["old"] == [*WHOLE, 600]


def test_a_run_that_is_moved_does_not_take_the_history_of_its_young_branch():
    run = rotated_run()
    run.branch("branch", 200, seed=1)
    score(run="out", b="branch")
    run.move("moved", to_another_disk=True)
    assert score(run="moved") == ({"run": WHOLE}, "")


def test_a_folder_that_is_restored_bit_by_bit_gets_its_history_when_it_is_whole():
    rotated_run().move("backup", to_another_disk=True)
    shutil.copytree("backup/checkpoint-200", "out/checkpoint-200")
    score(run="out")
    shutil.copytree("backup", "out", dirs_exist_ok=True)
    for _ in range(2):
        assert score(run="out") == ({"run": WHOLE}, "")


def test_a_new_folder_at_an_old_path_is_another_run_though_its_steps_are_higher():
    rotated_run()
    shutil.rmtree("out")
    run = Run("out", seed=1).save(500)
    assert score(run="out")[0] == {"run": [500], "run-old1": WHOLE}
    run.move("moved")
    for _ in range(2):
        assert score(run="moved")[0] == {"run": [500], "run-old1": WHOLE}
    assert score(run={"path": "moved", "one_run": True}) == ({"run": [*WHOLE, 500]}, "")


@with_and_without_logs
def test_resuming_from_an_earlier_checkpoint_leaves_the_later_ones_behind(logs):
    rotated_run(logs)
    Run("out", 1, logs, inherited={200: 0}).save(300)
    # Without a log, it could as well have started anew.
    expected = {"run": [100, 200, 300], "run-old1": [300, 400]} if logs else {"run": [300], "run-old1": WHOLE}
    assert score(run="out")[0] == expected


@with_and_without_logs
@pytest.mark.parametrize("steps", [[100, 200], [500]])
@pytest.mark.parametrize("is_old_gone", [True, False])
def test_a_name_is_used_again_for_another_folder(logs, steps, is_old_gone):
    rotated_run(logs)
    plan(run="out").folders[0].remember_precision("bfloat16")
    if is_old_gone:
        shutil.rmtree("out")  # so the new folder may get its inode
    Run("other", 1, logs).save(*steps)
    shown, notice = score(run="other")
    assert shown == {"run": steps} and bool(notice) == (steps == [500] and not logs)
    assert plan(run="other").folders[0].remembered_precision() is None
    assert score(run="other", old="out") == ({"run": steps, "old": WHOLE}, "")


def test_two_entries_on_one_folder_keep_their_scores():
    run = Run("out").save(100, 200)
    score(plain="out", chat={"path": "out", "chat": True})
    run.delete(100).move("moved", to_another_disk=True)
    assert score(a={"path": "moved", "chat": True}, b="moved") == ({"a": [100, 200], "b": [100, 200]}, "")


@with_and_without_logs
def test_seeds_that_share_their_first_checkpoint_stay_apart(logs):
    seeds = [Run(f"runs/s{seed}", seed, logs).save(0, 100 * (seed + 1)) for seed in range(3)]
    score(mix={"runs": "runs/s*"})
    shutil.rmtree("runs/s0"), seeds[1].delete(0), Run("runs/s3", 3, logs).save(0)
    Path("runs").rename("moved")
    expected = {"new.s1": [0, 200], "new.s2": [0, 300], "new.s3": [0]}
    assert score(new={"runs": "moved/s*"})[0] == expected


def test_a_pattern_has_only_the_checkpoints_that_it_matches():
    first, second = (
        Run("out", 0, prefix="a-step").save(0, 100, 150),
        Run("out", 1, prefix="b-step").save(0, 200),
    )
    score(a="out/a-step*", b="out/b-step*")
    first.delete(0, 100, 150).move("moved"), setattr(second, "folder", "moved"), second.delete(0, 200)
    assert score(b="moved/a-step*", a="moved/b-step*") == ({"b": [0, 100, 150], "a": [0, 200]}, "")
    assert score(a="moved/a-step*00") == ({"a": [100]}, "")
    assert score(a="moved/a-*") == ({"a": [0, 100, 150]}, "")


def test_a_pattern_may_span_folders():
    parts = [Run("out/first").save(100), Run("out/second").save(200)]
    score(run="out/first")
    parts[0].delete(100)
    assert score(run="out/*/checkpoint-*") == ({"run": [100, 200]}, "")
    parts[1].delete(200)
    assert score(run="out/second")[0] == {"run": [200]}


def test_a_moved_from_that_is_left_in_the_config_does_not_take_a_later_run_at_the_old_path():
    run = Run("out").save(100, 200)
    score(run="out")
    run.move("new", to_another_disk=True).save(300).delete(100, 200)
    entry = {"path": "new", "moved_from": "out"}
    assert score(run=entry) == ({"run": [100, 200, 300]}, "")
    later = Run("out", 1).save(400, 500)
    score(run=entry, later="out")
    later.delete(400)
    run.save(600)
    steps, notice = score(run=entry)
    assert steps == {"run": [100, 200, 300, 600]} and "finds no history that run lacks" in notice


def test_one_checkpoint_that_is_listed_by_itself_stays_one_model():
    rotated_run()
    assert list(plan(run="out/checkpoint-400").models) == ["run"]


def test_without_times_of_birth_a_move_needs_a_checkpoint_or_a_log_that_shows_it(monkeypatch):
    monkeypatch.setattr("senselens.files.disk_id.birth_time", lambda _: 0)
    run = rotated_run()
    assert score(renamed="out") == ({"renamed": WHOLE}, "")
    run.move("moved")
    assert score(run="moved") == ({"run": WHOLE}, "")
    run.move("again").save(500).delete(200, 300, 400)
    steps, notice = score(run="again")
    assert steps == {"run": [500]} and "`moved_from: moved`" in notice


def test_the_watcher_and_the_planner_agree_on_a_run_that_was_moved_and_renamed():
    run = rotated_run().move("moved", to_another_disk=True).save(500)
    write_json(watched := Path("watched.json"), {"entries": [{"name": "new", "path": "moved"}]})
    planned = {Path(x.history) for x in plan(new="moved").models.values() if x.place == "folder"}
    assert {history for history, _, _ in Watcher(watched).look()} == planned and len(planned) == 4
    run.delete(200, 300, 400, 500)
    assert score(new="moved") == ({"new": [*WHOLE, 500]}, "")  # from the weights that it holds


def test_a_damaged_history_is_named():
    rotated_run()
    Path("results/history/run/.folder.json").write_text("{")
    with pytest.raises(UserError, match=r"run/\.folder\.json is damaged"):
        plan(run="out")


@pytest.mark.parametrize("seed", range(12))
def test_whatever_is_done_to_runs_each_keeps_its_own_scores_and_gets_no_others(seed, monkeypatch):
    """The planted truth is, for each run, the steps that were in its folder when a study listed it."""
    draw, numbers, logs = random.Random(seed), count(1), bool(seed % 2)
    runs, names, scored = [Run("f0", 0, logs).save(100)], ["n0"], [set()]

    def on_disk(run):
        return sorted(int(path.name.removeprefix(run.prefix)) for path in Path(run.folder).iterdir())

    def check(listed):
        entries = {names[at]: runs[at].folder for at in listed}
        for at in listed:
            scored[at] |= set(on_disk(runs[at]))
        assert score(**entries)[0] == {names[at]: sorted(scored[at]) for at in listed}

    check([0])
    actions = [
        "save",
        "rotate",
        "rename",
        "swap",
        "move",
        "other disk",
        "branch",
        "new",
        "copy study",
        "score",
    ]
    for action in draw.choices(actions, [4, 3, 2, 1, 2, 1, 2, 1, 0.5, 4], k=30):
        at, other, number = draw.randrange(len(runs)), draw.randrange(len(runs)), next(numbers)
        run, steps = runs[at], on_disk(runs[at])
        if action in ("save", "rotate"):
            run.save(steps[-1] + 100).delete(*steps if action == "rotate" else ())
        elif action == "rename":
            names[at] = f"n{number}"
        elif action == "swap":
            names[at], names[other] = names[other], names[at]
        elif action == "move":
            run.move(f"f{number}")
        elif action == "other disk":  # without a log, only a checkpoint that both folders held can show it
            check([at])
            run.move(f"f{number}", to_another_disk=True).save(steps[-1] + 100).delete(*steps if logs else ())
            check([at])
        elif action == "new" or (action == "branch" and len(steps) > 1):
            is_branch = action == "branch"
            new = run.branch(f"f{number}", draw.choice(steps[:-1]), number) if is_branch else None
            runs.append(new or Run(f"f{number}", number, logs).save(draw.choice([100, 900])))
            names.append(f"n{number}"), scored.append(set())
            check([at, len(runs) - 1])
        elif action == "copy study":
            check(range(len(runs)))
            monkeypatch.chdir(shutil.copytree(Path.cwd(), f"../study{number}"))
            check(range(len(runs)))
        elif action == "score":
            check(draw.sample(range(len(runs)), draw.randint(1, len(runs))))
    check(range(len(runs)))


@with_and_without_logs
def test_the_work_and_the_records_grow_only_with_the_number_of_checkpoints(logs, monkeypatch):
    Run("out", logs=logs).save(*range(100, 10_100, 100))
    comparisons, compare = [], evidence.why_not_one_run
    monkeypatch.setattr(evidence, "why_not_one_run", lambda *pair: comparisons.append(pair) or compare(*pair))
    study = plan(run="out")
    assert {x.run.name for x in study.checkpoints.values()} == {"run"} and 99 <= len(comparisons) <= 200
    assert max(len(record.log) for record in study.folders[0].records) <= 1 + evidence.FEWEST_LOSSES


RELEASE_3_SCORES = """
import json, sys
from pathlib import Path
from senselens.files import content_hash, write_json
from senselens.models.training_run import survey

for line in sys.stdin:
    folder = survey(*json.loads(line))
    folder.remember()
    Path("results/history", folder.name, ".precision").write_text("bfloat16")
    for checkpoint in folder.checkpoints:
        if weights := folder.weights_in.get(checkpoint.key):
            path = folder.history_of(checkpoint) / f"task/{'chat' if folder.name == 'chat' else 'plain'}.csv"
            write_json(path, content_hash(weights / "model.safetensors"))
    print(flush=True)
"""


@pytest.fixture(scope="module")
def release_3(tmp_path_factory):
    """Return the package of release 3, from the git history."""
    folder = tmp_path_factory.mktemp("release-3")
    archive = ["git", "archive", "--output", folder / "code.tar", "9949418", "workflow_scripts"]
    if not shutil.which("git") or subprocess.run(archive, cwd=ROOT, capture_output=True).returncode:
        pytest.skip("the git history is missing")
    subprocess.run(["tar", "--extract", "--file=code.tar"], cwd=folder, check=True)
    return folder / "workflow_scripts"


@with_and_without_logs
def test_what_release_3_kept_opens_whole_under_new_names(release_3, logs):
    command, environment = (
        [sys.executable, "-c", RELEASE_3_SCORES],
        os.environ | {"PYTHONPATH": str(release_3)},
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as released:

        def score_then(name, path):
            print(json.dumps([name, path]), file=released.stdin, flush=True)
            assert released.stdout.readline() == "\n"

        moved = Run("first", 1, logs).save(100, 200)
        score_then("moved", "first")
        for folder, step in (("second", 300), ("third", 400)):
            moved.move(folder).delete(step - 200).save(step)
            score_then("moved", folder)
        trunk = Run("trunk", 2, logs).save(*WHOLE)
        score_then("branched", "trunk")
        branch = trunk.branch("branch", 200, seed=3).save(250)
        score_then("branched", "branch")
        twice = Run("twice", 4, logs).save(100, 200)
        score_then("chat", "twice"), score_then("before", "twice")
        twice.delete(100).save(300)
        score_then("after", "twice")
        pattern = Run("pattern", 5, logs).save(100, 200)
        score_then("pattern", "pattern/check*")
    moved.delete(300, 400), trunk.delete(100), branch.delete(200), twice.delete(200), pattern.delete(100)
    pattern.move("pattern-moved")
    hashes = {path: content_hash(path) for path in Path("results/history").rglob("*") if path.is_file()}

    entries = {"a": "third", "b": "trunk", "c": "branch", "d": "twice", "e": {"path": "twice", "chat": True}}
    entries["f"] = "pattern-moved/check*"
    expected = {"a": WHOLE, "b": WHOLE, "c": [200, 250], "d": [100, 200, 300], "e": [100, 200, 300]}
    for _ in range(2):
        assert score(**entries) == (expected | {"f": [100, 200]}, "")
    assert {folder.remembered_precision() for folder in plan(**entries).folders} == {"bfloat16"}
    assert hashes == {path: content_hash(path) for path in hashes}
    shutil.rmtree("trunk")
    Run("trunk", 6, logs).save(500)
    assert score(b="trunk")[0] == {"b": [500], "b-old1": WHOLE}


def test_a_seed_whose_folder_is_removed_is_named_and_can_be_kept():
    def planned(runs):
        config = {"models": [{"name": "mix", "runs": runs}], "tasks": ["starter-choice"]}
        return build_study(read_config([], config), STAGES)

    for seed in range(3):
        Run(f"runs/s{seed}", seed).save(100, 200)
    for folder in planned("runs/s*").folders:
        folder.remember()
    shutil.rmtree("runs/s0")
    (notice,) = planned("runs/s*").notices
    assert notice.startswith("The seed runs/s0 is gone")
    with_removed = planned(["runs/s*", "runs/s0"])
    assert (
        not with_removed.notices
        and len(with_removed.seeds["mix"]) == 3
        and len(with_removed.checkpoints) == 6
    )
