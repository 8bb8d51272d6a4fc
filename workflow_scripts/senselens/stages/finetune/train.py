"""Fine-tune a model, and save its best step as a folder that transformers loads."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import ProgressCallback, TrainingArguments, set_seed

from senselens.errors import UserError
from senselens.files import FORMAT_VERSION, digest, library_versions, read_provenance, sha256, write_json
from senselens.items import Item, read_items
from senselens.models.devices import is_out_of_memory, placement, release_memory
from senselens.models.folders import BLEND_FILE, HEAD_FILE, TRAINING_FILE, WEIGHTS, folder_revision
from senselens.models.load import load
from senselens.models.model import Model
from senselens.models.precision import training_precision
from senselens.models.resolved import ResolvedModel, read_resolved
from senselens.models.sizes import stored_parameters
from senselens.models.spec import Precision
from senselens.models.trained_on import record_training
from senselens.scoring.graders import grade
from senselens.scoring.scorer import local_scorer
from senselens.scoring.scores_file import scores_table
from senselens.study.recipes import Recipe

from .checkpoint import METHOD_VERSION, STEPS_FOLDER, replace_checkpoint, weights_revision
from .examples import divide, encode_examples, fill_batches
from .fit_blend import fit_blend
from .frozen import rescored
from .objective import Objective
from .prepare import choose_weights, optimizers, set_head
from .trainer import (
    CheckpointCallback,
    ChoiceTrainer,
    ProgressBar,
    discard_other_states,
    keep_weights,
    latest_state,
    training_arguments,
    weights_file,
)
from .validation import as_logged, held_out_verdict, summarise_history, validate

SHARD_SIZE = "5GB"  # Saving copies one shard at a time into the machine's memory.


@contextmanager
def without_denormals() -> Iterator[None]:
    """Count numbers below 1e-38 as 0. Gradients hold many, and Intel processors are very slow with them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@without_denormals()
def train(out: Path, model: Path, items: Path, recipe: Recipe, seed: int) -> None:
    """Fine-tune a model, and save it in `out`.

    If memory runs out, go on from the last saved state with half as many items in each pass.
    """
    accumulation = recipe.accumulation
    while True:
        try:
            return train_once(out, model, items, recipe, seed, accumulation)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            accumulation *= 2
            if recipe.batch_size % accumulation or "RANK" in os.environ:
                raise UserError(
                    f"Training {out.name} ran out of memory. Give its recipe a higher `accumulation`, "
                    "`gradient_checkpointing: true` or `tune: lora`, or give it more GPUs."
                ) from None
        print(f"Out of memory. Going on with `accumulation: {accumulation}`.", file=sys.stderr)
        release_memory()


