"""An Evaluator on two processes gives the figures of one. They all run in one launch of two_ranks.py."""

import math
import os
import runpy
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
from two_ranks import CAN_SHARD

import senselens
from own_gpt import VOCABULARY, Bytes
from senselens.files import read_json
from senselens.results.readers.evaluator_folder import call_folders
from tiny_models import kept_model

SCRIPT = Path(__file__).with_name("two_ranks.py")
needs_fsdp = pytest.mark.skipif(not CAN_SHARD, reason="the FSDP of this torch does not run on a CPU")


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder, script, weights = (
        tmp_path_factory.mktemp("ranks"),
        runpy.run_path(str(SCRIPT)),
        kept_model("llama").folder,
    )
    (folder / "val.txt").write_text("The geese crossed the bridge. " * 60)
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *rendezvous, "--nproc-per-node=2", SCRIPT, weights],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    with chdir(folder):
        net, rows = script["new_gpt"](), []
        model = senselens.load_model(lambda ids: rows.append(len(ids)) or net(ids, ids)[0], tokenizer=Bytes())
        rows.clear()
        return SimpleNamespace(
            ranks=[read_json(Path(f"rank{rank}.json")) for rank in (0, 1)],
            figures=senselens.Evaluator(script["tasks"]())(model),
            rows=sum(rows),
            of_transformers=senselens.Evaluator(script["tasks"]()[0])(senselens.load_model(weights)),
            folder=folder,
        )


@pytest.mark.parametrize("way", ["ddp", pytest.param("fsdp", marks=needs_fsdp)])
def test_each_rank_scores_its_share_and_the_training_is_not_changed(launch, way):
    for rank in launch.ranks:
        figures, _, losses = rank[way]
        assert figures == pytest.approx(launch.figures, rel=1e-5) and losses == rank[f"{way} alone"]
    first, second = (rank[way][1] for rank in launch.ranks)
    assert len(first) == len(second) and sum(first) < launch.rows
    assert len(call_folders(launch.folder / "evals" / way)) == 2


def test_ranks_that_compute_one_model_together_get_the_same_items(launch):
    assert [rank["split"] for rank in launch.ranks] == [pytest.approx(launch.figures, rel=1e-5)] * 2
    assert launch.ranks[1]["zeros"] == {"eval_text_bits_per_byte": pytest.approx(math.log2(VOCABULARY))}


def test_ranks_with_different_models_are_refused(launch):
    assert all("The ranks have different models" in rank["two models"] for rank in launch.ranks)


def test_an_error_on_one_rank_reaches_the_other(launch):
    first, second = (rank["one fails"] for rank in launch.ranks)
    assert "ZeroDivisionError" in first and "failed on rank 0" in second and "ZeroDivisionError" in second


@needs_fsdp
def test_the_callback_scores_sharded_weights(launch):
    for rank in launch.ranks:
        assert {name: rank["trainer"][name] for name in launch.of_transformers} == pytest.approx(
            launch.of_transformers, rel=1e-4
        )
