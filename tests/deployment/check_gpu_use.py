"""`make test-gpu-use`: every family in float32 and bfloat16, and the callback inside a Trainer.

It needs an NVIDIA GPU. Without one, it runs on a simulated GPU.
"""

import math
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import transformers

import senselens
from senselens.models.gpus import usable_gpus
from senselens.models.kernels import NO_HUB_KERNELS
from simulated_gpu import new_trainer_state, say_which_device, simulated
from tiny_models import FAMILIES, MASKED, MORE_FAMILIES, forward_pass_scores, kept_model, make_tokenizer

REAL_GPUS = [gpu.name for gpu in usable_gpus() if gpu.kind == "cuda"]
QUESTION = {"question": "Which one is hot?", "A": "the snow", "B": "a fire", "answer": "B"}
TINY = [family for family in FAMILIES | MORE_FAMILIES if family not in MASKED]


@pytest.fixture(scope="module", autouse=True)
def named_device(request):
    say_which_device(request, REAL_GPUS)


@pytest.fixture(autouse=True)
def machine():
    with new_trainer_state(), nullcontext() if REAL_GPUS else simulated() as gpu:
        yield
    assert REAL_GPUS or not gpu.faults, gpu.faults


def read_network(folder):
    """Return a network on the CPU. Where there is a GPU, transformers would download kernels for it."""
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **NO_HUB_KERNELS)


@pytest.mark.parametrize("family", TINY)
def test_every_family_is_right_in_float32_and_near_in_bfloat16(family):
    folder, task = kept_model(family).folder, senselens.load_task([QUESTION])
    pairs = [(f"Question: {QUESTION['question']}\nAnswer:", " " + QUESTION[letter]) for letter in "AB"]
    network = read_network(folder)
    expected = forward_pass_scores(network, make_tokenizer(family), pairs)
    for precision, tolerance in (("float32", 1e-4), ("bfloat16", 0.03)):
        model = senselens.load_model(folder, precision=precision)
        assert model.scorer.engine.model.device.type == "cuda"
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
        network = read_network(kept_model("gpt2").folder)
        trainer = transformers.Trainer(network, arguments, train_dataset=rows, callbacks=callbacks)
        trainer.train()
        logs.append(trainer.state.log_history)
    assert network.device.type == "cuda"
    without, with_callback = ([x["loss"] for x in log if "loss" in x] for log in logs)
    assert with_callback == pytest.approx(without, abs=1e-3)
    saved = read_network(tmp_path / "checkpoint-4")
    (score,) = forward_pass_scores(
        saved, tokenizer, [(f"Question: {QUESTION['question']}\nAnswer:", " a fire")]
    )
    logged = {x["step"]: x[name] for x in logs[1] if (name := "eval_questions_bits_per_byte") in x}
    assert logged[4] == pytest.approx(-score / math.log(2) / len(" a fire"), abs=1e-4)
