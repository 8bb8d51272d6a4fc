"""The recipe `auto`: its blend, its start, its early stop, and the steps that it keeps."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax
from test_finetune import ITEMS, assert_scores_as_validated, recipe, weights, write_inputs
from transformers import AutoModelForCausalLM

from senselens.files import read_json
from senselens.models.blend import Blend
from senselens.models.layouts import saved_checkpoints
from senselens.models.load import load
from senselens.scoring.graders import answer_items
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import local_scorer
from senselens.stages.finetune.checkpoint import resolve_checkpoint
from senselens.stages.finetune.examples import divide
from senselens.stages.finetune.fit_blend import fitted_mix
from senselens.stages.finetune.train import train
from senselens.stages.finetune.trainer import CheckpointCallback
from tiny_models import CHAT_TEMPLATE, forward_pass_scores, kept_model, question, resolve_folder, save_tiny

# The choices are equally long, and the question says which is right. So only training can find that.
CUED = [
    question(f"Case {row} wants {'xy'[row % 2]}", "x", "y", gold=row % 2, row=row, group=str(row))
    for row in range(80)
]
FAST = {"batch_size": 8, "learning_rate": 3e-3, "head_learning_rate": 2e-2, "epochs": 8, "patience": None}


@pytest.fixture
def tune(tmp_path):
    def tune(resolved, items, out="out", **changes):
        train(tmp_path / out, *write_inputs(tmp_path, resolved, items), recipe("auto", **changes), seed=0)
        return tmp_path / out

    return tune


def misleading(items):
    """What the training items teach is wrong for the held-out ones."""
    held_out = divide(items, recipe("auto"), 0)[1]
    return [replace(item, gold=1 - item.gold) if item in held_out else item for item in items]


@pytest.mark.parametrize("family", ["gpt_neo", "llama", "opt", "bloom", "mamba"])
def test_a_blend_equals_its_formula_on_a_plain_forward_pass(family):
    model, item = load(kept_model(family)), question("The pond is", "dry", "full of ice", "dry land")
    model.blend = Blend(model.width, model.device)
    model.blend.load_state_dict(
        {"mix": torch.tensor([0.3, 2, -1]), "head": torch.linspace(-1, 1, model.width)}
    )
    logits = []
    for option, log_prob in zip(
        item.options, forward_pass_scores(model.network, model.tokenizer, item.choices), strict=True
    ):
        tokens, start = (model.tokenizer(text).input_ids for text in (f"The pond is {option}", "The pond is"))
        states = model.network.base_model(torch.tensor([tokens])).last_hidden_state[0, len(start) :]
        head = (states.mean(0) @ model.blend.head).item()
        logits.append(0.3 * log_prob + 2 * log_prob / len(option) - np.log(len(option)) + head)
    assert local_scorer(model, budget=5).score([item])[0].scores == pytest.approx(
        log_softmax(logits), abs=2e-4
    )


def test_the_fit_finds_planted_weights_and_keeps_the_answers_where_it_finds_nothing():
    chance, planted = np.random.default_rng(0), [0.2, 3, -1]
    features = chance.normal(size=(3000, 4, 3)) * [5, 0.3, 0.5]
    golds = [chance.choice(4, p=softmax(own @ planted)) for own in features]
    assert fitted_mix(features, golds) == pytest.approx(planted, rel=0.12)
    letters = [np.array([[x, x, 0], [y, y, 0]]) for x, y in chance.normal(size=(50, 2))]
    mix = fitted_mix(letters, [own[:, 0].argmin() for own in letters])
    assert all((own @ mix).argmax() == own[:, 0].argmax() for own in letters)


@pytest.mark.parametrize("tuned", ["layers", "lora"])
def test_where_training_does_harm_it_stops_and_answers_as_its_fitted_base(tune, tuned, capsys):
    base, items = kept_model("llama"), misleading(ITEMS)
    out = tune(base, items, **FAST | {"tune": tuned, "patience": 3})
    record = read_json(out / "training.json")
    assert record["best_step"] == 0 and "step 0 was kept" in capsys.readouterr().err
    assert [point["step"] for point in record["curve"] if point["split"] == "validation"] == [0, 1, 2, 3]
    network, found = AutoModelForCausalLM.from_pretrained(base.folder), weights(out)
    assert all(torch.equal(found[name], weight) for name, weight in network.state_dict().items())
    (a, b, c), lengths = found["mix"].tolist(), np.array([4, 3])
    log_probs = np.array(forward_pass_scores(network, load(base).tokenizer, ITEMS[0].choices))
    expected = log_softmax(a * log_probs + b * log_probs / lengths + c * np.log(lengths))
    assert open_scorer(resolve_checkpoint(out)).score(ITEMS[:1])[0].scores == pytest.approx(
        expected, abs=1e-4
    )
    assert expected[0] > -0.2  # the fit has found that "good" is right


@pytest.mark.parametrize("way", ["cloze", "letters", "lora", "chat", "padded", "masked"])
def test_it_learns_what_the_base_does_not_know(tune, tmp_path, way):
    base = kept_model({"padded": "bloom", "masked": "bert"}.get(way, "gpt2"))
    if way == "chat":
        (save_tiny(tmp_path / "base", "gpt2") / "chat_template.jinja").write_text(CHAT_TEMPLATE)
        base = resolve_folder(tmp_path / "base", chat=True)
    items = [replace(item, lettered=way == "letters") for item in CUED]
    out = tune(
        base, items, **FAST | {"tune": "lora" if way == "lora" else "layers", "validations_per_epoch": 1}
    )
    record = assert_scores_as_validated(resolve_checkpoint(out), out, items)
    assert record["best_step"] > 0 and record["validation_accuracy"] == 1
    assert (out / "choice_blend.safetensors").exists() == (way != "masked")


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_base_that_knows_every_answer_keeps_them(tune, family):
    """The answers are those that the random base model happens to give, so a few items cannot teach them."""
    base, draw = kept_model(family), np.random.default_rng(0)
    words = ["".join(draw.choice(list("aeinorst"), 4)) for _ in range(500)]
    items = [question(f"Case {row}", *words[4 * row : 4 * row + 4], row=row) for row in range(120)]
    known = [
        replace(x, gold=int(y.scores.argmax()))
        for x, y in zip(items, open_scorer(base).score(items), strict=True)
    ]
    tuned = open_scorer(resolve_checkpoint(tune(base, known[:40])))
    assert answer_items(tuned, known[40:], "acc").outcomes.values.mean() >= 0.9


@pytest.mark.parametrize(("items", "killed_at"), [(CUED, 5), (CUED, 9), (misleading(ITEMS), 3)])
def test_a_resumed_run_gives_the_unbroken_runs_weights_and_steps(tune, monkeypatch, items, killed_at):
    settings = FAST | {"epochs": 3, "patience": 3 if killed_at == 3 else 9, "keep_every": 2, "dropout": 0.1}
    on_save = CheckpointCallback.on_save

    def save_and_die(self, args, state, *more, **others):
        on_save(self, args, state, *more, **others)
        if state.global_step == killed_at:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointCallback, "on_save", save_and_die)
        tune(kept_model("gpt2"), items, **settings)
    resumed, unbroken = (tune(kept_model("gpt2"), items, out, **settings) for out in ("out", "unbroken"))
    records = [read_json(out / "training.json") for out in (resumed, unbroken)]
    assert records[0]["resumed"] and records[0]["revision"] == records[1]["revision"]
    assert [x["loss"] for x in records[0]["curve"]] == pytest.approx([x["loss"] for x in records[1]["curve"]])
    kept = [
        [
            (x.step.number, resolve_checkpoint(x.folder).revision)
            for x in saved_checkpoints(str(out / "steps"))
        ]
        for out in (resumed, unbroken)
    ]
    assert kept[0] == kept[1] and [step for step, _ in kept[0][:2]] == [0, 2]


def test_keeping_steps_changes_no_weight_and_each_kept_step_is_the_model_of_that_step(tune):
    settings = FAST | {"epochs": 2, "tune": "lora", "validations_per_epoch": 3}
    plain, kept = (
        tune(kept_model("gpt2"), CUED, **settings),
        tune(kept_model("gpt2"), CUED, "kept", keep_every=3, **settings),
    )
    torch.testing.assert_close(weights(plain), weights(kept), atol=0, rtol=0)
    held_out, curve = divide(CUED, recipe("auto"), 0)[1], read_json(kept / "training.json")["curve"]
    found = {}
    for (_, step, _), folder, *_ in saved_checkpoints(str(kept / "steps")):
        scored = open_scorer(resolve_checkpoint(folder)).score(held_out)
        found[step] = np.mean([-x.scores[item.gold] for x, item in zip(scored, held_out, strict=True)])
    assert found == pytest.approx(
        {x["step"]: x["loss"] for x in curve if x["split"] == "validation"}, abs=1e-4
    )
