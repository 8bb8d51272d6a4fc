"""Every stage that runs a model, on a GPU against the CPU: the first part of `make test-gpu`.

Without a GPU, the second run is on the CPU too, with the GPU's sizes of blocks and slices.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from senselens.engines import prefix_tree
from senselens.files import read_csv, read_provenance, write_csv, write_provenance
from senselens.items import read_items, write_items
from senselens.models.gpus import usable_gpus
from senselens.models.resolved import read_resolved, write_resolved
from senselens.scoring.scorer import open_scorer
from senselens.stages.accuracy.scores import score_items
from senselens.stages.attention.induction import score_heads
from senselens.stages.attention.tensors import save_attention
from senselens.stages.finetune.checkpoint import resolve_checkpoint
from senselens.stages.finetune.train import train
from senselens.stages.patching.aligned import align
from senselens.stages.patching.patcher import Patcher
from senselens.stages.probing.features import save_features
from senselens.stages.pruning.curves import prune_heads
from senselens.stages.robustness.answers import answer_pairs
from senselens.study.recipes import Recipe, recipe_settings
from senselens.tasks.catalogue import find_task
from senselens.tasks.documents import document_item, in_blocks
from senselens.tasks.pairs import Pair
from senselens.tasks.splits import load_part
from tiny_models import kept_model, open_question, question, with_shots

FAMILIES = ["gpt_neo", "llama", "gemma2", "mixtral", "bloom", "bert"]
RECIPES = ["quick", "auto"]
YES, NO = (question(f"Is {n} big or not", "yes", "not so", gold=gold) for gold, n in enumerate((7, 2)))


def run_stages(model, out):
    items, training, lists = (model.with_name(f"{name}.jsonl") for name in ("items", "training", "lists"))
    out.mkdir(parents=True)
    write_items(out / "asked.jsonl", with_shots(read_items(items), read_items(training)[:2]))
    score_items(out / "scores.csv", model, out / "asked.jsonl", "float32", True, shots=2)
    for name in ("text", "written") if model.stem != "bert" else ():
        score_items(out.with_name(f"{out.name}-{name}.csv"), model, items.with_stem(name), "float32", False)
    first, second, *_ = read_items(items)
    scorer = open_scorer(read_resolved(model))
    write_csv(out / "pairs.csv", answer_pairs(scorer, [Pair(first, second, "own", "unknown", "")], "acc"))
    for name in RECIPES:
        recipe = Recipe(**recipe_settings(name, {}) | {"epochs": 1, "batch_size": 4})
        train(out / name, model, training, recipe, seed=0)
        write_resolved(out / f"{name}.json", resolve_checkpoint(out / name))
        score_items(out / f"{name}.csv", out / f"{name}.json", items, "float32", False)
    save_attention(out / "maps.npz", model, items, None, [], 2, 10, seed=0)
    score_heads(out / "heads.csv", out / "heads.npz", model, seed=0)
    prune_heads(
        *(out / f"{x}.csv" for x in ("pruning", "outcomes", "orders")),
        model,
        items,
        training,
        ["most-important"],
        [0, 0.5],
        1,
        8,
        4,
        "acc",
        "float32",
        0,
    )
    save_features(out / "features.npz", model, lists, 2, seed=0)
    patcher = Patcher(scorer, align(scorer.encoder, Pair(YES, NO, "own", "flipped", ""), ""))
    np.savez(out / "patching.npz", estimates=patcher.estimates(), exact=patcher.restored([(0, 1)]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, task = tmp_path_factory.mktemp("devices"), find_task("starter-choice")
    write_items(folder / "items.jsonl", load_part(task, "eval", limit=12).items)
    write_items(folder / "training.jsonl", load_part(task, "train").items[:14])
    write_provenance(folder / "training.jsonl", left_out={})
    write_items(folder / "lists.jsonl", load_part(find_task("kth-k1-s2"), "eval", limit=2).items)
    documents = [document_item(row, "The hello of an era. " * 20 * 4**row) for row in range(3)]
    write_items(folder / "text.jsonl", in_blocks(documents, None))
    asked = [open_question(f"What is {'very ' * row}big?", row=row, limit=4 + row) for row in range(6)]
    write_items(folder / "written.jsonl", with_shots(asked, [YES]))
    for family in FAMILIES:
        write_resolved(folder / f"{family}.json", kept_model(family))
    for device, hidden in (("cpu", {"SENSELENS_DEVICE": "cpu"}), ("gpu", {})):
        environment = os.environ | hidden | {"PYTHONPATH": os.pathsep.join(sys.path), "SENSELENS_CACHE": ""}
        subprocess.run([sys.executable, __file__, folder, device], env=environment, check=True)
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_every_stage_gives_the_cpus_results(folder, family):
    expected, found = folder / "cpu" / family, folder / "gpu" / family
    assert (read_provenance(found / "scores.csv")["model"]["device"] != "cpu") == bool(usable_gpus())
    tables, arrays = sorted(expected.glob("*.csv")), sorted(expected.glob("*.npz"))
    assert (len(tables), len(arrays)) == (8, 4)
    for path in tables:
        pd.testing.assert_frame_equal(
            read_csv(found / path.name), read_csv(path), rtol=0, atol=5e-3, obj=path.name
        )
    for path in arrays:
        for name, array in np.load(path).items():
            if array.dtype.kind == "f":
                np.testing.assert_allclose(np.load(found / path.name)[name], array, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("name", ["text", "written"])
@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "bert"])
def test_text_and_written_answers_are_the_cpus(folder, family, name):
    expected, found = (read_csv(folder / device / f"{family}-{name}.csv") for device in ("cpu", "gpu"))
    assert set(found["kind"]) == {name}
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=5e-3)


if __name__ == "__main__":
    study, device = Path(sys.argv[1]), sys.argv[2]
    if device == "gpu":
        for sizes in (prefix_tree.BLOCK_SIZE, prefix_tree.VOCABULARY_SLICE):
            sizes["cpu"] = sizes["cuda"]
    for family in FAMILIES:
        run_stages(study / f"{family}.json", study / device / family)
