"""Routes that the usual study does not take: a server, several training processes, and a corrected sheet."""

import shutil

import pytest
import yaml
from safetensors.torch import load_file

from loopback import KEY
from senselens.files import read_csv, read_provenance
from senselens.workflow.staleness import server_change
from small_study import make_study, snakemake


def test_a_served_model_is_scored_as_its_weights_are_and_skipped_by_attention(server, tmp_path, caplog):
    config = {
        "stages": ["accuracy", "attention"],
        "models": [
            {"name": "far", "id": "tiny", "url": server.spec.url, "key_variable": "FAR_KEY"},
            {"name": "near", "path": server.resolved.folder},
        ],
        "tasks": ["starter-blank"],
        "limit": 4,
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    far, near = (f"results/scores/starter-blank/{name}/k0.csv" for name in ("far", "near"))
    snakemake(tmp_path, far, near, FAR_KEY=KEY)
    assert list(read_csv(tmp_path / far).score) == pytest.approx(
        list(read_csv(tmp_path / near).score), abs=2e-4
    )
    assert {header for _, header, _ in server.requests} == {f"Bearer {KEY}"}
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    plan = snakemake(tmp_path, "--dry-run", FAR_KEY=KEY).stdout
    assert "results/heads/near.csv" in plan and "results/heads/far.csv" not in plan
    assert "could not be checked" not in plan and f"output: {far}" not in plan

    server.network.transformer.ln_f.weight.data *= 1.1
    assert "gives other scores than before" in snakemake(tmp_path, far, FAR_KEY=KEY).stdout
    assert ((read_csv(tmp_path / far).score - read_csv(tmp_path / near).score).abs() > 1e-3).all()
    server.faults = [503] * 100
    assert server_change(server.spec, tmp_path / "results/models/far.json") is None
    assert "could not be checked, so its earlier scores stand" in caplog.text


def test_two_training_processes_give_the_checkpoint_of_one(tmp_path):
    checkpoint, weights = "results/checkpoints/m+t+short", []
    for processes in (1, 2):
        folder = make_study(tmp_path / str(processes), model="m", task="t")
        snakemake(folder, checkpoint, "--set-resources", f"fine_tune:processes={processes}")
        weights.append(load_file(folder / checkpoint / "choice_head.safetensors")["weight"])
    assert weights[0].abs().max() > 1e-4
    assert (weights[0] - weights[1]).abs().max() < 2e-5


def test_exported_pairs_come_back_as_a_sheet(tmp_path):
    suffixes = ["xlsx", "csv"]
    sheets = [{"name": suffix, "task": "starter-blank", "file": f"checked.{suffix}"} for suffix in suffixes]
    pairs = tmp_path / "results/pairs/starter-blank"
    snakemake(tmp_path, *(f"results/pairs/starter-blank/twins.{suffix}" for suffix in suffixes))
    for suffix in suffixes:
        shutil.copy(pairs / f"twins.{suffix}", tmp_path / f"checked.{suffix}")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"robustness": {"pairs": sheets}}))
    snakemake(tmp_path, *(f"results/pairs/starter-blank/{suffix}.jsonl" for suffix in suffixes))
    counts = {read_provenance(pairs / f"{name}.jsonl")["pairs"] for name in ["twins", *suffixes]}
    assert len(counts) == 1 and counts.pop() > 0
