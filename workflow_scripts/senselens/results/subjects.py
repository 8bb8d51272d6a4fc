"""What is evaluated: a model, a checkpoint of a training run, or the mean over several seeds.

A name is only an identifier. Everything that is known about a subject is in its other fields.
"""

from dataclasses import dataclass, replace
from typing import Literal

Unit = Literal["step", "epoch"]


@dataclass(frozen=True)
class Run:
    """A training run. The config and the tables call its checkpoints a series."""

    name: str
    unit: Unit = "step"  # what the steps and positions of its checkpoints count
    replaced_by: str | None = None  # the newest run in its folder, if training has started again there
    is_finished: bool = False  # whether its training is known to have ended
    planned_steps: int | None = None  # at which its training ends, if that is known

    @property
    def config_entry(self) -> str:
        """Return the name under which the config lists it."""
        return self.replaced_by or self.name

    def shares_folder_with(self, other: "Run") -> bool:
        """Return whether these are two separate runs that were trained in one folder."""
        return self != other and self.config_entry == other.config_entry


@dataclass(frozen=True)
class Checkpoint:
    """Where a model stands in its training run."""

    run: Run
    label: str  # its name within the run, such as "500", "stage2-50" or "final"
    step: int | None  # None if it is not known, as for a final model
    position: float  # on the curve's axis. It is the step, unless that is missing or has started again.
    tokens: int | None = None  # that the model was trained on so far, if they are known
    token_position: float | None = None  # on an axis of tokens. It is estimated where `tokens` is missing.

    @property
    def name(self) -> str:
        """Return the name of its model, such as "run@500"."""
        return f"{self.run.name}@{self.label}"

    @property
    def is_numbered(self) -> bool:
        """Return whether its label is the plain number of a step or an epoch."""
        return self.label == str(self.step)


@dataclass(frozen=True)
class FineTune:
    """How the workflow trained a model from another one."""

    base: str  # the name of the model that it started from
    task: str
    short_name: str  # a name without the task, such as "gpt2 + auto"


@dataclass(frozen=True)
class SeedGroup:
    """Runs or models that differ only in their seed. The report calls this a way of training."""

    name: str
    fine_tune: FineTune | None = None  # if the workflow trained them

    @property
    def mean(self) -> "Subject":
        """Return the subject that stands for the mean over the seeds."""
        return Subject(self.name, fine_tune=self.fine_tune, is_seed_mean=True)


class Label(str):
    """A subject's name for readers. It knows its number of shots, which an exported table needs."""

    shots: int

    def __new__(cls, text: str, shots: int = 0) -> "Label":
        label = super().__new__(cls, text)
        label.shots = shots
        return label

    def followed_by(self, text: str) -> "Label":
        return Label(self + text, self.shots)


@dataclass(frozen=True)
class Subject:
    """A model that is evaluated, or the mean over the seeds of a group."""

    name: str
    checkpoint: Checkpoint | None = None
    fine_tune: FineTune | None = None
    seed_group: SeedGroup | None = None  # the group of which it is one seed
    is_seed_mean: bool = False
    is_untrained: bool = False  # whether it is the built-in control with random weights

    @property
    def run(self) -> Run | None:
        return self.checkpoint.run if self.checkpoint else None

    @property
    def entry(self) -> Run | str:
        """Return what it is compared as: its training run if it is a checkpoint, and else its own name."""
        return self.run or self.name

    @property
    def entry_name(self) -> str:
        return self.run.name if self.run else self.name

    @property
    def position(self) -> float:
        """Return its place in the order of training. A subject that is no checkpoint has 0."""
        return self.checkpoint.position if self.checkpoint else 0

    @property
    def is_kept_step(self) -> bool:
        """Return whether it is a step that `keep_every` saved while the workflow fine-tuned a model."""
        return bool(self.fine_tune and self.checkpoint)

    @property
    def shown_as_group(self) -> SeedGroup | None:
        """Return the seed group that takes its place in comparisons, if one does.

        A fine-tune has none, because its seeds also stand by themselves.
        """
        return None if self.fine_tune else self.seed_group

    @property
    def run_or_group_name(self) -> str:
        """Return the name of the group that takes its place, or else of its run, or else its own."""
        return self.shown_as_group.name if self.shown_as_group else self.entry_name

    @property
    def whole_run(self) -> "Subject":
        """Return a subject with the name of this checkpoint's run, for labels.

        Any other subject gives itself.
        """
        return Subject(self.entry_name, fine_tune=self.fine_tune)

    def at(self, checkpoint: Checkpoint) -> "Subject":
        """Return this fine-tune or this mean over seeds at one step. For example, mix-a gives mix-a@500."""
        return replace(self, name=checkpoint.name, checkpoint=checkpoint)

    def label(self, task: str = "", shots: int = 0) -> Label:
        """Return its name for readers. Give the `task` if the reader sees that beside the label.

        The fine-tune `gpt2+piqa+auto` is "gpt2 + auto" on PIQA, so that one row can hold the fine-tunes of
        several tasks. Elsewhere it is "gpt2 + auto on piqa".
        """
        text = self.name
        if self.fine_tune:
            text = self.fine_tune.short_name + (f"@{self.checkpoint.label}" if self.checkpoint else "")
            text += "" if task == self.fine_tune.task else f" on {self.fine_tune.task}"
        return Label(f"{text}, {shots}-shot" if shots else text, shots)
