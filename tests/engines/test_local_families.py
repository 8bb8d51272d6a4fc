"""A tiny random model of each family through every stage, and the table in docs/reference/models.md."""

import re

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

from senselens.errors import NotApplicable
from senselens.files import read_csv, read_provenance, write_provenance
from senselens.items import write_items
from senselens.models.load import load
from senselens.models.resolved import write_resolved
from senselens.scoring.scorer import local_scorer
from senselens.stages.accuracy.scores import score_items
from senselens.stages.attention.induction import score_heads
from senselens.stages.attention.tensors import save_attention
from senselens.stages.finetune.checkpoint import resolve_checkpoint, training_record
from senselens.stages.finetune.train import train
from senselens.stages.probing.features import save_features
from senselens.stages.pruning.curves import prune_heads
from senselens.stages.robustness.answers import answer_pairs
from senselens.study.recipes import Recipe, recipe_settings
from senselens.tasks.catalogue import find_task
from senselens.tasks.pairs import Pair
from senselens.tasks.splits import load_part
from small_study import ROOT
from tiny_models import (
    FAMILIES,
    MASKED,
    MORE_FAMILIES,
    NO_TREE_YET,
    forward_pass_scores,
    kept_model,
    pairs_of,
    question,
)

ITEMS = [question(f"After {n} days of sun, the pond is", "dry", "full of ice", row=n) for n in range(2)]
TRAINING = [question(f"{n} and one more", "is more", "is less", row=n) for n in range(3)]
RECIPE = Recipe(**recipe_settings("quick", {}) | {"epochs": 1, "batch_size": 2})


def documented():
    """For each family, whether it is scored through the tree, and whether its heads can be analysed."""
    lines = re.findall(
        r"^\| (`.+`) \| (Prefix tree|Copied cache|Padded) \| (Yes|Skipped) \|$", MANUAL, re.MULTILINE
    )
    return {
        name: (method == "Prefix tree", heads == "Yes")
        for families, method, heads in lines
        for name in re.findall(r"`(\w+)`", families)
    }


MANUAL = (ROOT / "docs/reference/models.md").read_text()


def test_the_manual_lists_the_tested_families():
    assert documented().keys() == (FAMILIES | MORE_FAMILIES).keys()


def without_any_head(network):
    for name, weight in network.named_parameters():
        if re.search(r"(attn|attention)\.(out_proj|c_proj|o_proj|dense|output\.dense)\.weight$", name):
            weight.data.zero_()
    return network


@pytest.mark.parametrize("family", FAMILIES | MORE_FAMILIES)
def test_each_stage_matches_a_forward_pass_or_says_why_it_cannot_apply(family, tmp_path):
    resolved, (has_tree, has_heads) = kept_model(family), documented()[family]
    has_tree = has_tree and family not in NO_TREE_YET
    auto = AutoModelForMaskedLM if family in MASKED else AutoModelForCausalLM
    network = auto.from_pretrained(resolved.folder, attn_implementation="eager")
    model, items, training, lists = (tmp_path / name for name in ("m.json", "a.jsonl", "b.jsonl", "c.jsonl"))
    write_resolved(model, resolved)
    write_items(items, ITEMS)
    write_items(training, TRAINING)
    write_provenance(training, left_out={})
    write_items(lists, load_part(find_task("kth-k1-s2"), "eval", limit=2).items)
    scorer = local_scorer(load(resolved))

    def expected(network):
        if family in MASKED:  # test_local.py checks their pseudo-log-likelihood
            scorer.engine.model.network = network
            return np.array([result.scores for result in scorer.score(ITEMS)])
        return np.reshape(
            forward_pass_scores(network, scorer.engine.model.tokenizer, pairs_of(ITEMS)), (2, 2)
        )

    whole = expected(network)
    score_items(tmp_path / "k0.csv", model, items, "float32", choices_alone=False)
    assert list(read_csv(tmp_path / "k0.csv")["score"]) == pytest.approx(whole.ravel(), abs=3e-4)
    assert (read_provenance(tmp_path / "k0.csv")["model"]["path"] == "prefix tree") == has_tree

    answers = answer_pairs(scorer, [Pair(*ITEMS, "own", "same", "")], "acc")
    assert answers.loc[0, "probability_after"] == pytest.approx(
        1 / (1 + np.exp(whole[1, 1] - whole[1, 0])), abs=1e-3
    )

    train(tmp_path / "tuned", model, training, RECIPE, seed=0)
    tuned = load(resolve_checkpoint(tmp_path / "tuned"))
    assert tuned.head.weight.abs().max() > 0 and training_record(tmp_path / "tuned")["training_items"] == 2
    fast, plain = (
        local_scorer(tuned, use_tree=use_tree, budget=1 + 99 * use_tree).score(ITEMS)
        for use_tree in (True, False)
    )
    assert fast[0].scores == pytest.approx(plain[0].scores, abs=1e-5)

    analyses = [
        lambda: save_attention(tmp_path / "maps.npz", model, items, None, [], 2, 10, seed=0),
        lambda: prune_heads(
            *(tmp_path / f"{x}.csv" for x in "pqr"),
            model,
            items,
            training,
            ["most-important"],
            [0, 1],
            1,
            2,
            1,
            "acc",
            "float32",
            0,
        ),
        lambda: save_features(tmp_path / "features.npz", model, lists, 2, seed=0),
        lambda: score_heads(tmp_path / "heads.csv", tmp_path / "heads.npz", model, seed=0),
    ]
    for analyse in analyses:
        if has_heads:
            analyse()
        else:
            with pytest.raises(NotApplicable, match=f"not every layer of this {family} model has attention"):
                analyse()
    if has_heads:
        maps = np.load(tmp_path / "maps.npz")
        shown = network(input_ids=torch.tensor(maps["token_ids_0"][None]), output_attentions=True).attentions
        np.testing.assert_allclose(maps["map_0"], torch.cat(shown).detach(), atol=1e-5)
        scores = [whole, expected(without_any_head(network))]
        losses = [np.mean(np.logaddexp(0, by_choice[:, 1] - by_choice[:, 0])) for by_choice in scores]
        assert list(read_csv(tmp_path / "p.csv")["cross_entropy"]) == pytest.approx(losses, abs=1e-3)
        assert np.load(tmp_path / "features.npz")["features"].shape == (2, 2, 2)
        assert len(read_csv(tmp_path / "heads.csv")) == 8
