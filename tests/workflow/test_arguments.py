"""A study of any size fits into its commands."""

import os
import subprocess
from pathlib import Path

from senselens.results.manifest import Manifest, TaskRole
from senselens.results.subjects import Checkpoint, Run, Subject
from senselens.workflow.arguments import remove_unused_argument_files, shortened_arguments
from senselens.workflow.calls import parse_call
from senselens.workflow.execution import options


def test_a_step_gets_thousands_of_checkpoints_through_a_short_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subjects = {
        f"a\u2028b@{x}": Subject(f"a\u2028b@{x}", Checkpoint(Run("a\u2028b"), str(x), x, x))
        for x in range(3000)
    }
    manifest = Manifest(subjects, {"t": TaskRole()}, {name: {"t": [0]} for name in subjects})
    scores = [f"results/scores/task-{task}/{name}/k0.csv" for task in range(22) for name in subjects]
    words = ["stages.accuracy.tables.accuracy_tables", "--out=o", "--answers=a", "--typed=t", "--scores"]
    words += [*shortened_arguments(scores), *options(manifest=manifest)(None)]
    subprocess.run(["true", *words], check=True)
    arguments = parse_call(words).arguments
    assert arguments["manifest"] == manifest and arguments["scores"] == list(map(Path, scores))
    assert shortened_arguments(scores[1:]) != shortened_arguments(scores)


def test_short_arguments_stay_in_the_command_and_old_files_go(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert shortened_arguments(["a", "@b"]) == ["a", "@b"]
    old, new = (Path(shortened_arguments([letter * 5000])[0][1:]) for letter in "ab")
    os.utime(old, (0, 0))
    remove_unused_argument_files()
    assert new.exists() and not old.exists()
