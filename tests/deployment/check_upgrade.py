"""A study that a released version built, opened by today's code: `make test-upgrade`."""

import shutil
import subprocess

import numpy as np
import pytest

from senselens.files import content_hash, read_csv, read_json, read_provenance
from senselens.items import read_items
from small_study import ROOT, TUNED, assert_same_tables, make_study, snakemake

RELEASES = {1: "a58d005"}  # the commit that released each format version
READERS = {
    "*.csv": read_csv,
    "*.json": read_json,
    "*.npz": lambda path: dict(np.load(path)),
    "items/*/*.jsonl": read_items,
    "scores/*/*/*.csv": read_provenance,
}


def checkpoints(study):
    files = (study / "results/checkpoints").rglob("*")
    return {path: (content_hash(path), path.stat().st_mtime_ns) for path in files if path.is_file()}


@pytest.mark.parametrize("commit", RELEASES.values())
def test_every_file_opens_the_numbers_agree_and_no_checkpoint_is_touched(tmp_path, commit):
    released, study = tmp_path / "released", make_study(tmp_path / "study")
    subprocess.run(["git", "archive", "--output", tmp_path / "released.tar", commit], cwd=ROOT, check=True)
    shutil.unpack_archive(tmp_path / "released.tar", released, filter="data")
    snakemake(study, workflow=released)
    before, trained = shutil.copytree(study, tmp_path / "before"), checkpoints(study)
    assert any(TUNED in path.parts for path in trained)
    for pattern, read in READERS.items():
        assert [read(path) for path in (study / "results").rglob(pattern)]

    snakemake(study)
    assert checkpoints(study) == trained
    # Release 1 called this run "at chance" from one held-out item, and left the spread over seeds out of the
    # intervals of random pruning.
    corrected = {"finetune": ["at_chance"], "pruning": ["low", "high"]}
    assert_same_tables(before, study, tolerance=1e-4, corrected=corrected)
    assert list(read_csv(study / "results/tables/finetune.csv")["held_out"]) == ["too few to judge"]
    stored = (path.relative_to(before) for path in (before / "results").rglob("*"))
    gone = [
        path for path in stored if not (study / path).exists() and path.parts[1] not in ("figures", "exports")
    ]
    assert not gone
    assert "Nothing to be done" in snakemake(study).stdout
