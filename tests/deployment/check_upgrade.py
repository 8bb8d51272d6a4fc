"""A study that a released version built, opened by today's code: `make test-upgrade`.

It needs the git history.
"""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml

import senselens
from senselens.files import content_hash, read_csv, read_json, read_provenance
from senselens.items import read_items
from small_study import ROOT, make_study, snakemake
from trainer_folder import TASK, Trainer

RELEASES = {1: "a58d005", 2: "12058a4"}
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
    archive = ["git", "archive", "--output", folder / "released.tar", RELEASES[release]]
    subprocess.run(archive, cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "released.tar", folder / "released", filter="data")
    return folder / "released"


def checkpoints(study):
    files = (study / "results/checkpoints").rglob("*")
    return {path: (content_hash(path), path.stat().st_mtime_ns) for path in files if path.is_file()}


def differing_columns(old, new):
    """On the lines that the old table has. A column or a line that is gone differs."""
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


def is_explained(table, column):
    """The changelog's table has a line that names the file, and the column or all of its figures."""
    lines = [x for x in (ROOT / "CHANGELOG.md").read_text().splitlines() if f"`{table}`" in x]
    names = (f"`{column}`", f"`{column.partition('_')[0]}_*`", "all figures")
    return any(name in line for line in lines for name in names)


@pytest.mark.parametrize(
    ("release", "config"), [(1, {}), (2, {}), (2, BY_LENGTH)], ids=["1", "2", "2-acc_norm"]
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
            read_csv(study / path)[list(old)], old, atol=1e-5 if release == 2 else 1e-4
        )
    differing = [
        (path.name, column)
        for path in (x for x in stored if x.suffix == ".csv" and x.parts[1] == "tables")
        for column in differing_columns(read_csv(before / path), read_csv(study / path))
    ]
    print(differing)
    assert not [found for found in differing if not is_explained(*found)]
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
