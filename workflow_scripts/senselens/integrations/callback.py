"""Scores a model during a run of transformers' Trainer."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from transformers import DefaultFlowCallback, Trainer, TrainerCallback

from senselens import api
from senselens.errors import UserError, warn, whole_number
from senselens.integrations.evaluator import Evaluator
from senselens.integrations.task_list import refuse_unknown_settings


def calling_trainer() -> Trainer:
    """Return the Trainer among the callers, as it gives a callback no other way to log."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if not frame:
        raise UserError("An EvaluationCallback works only in a Trainer. In your own loop, use an Evaluator.")
    return frame.f_locals["self"]


def optimizer_to_average(optimizer: Any) -> Any:
    """Return the optimizer if it is schedule-free and in training mode, also inside accelerate's wrapper."""
    while hasattr(optimizer, "optimizer"):
        optimizer = optimizer.optimizer
    groups = getattr(optimizer, "param_groups", [])
    is_training = getattr(optimizer, "train_mode", False) or any(group.get("train_mode") for group in groups)
    return optimizer if is_training else None


@contextmanager
def averaged_weights(optimizer: Any) -> Iterator[None]:
    """Give the network a schedule-free optimizer's averaged weights, inside the block.

    Such an optimizer trains one set of weights, and gives their average for evaluation. Its own way back
    rounds the weights, which would change the training, so they are restored from a copy.
    """
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    copies = [(weight, weight.detach().to("cpu", copy=True)) for weight in weights if weight.requires_grad]
    optimizer.eval()
    try:
        yield
    finally:
        optimizer.train()
        with torch.no_grad():
            for weight, copy in copies:
                weight.copy_(copy)


def deciding_metric(args: Any) -> str:
    """Return the figure that picks the best checkpoint. Trainer lets its user leave out the prefix."""
    return "eval_" + (args.metric_for_best_model or "loss").removeprefix("eval_")


class EvaluationCallback(TrainerCallback):
    """Calls an `Evaluator` during a run of transformers' Trainer, and logs its figures through the Trainer.

    It scores at the last step, and whenever the Trainer saves or evaluates; or, with `every`, every so many
    steps. An evaluation returns the figures too, so `metric_for_best_model` may name one. `tasks` and
    `settings`, such as `into` and `sample`, go to the Evaluator.
    """

    def __init__(
        self,
        tasks: Any,
        tokenizer: Any = None,
        *,
        every: int | None = None,
        chat: bool = False,
        system: str | None = None,
        **settings: Any,
    ) -> None:
        refuse_unknown_settings(settings, EvaluationCallback, Evaluator)
        every = None if every is None else whole_number("every", every, least=1)
        self.evaluator, self.tokenizer, self.every = Evaluator(tasks, **settings), tokenizer, every
        self.asking: dict[str, Any] = {"chat": chat, "system": system}
        self.model: api.Model | None = None
        self.scored_step = 0
        self.latest: dict[str, float] = {}  # the figures that were logged last
        self.latest_weights: tuple[int, bool] | None = None  # their step, and whether they were averaged
        self.has_warned = False

    def load(self, trainer: Trainer) -> api.Model:
        tokenizer = trainer.processing_class if self.tokenizer is None else self.tokenizer
        return api.load_model(trainer.model, tokenizer=tokenizer, **self.asking)

    def gives(self, metric: str) -> bool:
        """Return whether this callback logs a figure of this name."""
        means = (f"eval_{name}" for name in ("average", *self.evaluator.suites))
        return metric.startswith((*means, *(f"eval_{task.spec.name}_" for task in self.evaluator.tasks)))

    def new_figures(self, trainer: Trainer, is_averaged: bool) -> dict[str, float] | None:
        """Return the figures, or None if these weights were just scored, as for several evaluation sets.

        After the training, Trainer may load the best checkpoint and keep the last step. Its scores would take
        the place of that step's, so only scores from during the training are kept.
        """
        state = trainer.state
        if not (self.model and trainer.is_in_train):
            return self.evaluator.score_and_write(self.load(trainer), step=None)
        if self.latest_weights == (state.global_step, is_averaged):
            return None
        self.latest_weights = state.global_step, is_averaged
        counts_tokens = trainer.args.include_num_input_tokens_seen not in (False, "no")
        tokens = int(state.num_input_tokens_seen) if counts_tokens else None
        return self.evaluator.score_and_write(self.model, state.global_step, tokens, state.max_steps)

    def log_figures(self, is_saved: bool = False) -> None:
        """Score the model on all ranks. Each gets the figures, because each picks the best checkpoint."""
        trainer = calling_trainer()
        optimizer = optimizer_to_average(trainer.optimizer)
        if optimizer and is_saved and not self.has_warned and trainer.is_world_process_zero():
            self.has_warned = True
            warn(
                "Trainer saves a schedule-free optimizer's averaged weights only after an evaluation. "
                f"Checkpoint {trainer.state.global_step} has the training weights, and its figures are "
                "theirs. Set `eval_strategy` so that Trainer evaluates whenever it saves."
            )
        with averaged_weights(optimizer) if optimizer and not is_saved else nullcontext():
            figures = self.new_figures(trainer, is_averaged=not (optimizer and is_saved))
        self.scored_step = trainer.state.global_step
        if figures:
            self.latest, is_loss_due = figures, trainer.control.should_log
            trainer.log(dict(figures))
            trainer.control.should_log = is_loss_due  # which logging has just switched off

    def is_due(self, state: Any, control: Any, is_wanted: bool) -> bool:
        """Return whether to score this step.

        `is_wanted` says whether the Trainer saves or evaluates at it.
        """
        is_last = control.should_training_stop or state.global_step >= state.max_steps
        return is_last or (state.global_step % self.every == 0 if self.every else is_wanted)

    def log_if_due(self, state: Any, control: Any, is_saved: bool) -> None:
        if state.global_step != self.scored_step and self.is_due(state, control, is_saved):
            self.log_figures(is_saved)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Refuse now what cannot work, and not at the first checkpoint.

        Score a resumed step that lacks figures.
        """
        trainer, metric = calling_trainer(), deciding_metric(args)
        if self.gives(metric) and metric.endswith("bits_per_byte") and args.greater_is_better:
            raise UserError(
                f"Trainer would keep the checkpoint with the highest {metric}, which is the worst one. "
                "Set `greater_is_better=False`."
            )
        self.model, self.latest_weights = self.load(trainer), None
        # Early stopping reads the figures, so this callback must come before it.
        callbacks = trainer.callback_handler.callbacks
        if self in callbacks:
            callbacks.remove(self)
            callbacks.insert(1 if callbacks and isinstance(callbacks[0], DefaultFlowCallback) else 0, self)
        # A resumed run's checkpoint lacks its own figures if another callback had asked to save it.
        self.scored_step = max(
            (entry["step"] for entry in state.log_history if any(map(self.gives, entry))), default=0
        )
        self.log_if_due(state, control, is_saved=True)

    # A step is scored as late as possible, when it is known whether the Trainer evaluates or saves it. But it
    # is scored before it is saved, so that the checkpoint's log has its figures.

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save and not control.should_evaluate:
            self.log_if_due(state, control, is_saved=True)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not control.should_evaluate:
            self.log_if_due(state, control, control.should_save)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        is_needed = self.gives(deciding_metric(args)) or not calling_trainer().is_in_train
        if is_needed or self.is_due(state, control, is_wanted=True):
            self.log_figures()
            metrics.update(self.latest)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.log_if_due(state, control, is_saved=True)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.log_if_due(state, control, is_saved=False)
