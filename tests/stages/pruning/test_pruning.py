"""Switching heads off, the orders to do it in, and the curves."""

from dataclasses import asdict, replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import log_softmax

from senselens.errors import NotApplicable, UserError
from senselens.files import read_csv, read_provenance, write_json
from senselens.interpret.head_scores import measure, repeated_tokens
from senselens.interpret.spans import mark
from senselens.items import Item, Statement, write_items
from senselens.models.heads import gated, gates_without
from senselens.models.load import load
from senselens.scoring.encode import Encoder
from senselens.scoring.scorer import local_scorer
from senselens.stages.pruning import orders
from senselens.stages.pruning.curves import prune_heads, rank
from senselens.stages.pruning.names import Order
from senselens.stages.pruning.tables import against_random_orders, points
from tiny_models import FAMILIES, PREFIX_TREE_FAMILIES, resolve_folder, save_tiny

ORDERS = get_args(Order)
OFF = ((0, 1), (1, 0), (1, 3))
# Written out here, so that the test does not find the projections the way the product does.
PROJECTIONS = {
    "gpt_neo": "transformer.h.{}.attn.attention.out_proj",
    "gpt2": "transformer.h.{}.attn.c_proj",
    "gpt_neox": "gpt_neox.layers.{}.attention.dense",
    "gptj": "transformer.h.{}.attn.out_proj",
    "mpt": "transformer.blocks.{}.attn.out_proj",
    "falcon": "transformer.h.{}.self_attention.dense",
    "xglm": "model.layers.{}.self_attn.out_proj",
    "bert": "bert.encoder.layer.{}.attention.output.dense",
    "roberta": "roberta.encoder.layer.{}.attention.output.dense",
} | dict.fromkeys(["llama", "mistral", "qwen2", "qwen3"], "model.layers.{}.self_attn.o_proj")


def smallest(row):
    numbers = np.random.default_rng(row).choice(range(10, 100), 3, replace=False).tolist()
    ranks = [sorted(numbers).index(number) for number in numbers]
    statements = tuple(Statement(str(n), None if r else 0, r) for n, r in zip(numbers, ranks, strict=True))
    options = tuple(map(str, numbers))
    return Item(row, "List: {statements} Least:", {}, options, ranks.index(0), statements=statements)


ITEMS, TRAINING = [smallest(row) for row in range(8)], [smallest(row) for row in range(100, 103)]


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    return {family: resolve_folder(save_tiny(tmp_path_factory.mktemp(family), family)) for family in FAMILIES}


def scores(scorer, items=ITEMS[:2]):
    return np.stack([scored.scores for scored in scorer.score(items)])


