"""What only a machine with an idle NVIDIA GPU can show: whole runs, a busy GPU, bfloat16 and Trainer.

The tests that start programs come first, because this process keeps the GPU busy once it has used it.
"""

import math
import os
import subprocess

import numpy as np
import pytest
import torch
import transformers
import yaml

import senselens
from senselens.files import read_csv, read_provenance
from small_study import SENSELENS, assert_same_tables, make_study
from tiny_models import (
    FAMILIES,
    MASKED,
    MORE_FAMILIES,
    forward_pass_scores,
    kept_model,
    make_tokenizer,
    save_tiny,
)

pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="there is no NVIDIA GPU")
QUESTION = {"question": "Which one is hot?", "A": "the snow", "B": "a fire", "answer": "B"}
TINY = [family for family in FAMILIES | MORE_FAMILIES if family not in MASKED]


def run(folder, **environment):
    done = subprocess.run(
        [SENSELENS, "run", "--profile", "profiles/gpu"],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def scored_with(folder):
    """The device and the precision of each model's scores."""
    found = {x.parent.name: read_provenance(x)["model"] for x in folder.glob("results/scores/*/*/k0.csv")}
    return {name: (model["device"], model["precision"]) for name, model in found.items()}


def save_bfloat16(folder):
    transformers.AutoModelForCausalLM.from_pretrained(save_tiny(folder, "llama")).bfloat16().save_pretrained(
        folder
    )


def write_config(folder, **config):
    (folder / "config.yaml").write_text(yaml.safe_dump({"tasks": ["starter-choice"], "limit": 20} | config))


def test_a_run_gives_the_cpus_tables(tmp_path):
    for device in ("cpu", "gpu"):
        make_study(tmp_path / device, "m", "mine", stages=["accuracy", "finetune", "robustness"])
    assert "Models run on the CPU" in run(tmp_path / "cpu", SENSELENS_DEVICE="cpu")
    assert "the CPU" not in run(tmp_path / "gpu")
    assert {device for device, _ in scored_with(tmp_path / "gpu").values()} == {torch.cuda.get_device_name()}
    assert_same_tables(tmp_path / "cpu", tmp_path / "gpu", 5e-3)


def test_weights_in_bfloat16_are_scored_so_and_can_be_trained_with_lora(tmp_path):
    save_tiny(tmp_path / "full", "llama")
    save_bfloat16(tmp_path / "half")
    tuning = {"model": "half", "task": "starter-choice", "recipe": "auto-lora"}
    write_config(tmp_path, models=[{"path": "full"}, {"path": "half"}], finetune=[tuning])
    assert "the CPU" not in run(tmp_path)
    used = scored_with(tmp_path)
    assert (used["full"][1], used["half"][1]) == ("float32", "bfloat16")
    full, half = (read_csv(tmp_path / f"results/scores/starter-choice/{x}/k0.csv") for x in ("full", "half"))
    np.testing.assert_allclose(half["score"], full["score"], rtol=0.02)
    tuned = read_csv(tmp_path / "results/tables/training.csv")
    assert tuned["loss"].dropna().size and np.isfinite(tuned["loss"].dropna()).all()
    assert used["half+starter-choice+auto-lora"][0] == torch.cuda.get_device_name()


def test_a_busy_gpu_is_left_alone_unless_it_is_asked_for(tmp_path):
    held = torch.ones(1, device="cuda")
    for wanted, device in (("", "cpu"), ("gpu", torch.cuda.get_device_name(held.device))):
        save_tiny(tmp_path / device / "m", "llama")
        write_config(tmp_path / device, models=[{"path": "m"}])
        said = run(tmp_path / device, SENSELENS_DEVICE=wanted)
        assert ("Another program is using 1 of" in said) == (not wanted)
        assert scored_with(tmp_path / device) == {"m": (device, "float32")}


@pytest.mark.parametrize("family", TINY)
def test_every_family_is_right_in_float32_and_near_in_bfloat16(family):
    folder, task = kept_model(family).folder, senselens.load_task([QUESTION])
    pairs = [(f"Question: {QUESTION['question']}\nAnswer:", " " + QUESTION[letter]) for letter in "AB"]
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    expected = forward_pass_scores(network, make_tokenizer(family), pairs)
    for precision, tolerance in (("float32", 1e-4), ("bfloat16", 0.03)):
        model = senselens.load_model(folder, precision=precision)
        assert model.device.type == "cuda"
        np.testing.assert_allclose(senselens.score(model, task)["score"], expected, rtol=tolerance)


@pytest.mark.parametrize("mixed", ["bf16", "fp16"])
def test_the_callback_gives_the_checkpoints_figure_and_leaves_training_alone(tmp_path, mixed):
    tokenizer, task = make_tokenizer("gpt2"), senselens.load_task([QUESTION])
    tokens = torch.randint(4, 300, (8, 12), generator=torch.Generator().manual_seed(0)).tolist()
    rows, logs = [{"input_ids": row, "labels": row} for row in tokens], []
    for callbacks in ([], [senselens.EvaluationCallback(task, tokenizer, every=2)]):
        arguments = transformers.TrainingArguments(
            tmp_path, learning_rate=0.03, max_steps=4, logging_steps=1, report_to=[], **{mixed: True}
        )
        network = transformers.AutoModelForCausalLM.from_pretrained(kept_model("gpt2").folder)
        trainer = transformers.Trainer(network, arguments, train_dataset=rows, callbacks=callbacks)
        trainer.train()
        logs.append(trainer.state.log_history)
    assert network.device.type == "cuda"
    without, with_callback = ([x["loss"] for x in log if "loss" in x] for log in logs)
    assert with_callback == pytest.approx(without, abs=1e-3)
    saved = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "checkpoint-4")
    (score,) = forward_pass_scores(
        saved, tokenizer, [(f"Question: {QUESTION['question']}\nAnswer:", " a fire")]
    )
    logged = {x["step"]: x[name] for x in logs[1] if (name := "eval_questions_bits_per_byte") in x}
    assert logged[4] == pytest.approx(-score / math.log(2) / len(" a fire"), abs=1e-4)
