"""Jobs that start by themselves, as on a cluster or a Mac, give what the jobs of a warm process give."""

import os
import subprocess

import pandas as pd
import yaml

import senselens
from senselens.files import read_csv, read_provenance
from small_study import SENSELENS, assert_same_tables


def test_a_worse_served_model_fails_the_gate_in_warm_and_cold_runs(server, tmp_path):
    server.network.transformer.ln_f.weight.data *= 5  # so it is far too sure of its random guesses
    config = {
        "models": [
            {"name": "near", "path": server.resolved.folder},
            {"name": "far", "id": "tiny", "url": server.spec.url},
        ],
        "tasks": ["starter-choice"],
        "limit": 12,
        "accuracy": {"reference": "near"},
    }
    warm, cold = tmp_path / "warm", tmp_path / "cold"
    for study in (warm, cold):
        study.mkdir()
        (study / "config.yaml").write_text(yaml.safe_dump(config))
        environment = os.environ | {"SENSELENS_COLD_START": "1" if study == cold else ""}
        command = [SENSELENS, "run", "--cores=2", "--fail-if-worse"]
        done = subprocess.run(command, cwd=study, env=environment, capture_output=True, text=True)
        assert done.returncode == 3, done.stdout + done.stderr
        assert "worse" in set(read_csv(study / "results/tables/changes.csv")["verdict"])
    assert_same_tables(warm, cold)
    far, near = (read_csv(warm / f"results/scores/starter-choice/{name}/k0.csv") for name in ("far", "near"))
    changes = read_csv(warm / "results/tables/changes.csv").query("task == 'starter-choice'")
    lines, columns = (
        senselens.compare(far, near),
        ["metric", "difference", "low", "high", "p_holm", "verdict"],
    )
    assert set(far["headline"]) == {"acc"}
    pd.testing.assert_frame_equal(lines[columns], changes[columns].reset_index(drop=True), check_dtype=False)
    records = [read_provenance(x / "results/scores/starter-choice/far/k0.csv") for x in (warm, cold)]
    assert records[0]["libraries"] == records[1]["libraries"]