def cut_out(resolved, heads):
    """A plain scorer whose output projections have zeros where those heads come in."""
    model = load(resolved)
    family = model.network.config.model_type
    for layer, head in heads:
        weight = model.network.get_submodule(PROJECTIONS[family].format(layer)).weight.data
        (weight if family == "gpt2" else weight.T)[8 * head : 8 * head + 8] = 0
    return local_scorer(model, use_tree=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_switching_off_a_head_equals_zeroing_its_slice_of_the_projection(families, family):
    expected = scores(cut_out(families[family], OFF))
    for use_tree in {False, family in PREFIX_TREE_FAMILIES}:
        scorer = local_scorer(load(families[family], eager=True), use_tree=use_tree)
        assert (scorer.engine.provenance["path"] == "prefix tree") == use_tree
        network, intact = scorer.engine.model.network, scores(scorer)
        with gated(network, gates_without(network, OFF)):
            np.testing.assert_allclose(scores(scorer), expected, atol=1e-4)
        with gated(network, gates_without(network, ())):
            np.testing.assert_array_equal(scores(scorer), intact)
        np.testing.assert_array_equal(scores(scorer), intact)
        assert np.abs(intact - expected).max() > 0.01


def test_a_user_can_name_heads_to_switch_off(families):
    found = scores(local_scorer(load(replace(families["llama"], heads_off=OFF))))
    np.testing.assert_allclose(found, scores(cut_out(families["llama"], OFF)), atol=1e-4)
    with pytest.raises(UserError, match="layer 0, head 4"):
        load(replace(families["llama"], heads_off=((0, 4),)))


@pytest.mark.parametrize(
    ("family", "head"), [("gpt_neo", False), ("llama", True), ("falcon", False), ("bert", False)]
)
def test_importance_equals_finite_differences(families, family, head):
    torch.manual_seed(0)
    model = replace(
        load(families[family], eager=True), head=torch.nn.Linear(32, 1, bias=False) if head else None
    )
    scorer, items = local_scorer(model, budget=16), ITEMS[:2]  # so that gradients cross chunks
    found = orders.importance(scorer, items)

    def losses(gates):
        with gated(model.network, gates):
            return -log_softmax(scores(scorer, items), 1)[[0, 1], [item.gold for item in items]]

    for cell in OFF:
        step = torch.zeros(2, 4)
        step[cell] = 0.01
        slopes = (losses(1 + step) - losses(1 - step)) / 0.02
        assert found[cell] == pytest.approx(np.abs(slopes).mean(), rel=0.02, abs=5e-4)


def test_the_lowest_priority_goes_first():
    assert rank(np.array([[3, 0, 5], [1, 1, -2]])) == [(1, 2), (0, 1), (1, 0), (1, 1), (0, 0), (0, 2)]


def test_entropy_orders_start_with_the_head_that_watches_a_place_or_a_value(families, monkeypatch):
    def planted(_, items):
        for at, item in enumerate(items):
            weights = np.full((2, 4, 3), 1 / 3)
            weights[0, 2], weights[1, 1] = np.eye(3)[1], np.eye(3)[item.gold]
            yield at, mark(Encoder(model), item), weights

    model = load(families["gpt2"], eager=True)
    monkeypatch.setattr("senselens.interpret.pooling.received", planted)
    priorities = orders.by_attention(model, ITEMS, ["position-entropy", "size-entropy"], 0)
    assert rank(priorities["position-entropy"])[0] == (0, 2) and rank(priorities["size-entropy"])[0] == (1, 1)


def run(folder, resolved, items=ITEMS, training=TRAINING, chosen=ORDERS, fractions=(0, 0.3), metric="acc"):
    write_json(folder / "model.json", asdict(resolved))
    write_items(folder / "items.jsonl", items)
    write_items(folder / "training.jsonl", training)
    files = [
        folder / name
        for name in ("out.csv", "outcomes.csv", "orders.csv", "model.json", "items.jsonl", "training.jsonl")
    ]
    prune_heads(*files, list(chosen), list(fractions), 2, 100, 100, metric, "float32", 0)
    return read_csv(files[0]), read_provenance(files[0])


def heads_of(facts, name):
    return [tuple(map(int, head.split("."))) for head in facts["rankings"][name].split()]


@pytest.fixture(scope="module")
def pruned(families, tmp_path_factory):
    return run(tmp_path_factory.mktemp("pruned"), families["gpt_neo"])


def test_every_point_equals_a_model_with_those_heads_cut_out(families, pruned):
    table, facts = pruned
    assert set(table["order"]) == set(ORDERS) and len(table) == 22
    assert set(zip(table["fraction"], table["heads_off"], table["n"], strict=True)) == {
        (0, 0, 8),
        (0.3, 2, 8),
    }
    assert facts["model"]["path"] == "prefix tree" and facts["unsuited_orders"] == []
    gold = [item.gold for item in ITEMS]
    for line in table.drop_duplicates(["order", "seed"], keep="last").itertuples():
        heads = heads_of(facts, f"{line.order} {line.seed}")
        expected = log_softmax(scores(cut_out(families["gpt_neo"], heads[:2]), ITEMS), 1)
        assert sorted(heads) == list(np.ndindex(2, 4))
        assert line.accuracy == np.mean(expected.argmax(1) == gold)
        assert line.cross_entropy == pytest.approx(-expected[range(8), gold].mean(), abs=1e-4)


def test_orders_run_in_the_direction_of_their_names(families, pruned):
    facts, model = pruned[1], load(families["gpt_neo"], eager=True)
    highest_first = measure(model, repeated_tokens(model, 0))
    highest_first["most_important"] = orders.importance(local_scorer(model), TRAINING)
    for name, values in highest_first.items():
        in_order = [values[head] for head in heads_of(facts, f"{name.replace('_', '-')} 0")]
        assert in_order == sorted(in_order, reverse=True)
    assert heads_of(facts, "least-important 0") == heads_of(facts, "most-important 0")[::-1]
    assert heads_of(facts, "random 0") != heads_of(facts, "random 1")


def test_orders_are_chosen_on_other_items_than_measure_them(families, pruned, tmp_path):
    resolved, facts = families["gpt_neo"], pruned[1]
    assert facts["order_rows"] == [100, 101, 102] and facts["measured_rows"] == list(range(8))
    assert run(tmp_path, resolved, items=[smallest(50)], fractions=[0])[1]["rankings"] == facts["rankings"]
    assert run(tmp_path, resolved, training=[smallest(50)], fractions=[0])[1]["rankings"] != facts["rankings"]
    with pytest.raises(UserError, match="share 1 items"):
        run(tmp_path, resolved, training=[*TRAINING, replace(ITEMS[3], row=999)])


def test_what_cannot_be_measured_is_recorded(families, tmp_path):
    wordy = [replace(item, template=item.prompt, statements=()) for item in TRAINING]
    table, facts = run(
        tmp_path, families["gpt2"], training=wordy, chosen=["size-entropy", "position-entropy"]
    )
    assert set(table["order"]) == {"position-entropy"} and facts["unsuited_orders"] == ["size-entropy"]
    with pytest.raises(NotApplicable, match="no labelled items"):
        run(tmp_path, families["gpt2"], items=[replace(item, gold=None) for item in ITEMS])


def test_each_outcome_and_each_heads_importance_is_kept(families, tmp_path):
    _, facts = run(tmp_path, families["gpt_neo"], chosen=["most-important"], fractions=[0.3])
    outcomes, heads = read_csv(tmp_path / "outcomes.csv"), read_csv(tmp_path / "orders.csv")
    expected = scores(cut_out(families["gpt_neo"], heads_of(facts, "most-important 0")[:2]), ITEMS).argmax(1)
    assert list(outcomes["correct"]) == [
        choice == item.gold for choice, item in zip(expected, ITEMS, strict=True)
    ]
    importance = orders.importance(local_scorer(load(families["gpt_neo"])), TRAINING)
    assert list(heads["value"]) == pytest.approx(importance[heads["layer"], heads["head"]], rel=1e-3)


def drawn(rng, levels, spread, n=100):
    """One order and some random ones. Items differ in how hard they are, and orders in their harm."""
    chances = np.add(levels, rng.normal(0, spread, len(levels))) + rng.normal(0, 0.1, (n, 1))
    lines = pd.DataFrame(rng.binomial(5, chances.clip(0, 1)) / 5).rename_axis(index="row", columns="seed")
    lines = lines.stack().rename("correct").reset_index()
    return lines.assign(order=np.where(lines["seed"], "random", "own"), heads_off=1, metric="acc")


@pytest.mark.parametrize("spread", [0, 0.1])
def test_an_order_that_is_as_good_as_random_is_seldom_called_real(spread):
    rng = np.random.default_rng(0)

    def share_real(level, seeds, trials):
        draws = (drawn(rng, [level] + [0.6] * seeds, spread) for _ in range(trials))
        return np.mean([next(against_random_orders(x))[-1].p < 0.05 for x in draws])

    assert share_real(0.6, seeds=3, trials=200) < 0.09 and share_real(0.15, seeds=8, trials=20) > 0.8


def test_the_random_orders_interval_includes_the_spread_of_its_seeds():
    lines = [
        {
            "order": "random",
            "seed": seed,
            "fraction": 0.5,
            "heads_off": 4,
            "row": row,
            "correct": int(row < right),
            "cross_entropy": 1,
            "metric": "acc",
        }
        for seed, right in enumerate([47, 50, 99])
        for row in range(100)
    ]
    (point,) = points(pd.DataFrame(lines))
    assert point["accuracy"] == pytest.approx(196 / 300) and point["low"] < 0.47 and point["high"] > 0.99
