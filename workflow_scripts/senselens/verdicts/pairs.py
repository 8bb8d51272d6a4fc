"""Which models, checkpoints and seed groups are compared with which."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from senselens.results.subjects import Subject
from senselens.verdicts.lineup import Lineup
from senselens.verdicts.progress import by_progress, is_earlier_in_its_schedule


class Pair(NamedTuple):
    subject: Subject
    reference: Subject
    is_current: bool  # whether it is about where an entry stands now

    @property
    def family(self) -> tuple[str, ...]:
        """The family for Holm's correction: (run,) within a run, and (run, reference) across runs.

        All seeds of a group count as one run.
        """
        return tuple(dict.fromkeys([self.subject.run_or_group_name, self.reference.run_or_group_name]))


def matching_checkpoints(
    lineup: Lineup, models: list[Subject], other: Subject
) -> tuple[Subject, Subject] | None:
    """Return the last of `models` that the other run or group can match, and its partner there.

    If they have no such checkpoints, the last of `models` meets the latest one that it has passed.
    """
    runs = [models, *(lineup.runs[seed[0].run] for seed in lineup.seeds_of(other) if seed[0].run)]
    ends = [run[-1] for run in runs]
    if len(runs) < 2 or not all(map(lineup.on_axis, ends)) or not lineup.are_on_one_axis(ends):
        return None
    ours, *theirs = by_progress(runs)
    if shared := set(ours).intersection(*theirs):
        return ours[max(shared)], other if other.is_seed_mean else theirs[0][max(shared)]
    passed = [model for progress, model in theirs[0].items() if progress < max(ours)]
    return (models[-1], passed[-1]) if passed and not other.is_seed_mean else None


def is_earlier_in_training(model: Subject, other: Subject) -> bool:
    if not (model.checkpoint and other.checkpoint):
        return False
    return is_earlier_in_its_schedule(model.checkpoint, other.checkpoint)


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
        # Finished runs meet at their ends. Others also meet where both have come equally far.
        are_finished = lineup.is_at_its_end(models[-1]) and lineup.is_at_its_end(reference)
        matched = matching_checkpoints(lineup, models, reference) if lineup.is_last(reference) else None
        if matched and not are_finished:
            is_outgrown = lineup.is_at_its_end(models[-1]) and is_earlier_in_training(*matched)
            gate_flag_by_pair[matched] = lineup.counts_for_gate(models[-1]) and not is_outgrown
        for (model, other), is_current in gate_flag_by_pair.items():
            if model != other and frozenset((model, other)) not in are_paired:
                yield Pair(model, other, is_current)
