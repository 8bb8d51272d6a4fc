"""Who is in a study: its single models, training runs and seed groups. Nothing here looks at a score."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from senselens.grouping import group_by
from senselens.results.subjects import Checkpoint, Run, SeedGroup, Subject
from senselens.verdicts.progress import can_be_matched


@dataclass(frozen=True)
class StepRange:
    """The first and the last of the checkpoints that count in a figure. They may be the same one."""

    first: Checkpoint
    last: Checkpoint

    @property
    def ends(self) -> list[Checkpoint]:
        return [self.first] if self.first.label == self.last.label else [self.first, self.last]


class Lineup:
    def __init__(self, subjects: Iterable[Subject], repeated_seeds: Container[Run | str] = ()) -> None:
        """Give the subjects in the config's order. The `repeated_seeds` do not count in their group."""
        by_entry = group_by(dict.fromkeys(subjects), lambda subject: subject.entry)
        # Each run's checkpoints, in the order of training.
        self.runs: dict[Run, list[Subject]] = {}
        # Each group's seeds. A seed is a single model alone in its list, or the checkpoints of a run.
        self.seeds: dict[SeedGroup, list[list[Subject]]] = {}
        # What is compared: a single model or a mean over seeds alone in its list, or a run's checkpoints.
        self.entries: list[list[Subject]] = []
        for entry, models in by_entry.items():
            models.sort(key=lambda model: model.position)
            if isinstance(entry, Run):
                self.runs[entry] = models
            if not models[0].shown_as_group:
                self.entries.append(models)
            if (group := models[0].seed_group) and not models[0].is_kept_step and entry not in repeated_seeds:
                if group not in self.seeds:
                    self.entries.append([group.mean])
                self.seeds.setdefault(group, []).append(models)
        self.subjects = {model for models in (*by_entry.values(), *self.entries) for model in models}

    def seeds_of(self, subject: Subject) -> list[list[Subject]]:
        """Return the seeds behind a mean over seeds. Any other subject is one seed by itself."""
        return self.seeds[SeedGroup(subject.name, subject.fine_tune)] if subject.is_seed_mean else [[subject]]

    def is_last(self, subject: Subject) -> bool:
        """Return whether no later checkpoint of its run follows it."""
        return not subject.run or subject == self.runs[subject.run][-1]

    def counts_for_gate(self, subject: Subject) -> bool:
        """Return whether it shows where an entry stands now.

        One seed does not, nor an earlier checkpoint, a step of a fine-tune, or a run that was replaced.
        """
        if subject.seed_group or subject.is_kept_step or (subject.run and subject.run.replaced_by):
            return False
        return self.is_last(subject)

    def on_axis(self, subject: Subject) -> Checkpoint | None:
        """Return its checkpoint, if that can be matched with others by its position.

        A final model cannot be matched if its run has no other checkpoint to place it by.
        """
        checkpoint = subject.checkpoint
        if checkpoint and checkpoint.step is None and len(self.runs[checkpoint.run]) == 1:
            return None
        return checkpoint

    def are_on_one_axis(self, subjects: Iterable[Subject]) -> bool:
        """Return whether their runs can be matched by steps or by tokens."""
        return can_be_matched(list(filter(None, map(self.on_axis, subjects))))

    def is_training(self, subject: Subject) -> bool:
        """Return whether nothing shows that its run has ended, or that all runs of its group have."""
        runs = (seed[-1].run for seed in self.seeds_of(subject) if not seed[-1].fine_tune)
        return any(run and not run.is_finished for run in runs)

    def is_at_its_end(self, subject: Subject) -> bool:
        """Return whether it is a single model, or the last checkpoint of a finished run."""
        return self.is_last(subject) and not self.is_training(subject) and not subject.is_kept_step

    def ends_a_finished_run(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.run.is_finished and checkpoint == self.runs[checkpoint.run][-1].checkpoint

    def step_range(self, subjects: Iterable[Subject]) -> StepRange | None:
        checkpoints = sorted(
            filter(None, map(self.on_axis, subjects)), key=lambda checkpoint: checkpoint.position
        )
        return StepRange(checkpoints[0], checkpoints[-1]) if checkpoints else None
