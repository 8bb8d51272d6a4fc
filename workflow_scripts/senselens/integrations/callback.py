"""Scores a model during a run of transformers' Trainer."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from accelerate.utils import broadcast_object_list
from transformers import DefaultFlowCallback, Trainer, TrainerCallback

from senselens import api
from senselens.errors import NotApplicable, UserError, warn
from senselens.scoring.graders import answer_items
from senselens.scoring.scorer import Scorer, local_scorer
from senselens.scoring.scores_file import scores_table
from senselens.statistics.estimate import estimate
from senselens.statistics.outcomes import BITS
from senselens.tasks.catalogue import SUITES, WITH_OWN_MEAN, usual_metric
from senselens.tasks.suites.means import suite_named, suites_with_own_mean
from senselens.verdicts.suites import suite_departure, suite_outcomes


def calling_trainer() -> Trainer:
    """Trainer gives a callback no way to log, so it is found among the callers."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if not frame:
        raise UserError("An EvaluationCallback works only in a Trainer. In your own loop, call `score`.")
    return frame.f_locals["self"]


def optimizer_to_average(optimizer: Any) -> Any:
    """A schedule-free optimizer that is in training mode, or None. It may lie inside accelerate's wrapper."""
    while hasattr(optimizer, "optimizer"):
        optimizer = optimizer.optimizer
    groups = getattr(optimizer, "param_groups", [])
    is_training = getattr(optimizer, "train_mode", False) or any(x.get("train_mode") for x in groups)
    return optimizer if is_training else None


@contextmanager
def averaged_weights(optimizer: Any) -> Iterator[None]:
    """A schedule-free optimizer trains one set of weights, and gives their average for evaluation.

    Its own way back rounds the weights, which would change the training, so they are restored from a copy.
    """
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    copies = [(x, x.detach().to("cpu", copy=True)) for x in weights if x.requires_grad]
    optimizer.eval()
    try:
        yield
    finally:
        optimizer.train()
        with torch.no_grad():
            for weight, copy in copies:
                weight.copy_(copy)


def deciding_metric(args: Any) -> str:
    """The figure that picks the best checkpoint. Trainer lets its user leave out the prefix."""
    return "eval_" + (args.metric_for_best_model or "loss").removeprefix("eval_")


def suite_tasks(suite: str, settings: dict[str, Any]) -> list[api.Task]:
    """As in a study, they keep the suite's shots, and a task whose data are missing is skipped."""
    tasks, settings = [], settings | {"shots": None}
    for name in SUITES[suite]:
        try:
            tasks.append(api.load_task(name, **settings))
        except NotApplicable as reason:
            warn(f"{name} is skipped: {reason}.")
    if departure := suite_departure(suite_named(suite), {task.spec.name: task.departures for task in tasks}):
        warn(f"eval_{suite} is {departure}.")
    return tasks


