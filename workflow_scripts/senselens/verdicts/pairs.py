"""Which models, checkpoints and seed groups are compared with which."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from senselens.results.subjects import Subject
from senselens.verdicts.lineup import Lineup


class Pair(NamedTuple):
    subject: Subject
    reference: Subject
    is_latest: bool  # whether it is about where an entry stands now, so that the gate reads it

    @property
    def family(self) -> tuple[str, ...]:
        """The family for Holm's correction: (run,) within a run, and (run, reference) across runs.

        All seeds of a group count as one run.
        """
        return tuple(dict.fromkeys([self.subject.run_or_group_name, self.reference.run_or_group_name]))


def at_last_shared_step(
    lineup: Lineup, models: list[Subject], other: Subject
) -> tuple[Subject, Subject] | None:
    """Return the last of `models` at a step that the other run or group has too, and its partner there."""
    other_runs = [lineup.runs[seed[0].run] for seed in lineup.seeds_of(other) if seed[0].run]
    if not other_runs or not lineup.are_on_one_axis([models[0], *(run[-1] for run in other_runs)]):
        return None
    by_position = [{model.position: model for model in run} for run in other_runs]
    for model in reversed(models):
        if lineup.on_axis(model) and all(model.position in run for run in by_position):
            return model, other if other.is_seed_mean else by_position[0][model.position]
    return None


def wanted_pairs(lineup: Lineup, named_reference: Subject | None) -> Iterator[Pair]:
    """Yield each checkpoint with the one before it, and each entry with the reference.

    Without a `named_reference`, the reference is the first entry. With one, every checkpoint meets it.
    """
    neighbours = [(later, earlier) for run in lineup.runs.values() for earlier, later in pairwise(run)]
    yield from (Pair(later, earlier, lineup.counts_for_gate(later)) for later, earlier in neighbours)
    if not lineup.entries or (named_reference and named_reference not in lineup.subjects):
        return
    reference = named_reference or lineup.entries[0][-1]
    are_paired = set(map(frozenset, neighbours))
    for models in lineup.entries:
        if named_reference:
            compared = models
        elif reference.checkpoint or reference.is_seed_mean:
            compared = models[-1:]
        else:  # a single first model is often the base of a run, so the run's start is compared too
            compared = [models[0], models[-1]]
        gate_flag_by_pair = {(model, reference): lineup.counts_for_gate(model) for model in compared}
        # Where one of two runs is further on, they are also compared at the last step that both have.
        is_step_named = named_reference and named_reference.checkpoint
        if not is_step_named and (at_same_step := at_last_shared_step(lineup, models, reference)):
            gate_flag_by_pair[at_same_step] = lineup.counts_for_gate(models[-1])
        for (model, other), is_latest in gate_flag_by_pair.items():
            if model != other and frozenset((model, other)) not in are_paired:
                yield Pair(model, other, is_latest)
