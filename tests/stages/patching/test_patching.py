"""Patching against hooks written by hand, and the stage from pairs to its section of the report."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from planted_study import Page
from senselens.errors import NotApplicable
from senselens.files import read_csv, read_provenance
from senselens.items import write_items
from senselens.models.blend import Blend
from senselens.models.load import load
from senselens.models.resolved import write_resolved
from senselens.scoring.scorer import local_scorer
from senselens.stages.patching import tables
from senselens.stages.patching.aligned import Aligned, align, align_all
from senselens.stages.patching.effects import halves, patch_pairs
from senselens.stages.patching.patcher import Patcher
from senselens.stages.patching.section import verdict
from senselens.tasks.catalogue import find_task
from senselens.tasks.pairs import Pair, write_pairs
from senselens.tasks.splits import load_part
from small_study import make_study, snakemake
from tiny_models import FAMILIES, MORE_FAMILIES, kept_model, question

WITH_HEADS = [family for family in FAMILIES | MORE_FAMILIES if family not in ("mamba", "qwen3_next")]
# Written out here, so that the test does not find the parts the way the product does.
PARTS = {
    "gpt_neo": ("transformer.h.{}.attn.attention.out_proj", "transformer.h.{}.mlp"),
    "gpt2": ("transformer.h.{}.attn.c_proj", "transformer.h.{}.mlp"),
    "gpt_neox": ("gpt_neox.layers.{}.attention.dense", "gpt_neox.layers.{}.mlp"),
    "gptj": ("transformer.h.{}.attn.out_proj", "transformer.h.{}.mlp"),
    "falcon": ("transformer.h.{}.self_attention.dense", "transformer.h.{}.mlp"),
    "xglm": ("model.layers.{}.self_attn.out_proj", "model.layers.{}.fc2"),
} | dict.fromkeys(
    ["llama", "qwen3", "gemma2", "mixtral"], ("model.layers.{}.self_attn.o_proj", "model.layers.{}.mlp")
)


def pair_of(first, second, row=0, options=("yes", "not so")):
    return Pair(
        question(first, *options, row=row), question(second, *options, gold=1, row=row), "own", "flipped", ""
    )


PAIR = pair_of("Is 7 big or not", "Is 2 big or not")


def patcher_for(model, pair=PAIR, **options):
    scorer = local_scorer(model, **options)
    return Patcher(scorer, align(scorer.encoder, pair, ""))


@torch.no_grad()
def by_hand(network, tokenizer, module, columns):
    """The second text's margin, with some of a module's inputs (or else its output) from the first text."""
    scores = []
    for first, second in zip(PAIR.original.choices, PAIR.changed.choices, strict=True):
        kept = []

        def on_input(_, inputs, kept=kept):
            kept.append(inputs[0].clone())
            inputs[0][..., columns] = kept[0][..., columns]

        def on_output(_, __, output, kept=kept):
            kept.append(output.clone())
            return kept[0].clone()

        with (
            module.register_forward_pre_hook(on_input) if columns else module.register_forward_hook(on_output)
        ):
            for text in (first, second):
                tokens = tokenizer("".join(text)).input_ids
                predicted = (
                    network(input_ids=torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)
                )
        start = len(tokenizer(second.context).input_ids)
        scores.append(sum(predicted[at - 1, tokens[at]].item() for at in range(start, len(tokens))))
    return scores[0] - scores[1]


@pytest.mark.parametrize("family", PARTS)
def test_patching_equals_a_hook_written_by_hand(family):
    model = load(kept_model(family))
    network, patcher = (
        AutoModelForCausalLM.from_pretrained(kept_model(family).folder, attn_implementation="eager"),
        patcher_for(model),
    )
    for layer, head in [(0, 1), (1, 3), (0, 4), (1, 4)]:
        module = network.get_submodule(PARTS[family][head == 4].format(layer))
        expected = by_hand(
            network, model.tokenizer, module, slice(8 * head, 8 * head + 8) if head < 4 else None
        )
        assert patcher.second + patcher.restored([(layer, head)]) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("family", WITH_HEADS)
def test_patching_everything_restores_the_whole_gap(family):
    patcher = patcher_for(load(kept_model(family)), budget=6)  # so that a text takes several passes
    assert abs(patcher.gap) > 1e-3 and patcher.restored([]) == pytest.approx(0, abs=1e-5)
    assert patcher.restored(np.ndindex(2, 5)) == pytest.approx(patcher.gap, abs=1e-4)


@pytest.mark.parametrize("kind", ["text", "head", "blend"])
def test_attribution_is_the_slope_of_a_small_patch(kind):
    torch.manual_seed(0)
    model = load(kept_model("llama"))
    model.head = torch.nn.Linear(32, 1, bias=False) if kind == "head" else None
    model.blend = Blend(32, model.device) if kind == "blend" else None
    patcher = patcher_for(model)
    estimates = patcher.estimates()
    for part in [(0, 2), (1, 0), (0, 4)]:
        moved = []
        for share in (0.02, -0.02):
            patcher.unpatched[part] = share
            moved.append(patcher.restored([]))
        patcher.unpatched[part] = 0
        assert estimates[part] == pytest.approx((moved[0] - moved[1]) / 0.04, rel=0.02, abs=1e-3)


def test_pairs_that_cannot_be_patched_are_counted():
    blank = replace(
        question("", "a", "b", kind="blank"), template="{sentence}", fields={"sentence": "So _ is 1"}
    )
    pairs = [
        PAIR,
        pair_of("Is 7 big", "Is 777 big"),
        replace(PAIR, changed=replace(PAIR.changed, gold=0)),
        replace(PAIR, changed=replace(PAIR.changed, gold=None)),
        Pair(blank, replace(blank, fields={"sentence": "So _ is 2"}, gold=1), "twins", "flipped", ""),
        pair_of("Is 7 big", "Is 2 big", row=9),
    ]
    kept, left_out = align_all(local_scorer(load(kept_model("gpt2"))).encoder, pairs, [PAIR.original])
    assert len(kept) == 1 and left_out == {
        "the tokens do not align": 1,
        "the right answer does not flip": 2,
        "the change lies in the scored text": 1,
        "the model was trained on its item": 1,
    }


def test_the_halves_share_no_group():
    choosing, checking = halves([Aligned([], [], str(n // 3)) for n in range(60)], 40, seed=0)
    assert len(choosing) + len(checking) == 40 and min(len(choosing), len(checking)) > 12
    assert {x.group for x in choosing}.isdisjoint(x.group for x in checking)


def run(folder, pairs, resolved):
    files = [folder / name for name in ("patching/t/m.csv", "m.json", "items.jsonl", "pairs.jsonl")]
    write_resolved(files[1], resolved)
    write_items(files[2], [pair.original for pair in pairs])
    write_pairs(files[3], pairs)
    patch_pairs(*files[:3], [files[3]], 64, 3, 2, "float32", 0)
    tables.patching_tables([folder / "patching.csv", folder / "patching_checks.csv"], files[:1])
    return read_csv(folder / "patching.csv"), next(read_csv(folder / "patching_checks.csv").itertuples())


def test_the_only_head_that_carries_the_change_is_found_and_confirmed(tmp_path):
    others = tuple(head for head in np.ndindex(2, 4) if head != (1, 2))
    pairs = [pair_of(f"{n} is 7 or", f"{n} is 2 or", row=n) for n in range(10, 30)]
    effects, check = run(tmp_path, pairs, replace(kept_model("llama"), heads_off=others))
    heads = effects[effects["part"] == "head"].set_index(["layer", "head"])
    assert len(effects) == 10 and (effects["method"] == "exact").sum() == 4 and set(effects["n"]) == {10}
    assert heads.loc[(1, 2), "effect"] == pytest.approx(1, abs=1e-3)
    assert heads.drop((1, 2))["effect"].abs().max() < 1e-3
    assert "1.2" in check.top_heads.split() and verdict(check).endswith("Confirmed")
    assert (check.restored, check.random, check.checking_pairs) == pytest.approx((1, 0, 10), abs=1e-3)


def test_nothing_is_ranked_where_the_model_does_not_tell_the_texts_apart(tmp_path):
    pairs = [pair_of(f"{n} is 7 or", f"{n} is 2 or", row=n) for n in range(10, 22)]
    effects, check = run(tmp_path, pairs, replace(kept_model("llama"), heads_off=tuple(np.ndindex(2, 4))))
    assert effects.empty and verdict(check) == "The model does not tell the texts apart, so no head is ranked"
    with pytest.raises(
        NotApplicable, match=r"needs 6 independent pairs, and has 2\. Left out: the tokens do"
    ):
        run(tmp_path, [*pairs[:2], pair_of("7 or", "777 or")], kept_model("llama"))


def test_ioi_twins_differ_in_the_giver_and_the_other_person_is_right():
    items, training = (load_part(find_task("ioi"), part).items for part in ("eval", "train"))
    assert len(items) == 400 and {x.prompt for x in items}.isdisjoint(x.prompt for x in training)
    for item, twin in zip(items[::2], items[1::2], strict=True):
        assert (
            item.group == twin.group and sum(map(str.__ne__, item.prompt.split(), twin.prompt.split())) == 1
        )
    for item in items:
        assert [item.prompt.split().count(name) for name in item.options] == [1 + item.gold, 2 - item.gold]


def test_a_study_with_patching_and_explanations(tmp_path):
    chosen = {
        "stages": ["patching", "attention"],
        "tasks": ["ioi", "starter-choice"],
        "limit": 400,
        "finetune": [],
    }
    sections = {
        "attention": {"tasks": ["ioi"], "rows": [0, 3], "items": 2},
        "patching": {"pairs": 12, "exact": 2},
    }
    study = make_study(tmp_path, model="m #1", **chosen, **sections, accuracy={}, pruning={})
    snakemake(study)
    page = Page((study / "results/report.html").read_text())
    left_out = read_provenance(study / "results/patching/ioi/m #1.csv")["left_out"]
    assert page.rows("patching_checks")[0][:2] == ["ioi", "m #1"] and left_out["the tokens do not align"] > 0
    assert any("no chosen method flips" in " ".join(row) for row in page.rows("notes"))
    links = [link["href"] for link in page.soup.select(".explanations a")]
    assert links == [f"explanations/ioi/m%20%231/row{row}.html" for row in (0, 3)]
    assert "Why this answer?" in (study / "results/explanations/ioi/m #1/row3.html").read_text()
    head = page.soup.select_one("table.heads a")
    assert head["href"].startswith("attention.html#task=ioi&model=m+%231&layer=")
