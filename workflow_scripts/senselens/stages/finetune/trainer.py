"""transformers' Trainer, set up to choose a step on held-out items and to survive being killed."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import Trainer, TrainerCallback, TrainerControl, TrainingArguments

from senselens.errors import UserError
from senselens.files import atomic
from senselens.files.progress import Progress
from senselens.models.gpus import has_bfloat16_gpu, usable_gpus
from senselens.study.recipes import Recipe

from .objective import Objective
from .validation import History, validate

WHOLE = "whole"  # a file that marks a saved state as completely written


def uses_mixed_precision(recipe: Recipe) -> bool:
    """Return whether to train in mixed precision.

    The setting `gpu` means a GPU that computes in bfloat16. torch also counts a T4, which only imitates it,
    slowly.
    """
    on_gpu = torch.cuda.is_available() and has_bfloat16_gpu()
    return recipe.mixed_precision == "always" or (recipe.mixed_precision == "gpu" and on_gpu)


def training_arguments(recipe: Recipe, seed: int, folder: Path) -> TrainingArguments:
    arguments = TrainingArguments(
        output_dir=str(folder),
        seed=seed,
        data_seed=seed,
        use_cpu=not usable_gpus(),
        bf16=uses_mixed_precision(recipe),
        num_train_epochs=recipe.epochs,
        gradient_accumulation_steps=recipe.accumulation,
        max_grad_norm=recipe.clip or 0.0,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=3,  # the best, the latest, and one in case the latest is cut short
        metric_for_best_model="loss",
        logging_steps=0.01,
        logging_nan_inf_filter=False,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=False,
        ddp_broadcast_buffers=False,
        disable_tqdm=False,
        report_to=[],
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # several GPUs take a process each, never DataParallel
    parts = arguments.world_size * recipe.accumulation
    if recipe.batch_size % parts:
        raise UserError(
            f"batch_size {recipe.batch_size} cannot be shared evenly by {arguments.world_size} process(es) "
            f"with accumulation {recipe.accumulation}. Make it a multiple of {parts}."
        )
    arguments.per_device_train_batch_size = recipe.batch_size // parts
    return arguments


def weights_file(states: Path, step: int) -> Path:
    """Return where a step's tuned weights are kept, apart from the states that Trainer deletes as it goes."""
    return states / "kept" / f"{step}.safetensors"


def keep_weights(objective: Objective, states: Path, step: int) -> None:
    with atomic(weights_file(states, step)) as partial:
        save_file(objective.state_dict(), partial)


class CheckpointCallback(TrainerCallback):
    """A callback that validates and saves within epochs too, marks whole states, and stops early."""

    def __init__(self, recipe: Recipe, start: History) -> None:
        """Make the callback. `start` has the validation before the first step, if there was one."""
        self.recipe, self.start = recipe, start

    def has_stalled(self, state: Any) -> bool:
        """Return whether the best validation loss lies `patience` validations back, or more."""
        losses = [entry["eval_loss"] for entry in [*self.start, *state.log_history] if "eval_loss" in entry]
        return bool(losses) and len(losses) - 1 - int(np.argmin(losses)) >= (self.recipe.patience or np.inf)

    def on_step_end(
        self, args: TrainingArguments, state: Any, control: Any, model: Objective, **_: Any
    ) -> None:
        if self.has_stalled(state):  # it was resumed from its last state, and this step must leave no trace
            control.should_training_stop, control.should_log = True, False
            return
        step, per_epoch = state.global_step, state.max_steps // state.num_train_epochs
        if self.recipe.keep_every and step % self.recipe.keep_every == 0 and args.should_save:
            keep_weights(model, Path(args.output_dir), step)
        # An epoch's last step is saved after its validation, which resuming from here would skip.
        if not (ends_epoch := step % per_epoch == 0):
            count = self.recipe.validations_per_epoch
            control.should_evaluate = step * count // per_epoch > (step - 1) * count // per_epoch
            control.should_save |= control.should_evaluate or step % self.recipe.save_every == 0
        # A saved state lacks the running loss, so a point of the curve must never span one.
        control.should_log |= control.should_save or ends_epoch

    def on_evaluate(self, args: TrainingArguments, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop |= self.has_stalled(state)

    def on_epoch_end(self, args: TrainingArguments, state: Any, control: Any, **_: Any) -> None:
        if self.has_stalled(state):
            control.should_evaluate = control.should_save = False

    def on_save(self, args: TrainingArguments, state: Any, control: Any, **_: Any) -> None:
        args.distributed_state.wait_for_everyone()
        Path(args.output_dir, f"checkpoint-{state.global_step}", WHOLE).touch()

    def on_log(
        self, args: TrainingArguments, state: Any, control: Any, logs: dict[str, float], **_: Any
    ) -> None:
        if not np.isfinite(logs.get("loss", 0)):
            raise UserError(f"The loss is not a number at step {state.global_step}. Lower learning_rate.")


class ProgressBar(TrainerCallback):
    """A progress bar that prints no losses, unlike Trainer's own. They go to the checkpoint's record."""

    def on_train_begin(self, args: TrainingArguments, state: Any, control: Any, **_: Any) -> None:
        is_first = state.is_world_process_zero
        self.bar = Progress(total=state.max_steps, initial=state.global_step, disable=not is_first)

    def on_step_end(self, args: TrainingArguments, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_train_end(self, args: TrainingArguments, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()


def latest_state(folder: Path) -> str | None:
    """Return the folder of the last state that was saved completely, if there is one."""
    steps = [int(mark.parent.name.rpartition("-")[2]) for mark in folder.glob(f"checkpoint-*/{WHOLE}")]
    return str(folder / f"checkpoint-{max(steps)}") if steps else None


def discard_other_states(folder: Path) -> None:
    """Remove the states of training runs with other settings, and any that a kill cut short."""
    others = [other for other in folder.parent.glob("*") if other != folder]
    for state in [*others, *(state for state in folder.glob("checkpoint-*") if not (state / WHOLE).exists())]:
        shutil.rmtree(state)


class ChoiceTrainer(Trainer):
    """A Trainer that validates as the finished model will be scored."""

    control: TrainerControl

    def compute_loss(self, *arguments: Any, **options: Any) -> torch.Tensor:
        """Return the loss on the first GPU, where Trainer wants it.

        That GPU may hold no part of the model.
        """
        return super().compute_loss(*arguments, **options).to(self.args.device)

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        self.model.eval()
        metrics = validate(self.model.scorer, self.eval_dataset)
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics
