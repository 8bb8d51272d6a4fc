"""Each stage that runs a model, on a few items, so that its results on two devices can be compared.

A stage is a function of `model`, which is the file that `write_inputs` returns, and a folder for its results.
"""

import os
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pandas as pd

from senselens.files import provenance_path, read_csv, read_provenance, write_csv, write_provenance
from senselens.items import read_items, write_items
from senselens.models.resolved import read_resolved, write_resolved
from senselens.scoring.opening import open_scorer
from senselens.stages.accuracy.scores import score_items
from senselens.stages.attention.induction import score_heads
from senselens.stages.attention.tensors import save_attention
from senselens.stages.explanations.explain import explain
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
from simulated_gpu import new_trainer_state
from tiny_models import kept_model, open_question, question, with_shots

MORE_LAYERS = {"gpt_neo": 4, "bert": 6}  # With fewer, accelerate leaves the second GPU empty.
YES, NO = (question(f"Is {n} big or not", "yes", "not so", gold=gold) for gold, n in enumerate((7, 2)))


def write_inputs(folder, resolved, count):
    """Write about `count` items of each kind, and return the model's file, which lies beside them."""
    task = find_task("starter-choice")
    items, training = load_part(task, "eval", limit=count).items, load_part(task, "train").items[: count + 2]
    documents = [document_item(row, "The hello of an era. " * 20 * 4**row) for row in range(2 + count // 12)]
    asked = [
        open_question(f"What is {'very ' * row}big?", row=row, limit=4 + row) for row in range(count // 2)
    ]
    for name, content in {
        "items": items,
        "training": training,
        "choices": with_shots(items, training[:2]),
        "text": in_blocks(documents, None),
        "written": with_shots(asked, [YES]),
        "lists": load_part(find_task("kth-k1-s2"), "eval", limit=2).items,
    }.items():
        write_items(folder / f"{name}.jsonl", content)
    write_provenance(folder / "training.jsonl", left_out={})
    write_resolved(folder / "model.json", resolved)
    return folder / "model.json"


def scoring(kind, model, out):
    is_choice = kind == "choices"
    score_items(out / "scores.csv", model, model.with_name(f"{kind}.jsonl"), "float32", is_choice, shots=2)


def robustness(model, out):
    first, second, *_ = read_items(model.with_name("items.jsonl"))
    pairs = [Pair(first, second, "own", "unknown", "")]
    write_csv(out / "pairs.csv", answer_pairs(open_scorer(read_resolved(model)), pairs, "acc"))


def fine_tuning(recipe_name, model, out):
    """Mixed precision is left out, as it gives other weights than the CPU's float32."""
    changes = {"epochs": 1, "batch_size": 4, "mixed_precision": "never"}
    recipe = Recipe(**recipe_settings(recipe_name, {}) | changes)
    train(out / "checkpoint", model, model.with_name("training.jsonl"), recipe, seed=0)
    write_resolved(out / "tuned.json", resolve_checkpoint(out / "checkpoint"))
    score_items(out / "scores.csv", out / "tuned.json", model.with_name("items.jsonl"), "float32", False)


def attention(model, out):
    save_attention(out / "maps.npz", model, model.with_name("items.jsonl"), None, [], 2, 10, seed=0)


def induction(model, out):
    score_heads(out / "heads.csv", out / "heads.npz", model, seed=0)


def pruning(model, out):
    tables = (out / f"{name}.csv" for name in ("pruning", "outcomes", "orders"))
    items = (model.with_name(f"{name}.jsonl") for name in ("items", "training"))
    prune_heads(*tables, model, *items, ["most-important"], [0, 0.5], 1, 8, 4, "acc", "float32", 0)


def probing(model, out):
    save_features(out / "features.npz", model, model.with_name("lists.jsonl"), 2, seed=0)


def patching(model, out):
    scorer = open_scorer(read_resolved(model))
    patcher = Patcher(scorer, align(scorer.encoder, Pair(YES, NO, "own", "flipped", ""), ""))
    np.savez(out / "patching.npz", estimates=patcher.estimates(), exact=patcher.restored([(0, 1)]))


def numbers_in(value):
    """Return the numbers in a value, which may be nested in dataclasses, dicts, lists and arrays."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        return [
            x for part in (value.values() if isinstance(value, dict) else value) for x in numbers_in(part)
        ]
    return [float(value)] if isinstance(value, float | np.floating) else []


def explanation(model, out):
    resolved = read_resolved(model)
    explained = explain(resolved, open_scorer(resolved, eager=True), YES, "acc")
    np.savez(out / "explanation.npz", numbers=numbers_in(explained))


STAGES = {
    **{kind: partial(scoring, kind) for kind in ("choices", "text", "written")},
    **{f"recipe {name}": partial(fine_tuning, name) for name in ("quick", "auto", "auto-lora")},
    **{x.__name__: x for x in (robustness, attention, induction, pruning, probing, patching, explanation)},
}


def run_stage(name, model, out):
    """Run a stage without the cache of scores, and return the folder of its results."""
    out.mkdir(parents=True)
    with patch.dict(os.environ, SENSELENS_CACHE=""):
        STAGES[name](model, out)
    return out


def results_on_cpu(folder, count):
    """Return a function of a family and a stage, which gives the model's file and the CPU's results."""

    @cache
    def model_file(family):
        (folder / family).mkdir()
        layers = {"num_hidden_layers": MORE_LAYERS[family]} if family in MORE_LAYERS else {}
        return write_inputs(folder / family, kept_model(family, **layers), count)

    @cache
    def results(family, stage):
        with patch.dict(os.environ, SENSELENS_DEVICE="cpu"), new_trainer_state():
            return model_file(family), run_stage(stage, model_file(family), folder / family / stage)

    return results


def models_in(out):
    """Return what the provenance files of a stage's results say about their model."""
    results = (path for pattern in ("*.csv", "*.npz") for path in sorted(out.glob(pattern)))
    return [read_provenance(x)["model"] for x in results if provenance_path(x).exists()]


def assert_same_results(out, expected):
    """Compare two folders of a stage's results. A device's fault must not hide behind a slower route."""
    tables, arrays = sorted(expected.glob("*.csv")), sorted(expected.glob("*.npz"))
    assert tables or arrays
    routes, expected_routes = ([x.get("path") for x in models_in(folder)] for folder in (out, expected))
    assert routes == expected_routes, routes
    for path in tables:
        table, expected_table = read_csv(out / path.name), read_csv(path)
        pd.testing.assert_frame_equal(table, expected_table, rtol=1e-4, atol=5e-3, obj=path.name)
    for path in arrays:
        for name, array in np.load(path).items():
            if array.dtype.kind == "f":
                np.testing.assert_allclose(np.load(out / path.name)[name], array, atol=1e-3, err_msg=name)
