"""Objectives, recipes and checkpoints, on a task that a tiny model can learn: answer `good`."""

import math
import random
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import log_softmax
from transformers import Adafactor, AutoModelForCausalLM

from senselens.errors import UserError
from senselens.files import read_json, write_json, write_provenance
from senselens.items import write_items
from senselens.models.catalogue import find_model
from senselens.models.fetch import fetch
from senselens.models.load import load
from senselens.scoring.opening import open_scorer
from senselens.scoring.scorer import local_scorer
from senselens.stages.finetune.checkpoint import resolve_checkpoint
from senselens.stages.finetune.examples import divide, encode_examples, fill_batches
from senselens.stages.finetune.objective import Objective
from senselens.stages.finetune.prepare import choose_weights, optimizers, set_head
from senselens.stages.finetune.train import train
from senselens.study.recipes import BUILT_IN, Recipe, recipe_settings
from tiny_families import save_family
from tiny_models import FAMILIES, MASKED, PREFIX_TREE_FAMILIES, kept_model, question, resolve_folder

ITEMS = [
    question(f"Case {row} is", *[("good", "bad"), ("bad", "good")][row % 2], gold=row % 2, row=row)
    for row in range(30)
]


def recipe(name="quick", **changes):
    small = {"batch_size": 8, "learning_rate": 2e-3, "head_learning_rate": 2e-2} if name == "quick" else {}
    return Recipe(**{**recipe_settings(name, {}), **small, **changes})


def write_inputs(folder, resolved, items=ITEMS):
    write_json(folder / "model.json", asdict(resolved))
    write_provenance(folder / "train.jsonl", left_out={"also in evaluation": 3})
    write_items(folder / "train.jsonl", items)
    return folder / "model.json", folder / "train.jsonl"


def weights(folder):
    return {name: tensor for path in folder.glob("*.safetensors") for name, tensor in load_file(path).items()}


def losses(resolved, items):
    scored = open_scorer(resolved).score(items)
    return np.array([-log_softmax(one.scores)[item.gold] for one, item in zip(scored, items, strict=True)])


def assert_scores_as_validated(resolved, out, items=ITEMS):
    """What was saved is the epoch that was chosen, and loading it loses nothing."""
    record = read_json(out / "training.json")
    assert losses(resolved, divide(items, recipe(), 0)[1]).mean() == pytest.approx(
        record["validation_loss"], abs=1e-4
    )
    return record


@pytest.fixture
def tune(tmp_path):
    def tune(resolved, items=ITEMS, out="out", **changes):
        train(tmp_path / out, *write_inputs(tmp_path, resolved, items), recipe(**changes), seed=0)
        return tmp_path / out

    return tune


@pytest.mark.parametrize("family", PREFIX_TREE_FAMILIES)
@pytest.mark.parametrize("objective", ["blend", "head", "choices", "lm"])
def test_tree_gradients_equal_plain_gradients(family, objective):
    items = [*ITEMS[:2], question("Case 1 is not at all", "good", "good enough", "so", gold=1)]
    found = []
    for use_tree in (True, False):
        model, settings = load(kept_model(family)), recipe(objective=objective)
        torch.manual_seed(0)
        model.head = torch.nn.Linear(32, 1, bias=False) if objective == "head" else None
        if objective == "blend":
            set_head(model, settings)
            torch.nn.init.normal_(model.blend.head)
        scorer = local_scorer(model, use_tree=use_tree)
        module = Objective(scorer, objective)
        loss = module(encode_examples(items, scorer.encoder, settings))["loss"]
        loss.backward()
        found.append({"loss": loss, **{name: weight.grad for name, weight in module.named_parameters()}})
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-3)
    assert found[0]["loss"] > 0.1


