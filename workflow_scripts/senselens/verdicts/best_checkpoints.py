"""Which checkpoint of each run to keep. This is a question about weights, so only the items are uncertain."""

from collections.abc import Sequence
from dataclasses import dataclass

from senselens.results.subjects import Subject
from senselens.statistics.compare import compare, count_worse_items, shared_metric
from senselens.statistics.noise import ITEMS, mean_over_items
from senselens.verdicts.breaks import Break
from senselens.verdicts.changes import KnownVerdicts
from senselens.verdicts.comparing import Comparer
from senselens.verdicts.index import MetricKey, Scope
from senselens.verdicts.judging import WORSE, Difference, PairedTest, judge
from senselens.verdicts.trends import FEWEST_FOR_A_TREND


@dataclass(frozen=True)
class BestCheckpoint:
    """A run's best checkpoint on one figure, and how its last one stands against that."""

    last: Subject
    scope: Scope
    metric: str
    best: Subject
    candidates: int  # the checkpoints that it was picked from. Others lack this figure, or some items.
    last_against_best: Difference | None = None  # None if the last checkpoint is the best
    worse_items: int = 0  # on which the last checkpoint is worse than the best
    is_unusual: bool | None = None  # whether that is beyond the wobble. A short run cannot tell.

    @property
    def is_last_worse(self) -> bool:
        return self.last_against_best is not None and self.last_against_best.verdict == WORSE


def best_checkpoint(
    comparer: Comparer, checkpoints: Sequence[Subject], key: MetricKey
) -> tuple[Subject, int]:
    """Return the best of the checkpoints that have all of the last one's items, and their number.

    In a tie, the later one wins.
    """
    outcomes = {checkpoint: comparer.index.outcomes(checkpoint, key) for checkpoint in checkpoints}
    sizes = {checkpoint: [len(task.values) for task in tasks] for checkpoint, tasks in outcomes.items()}
    sign = outcomes[checkpoints[-1]][0].sign_of_gain
    candidates = [checkpoint for checkpoint in checkpoints if sizes[checkpoint] == sizes[checkpoints[-1]]]
    best = max(
        candidates,
        key=lambda checkpoint: (sign * mean_over_items(outcomes[checkpoint]).value, checkpoint.position),
    )
    return best, len(candidates)


def paired_tests(
    comparer: Comparer, last: Subject, best: Subject, key: MetricKey
) -> tuple[PairedTest, PairedTest]:
    """Return the last checkpoint against the best: over the items alone, and with the run's wobble.

    The best was picked from all the others, so each test counts as one for each of them. The second can fail
    the gate, so it is also corrected for the run's other families of tests.
    """
    index, family = comparer.index, (last.run_or_group_name, key.corrected_with)
    count = (len(comparer.curves.comparable_checkpoints(last.run, key)) - 1) * index.families_like(key)
    sides = index.outcomes(last, key), index.outcomes(best, key)
    over_items, wobble = compare(*sides), comparer.curves.wobble_of_difference(last, best, key)
    with_wobble = compare(*sides, wobble) if wobble else over_items
    return (
        PairedTest(over_items, family, count),
        PairedTest(with_wobble, family, 2 * index.family_count * count),
    )


def judge_best_checkpoints(
    comparer: Comparer, known: KnownVerdicts, breaks: Sequence[Break]
) -> list[BestCheckpoint]:
    """Return the best checkpoint of each run on each figure.

    A pair that is `known` keeps its verdict, where that allows for the same noise.
    """
    index, margins = comparer.index, comparer.manifest.margins
    keys = index.keys_with_categories()
    bests = {
        (checkpoints[-1], key): best_checkpoint(comparer, checkpoints, key)
        for run in comparer.lineup.runs
        for key in keys
        if len(checkpoints := comparer.curves.comparable_checkpoints(run, key)) >= FEWEST_FOR_A_TREND
    }
    tests = {
        (last, key): paired_tests(comparer, last, best, key)
        for (last, key), (best, _) in bests.items()
        if last != best
    }
    over_items, with_wobble = (
        dict(zip(tests, judge([both[which] for both in tests.values()], margins), strict=True))
        for which in (0, 1)
    )
    broken = {
        (run_break.first_bad.run, run_break.scope.key): run_break.first_bad.position
        for run_break in breaks
        if not run_break.recovered_at
    }
    lines = []
    for (last, key), (best, candidates) in bests.items():
        names = last, index.scope(last, key), shared_metric(index.outcomes(last, key)), best, candidates
        if last == best:
            lines.append(BestCheckpoint(*names))
            continue
        difference, of_run, is_unusual = over_items[last, key], with_wobble[last, key], None
        if of_run.noise == ITEMS:  # A short run's verdict can fail the gate, so it takes the stricter test.
            difference = known.get(last, best, key) or of_run
        else:
            has_broken_since = broken.get((last.run, key), -1) > best.position
            is_unusual = has_broken_since or (known.get(last, best, key) or of_run).verdict == WORSE
        worse_items = count_worse_items(index.outcomes(last, key), index.outcomes(best, key))
        lines.append(BestCheckpoint(*names, difference, worse_items, is_unusual))
    return lines
