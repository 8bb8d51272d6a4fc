"""Fine-tune a model, and save the best epoch as a folder that transformers loads."""

import gc
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from scipy.stats import binomtest
from transformers import ProgressCallback, set_seed

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, digest, library_versions, read_provenance, sha256, write_json
from senselens.items import Item, read_items
from senselens.models.folders import HEAD_FILE, TRAINING_FILE, folder_revision
from senselens.models.load import load
from senselens.models.model import Model
from senselens.models.resolved import read_resolved
from senselens.models.trained_on import record_training
from senselens.scoring.local import LocalScorer

from .checkpoint import METHOD_VERSION, replace_checkpoint, weights_revision
from .examples import divide, encode_examples, fill_batches
from .objective import Objective
from .prepare import choose_weights, optimizers, set_head
from .recipes import Recipe
from .trainer import CheckpointCallback, ChoiceTrainer, discard_other_states, latest_state, training_arguments


class QuietProgress(ProgressCallback):
    """The bar alone: the losses go to the checkpoint's record."""

    def on_log(self, *_: Any, **__: Any) -> None:
        return


def outcome(history: list[dict[str, float]], validation: list[Item]) -> dict[str, Any]:
    best = min((entry for entry in history if "eval_loss" in entry), key=lambda entry: entry["eval_loss"])
    choices = np.array([len(item.options) for item in validation])
    chance_loss = float(np.log(choices).mean())
    right = round(best["eval_accuracy"] * len(validation))
    beats_guessing = binomtest(right, len(validation), (1 / choices).mean(), "greater").pvalue < 0.025
    return {
        "best_epoch": round(best["epoch"]),
        "validation_loss": best["eval_loss"],
        "validation_accuracy": best["eval_accuracy"],
        "chance_loss": chance_loss,
        "at_chance": bool(best["eval_loss"] > 0.97 * chance_loss and not beats_guessing),
        "curve": [
            {"step": entry["step"], "epoch": entry["epoch"], "split": split, "loss": entry[key]}
            for entry in history
            for split, key in (("training", "loss"), ("validation", "eval_loss"))
            if key in entry
        ],
    }


def save_checkpoint(
    model: Model, items: list[Item], record: dict[str, Any], staging: Path, out: Path
) -> None:
    shutil.rmtree(staging, ignore_errors=True)
    model.network.save_pretrained(staging)
    model.tokenizer.save_pretrained(staging)
    if model.head is not None:
        save_file(model.head.state_dict(), staging / HEAD_FILE)
    record_training(staging, model.resolved, items)
    write_json(staging / TRAINING_FILE, {**record, "revision": folder_revision(staging)})
    replace_checkpoint(out, staging)


def train(out: Path, model: Path, items: Path, recipe: Recipe, seed: int) -> None:
    """If memory runs out, go on from the last saved state with half as many items in each pass."""
    accumulation = recipe.accumulation
    while True:
        try:
            return train_once(out, model, items, recipe, seed, accumulation)
        except torch.OutOfMemoryError:
            accumulation *= 2
            if recipe.batch_size % accumulation or "RANK" in os.environ:
                raise UserError(
                    f"Training {out.name} ran out of memory. Give its recipe a higher `accumulation`, "
                    "`gradient_checkpointing: true` or `tune: lora`, or give it more GPUs."
                ) from None
        print(f"Out of memory. Going on with `accumulation: {accumulation}`.", file=sys.stderr)
        gc.collect()
        torch.cuda.empty_cache()


def train_once(out: Path, model: Path, items: Path, recipe: Recipe, seed: int, accumulation: int) -> None:
    resolved, data = read_resolved(model), sha256(items)
    if resolved.heads_off:  # the checkpoint would have them on again
        raise UserError(
            f"{resolved.name} has heads switched off, and cannot be fine-tuned. Use the whole model."
        )
    also_in_evaluation = read_provenance(items)["left_out"].get("also in evaluation")
    key = digest(map(repr, (recipe, seed, resolved.revision, resolved.additions, data, METHOD_VERSION)))
    states = out.parent / ".resume" / out.name / key
    arguments = training_arguments(recipe.model_copy(update={"accumulation": accumulation}), seed, states)
    if arguments.should_save:
        discard_other_states(states)
    arguments.distributed_state.wait_for_everyone()

    training, validation = divide(read_items(items), recipe, seed)
    if training[0].kind == "greedy":
        raise UserError(f"The items in {items} have no choices, so a model cannot be fine-tuned on them.")
    set_seed(seed)
    frozen_in_half = recipe.tune == "lora" and arguments.bf16 and torch.cuda.is_available()
    room = recipe.bytes_per_parameter if arguments.world_size == 1 else 1  # each process has one GPU
    learner = load(
        resolved, "bfloat16" if frozen_in_half else "float32", dropout=recipe.dropout, training_bytes=room
    )
    set_head(learner, recipe)
    scorer = LocalScorer(learner)
    encoded = (scorer.encoder.encode(item).requests for item in [*training, *validation])
    if 0 < scorer.route.tree_length < learner.window and not all(map(scorer.fits_tree, encoded)):
        scorer = LocalScorer(learner, use_tree=False)  # a run cannot switch between the two ways
    base = scorer.provenance
    finish = choose_weights(learner, recipe)
    examples = encode_examples(training, scorer.encoder, recipe)
    batches = fill_batches(examples, recipe.batch_size)
    trainer = ChoiceTrainer(
        Objective(scorer, recipe.objective),
        arguments,
        data_collator=lambda examples: {"examples": examples},
        train_dataset=batches,
        eval_dataset=validation,
        optimizers=optimizers(learner, recipe, recipe.epochs * len(batches) // recipe.batch_size),
        callbacks=[CheckpointCallback(recipe.save_every)],
    )
    trainer.remove_callback(ProgressCallback)
    trainer.add_callback(QuietProgress)
    resumed, started = latest_state(states), time.perf_counter()
    if resumed:
        print(f"Resuming from {resumed}", file=sys.stderr)
    with scorer.running():
        trainer.train(resume_from_checkpoint=resumed)
    arguments.distributed_state.wait_for_everyone()
    if not arguments.should_save:
        return

    finish()
    record = {
        "format_version": FORMAT_VERSION,
        "method_version": METHOD_VERSION,
        "libraries": library_versions(),
        "base": base,
        "base_weights": weights_revision(resolved),
        "base_additions": resolved.additions,
        "chat": resolved.chat,
        "system": resolved.system,
        "trust_remote_code": resolved.trust_remote_code,
        "settings": {**recipe.model_dump(), "seed": seed, "processes": arguments.world_size},
        "items_sha256": data,
        "training_items": len(training),
        "validation_items": len(validation),
        "also_in_evaluation": also_in_evaluation,
        "truncated": sum(example.truncated for example in examples),
        "resumed": bool(resumed),
        "seconds": time.perf_counter() - started,
        **outcome(trainer.state.log_history, validation),
    }
    if record["at_chance"]:
        print(
            f"Warning: {out.name} is no better than chance on its held-out training items.", file=sys.stderr
        )
    save_checkpoint(learner, training, record, states / "finished", out)
    shutil.rmtree(states.parent)
