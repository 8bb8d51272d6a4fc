"""Training as the workflow starts it: killed and resumed, and shared between two processes."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from test_finetune import ITEMS, losses, recipe, weights, write_inputs

from senselens.files import read_json
from senselens.stages.finetune.checkpoint import resolve_checkpoint
from senselens.stages.finetune.train import train
from senselens.workflow import launch
from tiny_models import kept_model


@pytest.fixture(autouse=True)
def one_thread():
    """As in the steps, so that sums are taken in the same order."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def step(out, model, items, settings, *options):
    files = ["--out", out.with_suffix(".json"), "--checkpoint", out, "--model", model, "--items", items]
    recipe_and_seed = ["--recipe", settings.model_dump_json(), "--seed=0"]
    return [
        sys.executable,
        "-P",
        launch.__file__,
        *options,
        "stages.finetune.fine_tune.fine_tune",
        *files,
        *recipe_and_seed,
    ]


def curve(out, split):
    return [point["loss"] for point in read_json(out / "training.json")["curve"] if point["split"] == split]


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's sums are not repeatable")
def test_a_killed_run_resumes_and_a_changed_recipe_starts_afresh(tmp_path):
    inputs = write_inputs(tmp_path, kept_model("gpt_neo"))
    # 7 steps an epoch, with dropout, and slow enough that the last epoch is the best. A point of the
    # training curve takes two steps, so the kill comes in the middle of one.
    settings = recipe(
        batch_size=4, epochs=15, dropout=0.1, save_every=9, learning_rate=2e-5, head_learning_rate=2e-4
    )
    out, states = tmp_path / "out", tmp_path / ".resume" / "out"
    with subprocess.Popen(step(out, *inputs, settings)) as process:
        while process.poll() is None and not list(states.glob("*/checkpoint-9/whole")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not out.exists()
    [run] = states.iterdir()
    (run / "checkpoint-40").mkdir()  # as if the kill had come while this was being written
    (run / "checkpoint-40" / "model.safetensors").write_text("cut short")
    shutil.copytree(states, states.with_name("changed"))

    train(out, *inputs, settings, seed=0)
    train(tmp_path / "unbroken", *inputs, settings, seed=0)
    record = read_json(out / "training.json")
    assert record["resumed"] and record["best_epoch"] == 15
    torch.testing.assert_close(weights(out), weights(tmp_path / "unbroken"), atol=0, rtol=0)
    for split in ("training", "validation"):
        assert curve(out, split) == pytest.approx(curve(tmp_path / "unbroken", split))

    train(tmp_path / "changed", *inputs, settings.model_copy(update={"epochs": 1}), seed=0)
    assert not read_json(tmp_path / "changed" / "training.json")["resumed"]
    assert not list(states.parent.iterdir())


def test_a_run_stopped_after_its_last_step_only_saves(tmp_path, monkeypatch):
    inputs = write_inputs(tmp_path, kept_model("gpt2"))
    with monkeypatch.context() as patch:
        patch.setattr("senselens.stages.finetune.train.folder_revision", lambda _: sys.exit())
        with pytest.raises(SystemExit):
            train(tmp_path / "out", *inputs, recipe(), seed=0)
    assert not (tmp_path / "out").exists()
    for name in ("out", "unbroken"):
        train(tmp_path / name, *inputs, recipe(), seed=0)
    assert read_json(tmp_path / "out" / "training.json")["resumed"]
    torch.testing.assert_close(weights(tmp_path / "out"), weights(tmp_path / "unbroken"), atol=0, rtol=0)


def test_two_processes_match_one(tmp_path):
    """27 items leave the last batch of 8 part full."""
    inputs, settings = (
        write_inputs(tmp_path, kept_model("gpt_neo")),
        recipe(accumulation=2, learning_rate=2e-4),
    )
    one, two = tmp_path / "one", tmp_path / "two"
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "CUDA_VISIBLE_DEVICES": ""}
    command = step(two, *inputs, settings, "--processes=2")
    subprocess.run(command, env={**os.environ, **loopback}, check=True, timeout=600)
    train(one, *inputs, settings, seed=0)
    assert read_json(two / "training.json")["settings"]["processes"] == 2
    for split in ("training", "validation"):
        assert curve(two, split) == pytest.approx(curve(one, split), abs=2e-4)
    assert curve(one, "validation")[-1] < 0.5
    assert losses(resolve_checkpoint(two), ITEMS) == pytest.approx(
        losses(resolve_checkpoint(one), ITEMS), abs=1e-4
    )