@pytest.mark.parametrize("objective", ["choices", "lm"])
def test_losses_are_means_over_the_real_items(objective):
    scorer, items = local_scorer(load(kept_model("gpt2"))), ITEMS[:3]
    if objective == "lm":  # " good" is 4 tokens
        expected = [-one.scores[item.gold] / 4 for one, item in zip(scorer.score(items), items, strict=True)]
    else:
        expected = losses(kept_model("gpt2"), items)
    batch = fill_batches(encode_examples(items, scorer.encoder, recipe(objective=objective)), 8)
    assert len(batch) == 8
    assert Objective(scorer, objective)(batch)["loss"].item() == pytest.approx(np.mean(expected), abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_learns_and_its_checkpoint_can_be_moved(family, tune, tmp_path):
    out = tune(kept_model(family), epochs=3)
    moved = shutil.move(out, tmp_path / "elsewhere")
    record = assert_scores_as_validated(resolve_folder(moved), moved)
    assert record["revision"] == resolve_folder(moved).revision == resolve_checkpoint(moved).revision
    assert record["validation_accuracy"] == 1 and not record["at_chance"]
    assert [record[key] for key in ("training_items", "validation_items", "also_in_evaluation")] == [27, 3, 3]
    assert not list((tmp_path / ".resume").iterdir())


@pytest.mark.parametrize("objective", ["head", "choices", "lm"])
def test_eight_items_can_be_overfitted(objective, tune):
    """The answers are random, and each item is there many times, so that held-out items are copies."""
    draw = random.Random(1)
    eight = [question(f"Pick {name}", "x", "y", gold=draw.randrange(2)) for name in "ABCDEFGH"]
    items = [replace(item, row=row, group=str(row)) for row, item in enumerate(eight * 10)]
    out = tune(kept_model("gpt2"), items, objective=objective, tune="all", learning_rate=1e-2, epochs=6)
    assert losses(resolve_checkpoint(out), eight).max() < 0.2
    assert AutoModelForCausalLM.from_pretrained(out).config.model_type == "gpt2"


@pytest.mark.parametrize(("count", "verdict"), [(300, "at chance"), (30, "too few to judge")])
def test_a_run_that_stays_at_chance_is_flagged_if_enough_items_are_held_out(tune, capsys, count, verdict):
    # Each question has both answers, since even a tiny step could otherwise rank the choices rightly.
    items = [replace(ITEMS[row % 30], row=row, group=str(row), gold=row // 30 % 2) for row in range(count)]
    out = tune(kept_model("gpt2"), items, learning_rate=1e-9, head_learning_rate=1e-9, max_items=8)
    record = read_json(out / "training.json")
    assert record["validation_loss"] == pytest.approx(math.log(2)) == record["chance_loss"]
    assert record["at_chance"] == (count == 300) and verdict in capsys.readouterr().err


def test_the_best_epoch_is_kept_and_not_the_last(tune):
    held_out = divide(ITEMS, recipe(), 0)[1]
    items = [replace(item, gold=1 - item.gold) if item in held_out else item for item in ITEMS]
    out = tune(kept_model("gpt2"), items, epochs=5)
    record = assert_scores_as_validated(resolve_checkpoint(out), out, items)
    curve = [point["loss"] for point in record["curve"] if point["split"] == "validation"]
    assert record["best_epoch"] == 1 and len(curve) == 5 and curve[0] < curve[-1] - 0.1


@pytest.mark.parametrize("family", ["gpt_neo", "llama"])
def test_accumulation_and_checkpointing_change_no_weight(family, tune):
    settings = {"optimizer": "adafactor", "learning_rate": 1e-4, "epochs": 1}
    expected = tune(kept_model(family), **settings)
    found = tune(kept_model(family), out="other", accumulation=4, gradient_checkpointing=True, **settings)
    assert losses(resolve_checkpoint(found), ITEMS) == pytest.approx(
        losses(resolve_checkpoint(expected), ITEMS), abs=1e-4
    )
    curves = [
        [point["loss"] for point in read_json(out / "training.json")["curve"]] for out in (found, expected)
    ]
    assert curves[0] == pytest.approx(curves[1], abs=2e-4)


@pytest.mark.parametrize(
    ("part", "moves"),
    [("attention", (".attn.",)), ("mlp", (".mlp.",)), ("layers", (".h.", "ln_f")), ("all", ("",))],
)
def test_only_the_chosen_weights_move(part, moves, tune):
    resolved = kept_model("gpt_neo")
    before, after = (
        load_file(f"{resolved.folder}/model.safetensors"),
        weights(tune(resolved, tune=part, epochs=1)),
    )
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    expected = {name for name in before if any(mark in name for mark in moves)}
    assert expected - {"transformer.ln_f.bias"} <= moved <= expected  # that bias cancels in the softmax


@pytest.mark.parametrize("family", FAMILIES)
def test_attention_and_mlp_divide_the_layers_matrices_between_them(family):
    model, chosen = load(kept_model(family)), {}
    set_head(model, recipe())
    for part in ("attention", "mlp", "layers"):
        choose_weights(model, recipe(tune=part))
        chosen[part] = {n for n, w in model.network.named_parameters() if w.requires_grad and w.dim() == 2}
    assert chosen["attention"] | chosen["mlp"] == chosen["layers"]
    assert not chosen["attention"] & chosen["mlp"]


@pytest.mark.parametrize("family", ["gpt2", "llama", "falcon", "bert"])
def test_lora_is_merged_into_an_ordinary_checkpoint(family, tune):
    resolved = kept_model(family)
    out = tune(resolved, name="lora", lora_rank=2, epochs=2, learning_rate=1e-2)
    assert_scores_as_validated(resolve_checkpoint(out), out)
    before, after = load_file(f"{resolved.folder}/model.safetensors"), load_file(out / "model.safetensors")
    assert before.keys() == after.keys()
    changes = [after[name] - before[name] for name in before if not torch.equal(after[name], before[name])]
    assert {torch.linalg.matrix_rank(change, atol=1e-5).item() for change in changes} == {2}


@pytest.mark.parametrize(
    ("family", "name", "changes"),
    [
        ("llama4", "quick", {"tune": "mlp"}),  # whose `base_model` is the whole network
        ("llama4_text", "lora", {}),  # whose router is a linear layer that returns two tensors
        ("mamba2", "lora", {}),
        ("mistral3", "lora", {}),
    ],
)
def test_families_of_unusual_build_are_fine_tuned(family, name, changes, tune, tmp_path):
    resolved = resolve_folder(save_family(tmp_path / "base", family))
    out = tune(resolved, ITEMS[:10], name=name, epochs=1, **changes)
    assert_scores_as_validated(resolve_checkpoint(out), out, ITEMS[:10])


def test_mixed_precision_trains_float32_weights(tune):
    exact, mixed = (
        tune(kept_model("gpt_neo"), out=mode, mixed_precision=mode, epochs=1) for mode in ("never", "always")
    )
    assert {tensor.dtype for tensor in weights(mixed).values()} == {torch.float32}
    assert (
        1e-6
        < np.abs(losses(resolve_checkpoint(mixed), ITEMS) - losses(resolve_checkpoint(exact), ITEMS)).max()
        < 0.1
    )


def test_tiny_neo_keeps_its_tokenizer(tune):
    items = [question(f"List: {row + 10} 7 2nd smallest:", "12", "45", row=row) for row in range(30)]
    out = tune(fetch(find_model("tiny-neo")), items, name="scratch", epochs=2)
    assert_scores_as_validated(resolve_checkpoint(out), out, items)


def test_the_paper_recipe():
    paper = recipe("paper")
    assert (paper.objective, paper.tune, paper.epochs, paper.clip, paper.max_items) == (
        "head",
        "all",
        7,
        None,
        None,
    )
    assert [recipe(name).batch_size for name in ("paper", "paper-b16", "paper-b8")] == [32, 16, 8]
    model = load(kept_model("gpt_neo"), dropout=paper.dropout)
    assert {module.p for module in model.network.modules() if isinstance(module, torch.nn.Dropout)} == {0.2}
    set_head(model, paper)
    optimizer, schedule = optimizers(model, paper, steps=4000)
    rates = []
    for _ in range(4000):
        rates.append([group["lr"] for group in optimizer.param_groups])
        optimizer.step()
        schedule.step()
    expected = [*np.linspace(5e-6, 2e-5, 4), *np.linspace(2e-5, 3e-7, 3996)]
    np.testing.assert_allclose(rates, np.transpose([expected, expected]))
    assert isinstance(optimizer, Adafactor) and not optimizer.defaults["relative_step"]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_recipes_dropout_reaches_every_family(family, tmp_path):
    tokens = torch.arange(10, 30)[None]
    for rate in (0.0, 0.2):
        network = load(kept_model(family), dropout=rate).network.train()
        assert torch.equal(network(tokens).logits, network(tokens).logits) == (rate == 0)
    network.save_pretrained(shutil.copytree(kept_model(family).folder, tmp_path / "saved"))
    assert load(resolve_folder(tmp_path / "saved")).network.config.model_type == family


def test_groups_and_repeats_stay_on_one_side():
    twins = [replace(item, group=f"twins {item.row // 2}") for item in ITEMS]
    for items, key in ((twins, lambda item: item.group), (ITEMS * 2, lambda item: item.content)):
        for seed in range(5):
            training, validation = divide(items, recipe(), seed)
            assert len(training) + len(validation) == len(items) and validation
            assert not set(map(key, training)) & set(map(key, validation))
    assert [len(part) for part in divide(ITEMS, recipe(max_items=5, validation_items=2), 0)] == [5, 2]


def test_recipes_build_on_each_other():
    added = {"mine": {"base": "paper-b8", "epochs": 1}, "a": {"base": "b"}, "b": {"base": "a"}}
    assert Recipe(**recipe_settings("mine", added)) == recipe("paper", batch_size=8, epochs=1)
    assert len({Recipe(**recipe_settings(name, {})) for name in BUILT_IN}) == len(BUILT_IN)
    with pytest.raises(UserError, match="its own base"):
        recipe_settings("a", added)
    with pytest.raises(UserError, match="Did you mean 'quick'"):
        recipe_settings("quik", added)


@pytest.mark.parametrize(
    ("family", "items", "changes", "message"),
    [
        (MASKED[0], ITEMS, {"objective": "lm"}, "objective: head"),
        ("gpt2", ITEMS[:1] * 4, {}, "at least two training items"),
        ("gpt2", ITEMS, {"accumulation": 3}, "multiple of 3"),
        ("gpt2", ITEMS, {"learning_rate": 1e30}, "not a number"),
    ],
)
def test_refusals_leave_no_checkpoint(family, items, changes, message, tune, tmp_path):
    with pytest.raises(UserError, match=message):
        tune(kept_model(family), items, **changes)
    assert not (tmp_path / "out").exists()