@dataclass
class Attempt:
    """One attempt at a training run. After running out of memory, there is another."""

    base: ResolvedModel
    recipe: Recipe
    seed: int
    arguments: TrainingArguments

    @property
    def states(self) -> Path:
        """The folder of the saved states, from which a killed run resumes."""
        return Path(self.arguments.output_dir)

    @property
    def precision(self) -> Precision:
        is_lora, is_on_cuda = self.recipe.tune == "lora", self.arguments.device.type == "cuda"
        return training_precision(is_lora, self.arguments.bf16, is_on_cuda, bool(self.base.adapted))

    def check_room_for_saving(self) -> None:
        """Refuse before the training if there would be no memory for its result, which is in float32."""
        if self.precision != "float32" and self.base.place in ("hub", "folder"):
            parameters = stored_parameters(Path(str(self.base.folder)))
            placement(f"Merging LoRA into {self.base.name}", parameters, "float32", may_use_cpu=True)

    def load_base(self, is_for_saving: bool = False) -> tuple[Model, bool]:
        """Return the model with the head that the recipe needs, and whether its blend is new."""
        set_seed(self.seed)
        recipe, arguments = self.recipe, self.arguments
        room = recipe.bytes_per_parameter if arguments.world_size == 1 else 1  # each process has one GPU
        precision = "float32" if is_for_saving else self.precision
        model = load(
            self.base, precision, dropout=recipe.dropout, training_bytes=room, may_use_cpu=is_for_saving
        )
        had_blend = model.blend is not None
        set_head(model, recipe)
        return model, model.blend is not None and not had_blend

    def starts_as_base(self, model: Model) -> bool:
        """Return whether step 0 is the base model with no head.

        That holds for a masked model, which gets a new head in place of a blend.
        """
        is_new = not Path(str(self.base.folder), HEAD_FILE).exists()
        return model.masked and is_new and self.recipe.objective == "blend" and self.recipe.validate_start

    def run(self, training: list[Item], validation: list[Item]) -> dict[str, Any]:
        """Train, and return what the checkpoint's record says about that."""
        recipe = self.recipe
        model, needs_fit = self.load_base()
        scorer = local_scorer(model)
        encoded = (scorer.encoder.encode(item).requests for item in [*training, *validation])
        has_limit = 0 < scorer.engine.route.tree_length < model.window
        if has_limit and not all(map(scorer.engine.fits_tree, encoded)):
            scorer = local_scorer(model, use_tree=False)  # training cannot switch between tree and padding
        base_provenance, started = scorer.provenance, time.perf_counter()
        choose_weights(model, recipe)
        examples = encode_examples(training, scorer.encoder, recipe)
        if needs_fit:
            print("Fitting the weights of the base model's scores, before training.", file=sys.stderr)
            fit_blend(scorer, examples)
        objective = Objective(scorer, recipe.objective).eval()
        start = [{"step": 0, "epoch": 0, **validate(scorer, validation)}] if recipe.validate_start else []
        if self.starts_as_base(model):
            # Its raw scores are far too sure of themselves, so its loss is that of the rescored ones.
            base_scorer = local_scorer(replace(model, head=None))
            start[0] |= as_logged(
                grade(rescored(scores_table(base_scorer, validation), base_scorer, training))
            )
        if (start or recipe.keep_every) and self.arguments.should_save:
            keep_weights(objective, self.states, 0)
        filled = fill_batches(examples, recipe.batch_size)
        trainer = ChoiceTrainer(
            objective,
            self.arguments,
            data_collator=lambda examples: {"examples": examples},
            train_dataset=filled,
            eval_dataset=validation,
            optimizers=optimizers(model, recipe, recipe.epochs * len(filled) // recipe.batch_size),
            # A new head starts far behind the base model, so it stalls only against its own best.
            callbacks=[CheckpointCallback(recipe, [] if self.starts_as_base(model) else start)],
        )
        trainer.remove_callback(ProgressCallback)
        trainer.add_callback(ProgressBar)
        if resumed := latest_state(self.states):
            print(f"Resuming from {resumed}", file=sys.stderr)
        with scorer.engine.running():
            trainer.train(resume_from_checkpoint=resumed)
        outcome = summarise_history(
            [*start, *trainer.state.log_history], validation, self.starts_as_base(model)
        )
        if self.starts_as_base(model) and not outcome["best_step"]:
            base_provenance = base_scorer.engine.provenance
        return {
            "base": base_provenance,
            "truncated": sum(example.truncated for example in examples),
            "resumed": bool(resumed),
            "seconds": time.perf_counter() - started,
            **outcome,
        }

    def save(self, step: int, folder: Path, items: list[Item], record: dict[str, Any]) -> None:
        """Save the model of a step. The base is loaded anew, because merging LoRA cannot be undone.

        It is merged and saved in float32. In bfloat16, most of LoRA's small changes would be rounded away.
        """
        release_memory()
        model, _ = self.load_base(is_for_saving=True)
        kept_file = weights_file(self.states, step)
        finish = choose_weights(model, self.recipe)
        weights = load_file(kept_file if kept_file.exists() else self.states / f"checkpoint-{step}" / WEIGHTS)
        parts = {"network": model.network, "head": model.head, "blend": model.blend}
        tuned = nn.ModuleDict({name: part for name, part in parts.items() if part})
        unplaced = tuned.load_state_dict(weights, strict=False).unexpected_keys
        assert not unplaced
        finish()
        model.network.save_pretrained(folder, max_shard_size=SHARD_SIZE)
        model.tokenizer.save_pretrained(folder)
        for head, name in ((model.head, HEAD_FILE), (model.blend, BLEND_FILE)):
            if head and (step or not self.starts_as_base(model)):
                save_file(head.state_dict(), folder / name)
        record_training(folder, self.base, items)
        write_json(folder / TRAINING_FILE, {**record, "revision": folder_revision(folder)})


def train_once(out: Path, model: Path, items: Path, recipe: Recipe, seed: int, accumulation: int) -> None:
    """Train from the last saved state, if there is one, and put the best step's checkpoint in `out`."""
    base, items_sha256 = read_resolved(model), sha256(items)
    key = digest(map(repr, (recipe, seed, base.revision, base.additions, items_sha256, METHOD_VERSION)))
    states = out.parent / ".resume" / out.name / key
    arguments = training_arguments(recipe.model_copy(update={"accumulation": accumulation}), seed, states)
    if arguments.should_save:
        discard_other_states(states)
    arguments.distributed_state.wait_for_everyone()
    training, validation = divide(read_items(items), recipe, seed)
    if not training[0].has_choices:
        raise UserError(f"The items in {items} have no choices, so a model cannot be fine-tuned on them.")
    attempt = Attempt(base, recipe, seed, arguments)
    attempt.check_room_for_saving()
    outcome = attempt.run(training, validation)
    arguments.distributed_state.wait_for_everyone()
    if not arguments.should_save:
        return
    record = {
        "format_version": FORMAT_VERSION,
        "method_version": METHOD_VERSION,
        "libraries": library_versions(),
        "base_weights": weights_revision(base),
        "base_additions": base.additions,
        "chat": base.chat,
        "system": base.system,
        "chat_options": base.chat_options,
        "trust_remote_code": base.trust_remote_code,
        "settings": {**recipe.model_dump(), "seed": seed, "processes": arguments.world_size},
        "task": items.parent.name,
        "items_sha256": items_sha256,
        "training_items": len(training),
        "validation_items": len(validation),
        "also_in_evaluation": read_provenance(items)["left_out"].get("also in evaluation"),
        **outcome,
    }
    if verdict := held_out_verdict(record):
        print(f"{out.name}, on its {len(validation)} validation items: {verdict}.", file=sys.stderr)
    finished = states / "finished"
    shutil.rmtree(finished, ignore_errors=True)
    best, last = record["best_step"], record["curve"][-1]["step"]
    attempt.save(best, finished, training, record)
    for step in {*range(0, last, recipe.keep_every), best, last} if recipe.keep_every else ():
        attempt.save(step, finished / STEPS_FOLDER / f"checkpoint-{step}", training, record | {"step": step})
    replace_checkpoint(out, finished)
    shutil.rmtree(states.parent)
