"""transformers' Trainer, set up to choose an epoch on held-out items and to survive being killed."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax
from transformers import Trainer, TrainerCallback, TrainerControl, TrainingArguments

from senselens.errors import UserError

from .recipes import Recipe

WHOLE = "whole"  # a file that marks a saved state as completely written


def uses_mixed_precision(recipe: Recipe) -> bool:
    on_gpu = torch.cuda.is_available() and torch.cuda.is_bf16_supported()
    return recipe.mixed_precision == "always" or (recipe.mixed_precision == "gpu" and on_gpu)


def training_arguments(recipe: Recipe, seed: int, folder: Path) -> TrainingArguments:
    arguments = TrainingArguments(
        output_dir=str(folder),
        seed=seed,
        data_seed=seed,
        use_cpu=not torch.cuda.is_available(),
        bf16=uses_mixed_precision(recipe),
        num_train_epochs=recipe.epochs,
        gradient_accumulation_steps=recipe.accumulation,
        max_grad_norm=recipe.clip or 0.0,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=3,  # the best, the latest, and one in case the latest is cut short
        load_best_model_at_end=True,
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


class CheckpointCallback(TrainerCallback):
    """Saves within epochs too, and marks each saved state once it is whole."""

    def __init__(self, every: int) -> None:
        self.every = every

    def on_step_end(self, args: TrainingArguments, state: Any, control: Any, **_: Any) -> None:
        # An epoch's last step is saved after its validation, which resuming from here would skip.
        ends_epoch = state.global_step % (state.max_steps // state.num_train_epochs) == 0
        control.should_save |= state.global_step % self.every == 0 and not ends_epoch
        # A saved state lacks the running loss, so a point of the curve must never span one.
        control.should_log |= control.should_save or ends_epoch

    def on_save(self, args: TrainingArguments, state: Any, control: Any, **_: Any) -> None:
        args.distributed_state.wait_for_everyone()
        Path(args.output_dir, f"checkpoint-{state.global_step}", WHOLE).touch()

    def on_log(
        self, args: TrainingArguments, state: Any, control: Any, logs: dict[str, float], **_: Any
    ) -> None:
        if not np.isfinite(logs.get("loss", 0)):
            raise UserError(f"The loss is not a number at step {state.global_step}. Lower learning_rate.")


def latest_state(folder: Path) -> str | None:
    steps = [int(mark.parent.name.rpartition("-")[2]) for mark in folder.glob(f"checkpoint-*/{WHOLE}")]
    return str(folder / f"checkpoint-{max(steps)}") if steps else None


def discard_other_states(folder: Path) -> None:
    """Remove the states of runs with other settings, and any that a kill cut short."""
    others = [other for other in folder.parent.glob("*") if other != folder]
    for state in [*others, *(state for state in folder.glob("checkpoint-*") if not (state / WHOLE).exists())]:
        shutil.rmtree(state)


class ChoiceTrainer(Trainer):
    control: TrainerControl

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        """Score the held-out items as the finished model would be scored, whatever the objective."""
        self.model.eval()
        answers = list(zip(self.model.scorer.score(self.eval_dataset), self.eval_dataset, strict=True))
        metrics = {
            "eval_loss": float(np.mean([-log_softmax(scored.scores)[item.gold] for scored, item in answers])),
            "eval_accuracy": float(
                np.mean([scored.scores.argmax() == item.gold for scored, item in answers])
            ),
        }
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics
