"""A study that a released version built, opened by today's code: `make test-upgrade`.

It needs the git history.
"""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

import senselens
from reference_scores import difference, read_pinned
from senselens.files import content_hash, read_csv, read_json, read_provenance
from senselens.items import read_items
from small_study import ROOT, make_study, snakemake
from trainer_folder import TASK, Trainer

RELEASES = {1: "a58d005", 2: "12058a4", 3: "9949418"}
DRAWN_ANEW = ("figures", "exports", "explanations")  # for readers. Their files may get other names.
READERS = {
    "*.csv": read_csv,
    "*.json": read_json,
    "*.npz": lambda path: dict(np.load(path)),
    "items/*/*.jsonl": read_items,
    "scores/*/*/*.csv": lambda path: (read_provenance(path), senselens.summarise(read_csv(path))),
}
KEYS = ["task", "model", "model_a", "model_b", "reference", "shots", "baseline", "row", "order", "fraction"]
KEYS += ["method", "answer", "layer", "head", "step", "split", "score", "against", "format", "category"]
# Two models on tasks whose choices differ in length, by a metric that release 2's tables disagreed on.
BY_LENGTH = {
    "models": [{"name": "m", "path": "weights"}, "tiny-neo"],
    "tasks": ["starter-choice", "kth-k2-s4"],
    "limit": 40,
    "finetune": [{"model": "m", "task": "starter-choice", "recipe": "short"}],
    "recipes": {"short": {"base": "few-items", "epochs": 1, "batch_size": 8, "keep_every": 2}},
    "accuracy": {"metric": "acc_norm"},
    "robustness": {"methods": ["typo", "prompt-format", "option-order"], "count": 20},
    "attention": {"tasks": ["starter-choice"], "models": ["tiny-neo"]},
    "pruning": {"tasks": ["starter-choice"], "orders": ["random", "induction"], "fractions": [0, 0.5]},
}


def unpacked(release, folder):
    """Return a folder with the code of an earlier release."""
    archive = ["git", "archive", "--output", folder / "released.tar", RELEASES[release]]
    subprocess.run(archive, cwd=ROOT, check=True)
    (folder / "released").mkdir()
    subprocess.run(["tar", "-xf", folder / "released.tar", "-C", folder / "released"], check=True)
    return folder / "released"


def checkpoints(study):
    files = (study / "results/checkpoints").rglob("*")
    return {path: (content_hash(path), path.stat().st_mtime_ns) for path in files if path.is_file()}


def differing_columns(old, new):
    """Yield the columns that differ on the old table's lines. A column or a line that is gone differs."""
    keys = [key for key in KEYS if key in old]
    if {"acc", "bits_per_byte"} <= {*new.get("metric", ())} or "bits_per_byte" in {*old.get("metric", ())}:
        keys.append("metric")
    new = old[keys].merge(new, how="left") if keys and len(old) else new
    for column in old:
        try:
            pd.testing.assert_series_equal(old[column], new[column], atol=1e-4, check_dtype=False)
        except (AssertionError, KeyError):
            if old[column].notna().any():
                yield column


def is_explained(release, table, column):
    """Return whether the changelog since that release names the file, and the column or all figures."""
    since = re.split(rf"^## Release {release}\b", (ROOT / "CHANGELOG.md").read_text(), flags=re.MULTILINE)[0]
    lines = [line for line in since.splitlines() if f"`{table}`" in line]
    names = (f"`{column}`", f"`{column.partition('_')[0]}_*`", "all figures")
    return any(name in line for line in lines for name in names)


@pytest.mark.parametrize(
    ("release", "config"), [(1, {}), (2, {}), (2, BY_LENGTH), (3, {})], ids=["1", "2", "2-acc_norm", "3"]
)
def test_files_open_scores_agree_checkpoints_stay_and_the_rest_is_explained(tmp_path, release, config):
    released, study = unpacked(release, tmp_path), make_study(tmp_path / "study", **config)
    snakemake(study, workflow=released)
    before, trained = shutil.copytree(study, tmp_path / "before"), checkpoints(study)
    assert trained
    for pattern, read in READERS.items():
        assert [read(path) for path in (study / "results").rglob(pattern)]

    snakemake(study)
    assert checkpoints(study) == trained
    stored = [path.relative_to(before) for path in (before / "results").rglob("*")]
    assert not [x for x in stored if not (study / x).exists() and x.parts[1] not in DRAWN_ANEW]
    for path in (x for x in stored if x.suffix == ".csv" and x.parts[1] in ("scores", "steps")):
        old = read_csv(before / path)
        pd.testing.assert_frame_equal(
            read_csv(study / path)[list(old)], old, atol=1e-4 if release == 1 else 1e-5
        )
    differing = [
        (path.name, column)
        for path in (x for x in stored if x.suffix == ".csv" and x.parts[1] == "tables")
        for column in differing_columns(read_csv(before / path), read_csv(study / path))
    ]
    print(differing)
    assert not [(table, column) for table, column in differing if not is_explained(release, table, column)]
    assert "Nothing to be done" in snakemake(study).stdout


def test_a_checkpoint_that_was_deleted_under_release_2_keeps_its_scores_and_its_verdict(tmp_path):
    released, trainer = unpacked(2, tmp_path), Trainer(tmp_path / "out", logs=True)
    config = {"stages": ["accuracy"], "models": [{"name": "run", "path": "out"}], "tasks": [TASK]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config | {"shots": [0, 2]}))
    trainer.save_steps(100, 200)
    snakemake(tmp_path, workflow=released)
    trainer.delete(100)
    snakemake(tmp_path, workflow=released)
    before = read_csv(tmp_path / "results/tables/summary.csv")[["model", "value", "bits_per_byte", "deleted"]]
    trainer.save_steps(300)
    for sample in (20, "null"):
        snakemake(tmp_path, "--config", f"sample={sample}", "shot_draw=fixed")
    after = read_csv(tmp_path / "results/tables/summary.csv")[list(before)]
    pd.testing.assert_frame_equal(after[after["model"] != "run@300"], before, atol=1e-5)
    assert set(read_csv(tmp_path / "results/tables/changes.csv")["reference"]) == {"run@100", "run@200"}
    snakemake(tmp_path)  # with shots for each item, which the deleted checkpoint never had
    assert set(read_csv(tmp_path / "results/tables/summary.csv").query("deleted == 1")["shots"]) == {0}


@pytest.mark.parametrize("deleted", [(100,), (100, 200)], ids=["one remains", "none remains"])
def test_checkpoints_that_were_deleted_under_release_3_keep_their_scores_and_verdicts(tmp_path, deleted):
    released, trainer, tables = unpacked(3, tmp_path), Trainer(tmp_path / "out", logs=True), "results/tables"
    config = {"models": [{"name": "run", "path": "out"}], "tasks": [TASK], "shots": [0, 2]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    trainer.save_steps(100, 200)
    snakemake(tmp_path, workflow=released)
    trainer.save_steps(300)
    trainer.delete(*deleted)
    # Release 3 judges the whole run in a copy. In the study itself, only today's code scores step 300.
    before = shutil.copytree(tmp_path, tmp_path / "before", ignore=shutil.ignore_patterns("released*"))
    snakemake(before, workflow=released)
    history = {x: content_hash(x) for x in (tmp_path / "results/history").rglob("*") if x.is_file()}

    snakemake(tmp_path)
    assert history == {path: content_hash(path) for path in history}
    for name in ("summary.csv", "changes.csv"):
        old, new = (read_csv(study / tables / name) for study in (before, tmp_path))
        assert not [x for x in differing_columns(old, new) if not is_explained(3, name, x)]
    compared = set(zip(new["model"], new["reference"], strict=True))
    assert {("run@200", "run@100"), ("run@300", "run@200")} <= compared
    assert set(read_csv(tmp_path / tables / "summary.csv").query("deleted == 1")["step"]) == set(deleted)


def test_the_scores_that_protocol_3_pins_are_those_of_release_3(tmp_path):
    pinned, out = read_pinned(3), tmp_path / "scores.json"
    code = (
        "from senselens import items; items.GenerationSettings = items.Writing; "  # its name in release 3
        "import json, sys; from reference_scores import score_case; "
        "json.dump({x: score_case(x)[0] for x in sys.argv[2:]}, open(sys.argv[1], 'w'))"
    )
    paths = f"{unpacked(3, tmp_path)}/workflow_scripts:{ROOT}/tests"
    subprocess.run(
        [sys.executable, "-c", code, out, *pinned], env=os.environ | {"PYTHONPATH": paths}, check=True
    )
    scored = json.loads(out.read_text())
    assert pinned and not [case for case in pinned if difference(scored[case], pinned[case])]