class EvaluationCallback(TrainerCallback):
    """Logs each task's headline metric and bits per byte, and their averages, through the Trainer.

    It scores at the last step, and whenever the Trainer saves or evaluates; or, with `every`, every so many
    steps. An evaluation returns the figures too, so `metric_for_best_model` may name one. `tasks` are names,
    suites, files, or what `load_task` returns, and `settings` go to `load_task`. Without `generate`,
    tasks of written answers give only their bits per byte, which is much faster.
    """

    def __init__(
        self,
        tasks: Any,
        tokenizer: Any = None,
        *,
        every: int | None = None,
        chat: bool = False,
        system: str | None = None,
        generate: bool = True,
        **settings: Any,
    ) -> None:
        if every is not None and not (isinstance(every, int) and every > 0):
            raise UserError(f"every is {every!r}. Make it a whole number of steps, at least 1.")
        given = tasks if isinstance(tasks, Iterable) and not isinstance(tasks, str) else [tasks]
        self.tasks: list[api.Task] = []
        self.suites: list[str] = []  # those that have a mean of their own
        for task in given:
            if isinstance(task, str) and task in WITH_OWN_MEAN:
                self.suites.append(task)
                self.tasks += suite_tasks(task, settings)
            else:
                named = SUITES.get(task, [task]) if isinstance(task, str) else [task]
                self.tasks += (x if isinstance(x, api.Task) else api.load_task(x, **settings) for x in named)
        names = [task.spec.name for task in self.tasks]
        if not names or len(set(names)) < len(names) or any(x.items[0].gold is None for x in self.tasks):
            raise UserError("Give the callback one or more tasks, each with answers and a name of its own.")
        self.tokenizer, self.every, self.generate = tokenizer, every, generate
        self.asking: dict[str, Any] = {"chat": chat, "system": system}
        self.model: api.Model | None = None
        self.scored_step = 0
        self.latest: dict[str, float] = {}  # the figures that were logged last
        self.mark: tuple[int, list[float]] | None = None  # their step, and the scores of their first item
        self.has_warned = False

    def load(self, trainer: Trainer) -> api.Model:
        tokenizer = trainer.processing_class if self.tokenizer is None else self.tokenizer
        return api.load_model(trainer.model, tokenizer=tokenizer, **self.asking)

    def gives(self, metric: str) -> bool:
        means = ("average", *self.suites)
        return metric.startswith(
            (*(f"eval_{x}" for x in means), *(f"eval_{x.spec.name}_" for x in self.tasks))
        )

    def figures(self, scorer: Scorer) -> dict[str, float]:
        asked = None if self.generate else "answer"
        graded = {
            x.spec.name: answer_items(
                scorer, x.items, usual_metric(x.spec), asked=asked if x.items[0].writing else None
            )
            for x in self.tasks
        }
        apart = {task for suite in self.suites for task in SUITES[suite]}
        apart |= {name for name, x in graded.items() if x.metric == BITS}  # these have no accuracy
        found: dict[str, float] = {}
        for measure, ending in ((None, ""), (BITS, f"_{BITS}")):
            measured = {name: x.measures.get(measure or x.metric) for name, x in graded.items()}
            tasks = {name: outcomes for name, outcomes in measured.items() if outcomes}
            found |= {f"eval_{name}_{x.metric}": estimate(x).value for name, x in tasks.items()}
            # A tokenizer that loses text gives no bits per byte, and then there is no mean of them either.
            if measure and len(tasks) < len(measured):
                continue
            means = {"average": {name: x for name, x in tasks.items() if name not in apart}}
            means |= {x.name: suite_outcomes(x, tasks) for x in suites_with_own_mean(self.suites)}
            found |= {
                f"eval_{name}{ending}": estimate(*own.values()).value for name, own in means.items() if own
            }
        return {name: float(value) for name, value in found.items()}

    def new_figures(self, trainer: Trainer) -> dict[str, float] | None:
        """None if the model is the one that was scored last, as when Trainer has several evaluation sets.

        The step alone cannot tell that, because Trainer loads the best checkpoint and keeps the last step.
        """
        if not (self.model and trainer.is_in_train):
            self.model = self.load(trainer)
        scorer = local_scorer(self.model.scorer.engine.model)  # which checks the fast way on these weights
        mark = (
            trainer.state.global_step,
            list(scores_table(scorer, self.tasks[0].items[:1], asked="choices")["score"]),
        )
        if mark == self.mark:
            return None
        figures, self.mark = self.figures(scorer), mark
        return figures

    def log_figures(self, is_saved: bool = False) -> None:
        """The first process scores, and all get the figures, because each picks the best checkpoint."""
        trainer, figures = calling_trainer(), None
        if trainer.is_world_process_zero():
            optimizer = optimizer_to_average(trainer.optimizer)
            if optimizer and is_saved and not self.has_warned:
                self.has_warned = True
                warn(
                    "Trainer saves a schedule-free optimizer's averaged weights only after an evaluation. "
                    f"Checkpoint {trainer.state.global_step} has the training weights, and its figures are "
                    "theirs. Set `eval_strategy` so that Trainer evaluates whenever it saves."
                )
            with averaged_weights(optimizer) if optimizer and not is_saved else nullcontext():
                figures = self.new_figures(trainer)
        (figures,) = broadcast_object_list([figures])
        self.scored_step = trainer.state.global_step
        if figures:
            self.latest, is_loss_due = figures, trainer.control.should_log
            trainer.log(dict(figures))
            trainer.control.should_log = is_loss_due  # which logging has just switched off

    def is_due(self, state: Any, control: Any, is_wanted: bool) -> bool:
        """`is_wanted` says whether the Trainer saves or evaluates at this step."""
        is_last = control.should_training_stop or state.global_step >= state.max_steps
        return is_last or (state.global_step % self.every == 0 if self.every else is_wanted)

    def log_if_due(self, state: Any, control: Any, is_saved: bool) -> None:
        if state.global_step != self.scored_step and self.is_due(state, control, is_saved):
            self.log_figures(is_saved)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """What cannot work is refused now, and not at the first checkpoint."""
        trainer, metric = calling_trainer(), deciding_metric(args)
        if self.gives(metric) and metric.endswith("bits_per_byte") and args.greater_is_better:
            raise UserError(
                f"Trainer would keep the checkpoint with the highest {metric}, which is the worst one. "
                "Set `greater_is_better=False`."
            )
        self.model, self.mark = self.load(trainer), None
        # Early stopping reads the figures, so this callback must come before it.
        callbacks = trainer.callback_handler.callbacks
        if self in callbacks:
            callbacks.remove(self)
            callbacks.insert(1 if callbacks and isinstance(callbacks[0], DefaultFlowCallback) else 0, self)
        # A resumed run's checkpoint lacks its own figures if another callback had asked to save it.
        self.scored_step = max((x["step"] for x in state.log_history if any(map(self.gives, x))), default=0)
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
